"""Measures whether predicted objects penetrate anything, float, gain energy or move untouched."""

from collections.abc import Sequence

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array, apply
from kinema4d_ros.geometry.vectors import Vector, add, dot, gap, move, move_back, origin, row, turn
from kinema4d_ros.perception.forms import Sizes, form_distance, form_normal, form_radius, sizes_of
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import Scene
from kinema4d_ros.prediction.measures import Measure, ObjectVisibility, object_names, worst
from kinema4d_ros.robot.spline import TrajectorySpline

_GRAVITY_M_S2 = 9.81
_CONTACT_GAP_M = 0.03  # generous, since an object's occluded side is only estimated
_GRAZING_GAP_M = 0.02
_GRIP_GAP_M = 0.012
_OCCLUSION_MARGIN_M = 0.035  # a partly occluded object may reach this much farther than its form
_MOVING_SHARE = 0.05  # of an object's pixels, which must change for it to count as moving
_EDGE_MARGIN_M = 0.03  # a point this near to a surface's edge may tip over it
_MAX_OVERHANG_M = 0.02  # a centre may seem to lie this far beside what carries it
_SIDE_POINTS = 5  # the lowest of a form's points, over which sinking is averaged
_FAR_GAP_M = 1.0

# The columns of the proximity table, which has a row for each sample, time and object. Lengths are metres.
_ROBOT_GAP = 0  # signed distance to the robot
_NEXT_ROBOT_GAP = 1  # the same, less the robot's next step
_CARRIED = 2  # 1 if the robot grips or carries the object
_ROBOT_RISE = 3  # how far the robot has just risen beside it
_OBJECT_GAP = 4  # signed distance to the other objects
_NEXT_OBJECT_GAP = 5  # the same to those that move, less twice their next step
_HEIGHT_OVER_OBJECT = 6  # height over an object that could carry it
_COLUMNS = 7


def measure_objects(
    scene: Scene, spline: TrajectorySpline, times: Array, motions: Array, seen: ObjectVisibility | None = None
) -> dict[str, Measure]:
    """Return the measures of an outcome's `motions` [S, T, K, 4, 4] at `times` [T].

    The objects' shapes are their forms. If the motions were read from frames, an object's pose counts only
    while it is `seen`.
    """
    curves = {name: np.zeros(motions.shape[:3]) for name in ("sunk", "floating", "unprompted", "energy")}
    proximity = np.zeros((*motions.shape[:3], _COLUMNS))
    if objects := scene.objects:
        poses = motions @ np.array([item.support.base_T_support @ item.form.pose for item in objects])
        proximity = _proximity_table(scene, spline.link_poses(times), poses)
    for k, item in enumerate(objects):
        if (motions[:, :, k] != np.eye(4)).any():
            for name, curve in _object_curves(item, times, poses[:, :, k], proximity[:, :, k]).items():
                curves[name][:, :, k] = curve
    is_solid = np.array([not item.is_hollow for item in objects])
    for name, column in (("in_robot", _ROBOT_GAP), ("overlap", _OBJECT_GAP)):
        penetration = np.maximum(-proximity[..., column], 0)
        curves[name] = (penetration - penetration[:, :1]) * is_solid
    if seen is not None:
        curves = {name: curve * seen.shown for name, curve in curves.items()}
        curves["sunk"] *= seen.may_be_sunk
        curves["floating"] = np.maximum(
            curves["floating"] * seen.may_be_afloat, _unsupported_height(seen.aloft, proximity)
        )
        # Energy is compared with earlier poses, so one that was only a guess spoils the rest.
        curves["energy"] *= np.minimum.accumulate(seen.shown)
        untouched = ~_may_be_touched(objects, poses[0], proximity[0], seen)
        curves["unprompted"] *= untouched
        curves["restless"] = (seen.changed * untouched)[None]
    return {name: worst(curve, times, object_names(len(objects))) for name, curve in curves.items()}


def _may_be_touched(
    objects: Sequence[LooseObject], poses: Array, proximity: Array, seen: ObjectVisibility
) -> Array:
    """Return [T, K]: whether the robot, or an object that it has set moving, may have touched each yet."""
    margin, changed = seen.partly_seen * _OCCLUSION_MARGIN_M, seen.changed
    nearest = np.minimum(proximity[..., _NEXT_ROBOT_GAP], proximity[..., _NEXT_OBJECT_GAP])
    touched = np.maximum.accumulate(nearest < _GRAZING_GAP_M + margin)
    centres = poses[..., :3, 3]
    radii = np.array([item.radius for item in objects]) + margin
    gaps = np.linalg.norm(centres[:, :, None] - centres[:, None], axis=3) - radii - radii[:, None]
    moving = np.maximum.accumulate(np.vstack([changed[1:], changed[-1:]]) > _MOVING_SHARE)
    for _ in objects:  # each pass carries the contact one object further
        touched |= np.maximum.accumulate(((gaps < _CONTACT_GAP_M) & (touched & moving)[:, None]).any(axis=2))
    return np.asarray(touched)


def _unsupported_height(height: Array, proximity: Array) -> Array:
    """Return the part of a `height` (m) that neither another object nor the robot explains.

    `proximity` is [S, T, ...].
    """
    lifted = proximity[..., _CARRIED] * np.cumsum(proximity[..., _ROBOT_RISE], axis=1)
    return np.asarray((np.minimum(height, proximity[..., _HEIGHT_OVER_OBJECT]) - lifted).clip(0))


def _object_curves(item: LooseObject, times: Array, base_T_form: Array, proximity: Array) -> dict[str, Array]:
    """Return one object's curves [S, T]. Nothing is known of what it meets after it leaves its surface."""
    support = item.support
    poses = support.support_T_base @ base_T_form
    points, centre = apply(poses, item.form.points), poses[..., :3, 3]
    height = points[..., 2]
    over_surface = support.edge[support.cells(points)] > _EDGE_MARGIN_M
    on_support = ~np.maximum.accumulate(support.edge[support.cells(centre)] < 0, axis=1)
    # Over a whole side, since a pose that is a little tilted dips one corner.
    lowest = np.sort(np.where(over_surface, height, height.clip(0)), axis=2)[..., :_SIDE_POINTS]
    sunk = -lowest.mean(axis=2).clip(None, 0)
    floating = _unsupported_height(height.min(axis=2), proximity)
    touched = np.minimum(proximity[..., _NEXT_ROBOT_GAP], proximity[..., _NEXT_OBJECT_GAP]) < _CONTACT_GAP_M
    ever_touched = np.maximum.accumulate(touched, axis=1)
    travel = np.linalg.norm(centre - centre[:, :1], axis=2)

    # Energy per unit weight (m), over each step. It may only fall from one untouched step to the next.
    squared_speeds = (np.diff(points, axis=1) ** 2).sum(axis=3).mean(axis=2) / np.diff(times) ** 2
    energy = (centre[:, 1:, 2] + centre[:, :-1, 2]) / 2 + squared_speeds / (2 * _GRAVITY_M_S2)
    gain, min_energy = np.zeros_like(travel), centre[:, 0, 2]
    for step in range(1, len(times)):
        pushed = touched[:, step - 1] | touched[:, max(step - 2, 0)]
        min_energy = np.where(pushed, energy[:, step - 1], np.minimum(min_energy, energy[:, step - 1]))
        gain[:, step] = energy[:, step - 1] - min_energy
    return {
        "sunk": (sunk - sunk[:, :1]) * on_support,
        "floating": (floating - floating[:, :1]) * on_support,
        "unprompted": travel * ~ever_touched,
        "energy": gain * on_support,
    }


def _proximity_table(scene: Scene, base_T_link: Array, poses: Array) -> Array:
    """Return the table [S, T, K, _COLUMNS] for the forms at `poses` [S, T, K, 4, 4] in the base frame."""
    sdfs, forms = scene.moving_sdfs, [item.form for item in scene.objects]
    sizes = np.array([form.sizes for form in forms])
    proximity = np.full((*poses.shape[:3], _COLUMNS), _FAR_GAP_M)
    proximity[..., [_CARRIED, _ROBOT_RISE]] = 0
    if sdfs:
        surface_points = np.concatenate([sdf.surface_points for sdf in sdfs])
        point_offsets = np.cumsum([0] + [len(sdf.surface_points) for sdf in sdfs])
        link_poses = np.ascontiguousarray(base_T_link[:, [sdf.link for sdf in sdfs]])
        bounding_spheres = np.array([sdf.bounding_sphere for sdf in sdfs])
        _fill_robot_proximity(
            sizes,
            poses,
            surface_points,
            point_offsets,
            bounding_spheres,
            link_poses,
            scene.up.astype(float),
            proximity,
        )
    is_solid = np.array([not item.is_hollow for item in scene.objects])
    _fill_object_proximity(
        sizes, np.array([form.points for form in forms]), is_solid, poses, scene.up.astype(float), proximity
    )
    return proximity


@kernel
def _fill_robot_proximity(
    sizes: Array,
    poses: Array,
    surface_points: Array,
    point_offsets: Array,
    bounding_spheres: Array,
    link_poses: Array,
    up: Array,
    proximity: Array,
) -> None:
    """Fill the robot's columns, by querying each form's SDF at the links' surface points."""
    contacts = np.empty((64, 4))  # a ring buffer of contact normals, each with its link's index
    upward = (up[0], up[1], up[2])
    for time, k, sample in np.ndindex(poses.shape[1], poses.shape[2], poses.shape[0]):
        pose, form, out = poses[sample, time, k], sizes_of(sizes, k), proximity[sample, time, k]
        if sample and (pose == poses[sample - 1, time, k]).all():
            out[:] = proximity[sample - 1, time, k]
            continue
        count, reach = 0, form_radius(form) + _CONTACT_GAP_M + _OCCLUSION_MARGIN_M
        for link_index in range(len(bounding_spheres)):
            link_pose = link_poses[time, link_index]
            next_pose = link_poses[min(time + 1, len(link_poses) - 1), link_index]
            centre = move(link_pose, row(bounding_spheres, link_index))
            step = gap(centre, move(next_pose, row(bounding_spheres, link_index)))
            if gap(centre, origin(pose)) > bounding_spheres[link_index, 3] + reach + 2 * step:
                continue
            for index in range(point_offsets[link_index], point_offsets[link_index + 1], 2):
                point = move(link_pose, row(surface_points, index))
                local = move_back(pose, point)
                distance = form_distance(form, local)
                out[_ROBOT_GAP] = min(out[_ROBOT_GAP], distance)
                out[_NEXT_ROBOT_GAP] = min(
                    out[_NEXT_ROBOT_GAP], distance - gap(point, move(next_pose, row(surface_points, index)))
                )
                if distance < _CONTACT_GAP_M:
                    before = move(link_poses[max(time - 1, 0), link_index], row(surface_points, index))
                    out[_ROBOT_RISE] = max(out[_ROBOT_RISE], dot(add(point, before, -1.0), upward))
                if abs(distance) < _GRIP_GAP_M and not out[_CARRIED]:
                    normal = turn(pose, form_normal(form, local, distance))
                    # A finger beside an object's lower edge does not carry it.
                    raised = move_back(pose, add(point, upward, 2 * _GRIP_GAP_M))
                    carried = dot(normal, upward) < -0.5 and form_distance(form, raised) < -0.005
                    # A tall finger passes both the top and the bottom, and grips nothing.
                    sideways = abs(dot(normal, upward)) < 0.5
                    if sideways:
                        for other in range(min(count, len(contacts))):
                            opposed = dot(normal, row(contacts, other)) < -0.7
                            carried = carried or (contacts[other, 3] != link_index and opposed)
                    out[_CARRIED] = carried
                    contacts[count % len(contacts)] = (*normal, float(link_index))
                    count += 1


@kernel
def _fill_object_proximity(
    sizes: Array, points: Array, is_solid: Array, poses: Array, up: Array, proximity: Array
) -> None:
    """Fill the other objects' columns, by querying each form's SDF at the others' points."""
    upward = (up[0], up[1], up[2])
    for sample, time, k, other in np.ndindex(*poses.shape[:3], poses.shape[2]):
        pose, other_pose, form = poses[sample, time, k], poses[sample, time, other], sizes_of(sizes, other)
        step = gap(origin(other_pose), origin(poses[sample, min(time + 1, poses.shape[1] - 1), other]))
        reach = form_radius(form) + form_radius(sizes_of(sizes, k)) + _CONTACT_GAP_M + 2 * step
        if k == other or gap(origin(pose), origin(other_pose)) > reach:
            continue
        over = (
            _lies_over(pose, other_pose, form, upward),
            _lies_over(other_pose, pose, sizes_of(sizes, k), upward),
        )
        # Forms have few points, so each pair is measured both ways round.
        for index in range(points.shape[1]):
            local = move_back(other_pose, move(pose, row(points[k], index)))
            distance = form_distance(form, local)
            rise = dot(turn(other_pose, form_normal(form, local, distance)), upward)
            for subject, neighbour, upwardness in ((k, other, rise * over[0]), (other, k, -rise * over[1])):
                out = proximity[sample, time, subject]
                if is_solid[neighbour]:
                    out[_OBJECT_GAP] = min(out[_OBJECT_GAP], distance)
                if upwardness > 0.5:
                    out[_HEIGHT_OVER_OBJECT] = min(out[_HEIGHT_OVER_OBJECT], distance)
                later = poses[sample, min(time + 1, poses.shape[1] - 1), neighbour]
                if not (later == poses[sample, 0, neighbour]).all():
                    travel = 2 * gap(origin(later), origin(poses[sample, time, neighbour]))
                    out[_NEXT_OBJECT_GAP] = min(out[_NEXT_OBJECT_GAP], distance - travel)


@kernel
def _lies_over(pose: Array, lower: Array, form: Sizes, up: Vector) -> bool:
    """Return whether the plumb line from the origin of `pose` meets the `form` at the pose `lower`."""
    for drop in np.arange(0, gap(origin(pose), origin(lower)) + form_radius(form), _MAX_OVERHANG_M):
        if form_distance(form, move_back(lower, add(origin(pose), up, -drop))) < _MAX_OVERHANG_M:
            return True
    return False
