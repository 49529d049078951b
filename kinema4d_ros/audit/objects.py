"""Do the predicted objects keep out of the table, the robot and each other, and move only when moved?"""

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

_GRAVITY = 9.81
_TOUCHING = 0.03  # m; an object's hidden side is only guessed
_BRUSHING, _HOLDING = 0.02, 0.012  # m
_UNSEEN = 0.035  # m by which an object that was partly seen may reach farther than its form
_GOING = 0.05  # of its pixels
_ON_SURFACE = 0.03  # m from its edge, within which a point may tip over it
_OVERHANG = 0.02  # m by which a centre may seem to lie beside what carries it
_SIDE = 5  # of a form's points
_FAR = 1.0
# Columns of what is near an object: the robot's gap, and that gap less the robot's next step; 1 if the
# robot grips or carries it, and how far the robot has just risen beside it; the same two gaps to other
# objects; and its height over one that could carry it.
_ROBOT, _ROBOT_SOON, _HELD, _RISEN, _OTHER, _OTHER_SOON, _ABOVE_OTHER, _COLUMNS = range(8)


def measure_objects(
    scene: Scene, spline: TrajectorySpline, times: Array, motions: Array, seen: ObjectVisibility | None = None
) -> dict[str, Measure]:
    """For an outcome's `motions` [S, T, K, 4, 4] at `times` [T]. Shapes are the objects' forms.

    If they were read from frames, an object's pose counts only while it is `seen`.
    """
    curves = {name: np.zeros(motions.shape[:3]) for name in ("sunk", "floating", "unprompted", "energy")}
    near = np.zeros((*motions.shape[:3], _COLUMNS))
    if objects := scene.objects:
        poses = motions @ np.array([item.support.base_T_support @ item.form.pose for item in objects])
        near = _surroundings(scene, spline.link_poses(times), poses)
    for k, item in enumerate(objects):
        if (motions[:, :, k] != np.eye(4)).any():
            for name, curve in _by_itself(item, times, poses[:, :, k], near[:, :, k]).items():
                curves[name][:, :, k] = curve
    sdf = np.array([not item.is_hollow for item in objects])
    for name, column in (("in_robot", _ROBOT), ("overlap", _OTHER)):
        inside = np.maximum(-near[..., column], 0)
        curves[name] = (inside - inside[:, :1]) * sdf
    if seen is not None:
        curves = {name: curve * seen.shown for name, curve in curves.items()}
        curves["sunk"] *= seen.may_be_sunk
        curves["floating"] = np.maximum(curves["floating"] * seen.may_be_afloat, _uncarried(seen.aloft, near))
        # Energy is compared with earlier poses, so one that was only a guess spoils the rest.
        curves["energy"] *= np.minimum.accumulate(seen.shown)
        left_alone = ~_stirred(objects, poses[0], near[0], seen)
        curves["unprompted"] *= left_alone
        curves["restless"] = (seen.changed * left_alone)[None]
    return {name: worst(curve, times, object_names(len(objects))) for name, curve in curves.items()}


def _stirred(objects: Sequence[LooseObject], poses: Array, near: Array, seen: ObjectVisibility) -> Array:
    """[T, K]: whether the robot, or an object that the robot has set going, may have touched it by then."""
    unseen, changed = seen.partly_seen * _UNSEEN, seen.changed
    nearest = np.minimum(near[..., _ROBOT_SOON], near[..., _OTHER_SOON])
    stirred, centres = np.maximum.accumulate(nearest < _BRUSHING + unseen), poses[..., :3, 3]
    radii = np.array([item.radius for item in objects]) + unseen
    gaps = np.linalg.norm(centres[:, :, None] - centres[:, None], axis=3) - radii - radii[:, None]
    going = np.maximum.accumulate(np.vstack([changed[1:], changed[-1:]]) > _GOING)
    for _ in objects:
        stirred |= np.maximum.accumulate(((gaps < _TOUCHING) & (stirred & going)[:, None]).any(axis=2))
    return np.asarray(stirred)


def _uncarried(height: Array, near: Array) -> Array:
    """What neither another object nor the robot explains of a `height` (m). `near` is [S, T, ...]."""
    lifted = near[..., _HELD] * np.cumsum(near[..., _RISEN], axis=1)
    return np.asarray((np.minimum(height, near[..., _ABOVE_OTHER]) - lifted).clip(0))


def _by_itself(item: LooseObject, times: Array, base_T_form: Array, near: Array) -> dict[str, Array]:
    """Curves [S, T]. Once it has left its surface, nothing is known of what it meets."""
    support = item.support
    poses = support.support_T_base @ base_T_form
    points, centre = apply(poses, item.form.points), poses[..., :3, 3]
    height, inland = points[..., 2], support.edge[support.cells(points)] > _ON_SURFACE
    stays = ~np.maximum.accumulate(support.edge[support.cells(centre)] < 0, axis=1)
    # Over a whole side, since a pose that is a little tilted dips one corner.
    sunk = -np.sort(np.where(inland, height, height.clip(0)), axis=2)[..., :_SIDE].mean(axis=2).clip(None, 0)
    floating = _uncarried(height.min(axis=2), near)
    touched = np.minimum(near[..., _ROBOT_SOON], near[..., _OTHER_SOON]) < _TOUCHING
    ever_touched = np.maximum.accumulate(touched, axis=1)
    travel = np.linalg.norm(centre - centre[:, :1], axis=2)

    # Energy per weight, over each step. It may only fall from one untouched step to the next.
    speeds = (np.diff(points, axis=1) ** 2).sum(axis=3).mean(axis=2) / np.diff(times) ** 2
    energy = (centre[:, 1:, 2] + centre[:, :-1, 2]) / 2 + speeds / (2 * _GRAVITY)
    gain, least = np.zeros_like(travel), centre[:, 0, 2]
    for step in range(1, len(times)):
        pushed = touched[:, step - 1] | touched[:, max(step - 2, 0)]
        least = np.where(pushed, energy[:, step - 1], np.minimum(least, energy[:, step - 1]))
        gain[:, step] = energy[:, step - 1] - least
    return {
        "sunk": (sunk - sunk[:, :1]) * stays,
        "floating": (floating - floating[:, :1]) * stays,
        "unprompted": travel * ~ever_touched,
        "energy": gain * stays,
    }


def _surroundings(scene: Scene, base_T_link: Array, poses: Array) -> Array:
    """[S, T, K, _COLUMNS], for the forms at `poses` [S, T, K, 4, 4] in the base frame."""
    sdfs, forms = scene.moving_sdfs, [item.form for item in scene.objects]
    sizes, near = np.array([form.sizes for form in forms]), np.full((*poses.shape[:3], _COLUMNS), _FAR)
    near[..., [_HELD, _RISEN]] = 0
    if sdfs:
        surface_points = np.concatenate([sdf.surface_points for sdf in sdfs])
        spans = np.cumsum([0] + [len(sdf.surface_points) for sdf in sdfs])
        track = np.ascontiguousarray(base_T_link[:, [sdf.link for sdf in sdfs]])
        bounding_spheres = np.array([sdf.bounding_sphere for sdf in sdfs])
        _near_robot(
            sizes, poses, surface_points, spans, bounding_spheres, track, scene.up.astype(float), near
        )
    sdf = np.array([not item.is_hollow for item in scene.objects])
    _near_others(sizes, np.array([form.points for form in forms]), sdf, poses, scene.up.astype(float), near)
    return near


@kernel
def _near_robot(
    sizes: Array,
    poses: Array,
    surface_points: Array,
    spans: Array,
    bounding_spheres: Array,
    track: Array,
    up: Array,
    near: Array,
) -> None:
    pressed, upward = np.empty((64, 4)), (up[0], up[1], up[2])  # normals, each with its solid
    for time, k, sample in np.ndindex(poses.shape[1], poses.shape[2], poses.shape[0]):
        pose, form, out = poses[sample, time, k], sizes_of(sizes, k), near[sample, time, k]
        if sample and (pose == poses[sample - 1, time, k]).all():
            out[:] = near[sample - 1, time, k]
            continue
        count, reach = 0, form_radius(form) + _TOUCHING + _UNSEEN
        for sdf in range(len(bounding_spheres)):
            now, soon = track[time, sdf], track[min(time + 1, len(track) - 1), sdf]
            middle = move(now, row(bounding_spheres, sdf))
            step = gap(middle, move(soon, row(bounding_spheres, sdf)))
            if gap(middle, origin(pose)) > bounding_spheres[sdf, 3] + reach + 2 * step:
                continue
            for index in range(spans[sdf], spans[sdf + 1], 2):
                place = move(now, row(surface_points, index))
                local = move_back(pose, place)
                distance = form_distance(form, local)
                out[_ROBOT] = min(out[_ROBOT], distance)
                out[_ROBOT_SOON] = min(
                    out[_ROBOT_SOON], distance - gap(place, move(soon, row(surface_points, index)))
                )
                if distance < _TOUCHING:
                    before = move(track[max(time - 1, 0), sdf], row(surface_points, index))
                    out[_RISEN] = max(out[_RISEN], dot(add(place, before, -1.0), upward))
                if abs(distance) < _HOLDING and not out[_HELD]:
                    normal = turn(pose, form_normal(form, local, distance))
                    # A finger beside an object's lower edge does not carry it.
                    raised = move_back(pose, add(place, upward, 2 * _HOLDING))
                    held = dot(normal, upward) < -0.5 and form_distance(form, raised) < -0.005
                    # A tall finger passes both the top and the bottom, and grips nothing.
                    sideways = abs(dot(normal, upward)) < 0.5
                    for other in range(min(count, len(pressed)) * sideways):
                        held = held or (pressed[other, 3] != sdf and dot(normal, row(pressed, other)) < -0.7)
                    out[_HELD] = held
                    pressed[count % len(pressed)] = (*normal, float(sdf))
                    count += 1


@kernel
def _near_others(sizes: Array, points: Array, sdf: Array, poses: Array, up: Array, near: Array) -> None:
    upward = (up[0], up[1], up[2])
    for sample, time, k, other in np.ndindex(*poses.shape[:3], poses.shape[2]):
        own, theirs, form = poses[sample, time, k], poses[sample, time, other], sizes_of(sizes, other)
        step = gap(origin(theirs), origin(poses[sample, min(time + 1, poses.shape[1] - 1), other]))
        reach = form_radius(form) + form_radius(sizes_of(sizes, k)) + _TOUCHING + 2 * step
        if k == other or gap(origin(own), origin(theirs)) > reach:
            continue
        over = _lies_over(own, theirs, form, upward), _lies_over(theirs, own, sizes_of(sizes, k), upward)
        # Forms have few points, so each pair is measured both ways round.
        for index in range(points.shape[1]):
            local = move_back(theirs, move(own, row(points[k], index)))
            distance = form_distance(form, local)
            rise = dot(turn(theirs, form_normal(form, local, distance)), upward)
            for one, by, way in ((k, other, rise * over[0]), (other, k, -rise * over[1])):
                out = near[sample, time, one]
                if sdf[by]:
                    out[_OTHER] = min(out[_OTHER], distance)
                if way > 0.5:
                    out[_ABOVE_OTHER] = min(out[_ABOVE_OTHER], distance)
                later = poses[sample, min(time + 1, poses.shape[1] - 1), by]
                if not (later == poses[sample, 0, by]).all():
                    swing = 2 * gap(origin(later), origin(poses[sample, time, by]))
                    out[_OTHER_SOON] = min(out[_OTHER_SOON], distance - swing)


@kernel
def _lies_over(pose: Array, lower: Array, form: Sizes, up: Vector) -> bool:
    """Whether the plumb line from the one's centre meets the `form` at the pose `lower`."""
    for drop in np.arange(0, gap(origin(pose), origin(lower)) + form_radius(form), _OVERHANG):
        if form_distance(form, move_back(lower, add(origin(pose), up, -drop))) < _OVERHANG:
            return True
    return False
