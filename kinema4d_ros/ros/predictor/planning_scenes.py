"""Follows MoveIt's planning scene: fetched whole from its service, or kept up by the diffs on its topic."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from moveit_msgs.msg import AttachedCollisionObject, CollisionObject
from moveit_msgs.msg import PlanningScene as SceneMessage
from moveit_msgs.msg import PlanningSceneComponents as Parts
from moveit_msgs.srv import GetPlanningScene
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.messages.fields import fields_of
from kinema4d_ros.robot.joint_limits import JointLimits
from kinema4d_ros.ros.predictor.moveit_limits import MoveItLimits
from kinema4d_ros.ros.predictor.scene_sources import has_rival_sources, visible_sources

_TOPIC, _SERVICE = "monitored_planning_scene", "get_planning_scene"
_COMPONENTS = (
    Parts.ROBOT_STATE
    | Parts.ROBOT_STATE_ATTACHED_OBJECTS
    | Parts.WORLD_OBJECT_GEOMETRY
    | Parts.OCTOMAP
    | Parts.TRANSFORMS
    | Parts.ALLOWED_COLLISION_MATRIX
    | Parts.LINK_PADDING_AND_SCALING
)
_RETRY_PERIOD_S = 2.0
_SERVICE_TIMEOUT_S = 2.0  # that a plan waits for the service


class PlanningScenes:
    """Keeps a copy of MoveIt's planning scene.

    `use` is `required`, `ignore`, or `auto`, which is `required` once any MoveIt has been seen.
    If MoveIt ends, its last scene stands: the hand is still full. `joints` says where the robot is now, for
    a diff that attaches or detaches something and does not say.
    """

    def __init__(self, node: Node, use: str, joints: Callable[[], Mapping[str, float]] = dict) -> None:
        self._node, self._use, self._joints = node, use, joints
        self._topic, self._service = node.resolve_topic_name(_TOPIC), node.resolve_service_name(_SERVICE)
        self._scene: PlanningScene | None = None
        self._limits = MoveItLimits(node, self._topic, self._service)
        self._weights: dict[str, float] = {}
        self._sources: set[bytes | str] = set()
        self._sequence: int | None = None
        self._needed, self._fault = use == "required", ""
        self._request: Future | None = None
        self._asked_at, self._lock = 0.0, threading.RLock()
        if use != "ignore":
            # rclpy hands the message's info to a callback of two arguments, which its annotations omit.
            on_message: Any = self._on_message
            node.create_subscription(SceneMessage, _TOPIC, on_message, 100)
            # MoveIt drops an attached object's weight, so it is read from the messages sent to MoveIt.
            node.create_subscription(
                AttachedCollisionObject, "attached_collision_object", self._record_weight, 100
            )
            node.create_subscription(SceneMessage, "planning_scene", self._record_weights, 100)
            self._client = node.create_client(GetPlanningScene, _SERVICE)
            node.create_timer(0.25, self._watch, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def current(self) -> PlanningScene:
        """Return the scene as last received. Raises InputError if one is needed and is not known."""
        if self._use == "ignore":
            return PlanningScene()
        with self._lock:
            self._note_sources()
            if has_rival_sources(self._node, self._topic, self._service):
                raise InputError(
                    f"More than one MoveIt is behind {self._topic} and {self._service}, each with its own "
                    "planning scene: stop all but one, or remap both names to the one that plans."
                )
            if self._scene is not None and self._sources:
                return self._scene.with_weights(self._weights)
            visible = visible_sources(self._node)
            self._needed |= bool(visible)
            if self._scene is not None and not visible:
                return self._scene.with_weights(self._weights)
            if self._needed:
                raise InputError(self._fault or self._explain_absence(visible))
            return PlanningScene()

    def fetch(self) -> PlanningScene:
        """Return the scene as it is now. It blocks, so the executor must not call it. Raises InputError.

        MoveIt publishes late and can be set not to, so where it has the service only its answer counts.
        """
        if self._use == "ignore" or not self._node.count_services(self._service):
            return self.current()
        replied = threading.Event()
        request = self._ask()
        request.add_done_callback(lambda _: replied.set())
        if not replied.wait(_SERVICE_TIMEOUT_S):
            self._client.remove_pending_request(request)
            with self._lock:
                self._scene, self._needed = None, True
            raise InputError(
                f"MoveIt's planning scene cannot be had: {self._service} did not answer within "
                f"{_SERVICE_TIMEOUT_S:g} s. Check that MoveIt is alive."
            )
        with self._lock:
            self._replace_scene(request.result().scene)
            return self.current()

    def joint_limits(self) -> JointLimits:
        """Return the joint limits of this scene's MoveIt. Raises InputError while they are not known."""
        with self._lock:
            return self._limits.current()

    def _record_weight(self, attached: AttachedCollisionObject) -> None:
        if attached.object.operation == CollisionObject.ADD and 0 <= attached.weight < math.inf:
            with self._lock:
                self._weights[attached.object.id] = attached.weight

    def _record_weights(self, message: SceneMessage) -> None:
        for attached in message.robot_state.attached_collision_objects:
            if attached.weight:  # a scene that was fetched and is sent back has lost its weights
                self._record_weight(attached)

    def _explain_absence(self, visible: list[str]) -> str:
        if self._service in self._sources:
            fix = "Check that MoveIt is alive."
        elif self._sources:
            fix = "Have MoveIt offer that service, or start it again now that this node listens."
        elif visible:
            fix = f"Remap {_TOPIC} and {_SERVICE} to the MoveIt that plans for this robot."
        else:
            fix = "Start MoveIt; in a cell without MoveIt, set planning_scene to ignore."
        return (
            f"MoveIt's planning scene, with what the robot holds, cannot be had: {self._service} does not "
            f"answer, and no whole scene has come on {self._topic}. In the graph: "
            f"{', '.join(visible) or 'no scene topic or service'}. {fix}"
        )

    def _note_sources(self) -> None:
        """Forget the scene if a new MoveIt has appeared, since that has a scene of its own."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        sources: set[bytes | str] = {bytes(info.endpoint_gid) for info in publishers}
        if self._node.count_services(self._service):
            sources.add(self._service)
        if sources - self._sources:
            self._scene, self._needed, self._fault, self._asked_at = None, True, "", 0.0
            self._limits.forget()
        self._sources = sources

    def _watch(self) -> None:
        with self._lock:
            self._note_sources()
            self._limits.watch()
            if self._scene is None and self._service in self._sources and self._is_time_to_ask():
                if self._request is not None:
                    self._client.remove_pending_request(self._request)
                self._asked_at, self._request = time.monotonic(), self._ask()
                self._request.add_done_callback(self._on_reply)

    def _is_time_to_ask(self) -> bool:
        return bool(self._client.service_is_ready()) and time.monotonic() - self._asked_at > _RETRY_PERIOD_S

    def _ask(self) -> Future:
        return self._client.call_async(GetPlanningScene.Request(components=Parts(components=_COMPONENTS)))

    def _on_reply(self, reply: Future) -> None:
        with self._lock:
            if self._scene is None:
                self._replace_scene(reply.result().scene)

    def _on_message(self, message: SceneMessage, info: Mapping[str, Any]) -> None:
        with self._lock:
            before, self._sequence = self._sequence, info.get("publication_sequence_number")
            if not message.is_diff:
                self._replace_scene(message)
                return
            self._note_sources()
            if before is not None and self._sequence != before + 1:
                self._scene = None  # a diff was lost, and it may have added an object
            if self._scene is not None:
                self._apply(self._scene, message)

    def _replace_scene(self, message: SceneMessage) -> None:
        self._note_sources()
        self._apply(PlanningScene(), message)

    def _apply(self, before: PlanningScene, message: SceneMessage) -> None:
        self._scene, self._needed, self._fault = None, True, ""
        try:
            self._scene = before.updated(fields_of(message), self._joints())
        except InputError as error:
            self._fault = str(error)
