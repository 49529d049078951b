"""Which contact is meant: by policy, by link, by region, by the planning scene, or to set a thing down."""

import numpy as np

from kinema4d_ros.checks.swept_volume import Sweep
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.scene import FIXED
from kinema4d_ros.robot.link_sdf import Solid

_ON_SURFACE = 0.008  # m
_GRASP = 0.03  # m from an object, within which an open hand is around it


def require_known_links(sweep: Sweep) -> None:
    """A misspelt link would silently allow nothing."""
    names = sweep.scene.robot.link_names
    if unknown := [name for name in sweep.settings.contact_links if name not in names]:
        raise InputError(f"contact_links names '{unknown[0]}', which is none of {', '.join(names)}.")


def is_meant(sweep: Sweep, solid: Solid, points: Array, owners: Array) -> Array:
    """Which of the scene's points [N, 3], with their `owners` [N], the solid may touch."""
    meant = _is_named(sweep, solid, points, owners)
    if sweep.settings.allow_contact:
        meant |= owners != FIXED
    if solid.link in sweep.scene.robot.held:
        for support in sweep.scene.supports:
            meant |= (owners == FIXED) & support.above(points, -2 * _ON_SURFACE, _ON_SURFACE)
    return meant


def handled_objects(sweep: Sweep) -> set[int]:
    """The loose objects that a link comes close to, and was told that it may touch."""
    handled = set()
    for index, item in enumerate(sweep.scene.objects):
        seen = apply(item.support.base_T_support, item.seen[:: len(item.seen) // 40 + 1])
        for solid in sweep.solids:
            if len(named := seen[_is_named(sweep, solid, seen, np.full(len(seen), index))]):
                local = apply(inverse(sweep.poses[::3, solid.link]), named)
                if solid.distance(local.reshape(-1, 3)).min() < _GRASP:
                    handled.add(index)
    return handled


def _is_named(sweep: Sweep, solid: Solid, points: Array, owners: Array) -> Array:
    robot, settings = sweep.scene.robot, sweep.settings
    named = (owners != FIXED) & (robot.link_names[solid.link] in settings.contact_links)
    for box in np.reshape(settings.contact_regions, (-1, 6)):
        named |= ((points >= box[:3]) & (points <= box[3:])).all(axis=1)
    for known in sweep.known_objects:
        if sweep.planning.allows(robot.planning_name(solid.link), known.name):
            named |= (owners == FIXED) & known.holds(points) if known.loose is None else owners == known.loose
    return np.asarray(named)
