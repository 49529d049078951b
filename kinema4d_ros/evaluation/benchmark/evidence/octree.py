"""Implements the baseline that accumulates: an octree that each frame marks and clears, as in MoveIt."""

import numpy as np
from scipy.special import logit

from kinema4d_ros.evaluation.benchmark.octree_check import RESOLUTION_M, collides_with_cells, waypoint_poses
from kinema4d_ros.evaluation.benchmark.octree_filter import filtered_depth
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.depth import back_project
from kinema4d_ros.robot.model import Robot, distance_to
from kinema4d_ros.robot.spline import TrajectorySpline

# These are OctoMap's default sensor model and clamping, as log odds.
_HIT, _MISS, _MIN_LOG_ODDS, _MAX_LOG_ODDS = logit([0.7, 0.4, 0.1192, 0.971])
_FILTER_PADDING_M = 0.04  # with 2 cm, the arm's own stereo faults fail over half of the clear plans


def accumulated_octree_collides(robot: Robot, observation: Observation, spline: TrajectorySpline) -> bool:
    """Integrate the observation and its views, oldest first, and test each waypoint. Unseen space is free."""
    frames = [view.observation for view in sorted(observation.views, key=lambda view: -view.age)]
    frames.append(observation)
    poses = waypoint_poses(spline)
    # Only cells that some frame hits, in the box round the motion, can decide the answer.
    corners = np.concatenate([apply(poses[:, sdf.link], sdf.corners).reshape(-1, 3) for sdf in robot.sdfs])
    low = np.floor(corners.min(axis=0) / RESOLUTION_M) - 1
    shape = tuple((np.ceil(corners.max(axis=0) / RESOLUTION_M) + 1 - low).astype(int))
    depths = [filtered_depth(frame) for frame in frames]
    hits = [_hit_cells(frame, depth, low, shape) for frame, depth in zip(frames, depths, strict=True)]
    is_candidate = np.any(hits, axis=0)
    centres = (np.argwhere(is_candidate) + low + 0.5) * RESOLUTION_M
    log_odds = np.zeros(len(centres))
    for frame, depth, is_hit in zip(frames, depths, hits, strict=True):
        optical = apply(inverse(frame.base_T_optical), centres)
        row, column, in_view = frame.camera.pixels(optical)
        is_passed = in_view & (depth[row, column] > optical[:, 2] + RESOLUTION_M)
        log_odds += np.select([is_hit[is_candidate], is_passed], [_HIT, _MISS])
        log_odds = np.clip(log_odds, _MIN_LOG_ODDS, _MAX_LOG_ODDS)
        # MoveIt clears at once the cells that its self-filter gives to the robot.
        base_T_link = robot.link_poses(robot.positions(frame.joints))
        log_odds[distance_to(robot.visible_sdfs, base_T_link, centres)[0] <= _FILTER_PADDING_M] = (
            _MIN_LOG_ODDS
        )
    return bool((log_odds > 0).any()) and collides_with_cells(robot, poses, centres[log_odds > 0])


def _hit_cells(frame: Observation, depth: Array, low: Array, shape: tuple[int, ...]) -> Array:
    """Return which cells hold a reading, in the grid of this `shape` whose first cell has the index `low`."""
    points = back_project(depth, frame.camera, frame.base_T_optical).reshape(-1, 3)
    cells = np.floor(np.ascontiguousarray(points.T) / RESOLUTION_M) - low.astype(np.float32)[:, None]
    is_inside = ((cells >= 0) & (cells < np.array(shape, np.float32)[:, None])).all(axis=0)
    is_hit = np.zeros(shape, dtype=bool)
    is_hit[tuple(row[is_inside].astype(np.intp) for row in cells)] = True
    return is_hit
