"""Finds where planning scenes are offered in the ROS graph, to say which one is not being followed."""

import re
from contextlib import suppress

from rclpy.node import Node, NodeNameNonExistentError


def visible_sources(node: Node) -> list[str]:
    """Return each published PlanningScene topic, GetPlanningScene service and move_group in the graph."""
    topics = [
        f"the topic {name}"
        for name, kinds in node.get_topic_names_and_types()
        if "moveit_msgs/msg/PlanningScene" in kinds and node.count_publishers(name)
    ]
    services = [
        f"the service {name}"
        for name, kinds in node.get_service_names_and_types()
        if "moveit_msgs/srv/GetPlanningScene" in kinds and node.count_services(name)
    ]
    nodes = [
        f"the node {namespace.rstrip('/')}/{name}"
        for name, namespace in node.get_node_names_and_namespaces()
        if name == "move_group"
    ]
    return topics + services + nodes


def scene_owner(node: Node, topic: str, service: str) -> str:
    """Return the full name of the MoveIt node behind either resolved name; empty if not yet discovered.

    Its scene monitor publishes from a node of its own, which is named after it.
    """
    for name, namespace in node.get_node_names_and_namespaces():
        with suppress(NodeNameNonExistentError, RuntimeError):  # it has just left
            offered = [
                *node.get_publisher_names_and_types_by_node(name, namespace),
                *node.get_service_names_and_types_by_node(name, namespace),
            ]
            if {topic, service} & dict(offered).keys():
                return f"{namespace.rstrip('/')}/{re.sub(r'_private_[0-9]+$', '', name)}"
    return ""


def has_rival_sources(node: Node, topic: str, service: str) -> bool:
    """Return whether more than one of MoveIt's scene monitors is behind these two resolved names.

    A monitor publishes and serves from one node, and each keeps a scene of its own.
    """
    publishers = node.get_publishers_info_by_topic(topic)
    if (servers := node.count_services(service)) != 1:
        return bool(servers > 1 or len(publishers) > 1)
    try:
        return any(
            service
            not in dict(
                node.get_service_names_and_types_by_node(publisher.node_name, publisher.node_namespace)
            )
            for publisher in publishers
        )
    except (NodeNameNonExistentError, RuntimeError):  # a publisher whose node is not yet discovered
        return True
