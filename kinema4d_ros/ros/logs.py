"""Sends what the package's ROS-free code logs to a node's logger."""

import logging

from rclpy.node import Node


def forward_logs(node: Node) -> None:
    """Forward the package's log records, from INFO upwards, to the node's logger."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # rclpy ties each calling line to one severity.
            if record.levelno > logging.INFO:
                node.get_logger().warning(record.getMessage())
            else:
                node.get_logger().info(record.getMessage())

    logging.getLogger("kinema4d_ros").addHandler(Forward())
    logging.getLogger("kinema4d_ros").setLevel(logging.INFO)
