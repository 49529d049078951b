"""Computes a trial's ground truth from the simulator's shapes, with none of the product's perception."""

from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import pinocchio

from kinema4d_ros.formats.episodes import Episode
from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.render import render
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.robot.meshes import package_roots
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import Arm
from kinema4d_ros.sim.layouts import Layout
from kinema4d_ros.sim.world import World

_CLEARANCE_RANGE_M = 0.05


def clearance(arm: Arm, layout: Layout, spline: TrajectorySpline) -> tuple[float, float]:
    """Return the least gap (m, at most 0.05) to the loose props where they start, and to the fixed ones."""
    path = spline.positions(spline.sample_by_distance(arm.robot.visible_sdfs, 0.006)[0])
    return World(arm.robot, layout.props, path[0]).clearance(path, _CLEARANCE_RANGE_M)


def self_collides(arm: Arm, spline: TrajectorySpline) -> bool:
    """Return whether coal finds a collision between URDF shapes that the SRDF does not allow to touch."""
    model, geometry = collision_model(arm.robot)
    state, geometry_state = model.createData(), geometry.createData()
    moving_names = [joint.name for joint in arm.robot.kinematics.moving]
    order = [moving_names.index(name) for name in list(model.names)[1:]]
    path = arm.robot.kinematics.with_mimics(spline.positions(np.arange(0, spline.duration + 0.05, 0.05)))
    stop_at_first_collision = True
    return any(
        pinocchio.computeCollisions(model, state, geometry, geometry_state, row, stop_at_first_collision)
        for row in path[:, order]
    )


def passes_limit(spline: TrajectorySpline) -> bool:
    """Return whether the spline between the waypoints takes a joint beyond the URDF's range."""
    path = spline.positions(np.arange(0, spline.duration, 0.005))
    lower, upper = np.array([(joint.lower, joint.upper) for joint in spline.robot.kinematics.joints]).T
    return bool(((path < lower - 1e-3) | (path > upper + 1e-3)).any())


@cache
def collision_model(robot: Robot) -> tuple[Any, Any]:
    """Return Pinocchio's model of the URDF, and its collision shapes with the pairs that may not touch."""
    model = pinocchio.buildModelFromXML(robot.urdf)
    folders = [str(root) for root in package_roots()]
    geometry = pinocchio.buildGeomFromUrdfString(model, robot.urdf, pinocchio.COLLISION, package_dirs=folders)
    for (a, one), (b, other) in combinations(enumerate(geometry.geometryObjects), 2):
        links = [model.frames[item.parentFrame].name for item in (one, other)]
        is_allowed = robot.allowed_collisions is not None and robot.allowed_collisions.rule(*links)
        if abs(one.parentJoint - other.parentJoint) > 1 and not is_allowed:
            geometry.addCollisionPair(pinocchio.CollisionPair(a, b))
    return model, geometry


def stays_in_view(arm: Arm, layout: Layout, spline: TrajectorySpline, episode: Episode) -> bool:
    """Return whether all that the wrist and hand sweep low over the table is in view and unoccluded."""
    camera, pose = episode.observation().camera, np.array(episode.source["true_base_T_optical"])
    props = Mesh.join([Mesh.of(prop.vertices, prop.triangles[1], np.zeros(3)) for prop in layout.props])
    depth = render(props, inverse(pose)[None], camera).depth
    poses = spline.sample_by_distance(arm.robot.visible_sdfs, 0.02)[1]
    sdfs = [sdf for sdf in arm.robot.visible_sdfs if arm.robot.kinematics.mount[sdf.link] > 3]
    points = np.concatenate([apply(poses[:, s.link], s.surface_points[::3]).reshape(-1, 3) for s in sdfs])
    low, high = layout.table + np.array([[0, 0, 0], [0, 0, 0.3]])
    optical = apply(inverse(pose), points[((points > low) & (points < high)).all(axis=1)])
    row, column, in_view = camera.pixels(optical)
    return bool(in_view.all() and not (optical[:, 2] > depth[row, column]).any())


def harm(layout: Layout, episode: Episode) -> tuple[Array, Array, Array]:
    """Return, per loose prop, whether it toppled on the table, fell off it, or met a wall or post."""
    events, level = [], layout.table[0, 2]
    for prop, motion in zip(layout.loose, np.swapaxes(episode.object_motion, 0, 1), strict=True):
        path = apply(motion, prop.vertices[:: len(prop.vertices) // 60 + 1])
        height = (path[..., 2].min(axis=1) + path[..., 2].max(axis=1)) / 2 - level
        tipped = motion[:, 2, 2] < np.cos(np.pi / 4)
        if prop.base_T_prop[2, 2] < 0.5:  # on its side, it may roll as long as it does not drop
            tipped &= height < 0.8 * height[0]
        jammed = any(
            ((path > fixed.vertices.min(axis=0) - 0.003) & (path < fixed.vertices.max(axis=0) + 0.003))
            .all(2)
            .any()
            for fixed in layout.fixed[2:]
        )
        middle, fell = (path.min(axis=1) + path.max(axis=1))[:, :2] / 2, height.min() < -0.04
        over_table = ((middle > layout.table[0, :2]) & (middle < layout.table[1, :2])).all(axis=1)
        events.append(((tipped & (over_table | ~fell)).any(), fell, jammed))
    toppled, fell, jammed_ones = np.array(events).T
    return toppled, fell, jammed_ones
