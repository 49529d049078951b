"""Implements the baseline check: collision geometry against an octree of the depth, as in MoveIt."""

from functools import cache
from typing import Any

import numpy as np

from kinema4d_ros.evaluation.benchmark.octree_filter import filtered_depth
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.transforms import Array, voxel_downsample
from kinema4d_ros.perception.depth import back_project
from kinema4d_ros.robot.model import Robot, distance_to
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.truth import collision_model

RESOLUTION_M = 0.01
_FILTER_PADDING_M = 0.02
_WAYPOINT_INTERVAL_S = 0.1


def octree_collides(robot: Robot, observation: Observation, spline: TrajectorySpline) -> bool:
    """Build the octree of one image, and test each waypoint against it. Unseen space counts as free."""
    points = back_project(filtered_depth(observation), observation.camera, observation.base_T_optical)
    points = points.reshape(-1, 3)
    points = points[np.isfinite(points[:, 0])]
    cells = np.floor(points[voxel_downsample(points, RESOLUTION_M)] / RESOLUTION_M).astype(np.int64)
    centres = (cells + 0.5) * RESOLUTION_M
    poses = waypoint_poses(spline)
    is_obstacle = distance_to(robot.visible_sdfs, poses[0], centres)[0] > _FILTER_PADDING_M
    return collides_with_cells(robot, poses, centres[is_obstacle])


def waypoint_poses(spline: TrajectorySpline) -> Array:
    """Return `base_T_link` [T, L, 4, 4] at the waypoints that the baseline tests."""
    return spline.link_poses(np.append(np.arange(0, spline.duration, _WAYPOINT_INTERVAL_S), spline.duration))


def collides_with_cells(robot: Robot, poses: Array, centres: Array) -> bool:
    """Return whether a moving link, at any of `poses` [T, L, 4, 4], meets a cell at `centres` [N, 3]."""
    import coal  # Pinocchio 2 has it under another name, and only this baseline needs it

    octree = coal.makeOctree(centres, RESOLUTION_M)
    request, origin = coal.CollisionRequest(), coal.Transform3s()
    for waypoint in poses:
        for link, link_T_shape, shape in _collision_shapes(robot):
            pose = waypoint[link] @ link_T_shape
            placement = coal.Transform3s(pose[:3, :3], pose[:3, 3])
            if coal.collide(shape, placement, octree, origin, request, coal.CollisionResult()):
                return True
    return False


@cache
def _collision_shapes(robot: Robot) -> list[tuple[int, Any, Any]]:
    """Return the moving links' shapes, as Pinocchio reads them from the URDF."""
    model, geometry = collision_model(robot)
    shapes = []
    for item in geometry.geometryObjects:
        frame = model.frames[item.parentFrame]
        link_T_shape = (frame.placement.inverse() * item.placement).homogeneous
        if item.parentJoint:
            shapes.append((robot.link_names.index(frame.name), link_T_shape, item.geometry.clone()))
    return shapes
