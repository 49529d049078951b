"""Measures what a motion truly touches, and how much of its way the frames truly showed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinema4d_ros.geometry.transforms import Array, apply, inverse, voxel_downsample
from kinema4d_ros.robot.model import Robot, distance_to
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.evidence.cameras import Frame
from kinema4d_ros.sim.props import Prop
from kinema4d_ros.sim.world import World

_CLEARANCE_RANGE_M = 0.05
_PATH_STEP_M = 0.006
_VOXEL_M = 0.02
_BESIDE_ROBOT_M = 0.03  # space this near to where the robot stands in a frame counts as shown by it


class Clearance:
    """Measures the gaps between the convex hulls of a robot's links and props that stand still."""

    def __init__(self, robot: Robot, target: Prop, others: Sequence[Prop]) -> None:
        props = [replace(target, fixed=False), *(replace(prop, fixed=True) for prop in others)]
        self._world = World(robot, props, np.zeros(len(robot.joint_names)))

    def gaps(self, path: Array) -> tuple[float, float]:
        """Return the least gap (m, at most 0.05) to the target and to the others, over `path` [T, J]."""
        return self._world.clearance(path, _CLEARANCE_RANGE_M)


def dense_path(spline: TrajectorySpline) -> Array:
    """Return joint positions [T, J] between which no point of the robot moves much over 6 mm."""
    return spline.positions(spline.sample_by_distance(spline.robot.visible_sdfs, _PATH_STEP_M)[0])


def enters(robot: Robot, path: Array, prop: Prop) -> bool:
    """Return whether a point on a link's mesh, and not just on its hull, gets inside the prop."""
    poses = robot.link_poses(path)
    low, high = prop.vertices.min(axis=0), prop.vertices.max(axis=0)
    for sdf in robot.visible_sdfs:
        centres, radius = (
            apply(poses[:, sdf.link], sdf.bounding_sphere[None, :3])[:, 0],
            sdf.bounding_sphere[3],
        )
        is_near = ((centres > low - radius) & (centres < high + radius)).all(axis=1)
        points = apply(poses[is_near, sdf.link], sdf.surface_points).reshape(-1, 3)
        points = points[((points > low) & (points < high)).all(axis=1)]
        for part in prop.parts:
            scaled = np.abs(apply(inverse(prop.base_T_prop @ part.prop_T_part), points)) * 2 / part.sides
            across = scaled[:, :2].max(axis=1) if part.kind == "box" else np.hypot(*scaled[:, :2].T)
            if (np.maximum(across, scaled[:, 2]) < 1).any():
                return True
    return False


def swept_points(spline: TrajectorySpline) -> Array:
    """Return a base-frame point [N, 3] in each 2 cm voxel that the robot's surface passes through."""
    sdfs = spline.robot.visible_sdfs
    poses = spline.sample_by_distance(sdfs, _VOXEL_M)[1]
    points = np.concatenate([apply(poses[:, s.link], s.surface_points[::3]).reshape(-1, 3) for s in sdfs])
    return points[voxel_downsample(points, _VOXEL_M)]


def hidden_volume(robot: Robot, points: Array, frames: Sequence[Frame]) -> float:
    """Return the volume (m^3) of the `swept_points` that no frame has a readable surface behind."""
    for frame in frames:
        optical = apply(inverse(frame.base_T_optical), points)
        row, column, in_view = frame.observation.camera.pixels(optical)
        points = points[~(in_view & (frame.true_depth[row, column] > optical[:, 2]))]
    for frame in frames:
        poses = robot.link_poses(robot.positions(frame.observation.joints))
        points = points[distance_to(robot.visible_sdfs, poses, points)[0] > _BESIDE_ROBOT_M]
    return len(points) * _VOXEL_M**3
