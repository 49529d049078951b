"""Reads a bag's messages as the predictor's inputs: each with its camera, its role and its time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kinema4d_ros.formats.bag_messages import messages_on, topics_of_type
from kinema4d_ros.formats.bag_scenes import SCENE_TYPES
from kinema4d_ros.formats.bag_topics import camera_topics, joints_topic
from kinema4d_ros.messages.camera_buffer import CameraBuffer
from kinema4d_ros.messages.cameras import SensorOptions
from kinema4d_ros.messages.fields import nanoseconds
from kinema4d_ros.messages.sensor_buffer import SensorBuffer


@dataclass(frozen=True)
class BagOptions:
    """Holds what a bag may not record: the URDF, the `topics` for `joints` and `plan`, and camera options.

    If it `finds_cameras`, those that the options do not name are used too.
    """

    urdf: Path | None = None
    topics: Mapping[str, str] = field(default_factory=dict)
    sensor_options: SensorOptions = field(default_factory=SensorOptions)
    finds_cameras: bool = True


class BagInputs:
    """Holds the topics of each of a bag's `cameras`, by role. `plans` are the topics with plans on them."""

    def __init__(self, reader: Any, options: BagOptions, plans: Sequence[str], *, with_depth: bool) -> None:
        self._reader, self._options = reader, options.sensor_options
        self._joints = joints_topic(reader, options.topics.get("joints", ""))
        self.cameras = camera_topics(
            reader, self._options.cameras, finds_more=options.finds_cameras, with_depth=with_depth
        )
        roles = {self._joints: "joints"}
        for name in topics_of_type(reader, "TFMessage", "tfMessage"):
            roles[name] = "tf_static" if name.endswith("static") else "tf"
        roles |= dict.fromkeys(topics_of_type(reader, "Clock"), "clock")
        roles |= dict.fromkeys(topics_of_type(reader, *SCENE_TYPES), "scene") | dict.fromkeys(plans, "plan")
        # One CameraInfo may serve in two roles.
        self._uses = {name: [("", role)] for name, role in roles.items()}
        for camera, topics in self.cameras.items():
            for role, name in topics.items():
                self._uses.setdefault(name, []).append((camera, role))

    def new_buffer(self) -> SensorBuffer:
        """Return an empty buffer for these inputs. A bag's stamps are believed, even if an image repeats."""
        buffers = {name: CameraBuffer(own, distrusts_repeats=False) for name, own in self.cameras.items()}
        triggered = [camera for camera in self.cameras if self._options.of(camera).triggered]
        return SensorBuffer(self._joints, buffers, self._explain, triggered)

    def messages(self, roles: Collection[str] | None = None) -> Iterator[tuple[str, str, int, Any]]:
        """Yield the camera or "", the role, the time (ns) and the message: of all, or only of these `roles`.

        The time is the simulator's, if the bag has a clock.
        """
        topics = [
            name
            for name, uses in self._uses.items()
            if roles is None or any(role in (*roles, "clock") for _, role in uses)
        ]
        clock = None
        for name, recorded, message in messages_on(self._reader, topics):
            for camera, role in self._uses[name]:
                if role == "clock":
                    clock = nanoseconds(message.clock)
                else:
                    yield camera, role, recorded if clock is None else clock, message

    def _explain(self, camera: str, role: str) -> str:
        if (topic := self.cameras[camera].get(role) if camera else self._joints) is None:
            return f"The bag has no topic for its {role}: give --camera-param {camera}.{role}_topic=NAME."
        return f"Nothing had been recorded on {topic} yet."
