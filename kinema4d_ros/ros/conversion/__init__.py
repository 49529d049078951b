"""Converts between ROS messages and plain data."""
