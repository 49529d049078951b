"""World models: how the scene responds to the robot's motion."""
