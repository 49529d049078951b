"""Messages as plain data, whether rclpy or a bag made them. Nothing here imports ROS."""
