"""Decodes and synchronises messages, whether rclpy or a bag made them. Nothing here imports ROS."""
