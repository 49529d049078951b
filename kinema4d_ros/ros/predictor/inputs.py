"""Subscribes to the camera, the joints, TF and the description."""

import threading
from collections import Counter
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.messages.fields import stamp_of
from kinema4d_ros.messages.joint_history import JointHistory
from kinema4d_ros.messages.repeats import DepthRepeats
from kinema4d_ros.messages.sensor_buffer import SensorBuffer, SensorOptions, Snapshot
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros.conversion.messages import LATCHED
from kinema4d_ros.ros.conversion.transforms import new_transforms
from kinema4d_ros.ros.topics import (
    BY_ROLE,
    DESCRIPTION,
    JOINTS,
    Listener,
    explain_silence,
)


class Inputs:
    """Buffers the sensors' messages, so that any thread may ask for a snapshot.

    Callbacks only store messages. `counts` holds the number received for each role.
    """

    def __init__(self, node: Node, description: str, use_depth: bool = True) -> None:
        self.description, self.counts = description, Counter[str]()
        self.topics = dict(BY_ROLE)
        if not use_depth:
            del self.topics["depth"]
        names = {role: node.resolve_topic_name(topic.name) for role, topic in self.topics.items()}
        self._node, self._lock, self._sensors = node, threading.Lock(), SensorBuffer(names, new_transforms)
        self._joints, self._repeats = JointHistory(), DepthRepeats()
        if not description:
            for qos in (LATCHED, 1):
                node.create_subscription(String, DESCRIPTION.name, self._on_description, qos)
        self.listeners = {
            role: Listener(node, topic, partial(self._add, role), depth=50 if topic is JOINTS else 2)
            for role, topic in self.topics.items()
        }
        for role, qos in (
            ("tf", QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)),
            ("tf_static", QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)),
        ):
            node.create_subscription(TFMessage, f"/{role}", partial(self._add, role), qos)

    def ages(self) -> dict[str, float]:
        """Return the seconds since the newest stamp of each role that has arrived."""
        with self._lock:
            return {role: (self._now() - stamp) / 1e9 for role, stamp in self._sensors.stamps().items()}

    def newest_stamp(self) -> int:
        """Return the stamp (ns) of the newest depth image, or zero."""
        with self._lock:
            return self._sensors.stamps().get("depth" if "depth" in self.topics else "color", 0)

    def taken_at(self, stamp: int) -> int:
        """Return when the image at `stamp` was measured (ns), which is earlier if the driver repeats it."""
        with self._lock:
            return self._repeats.taken_at(stamp)

    def positions(self, max_age: float) -> dict[str, float]:
        """Return the positions (rad or m) of the joints whose state is at most `max_age` (s) old."""
        with self._lock:
            return self._joints.fresh(self._now(), max_age)

    def pose_of(self, frame: str, robot: Robot, positions: Array) -> Array:
        """Return `base_T_frame` now, for a link or any frame of TF. Raises InputError."""
        try:
            with self._lock:
                return self._sensors.place(frame, robot, positions, 0)
        except LookupError as error:
            raise InputError(f"TF does not give '{frame}' in '{robot.base_frame}' ({error}).") from error

    def problems(self, max_age: float) -> list[str]:
        """Return a sentence for each topic that is missing or stale."""
        with self._lock:
            return self._problems(max_age)

    def snapshot(self, robot: Robot, sensor_options: SensorOptions) -> Snapshot:
        """Return the newest frame that TF and the joint states cover. Raises InputError if there is none."""
        with self._lock:
            if problems := self._problems(sensor_options.max_input_age):
                raise InputError(" ".join(problems))
            decode = self._sensors.gather(robot, self._now(), sensor_options)
        return decode()

    def _problems(self, max_age: float) -> list[str]:
        problems = self._sensors.problems(
            self._now(), max_age, lambda role: explain_silence(self._node, self.topics[role])
        )
        stamp = self._sensors.stamps().get("depth", 0)
        if (seconds := (stamp - self._repeats.taken_at(stamp)) / 1e9) > max_age:
            problems.append(
                f"{self.listeners['depth'].name} has repeated one image under fresh stamps for "
                f"{seconds:.1f} s: restart the camera's driver."
            )
        return problems + ([] if self.description else [explain_silence(self._node, DESCRIPTION)])

    def _on_description(self, message: String) -> None:
        self.description = message.data

    def _add(self, role: str, message: Any) -> None:
        with self._lock:
            self.counts[role] += 1
            self._sensors.add(role, message, self._now())
            if role == "joints":
                self._joints.add(stamp_of(message), message.name, message.position)
            elif role == "depth":
                self._repeats.add(message)

    def _now(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)
