"""Names each camera's topics, from its parameters and the defaults."""

from collections.abc import Mapping
from dataclasses import replace

from rclpy.exceptions import NameValidationException
from rclpy.node import Node

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.scene_map import MAIN_CAMERA
from kinema4d_ros.messages.cameras import CameraOptions, info_topic_beside
from kinema4d_ros.ros.topics import CAMERA_INFO, COLOR, DEPTH, Topic

_DEFAULT_NAMESPACE = "camera"


def camera_topics(
    node: Node, cameras: Mapping[str, CameraOptions], use_depth: bool
) -> dict[str, dict[str, Topic]]:
    """Return the topics of each camera by role. Raises InputError if a name is bad, or depth is shared."""
    topics: dict[str, dict[str, Topic]] = {}
    owners: dict[str, str] = {}
    for camera, options in cameras.items():
        try:
            topics[camera] = _topics_of(node, camera, options)
            resolved = {role: node.resolve_topic_name(topic.name) for role, topic in topics[camera].items()}
        except (NameValidationException, RuntimeError, ValueError) as error:
            raise InputError(f"Camera '{camera}' has a topic that ROS does not take: {error}") from error
        if (owner := owners.setdefault(resolved["depth"], camera)) != camera:
            raise InputError(
                f"'{owner}' and '{camera}' both read {resolved['depth']}: set {camera}.depth_topic."
            )
        if not use_depth:
            del topics[camera]["depth"], topics[camera]["depth_info"]
    return topics


def _topics_of(node: Node, camera: str, options: CameraOptions) -> dict[str, Topic]:
    namespace = options.namespace.rstrip("/") or (_DEFAULT_NAMESPACE if camera == MAIN_CAMERA else camera)
    topics = {}
    for role, usual in (("color", COLOR), ("depth", DEPTH), ("camera_info", CAMERA_INFO)):
        name = options.topic(role) or namespace + usual.name.removeprefix(_DEFAULT_NAMESPACE)
        advice = usual.advice if name == usual.name else f"set {camera}.{role}_topic"
        topics[role] = replace(usual, name=name, advice=advice)
    beside = info_topic_beside(node.resolve_topic_name(topics["depth"].name))
    name, advice = options.depth_info_topic or beside, f"set {camera}.depth_info_topic"
    return topics | {"depth_info": replace(CAMERA_INFO, name=name, advice=advice)}
