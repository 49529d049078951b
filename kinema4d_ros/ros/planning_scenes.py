"""Follows MoveIt's planning scene: fetched whole whenever MoveIt appears, and then kept up by its diffs."""

import threading
import time
from contextlib import suppress
from typing import Any

from moveit_msgs.msg import PlanningScene as SceneMessage
from moveit_msgs.msg import PlanningSceneComponents as Parts
from moveit_msgs.srv import GetPlanningScene
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future

from kinema4d_ros.errors import InputError
from kinema4d_ros.robot.planning_scene import PlanningScene
from kinema4d_ros.wire.fields import fields_of

_TOPIC, _SERVICE = "monitored_planning_scene", "get_planning_scene"
_WANTED = (
    Parts.ROBOT_STATE
    | Parts.ROBOT_STATE_ATTACHED_OBJECTS
    | Parts.WORLD_OBJECT_GEOMETRY
    | Parts.ALLOWED_COLLISION_MATRIX
)
_ASK_AGAIN = 2.0  # s
_PATIENCE = 0.5  # s that a plan waits for the service


class PlanningScenes:
    """`use` is `auto`, `required` or `ignore`.

    If MoveIt ends, its last scene stands: the hand is still full.
    """

    def __init__(self, node: Node, use: str) -> None:
        self._node, self._use = node, use
        self._scene: PlanningScene | None = None
        self._fetched: PlanningScene | None = None
        self._sources: set[Any] = set()
        self._needed, self._fault = use == "required", ""
        self._request: Future | None = None
        self._asked, self._lock, self._replied = 0.0, threading.RLock(), threading.Event()
        if use != "ignore":
            self._diffs = node.create_subscription(SceneMessage, _TOPIC, self._on_message, 100)
            self._client = node.create_client(GetPlanningScene, _SERVICE)
            node.create_timer(0.25, self._watch, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def current(self) -> PlanningScene:
        """Raises InputError if MoveIt runs and its scene is not known."""
        scene = self._scene
        if scene is None and self._needed:
            service = self._node.resolve_service_name(_SERVICE)
            raise InputError(
                self._fault
                or f"MoveIt's planning scene, with what the robot holds, cannot be had: {service} "
                "does not answer."
            )
        return scene or PlanningScene()

    def refresh(self) -> None:
        """Ask again before a check, as MoveIt publishes late and can be set not to. Not on the executor."""
        if self._use == "ignore":
            return
        self._watch()
        if self._client.service_is_ready():
            self._ask()
            if not self._replied.wait(_PATIENCE) and not self._node.count_publishers(self._diffs.topic_name):
                self._scene = self._fetched = None

    def _watch(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._diffs.topic_name)
        with self._lock:
            has_service = self._client.service_is_ready()
            sources = {bytes(info.endpoint_gid) for info in publishers} | (
                {_SERVICE} if has_service else set()
            )
            self._needed |= bool(sources) or (
                ("move_group", self._node.get_namespace()) in self._node.get_node_names_and_namespaces()
            )
            if sources - self._sources and has_service:
                self._scene = self._fetched = None
                self._asked = 0.0
            self._sources = sources
            if self._scene is None and has_service and time.monotonic() - self._asked > _ASK_AGAIN:
                self._ask()

    def _ask(self) -> None:
        with self._lock:
            if self._request is not None:
                self._client.remove_pending_request(self._request)
            self._replied.clear()
            self._asked = time.monotonic()
            self._request = self._client.call_async(
                GetPlanningScene.Request(components=Parts(components=_WANTED))
            )
            self._request.add_done_callback(self._on_reply)

    def _on_reply(self, reply: Future) -> None:
        with self._lock, suppress(InputError):
            fetched = self._read(PlanningScene(), reply.result().scene)
            if fetched != self._fetched or self._scene is None:  # an answer without news undoes no diff
                self._scene = self._fetched = fetched
        if reply is self._request:
            self._replied.set()

    def _on_message(self, message: SceneMessage) -> None:
        with self._lock, suppress(InputError):
            if self._scene is not None or not message.is_diff:
                self._scene = self._read(self._scene or PlanningScene(), message)

    def _read(self, before: PlanningScene, message: SceneMessage) -> PlanningScene:
        self._needed, self._fault = True, ""
        try:
            return before.updated(fields_of(message))
        except InputError as error:
            self._scene, self._fault = None, str(error)
            raise
