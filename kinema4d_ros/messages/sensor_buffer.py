"""Buffers recent camera images, joint states and TF, and synchronises them into an observation."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.camera import undistort
from kinema4d_ros.geometry.observation import CAMERA_AXES, Mount, Observation, require_same_grid
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.messages import images
from kinema4d_ros.messages.fields import stamp_of
from kinema4d_ros.messages.joint_history import JointHistory
from kinema4d_ros.messages.transforms import NumpyTransforms, Transforms
from kinema4d_ros.robot.model import Robot

ROLES = ("joints", "color", "depth", "camera_info")
OWN_OPTICAL = "_kinema4d_optical"
"""Ends the name of the optical frame that is made for an x-forward camera."""
_MAX_TF_LEAD_NS = 5 * 10**9
_PARENT_LIFETIME_NS = 3 * 10**9  # how long a parent on /tf still counts as published


@dataclass(frozen=True)
class SensorOptions:
    """Sets the age (s) of the oldest input that counts, and overrides of the camera's frame."""

    max_input_age: float = 1.0
    optical_frame: str = ""
    camera_axes: str = "optical"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Holds an observation with its exact `stamp` (ns), and the joints as they are now.

    `base_moved` is how far (m) the robot's base has moved since the image.
    """

    observation: Observation
    stamp: int
    current_joints: dict[str, float]
    base_moved: float


class SensorBuffer:
    """Keeps the latest sensor messages, and gathers snapshots from them.

    `topics` names each of the ROLES in use, for error messages. Times are nanoseconds. It is not thread-safe.
    """

    def __init__(
        self, topics: Mapping[str, str], new_tree: Callable[[], Transforms] = NumpyTransforms
    ) -> None:
        self.topics, self._new_tree = topics, new_tree
        self._recent: dict[str, deque[Any]] = {role: deque(maxlen=6) for role in topics if role != "joints"}
        self._timing_role = "depth" if "depth" in topics else "color"
        self._joints, self._tree, self._now = JointHistory(), new_tree(), 0
        self._static: dict[str, Any] = {}
        self._parents: dict[str, str] = {}
        self._parent_expiries: dict[str, dict[str, float]] = {}
        """Maps each frame to every parent that TF has given it, and to when that expires (ns)."""

    def add(self, role: str, message: Any, now: int) -> None:
        """Record a message of one of the ROLES, or of `tf` or `tf_static`."""
        if now < self._now - 10**8:  # a restarted simulator or bag: the history is of no use
            self._joints, self._tree = JointHistory(), self._new_tree()
            for edge in self._static.values():
                self._tree.add(edge, static=True)
            for name in set(self._recent) - {"camera_info"}:
                self._recent[name].clear()
            for expiries in self._parent_expiries.values():
                for parent in [parent for parent, until in expiries.items() if until < math.inf]:
                    del expiries[parent]
        self._now = now
        if role == "joints":
            self._joints.add(stamp_of(message), list(message.name), list(map(float, message.position)))
        elif role in self._recent:
            self._recent[role].append(message)
        else:
            for edge in message.transforms:
                # One that was on its way as the clock jumped back would make every later one look too old.
                if role == "tf" and stamp_of(edge) > now + _MAX_TF_LEAD_NS:
                    continue
                self._tree.add(edge, static=role == "tf_static")
                child, parent = edge.child_frame_id.lstrip("/"), edge.header.frame_id.lstrip("/")
                self._parents[child], expiries = parent, self._parent_expiries.setdefault(child, {})
                expiries[parent] = math.inf if role == "tf_static" else now + _PARENT_LIFETIME_NS
                if role == "tf_static":
                    self._static[edge.child_frame_id] = edge

    def joints(self) -> dict[str, float]:
        """Return the newest position of each joint that has been received."""
        return {name: position for name, (_, position) in self._joints.latest().items()}

    def stamps(self) -> dict[str, int]:
        """Return the newest stamp of each role that has arrived."""
        stamps = {role: stamp_of(recent[-1]) for role, recent in self._recent.items() if recent}
        if joints := self._joints.latest():
            stamps["joints"] = max(stamp for stamp, _ in joints.values())
        return stamps

    def problems(self, now: int, max_age: float, explain: Callable[[str], str]) -> list[str]:
        """Return a sentence for each stale role, and what `explain` says of each missing one."""
        stamps = self.stamps()
        problems = [explain(role) for role in self.topics if role not in stamps]
        for role, stamp in stamps.items():
            if role != "camera_info" and abs(age := (now - stamp) / 1e9) > max_age:
                advice = "has it stopped?" if 0 < age < 600 else "check use_sim_time and the clocks."
                when = f"{age:.1f} s old" if age > 0 else f"{-age:.1f} s in the future"
                problems.append(f"The newest {self.topics[role]} is stamped {when}: {advice}")
        return problems

    def gather(self, robot: Robot, now: int, sensor_options: SensorOptions) -> Callable[[], Snapshot]:
        """Pick the newest frame that TF and the joints cover, where there are no `problems`.

        The function that is returned decodes it, and needs no lock. Both raise InputError.
        """
        oldest, latest = now - round(sensor_options.max_input_age * 1e9), self._joints.latest()
        if stale := [name for name in robot.joint_names if latest.get(name, (oldest - 1,))[0] < oldest]:
            raise InputError(
                f"{self.topics['joints']} has no fresh position for {', '.join(stale)}: publish every joint."
            )
        info = self._recent["camera_info"][-1]
        frame = (
            sensor_options.optical_frame or self._recent["color"][-1].header.frame_id or info.header.frame_id
        ).lstrip("/")
        depth, joints, pose = self._locate(robot, frame, oldest)
        stamp, axes = stamp_of(depth), CAMERA_AXES[sensor_options.camera_axes]
        color = min(self._recent["color"], key=lambda image: abs(stamp_of(image) - stamp))
        moved, mount = self._base_travel(robot, stamp), self._mount(robot, frame, axes)
        self._require_aligned(color, depth)

        def decoded() -> Snapshot:
            camera, rgb = images.camera_of(info), images.color_of(color)
            depth_m = (
                images.depth_of(depth) if self._timing_role == "depth" else np.zeros(camera.shape, np.float32)
            )
            require_same_grid(rgb, depth_m, camera)
            rgb, depth_m = undistort(rgb, depth_m, camera, *images.distortion_of(info))
            name = frame if sensor_options.camera_axes == "optical" else frame + OWN_OPTICAL
            observation = Observation(rgb, depth_m, camera, pose @ axes, joints, stamp / 1e9, name, mount)
            return Snapshot(observation, stamp, {joint: sample[1] for joint, sample in latest.items()}, moved)

        return decoded

    def place(self, frame: str, robot: Robot, positions: Array, stamp: int) -> Array:
        """Return `base_T_frame`. TF may tie the frame to any link, since the URDF places the rest.

        Raises LookupError if TF gives no answer, and InputError if it gives two.
        """
        self.require_one_parent(frame, robot)
        base_T_link = robot.link_poses(positions)
        if frame in robot.link_names and not self._is_connected(frame, robot.base_frame):
            return np.asarray(base_T_link[robot.link_names.index(frame)])
        reason = ""
        for link, name in enumerate(robot.link_names):
            try:
                return base_T_link[link] @ (
                    np.eye(4) if name == frame else self._tree.lookup(name, frame, stamp)
                )
            except LookupError as error:
                reason = reason or (str(error) if self._is_connected(frame, name) else "")
        raise LookupError(reason or self._broken_chain(frame, robot))

    def require_one_parent(self, frame: str, robot: Robot) -> None:
        """Refuse a frame whose way to the robot's base forks: tf2 would take whichever came last."""
        for child in sorted(set(self._chain(frame)) ^ set(self._chain(robot.base_frame))):
            parents = sorted(
                name for name, until in self._parent_expiries.get(child, {}).items() if until >= self._now
            )
            if len(parents) > 1:
                raise InputError(
                    f"TF gives '{child}' two parents, '{parents[0]}' and '{parents[1]}', and so two poses: "
                    "publish one, by calibrating the top frame of the camera's driver, and start again."
                )

    def _chain(self, frame: str) -> list[str]:
        chain = [frame]
        while (parent := self._parents.get(chain[-1])) is not None and parent not in chain:
            chain.append(parent)
        return chain

    def _is_connected(self, one: str, other: str) -> bool:
        return self._chain(one)[-1] == self._chain(other)[-1]

    def _broken_chain(self, frame: str, robot: Robot) -> str:
        if frame not in (known := {*self._parents, *self._parents.values()}):
            return f"TF has no such frame; it has {', '.join(sorted(known)[:20]) or 'none'}"
        return f"the chain {' <- '.join(self._chain(frame))} ends before it meets '{robot.base_frame}'"

    def _locate(self, robot: Robot, frame: str, oldest: int) -> tuple[Any, dict[str, float], Array]:
        """Return the newest image that TF covers, its joints and the camera's pose. TF lags the camera."""
        wrapping = {joint.name for joint in robot.kinematics.joints if joint.kind == "continuous"}
        reason = "no depth image is fresh"
        for depth in reversed(
            [image for image in self._recent[self._timing_role] if stamp_of(image) >= oldest]
        ):
            joints = self._joints.at(stamp_of(depth), wrapping)
            try:
                return depth, joints, self.place(frame, robot, robot.positions(joints), stamp_of(depth))
            except LookupError as error:
                reason = str(error)
        raise InputError(
            f"TF does not give '{frame}' in '{robot.base_frame}' at the image's stamp ({reason}): "
            "publish the camera's pose on /tf_static or /tf."
        )

    def _mount(self, robot: Robot, frame: str, axes: Array) -> Mount:
        """Return the camera's mount. A driver publishes its own frames, so calibration places the top one."""
        chain, shared = self._chain(frame), {*robot.link_names, *self._chain(robot.base_frame)}
        top = next(index for index, name in enumerate([*chain, robot.base_frame]) if name in shared)
        child, link = chain[max(top - 1, 0)], [*chain, ""][top]
        child_T_frame = np.eye(4) if child == frame else self._tree.lookup(child, frame, 0)
        return Mount(link if link in robot.link_names else robot.base_frame, child, child_T_frame @ axes)

    def _base_travel(self, robot: Robot, stamp: int) -> float:
        try:
            root = self._chain(robot.base_frame)[-1]
            then, now = (self._tree.lookup(root, robot.base_frame, at) for at in (stamp, 0))
        except LookupError:
            return 0.0
        centre, radius = robot.reach
        probes = centre + radius * np.eye(3)
        return float(np.linalg.norm(apply(inverse(then) @ now, probes) - probes, axis=1).max())

    def _require_aligned(self, color: Any, depth: Any) -> None:
        frames = [image.header.frame_id.lstrip("/") for image in (color, depth)]
        if frames[0] == frames[1] or not all(frames):
            return
        try:
            if np.allclose(self._tree.lookup(frames[0], frames[1], 0), np.eye(4), atol=1e-3):
                return
        except LookupError:
            pass
        raise InputError(
            f"Depth is in the frame '{frames[1]}' and colour in '{frames[0]}': use depth aligned to "
            "colour (RealSense needs align_depth.enable:=true)."
        )
