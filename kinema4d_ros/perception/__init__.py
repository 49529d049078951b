"""Turns depth into metric points, self-filters the robot, and segments surfaces and objects."""
