"""Implements the baseline check: collision geometry against an octree of the depth, as in MoveIt."""

from functools import cache
from typing import Any

import numpy as np

from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.transforms import voxel_downsample
from kinema4d_ros.perception.depth import back_project, patches, without_flying_pixels
from kinema4d_ros.robot.model import Robot, distance_to
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.truth import collision_model

_RESOLUTION_M = 0.01
_FILTER_PADDING_M = 0.02
_WAYPOINT_INTERVAL_S = 0.1
_MAX_RANGE_M = 2.0


def octree_collides(robot: Robot, observation: Observation, spline: TrajectorySpline) -> bool:
    """Build the octree, and test each waypoint against it. Unseen space counts as free."""
    import coal  # Pinocchio 2 has it under another name, and only this baseline needs it

    # Flying pixels around the arm would fail most plans, so it gets the product's filters for them.
    camera = observation.camera
    depth = without_flying_pixels(
        np.where(observation.depth < _MAX_RANGE_M, observation.depth, np.nan), camera
    )
    labels = patches(depth, np.isfinite(depth), camera)
    depth[(np.bincount(labels.ravel()) < 20)[labels]] = np.nan
    points = back_project(depth, observation.camera, observation.base_T_optical).reshape(-1, 3)
    points = points[np.isfinite(points[:, 0])]
    cells = np.floor(points[voxel_downsample(points, _RESOLUTION_M)] / _RESOLUTION_M).astype(np.int64)
    centres = (cells + 0.5) * _RESOLUTION_M
    poses = spline.link_poses(np.append(np.arange(0, spline.duration, _WAYPOINT_INTERVAL_S), spline.duration))
    octree = coal.makeOctree(
        centres[distance_to(robot.visible_sdfs, poses[0], centres)[0] > _FILTER_PADDING_M], _RESOLUTION_M
    )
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
