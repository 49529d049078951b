"""The robot: its description, meshes, kinematics and planned motion."""
