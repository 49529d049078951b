"""Reads the links' poses from predicted pointmaps. The rendered robot says which pixel is which link."""

from dataclasses import dataclass

import cv2
import numpy as np

from kinema4d_ros.audit.mechanisms.criteria import Audit, audit
from kinema4d_ros.audit.mechanisms.derivatives import MIN_SAMPLES
from kinema4d_ros.audit.mechanisms.mechanism import Mechanism
from kinema4d_ros.audit.mechanisms.tracks import Tracks
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.geometry.vectors import (
    add,
    cross,
    dot,
    move_back,
    normalised,
    put,
    rotate,
    row,
    scaled,
    turn,
)
from kinema4d_ros.perception.scene import Scene
from kinema4d_ros.prediction.measures import FrameMeasures, Measure, worst
from kinema4d_ros.robot.spline import TrajectorySpline

_THROUGH = 0.03  # m behind the planned robot, where a clip shows what it should hide
_OWN = 0.06  # m from the planned robot along a ray, within which a point may be the robot's
_LEAST_AREA, _LEAST_OF_LINK = 0.01, 0.002  # m^2 in view
_MOST_POINTS, _FEWEST_POINTS = 250, 15
_HOLD = 0.03  # keeps a link to the plan in directions that its points do not fix
_LEVER = 0.1  # m


@dataclass(frozen=True, eq=False)
class PlannedRobot:
    """The plan at a clip's `times` [T]: `states` [3, T, J] are positions, velocities and accelerations.

    `link_names` are what the rendered part ids stand for.
    """

    times: Array
    joint_names: tuple[str, ...]
    states: Array
    link_names: tuple[str, ...]
    base_T_optical: Array

    @classmethod
    def of(cls, scene: Scene, spline: TrajectorySpline, times: Array) -> "PlannedRobot":
        """As the scene's camera sees it."""
        states = np.array([spline.positions(times), spline.velocities(times), spline.accelerations(times)])
        robot = scene.robot
        return cls(times, robot.joint_names, states, robot.link_names, scene.observation.base_T_optical)


class LinkReader:
    """Takes a clip's frames in order, on the grid of `camera`."""

    def __init__(self, mechanism: Mechanism, planned: PlannedRobot, camera: Camera) -> None:
        self._mechanism, self._planned, self._camera = mechanism, planned, camera
        self._states = np.zeros((3, len(planned.times), len(mechanism.joint_names)))
        self._states[..., mechanism.joints_named(planned.joint_names)] = planned.states
        self._base_T_link = mechanism.kinematics.link_poses(self._states[0])
        # A held object has a part id, and is no link of the URDF.
        names = mechanism.link_names
        self._links = {
            part: names.index(name) for part, name in enumerate(planned.link_names) if name in names
        }
        self._read: dict[int, dict[int, Array]] = {}
        self._skin: dict[int, list[Array]] = {}
        self._missing: list[float] = []

    def add(self, points: Array, robot_points: Array, parts: Array) -> None:
        """The predicted points and the rendered robot's, [H, W, 3] in the optical frame, and its part ids."""
        frame, camera_position = len(self._missing), self._planned.base_T_optical
        inner = cv2.erode((parts >= 0).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        rendered, given, instance_id = robot_points[inner], points[inner], parts[inner]
        # Beside an edge within the robot, either side of it is right.
        farthest = cv2.dilate(np.nan_to_num(robot_points[..., 2]), np.ones((3, 3), np.uint8))[inner]
        behind, areas = given[:, 2] - rendered[:, 2], (rendered[:, 2] / self._camera.fx) ** 2
        through = ~(given[:, 2] < farthest + _THROUGH)
        self._missing.append(areas[through].sum() / max(areas[~(behind < -_OWN)].sum(), _LEAST_AREA))
        dense = np.ascontiguousarray(robot_points, np.float32), np.ascontiguousarray(parts, np.int16)
        for part, link in self._links.items():
            own = np.flatnonzero((instance_id == part) & (np.abs(behind) < _OWN))
            if len(own) >= _FEWEST_POINTS and areas[own].sum() > _LEAST_OF_LINK:
                own = own[:: len(own) // _MOST_POINTS + 1]
                moved = _align(*dense, part, self._camera.intrinsics, given[own].astype(np.float64))
                planned = self._base_T_link[frame, link]
                self._read.setdefault(link, {})[frame] = (
                    camera_position @ moved @ inverse(camera_position) @ planned
                )
                self._skin.setdefault(link, []).append(
                    apply(inverse(planned) @ camera_position, rendered[own[::8]])
                )

    def tracks(self) -> Tracks | None:
        """Four points on each link that half the frames show; None if there is no such link.

        Where a link is hidden, its offset from the plan is interpolated. The reference is the plan, and
        the effort is the plan's inverse dynamics.
        """
        times, mechanism = self._planned.times, self._mechanism
        links, local, points, reference = [], [], [], []
        for link, poses in self._read.items():
            if 2 * len(poses) >= len(times) >= MIN_SAMPLES:
                markers, seen = _spanning(np.concatenate(self._skin[link])), list(poses)
                planned = apply(self._base_T_link[:, link], markers)
                offsets = (apply(np.array(list(poses.values())), markers) - planned[seen]).reshape(
                    len(seen), -1
                )
                filled = np.column_stack([np.interp(times, times[seen], column) for column in offsets.T])
                links += [mechanism.link_names[link]] * len(markers)
                local.append(markers)
                points.append(planned + filled.reshape(planned.shape))
                reference.append(planned)
        if not links:
            return None
        return Tracks(
            *(times, np.concatenate(points, axis=1), tuple(links), np.concatenate(local)),
            effort=mechanism.needed_efforts(*self._states),
            joint_names=tuple(mechanism.joint_names[joint] for joint in mechanism.actuated),
            reference=np.concatenate(reference, axis=1),
        )

    def result(self) -> tuple[FrameMeasures, Audit | None]:
        """The robot's measures, and the six criteria behind them if enough of it was in view."""
        times = self._planned.times
        measures = {"robot_missing": worst(np.array(self._missing)[None, :, None], times, ["the robot"])}
        if (tracks := self.tracks()) is None:
            return FrameMeasures(measures), None
        found = audit(self._mechanism, tracks, with_replay=False, planned=self._states[0])
        measures["robot_offset"] = _by_link(tracks, tracks.reference)
        measures["robot_closure"] = _by_link(tracks, found.projected)
        return FrameMeasures(measures, found.to_dict()), found


def _by_link(tracks: Tracks, other: Array | None) -> Measure:
    """The worst link's mean distance from the `other` points."""
    gaps = np.linalg.norm(tracks.points - other, axis=2).reshape(1, len(tracks.times), -1, 4).mean(axis=3)
    return worst(gaps, tracks.times, tracks.links[::4])


def _spanning(points: Array) -> Array:
    """Four points that spread as these [N, 3] do."""
    sizes, ways = np.linalg.eigh(np.cov(points.T))
    arms = (ways * np.sqrt(sizes.clip(1e-4))).T[1:]
    return np.asarray(points.mean(axis=0) + np.concatenate([arms, -arms]))


@kernel
def _align(rendered: Array, parts: Array, part: int, intrinsics: Array, points: Array) -> Array:
    """The motion that takes one drawn part on to `points` [N, 3], by projective point-to-plane ICP."""
    middle = (points[:, 0].mean(), points[:, 1].mean(), points[:, 2].mean())
    # The pose of a frame at that middle, so that turning and shifting part.
    pose, total, slope = np.eye(4), np.zeros(6), np.empty((1, 6))
    pose[0, 3], pose[1, 3], pose[2, 3] = middle
    for attempt in range(10):
        width, hessian, gradient = 0.006 + 0.03 * 0.6**attempt, _HOLD * np.eye(6), -_HOLD * total
        for index in range(len(points)):
            arm = move_back(pose, row(points, index))
            back = add(arm, middle, 1.0)
            i, j = (
                round(back[1] / back[2] * intrinsics[1] + intrinsics[3]),
                round(back[0] / back[2] * intrinsics[0] + intrinsics[2]),
            )
            if not (0 < i < parts.shape[0] - 1 and 0 < j < parts.shape[1] - 1):
                continue
            if (
                not parts[i, j]
                == parts[i - 1, j]
                == parts[i + 1, j]
                == parts[i, j - 1]
                == parts[i, j + 1]
                == part
            ):
                continue
            down = add(row(rendered[i + 1], j), row(rendered[i - 1], j), -1.0)
            across = add(row(rendered[i], j + 1), row(rendered[i], j - 1), -1.0)
            if abs(down[2]) + abs(across[2]) > 0.05:
                continue
            normal = normalised(cross(down, across))
            miss = dot(add(back, row(rendered[i], j), -1.0), normal)
            put(slope, 0, 0, turn(pose, normal))
            put(slope, 0, 3, scaled(turn(pose, cross(arm, normal)), 1 / _LEVER))
            weight = 1 / (1 + (miss / width) ** 2) / len(points)
            for a in range(6):
                gradient[a] += weight * slope[0, a] * miss
                for b in range(6):
                    hessian[a, b] += weight * slope[0, a] * slope[0, b]
        step = np.linalg.solve(hessian, gradient)
        rotate(pose, (step[3] / _LEVER, step[4] / _LEVER, step[5] / _LEVER))
        pose[:3, 3] += step[:3]
        total += step
    turned = turn(pose, middle)
    for axis in range(3):
        pose[axis, 3] -= turned[axis]
    return pose
