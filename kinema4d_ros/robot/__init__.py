"""Models the robot: its URDF, meshes, link SDFs, kinematics and trajectory splines."""
