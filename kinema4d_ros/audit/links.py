"""Estimates link poses from predicted pointmaps by ICP. The rendered robot assigns pixels to links."""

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

_SEE_THROUGH_DEPTH_M = 0.03  # a point this far behind the planned robot should have been occluded by it
_MAX_DEPTH_OFFSET_M = 0.06  # a point this near to the planned robot along its ray may be the robot's
_MIN_ROBOT_AREA_M2 = 0.01  # in view
_MIN_LINK_AREA_M2 = 0.002
_MAX_ICP_POINTS = 250
_MIN_ICP_POINTS = 15
_PLAN_PRIOR_WEIGHT = 0.03  # keeps a link to the plan in directions that its points do not constrain
_LEVER_ARM_M = 0.1  # makes rotations comparable with translations


@dataclass(frozen=True, eq=False)
class PlannedRobot:
    """Holds the plan at a clip's `times` [T].

    `states` [3, T, J] are positions, velocities and accelerations. The rendered part ids index `link_names`.
    """

    times: Array
    joint_names: tuple[str, ...]
    states: Array
    link_names: tuple[str, ...]
    base_T_optical: Array

    @classmethod
    def of(cls, scene: Scene, spline: TrajectorySpline, times: Array) -> "PlannedRobot":
        """Sample the spline at `times`, for the scene's robot and camera."""
        states = np.array([spline.positions(times), spline.velocities(times), spline.accelerations(times)])
        robot = scene.robot
        return cls(times, robot.joint_names, states, robot.link_names, scene.observation.base_T_optical)


class LinkPoseEstimator:
    """Estimates each link's pose in a clip's frames, which come in order on the grid of `camera`."""

    def __init__(self, mechanism: Mechanism, planned: PlannedRobot, camera: Camera) -> None:
        self._mechanism, self._planned, self._camera = mechanism, planned, camera
        self._states = np.zeros((3, len(planned.times), len(mechanism.joint_names)))
        self._states[..., mechanism.joints_named(planned.joint_names)] = planned.states
        self._base_T_link = mechanism.kinematics.link_poses(self._states[0])
        # An attached object has a part id, and is no link of the URDF.
        names = mechanism.link_names
        self._link_of_part = {
            part: names.index(name) for part, name in enumerate(planned.link_names) if name in names
        }
        self._measured_poses: dict[int, dict[int, Array]] = {}
        self._surface_points: dict[int, list[Array]] = {}
        self._missing_shares: list[float] = []

    def add(self, points: Array, robot_points: Array, parts: Array) -> None:
        """Add the next frame, and register each visible link to it.

        Args:
            points: The predicted points [H, W, 3], in the optical frame.
            robot_points: The rendered robot's points, in the same shape and frame.
            parts: The rendered robot's part ids [H, W].
        """
        frame, base_T_optical = len(self._missing_shares), self._planned.base_T_optical
        interior = cv2.erode((parts >= 0).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        rendered, predicted, part_ids = robot_points[interior], points[interior], parts[interior]
        # Beside a self-occlusion edge, the depth of either side is right.
        farthest = cv2.dilate(np.nan_to_num(robot_points[..., 2]), np.ones((3, 3), np.uint8))[interior]
        behind, areas = predicted[:, 2] - rendered[:, 2], (rendered[:, 2] / self._camera.fx) ** 2
        seen_through = ~(predicted[:, 2] < farthest + _SEE_THROUGH_DEPTH_M)
        self._missing_shares.append(
            areas[seen_through].sum() / max(areas[~(behind < -_MAX_DEPTH_OFFSET_M)].sum(), _MIN_ROBOT_AREA_M2)
        )
        target = np.ascontiguousarray(robot_points, np.float32)
        target_parts = np.ascontiguousarray(parts, np.int16)
        for part, link in self._link_of_part.items():
            on_link = np.flatnonzero((part_ids == part) & (np.abs(behind) < _MAX_DEPTH_OFFSET_M))
            if len(on_link) >= _MIN_ICP_POINTS and areas[on_link].sum() > _MIN_LINK_AREA_M2:
                on_link = on_link[:: len(on_link) // _MAX_ICP_POINTS + 1]
                correction = _point_to_plane_icp(
                    target, target_parts, part, self._camera.intrinsics, predicted[on_link].astype(np.float64)
                )
                planned = self._base_T_link[frame, link]
                self._measured_poses.setdefault(link, {})[frame] = (
                    base_T_optical @ correction @ inverse(base_T_optical) @ planned
                )
                self._surface_points.setdefault(link, []).append(
                    apply(inverse(planned) @ base_T_optical, rendered[on_link[::8]])
                )

    def tracks(self) -> Tracks | None:
        """Return the tracks of four points on each link that half the frames show, or None if none does.

        Where a link is occluded, its offset from the plan is interpolated. The reference is the plan, and the
        effort is the plan's inverse dynamics.
        """
        times, mechanism = self._planned.times, self._mechanism
        links, local, points, reference = [], [], [], []
        for link, poses in self._measured_poses.items():
            if 2 * len(poses) >= len(times) >= MIN_SAMPLES:
                markers = _principal_markers(np.concatenate(self._surface_points[link]))
                visible_frames = list(poses)
                planned = apply(self._base_T_link[:, link], markers)
                offsets = (apply(np.array(list(poses.values())), markers) - planned[visible_frames]).reshape(
                    len(visible_frames), -1
                )
                filled = np.column_stack(
                    [np.interp(times, times[visible_frames], column) for column in offsets.T]
                )
                links += [mechanism.link_names[link]] * len(markers)
                local.append(markers)
                points.append(planned + filled.reshape(planned.shape))
                reference.append(planned)
        if not links:
            return None
        return Tracks(
            times=times,
            points=np.concatenate(points, axis=1),
            links=tuple(links),
            local_points=np.concatenate(local),
            effort=mechanism.needed_efforts(*self._states),
            joint_names=tuple(mechanism.joint_names[joint] for joint in mechanism.actuated),
            reference=np.concatenate(reference, axis=1),
        )

    def result(self) -> tuple[FrameMeasures, Audit | None]:
        """Return the robot's measures, and the six criteria behind them if enough of it was in view."""
        times = self._planned.times
        measures = {
            "robot_missing": worst(np.array(self._missing_shares)[None, :, None], times, ["the robot"])
        }
        if (tracks := self.tracks()) is None:
            return FrameMeasures(measures), None
        audited = audit(self._mechanism, tracks, with_replay=False, planned=self._states[0])
        measures["robot_offset"] = _worst_link_distance(tracks, tracks.reference)
        measures["robot_closure"] = _worst_link_distance(tracks, audited.projected)
        return FrameMeasures(measures, audited.to_dict()), audited


def _worst_link_distance(tracks: Tracks, other: Array | None) -> Measure:
    """Return the worst link's mean distance from the `other` points."""
    gaps = np.linalg.norm(tracks.points - other, axis=2).reshape(1, len(tracks.times), -1, 4).mean(axis=3)
    return worst(gaps, tracks.times, tracks.links[::4])


def _principal_markers(points: Array) -> Array:
    """Return four points that span the two largest principal axes of `points` [N, 3]."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    offsets = (axes * np.sqrt(variances.clip(1e-4))).T[1:]
    return np.asarray(points.mean(axis=0) + np.concatenate([offsets, -offsets]))


@kernel
def _point_to_plane_icp(rendered: Array, parts: Array, part: int, intrinsics: Array, points: Array) -> Array:
    """Return the motion of one rendered part on to `points` [N, 3], by projective point-to-plane ICP.

    Each iteration is a Gauss-Newton step with Cauchy weights, whose scale shrinks.
    """
    centroid = (points[:, 0].mean(), points[:, 1].mean(), points[:, 2].mean())
    # Solving for a frame at the centroid decouples rotation from translation.
    pose, total_step, jacobian = np.eye(4), np.zeros(6), np.empty((1, 6))
    pose[0, 3], pose[1, 3], pose[2, 3] = centroid
    for iteration in range(10):
        loss_scale = 0.006 + 0.03 * 0.6**iteration
        hessian = _PLAN_PRIOR_WEIGHT * np.eye(6)
        gradient = -_PLAN_PRIOR_WEIGHT * total_step
        for index in range(len(points)):
            local = move_back(pose, row(points, index))
            query = add(local, centroid, 1.0)
            i = round(query[1] / query[2] * intrinsics[1] + intrinsics[3])
            j = round(query[0] / query[2] * intrinsics[0] + intrinsics[2])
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
            residual = dot(add(query, row(rendered[i], j), -1.0), normal)
            put(jacobian, 0, 0, turn(pose, normal))
            put(jacobian, 0, 3, scaled(turn(pose, cross(local, normal)), 1 / _LEVER_ARM_M))
            weight = 1 / (1 + (residual / loss_scale) ** 2) / len(points)
            for a in range(6):
                gradient[a] += weight * jacobian[0, a] * residual
                for b in range(6):
                    hessian[a, b] += weight * jacobian[0, a] * jacobian[0, b]
        step = np.linalg.solve(hessian, gradient)
        rotate(pose, (step[3] / _LEVER_ARM_M, step[4] / _LEVER_ARM_M, step[5] / _LEVER_ARM_M))
        pose[:3, 3] += step[:3]
        total_step += step
    rotated = turn(pose, centroid)
    for axis in range(3):
        pose[axis, 3] -= rotated[axis]
    return pose
