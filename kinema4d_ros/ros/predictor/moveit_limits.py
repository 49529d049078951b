"""Reads MoveIt's `joint_limits.yaml` back from the parameters of the node that loaded it."""

import re
import time
from typing import Any

from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.client import Client
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import qos_profile_parameters
from rclpy.task import Future

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.robot.joint_limits import JointLimits
from kinema4d_ros.ros.predictor.scene_sources import scene_owner

_PARAMETER = re.compile(r"\w+_planning\.joint_limits\.(?P<joint>.+)\.(?P<key>\w+)")
_RETRY_PERIOD_S = 2.0
_DISCOVERY_S = 0.5  # that a node's services may be discovered after the node


class MoveItLimits:
    """Fetches the limits of the MoveIt behind a resolved `topic` and `service`. It is not thread-safe.

    MoveIt reads them once, and may answer nothing while it executes, so they are fetched once and early.
    """

    def __init__(self, node: Node, topic: str, service: str) -> None:
        self._node, self._names = node, (topic, service)
        self._limits: JointLimits | None = {}
        self._clients: list[Client] = []
        self._listing: Future | None = None
        self._moveit_node, self._found_at, self._asked_at = "", 0.0, 0.0

    def forget(self) -> None:
        """Note that another MoveIt has appeared."""
        self._limits, self._moveit_node, self._asked_at = None, "", 0.0

    def current(self) -> JointLimits:
        """Return the limits. Raises InputError while MoveIt has parameters, and has not given them."""
        if self._limits is not None:
            return self._limits
        if (
            self._moveit_node
            and not self._asked_at
            and time.monotonic() - self._found_at > _DISCOVERY_S
            and not self._node.count_services(f"{self._moveit_node}/list_parameters")
        ):
            return {}
        raise InputError(
            f"MoveIt's joint limits cannot be had: {self._moveit_node or 'its node'} has not given its "
            "parameters. Check that it is alive and spinning, or set joint_limits to the path of "
            "joint_limits.yaml."
        )

    def watch(self) -> None:
        """Ask for the limits if they are not known. The executor calls this several times a second."""
        if self._limits is not None or time.monotonic() - self._asked_at < _RETRY_PERIOD_S:
            return
        if not self._moveit_node:
            self._found_at = time.monotonic()
            self._connect(scene_owner(self._node, *self._names))
        if self._moveit_node and all(client.service_is_ready() for client in self._clients):
            if self._listing is not None:
                self._clients[0].remove_pending_request(self._listing)
            self._asked_at = time.monotonic()
            self._listing = self._clients[0].call_async(ListParameters.Request())
            self._listing.add_done_callback(self._on_names)

    def _connect(self, moveit_node: str) -> None:
        while self._clients:
            self._node.destroy_client(self._clients.pop())
        self._moveit_node = moveit_node
        if moveit_node:
            self._clients = [
                self._node.create_client(kind, f"{moveit_node}/{name}", qos_profile=qos_profile_parameters)
                for kind, name in ((ListParameters, "list_parameters"), (GetParameters, "get_parameters"))
            ]

    def _on_names(self, listed: Future) -> None:
        if not self._moveit_node:
            return
        # MoveIt declares every limit, set or not, and rclcpp answers nothing if one that is asked is unset.
        clients = self._clients
        replies = {
            match: clients[1].call_async(GetParameters.Request(names=[name]))
            for name in listed.result().result.names
            if (match := _PARAMETER.fullmatch(name))
        }

        def on_reply(_: object = None) -> None:
            if self._moveit_node and clients is self._clients and all(one.done() for one in replies.values()):
                self._limits = _limits_in(replies)

        for reply in replies.values():
            reply.add_done_callback(on_reply)
        on_reply()


def _limits_in(replies: dict[re.Match[str], Future]) -> JointLimits:
    limits: dict[str, dict[str, Any]] = {}
    for name, reply in replies.items():
        for value in map(parameter_value_to_python, reply.result().values):
            if value is not None:
                limits.setdefault(name["joint"], {})[name["key"]] = value
    return limits
