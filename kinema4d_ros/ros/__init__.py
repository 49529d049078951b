"""Holds the nodes and message conversion. No other package imports ROS."""
