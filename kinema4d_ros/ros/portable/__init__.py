"""ROS 2 on a machine that has none: PyPI's Jazzy wheels, plus the message types they lack."""
