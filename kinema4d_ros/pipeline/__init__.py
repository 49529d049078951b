"""The one pipeline from an observation and a plan to a verdict. Nothing here imports ROS."""
