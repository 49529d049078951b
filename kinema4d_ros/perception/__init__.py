"""What the camera saw: metric points, less the robot, as surfaces and objects."""
