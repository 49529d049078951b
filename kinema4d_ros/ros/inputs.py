"""Collects the predictor's inputs, and assembles an observation from them."""

import threading
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import Array, apply, inverse
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros import images
from kinema4d_ros.ros.joint_history import JointHistory
from kinema4d_ros.ros.messages import LATCHED, nanoseconds
from kinema4d_ros.ros.topics import (
    CAMERA_INFO,
    COLOR,
    DEPTH,
    DESCRIPTION,
    JOINTS,
    Listener,
    Topic,
    explain_silence,
)
from kinema4d_ros.ros.transforms import new_transforms
from kinema4d_ros.scene.camera import undistort
from kinema4d_ros.scene.observation import Observation, require_same_grid


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An observation with its exact `stamp` (ns), the joints as they are now, and how far (m) the
    robot's base has moved since the image."""

    observation: Observation
    stamp: int
    current_joints: dict[str, float]
    base_moved: float


class Inputs:
    """Callbacks only store messages; any thread may ask for a snapshot."""

    def __init__(self, node: Node, description: str, use_depth: bool = True) -> None:
        self._images = (COLOR, DEPTH) if use_depth else (COLOR,)
        self.description = description
        self._node, self._lock = node, threading.Lock()
        self._recent: dict[Topic, deque[Any]] = {t: deque(maxlen=6) for t in (*self._images, CAMERA_INFO)}
        self._joints, self._transforms = JointHistory(), new_transforms()
        self._static: dict[str, Any] = {}
        self._parents: dict[str, str] = {}
        self._last_tf = 0
        if not description:
            for quality in (LATCHED, 1):
                node.create_subscription(String, DESCRIPTION.name, self._on_description, quality)
        Listener(node, JOINTS, self._on_joints, depth=50)
        for topic in self._recent:
            Listener(node, topic, partial(self._on_camera, topic), depth=2)
        for name, static, quality in (
            ("/tf", False, QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)),
            ("/tf_static", True, QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)),
        ):
            node.create_subscription(TFMessage, name, partial(self._on_tf, static), quality)

    def ages(self) -> dict[str, float]:
        """Seconds since the stamp of the newest image, depth and joint state that have arrived."""
        now = self._node.get_clock().now().nanoseconds
        with self._lock:
            stamps = {t.name: _stamp(self._recent[t][-1]) for t in self._images if self._recent[t]}
            if joints := self._joints.latest():
                stamps[JOINTS.name] = max(stamp for stamp, _ in joints.values())
        return {name: (now - stamp) / 1e9 for name, stamp in stamps.items()}

    def newest_stamp(self) -> int:
        """Of the newest depth image (ns), or zero."""
        with self._lock:
            return max(map(_stamp, self._recent[self._images[-1]]), default=0)

    def pose_of(self, frame: str, robot: Robot, positions: Array) -> Array:
        """`base_T_frame` now, for a link or any frame of TF. Raises InputError."""
        try:
            with self._lock:
                return self._place(frame, robot, positions, 0)
        except LookupError as error:
            raise InputError(f"TF does not give '{frame}' in '{robot.base_frame}' ({error}).") from error

    def problems(self, max_age: float) -> list[str]:
        """A sentence for each topic that is missing or stale."""
        ages = self.ages()
        missing = [topic for topic in (JOINTS, *self._images) if topic.name not in ages]
        missing += [CAMERA_INFO] * (not self._recent[CAMERA_INFO]) + [DESCRIPTION] * (not self.description)
        problems = [explain_silence(self._node, topic) for topic in missing]
        for name, age in ages.items():
            if abs(age) > max_age:
                advice = "check use_sim_time and the clocks" if not 0 < age < 600 else "has it stopped?"
                when = f"{age:.1f} s old" if age > 0 else f"{-age:.1f} s in the future"
                problems.append(
                    f"The newest {self._node.resolve_topic_name(name)} is stamped {when}: {advice}"
                )
        return problems

    def snapshot(self, robot: Robot, max_age: float, optical_frame: str = "") -> Snapshot:
        """The newest frame that TF and the joint states cover. Raises InputError if there is none."""
        if problems := self.problems(max_age):
            raise InputError(" ".join(problems))
        oldest = self._node.get_clock().now().nanoseconds - round(max_age * 1e9)
        wrapping = {joint.name for joint in robot.kinematics.joints if joint.kind == "continuous"}
        with self._lock:
            latest = self._joints.latest()
            if late := [name for name in robot.joint_names if latest.get(name, (oldest - 1,))[0] < oldest]:
                topic = self._node.resolve_topic_name(JOINTS.name)
                raise InputError(f"{topic} has no fresh position for {', '.join(late)}: publish every joint.")
            info = self._recent[CAMERA_INFO][-1]
            frame = (optical_frame or self._recent[COLOR][-1].header.frame_id or info.header.frame_id).lstrip(
                "/"
            )
            depth, joints, pose = self._locate(robot, frame, oldest, wrapping)
            stamp = _stamp(depth)
            color = min(self._recent[COLOR], key=lambda image: abs(_stamp(image) - stamp))
            moved = self._base_travel(robot, stamp)
            self._require_aligned(color, depth)
        camera, rgb = images.camera_of(info), images.color_of(color)
        metres = images.depth_of(depth) if DEPTH in self._images else np.zeros(camera.shape, np.float32)
        require_same_grid(rgb, metres, camera)
        rgb, metres = undistort(rgb, metres, camera, info.distortion_model, info.d)
        observation = Observation(rgb, metres, camera, pose, joints, stamp / 1e9, frame)
        return Snapshot(observation, stamp, {name: at[1] for name, at in latest.items()}, moved)

    def _locate(
        self, robot: Robot, frame: str, oldest: int, wrapping: set[str]
    ) -> tuple[Image, dict[str, float], Array]:
        """TF lags the camera, so the newest image may have to give way to the one before."""
        reason = "no depth image is fresh"
        for depth in reversed([image for image in self._recent[self._images[-1]] if _stamp(image) >= oldest]):
            joints = self._joints.at(_stamp(depth), wrapping)
            try:
                return depth, joints, self._place(frame, robot, robot.positions(joints), _stamp(depth))
            except LookupError as error:
                reason = str(error)
        raise InputError(
            f"TF does not give '{frame}' in '{robot.base_frame}' at the image's stamp ({reason}): "
            "publish the camera's pose on /tf_static or /tf."
        )

    def _place(self, frame: str, robot: Robot, positions: Array, stamp: int) -> Array:
        """Any link will do, since the URDF places the rest; so only a camera's mount needs TF."""
        base_T_link, errors = robot.link_poses(positions), []
        for link, name in enumerate(robot.link_names):
            try:
                return base_T_link[link] @ (
                    np.eye(4) if name == frame else self._transforms.lookup(name, frame, stamp)
                )
            except LookupError as error:
                errors.append(error)
        raise errors[0]

    def _base_travel(self, robot: Robot, stamp: int) -> float:
        root, visited = robot.base_frame, set()
        while root in self._parents and root not in visited:
            visited.add(root)
            root = self._parents[root]
        try:
            then, now = (self._transforms.lookup(root, robot.base_frame, at) for at in (stamp, 0))
        except LookupError:
            return 0.0
        centre, radius = robot.reach
        rim = centre + radius * np.eye(3)
        return float(np.linalg.norm(apply(inverse(then) @ now, rim) - rim, axis=1).max())

    def _require_aligned(self, color: Image, depth: Image) -> None:
        frames = [image.header.frame_id.lstrip("/") for image in (color, depth)]
        if frames[0] == frames[1] or not all(frames):
            return
        try:
            if np.allclose(self._transforms.lookup(frames[0], frames[1], 0), np.eye(4), atol=1e-3):
                return
        except LookupError:
            pass
        raise InputError(
            f"Depth is in the frame '{frames[1]}' and colour in '{frames[0]}': use depth aligned to "
            f"colour ({DEPTH.advice})."
        )

    def _on_description(self, message: String) -> None:
        self.description = message.data

    def _on_camera(self, topic: Topic, message: Any) -> None:
        with self._lock:
            self._recent[topic].append(message)

    def _on_joints(self, message: JointState) -> None:
        with self._lock:
            self._joints.add(_stamp(message), message.name, message.position)

    def _on_tf(self, static: bool, message: TFMessage) -> None:
        now = self._node.get_clock().now().nanoseconds
        with self._lock:
            if now < self._last_tf - 10**9:  # a restarted simulator or bag: the history is of no use
                self._transforms, self._joints = new_transforms(), JointHistory()
                for edge in self._static.values():
                    self._transforms.add(edge, True)
            self._last_tf = now
            for edge in message.transforms:
                self._transforms.add(edge, static)
                self._parents[edge.child_frame_id.lstrip("/")] = edge.header.frame_id.lstrip("/")
                if static:
                    self._static[edge.child_frame_id] = edge


def _stamp(message: Any) -> int:
    return nanoseconds(message.header.stamp)
