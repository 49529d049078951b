"""Where the forms touch the robot, each other, the surface and the walls."""

import math

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import (
    Vector,
    add,
    dot,
    gap,
    move,
    move_back,
    normalised,
    origin,
    put,
    row,
    scaled,
    turn,
    turn_back,
)
from kinema4d_ros.models.compact import impulses
from kinema4d_ros.models.compact.convex import piece_of, separation
from kinema4d_ros.models.compact.setting import (
    FALLING_BELOW,
    Setting,
    edge_distance,
    edge_slope,
)
from kinema4d_ros.perception.forms import NECK, form_distance, form_normal, form_radius, sizes_of

_AS_FITTED = 0.0005  # m of overlap between two forms that counts; fitted ones may overlap as they stand


@kernel
def find_contacts(
    setting: Setting,
    poses: Array,
    speeds: Array,
    awake: Array,
    links: Array,
    span: float,
    contacts: Array,
    simplex: Array,
) -> int:
    """Fill rows of `contacts` for objects at `poses` [K, 4, 4], and return how many.

    `links` [2, S, 4, 4] poses the robot's link SDFs now and `span` (s) later. What moves or is reached
    becomes `awake` [K]. `simplex` [4, 6] is scratch.
    """
    used = 0
    for k in range(len(poses)):
        before, used = used, _robot_contacts(setting, poses, k, links, span, contacts, used, simplex)
        awake[k] |= used > before or dot(row(speeds, k), row(speeds, k)) > 0
    for k in range(len(poses)):
        for other in range(k):
            if awake[k] or awake[other]:
                before, used = used, _object_contacts(setting, poses, k, other, contacts, used, simplex)
                if used > before:
                    awake[k] = awake[other] = True
    for k in range(len(poses)):
        if awake[k]:
            used = _fixed_contacts(setting, poses, k, contacts, used)
    return used


@kernel
def _add(
    contacts: Array, used: int, poses: Array, k: int, other: int, place: Vector, normal: Vector, apart: float
) -> int:
    if apart > 0 or used == len(contacts):
        return used
    contacts[used, impulses.FIRST], contacts[used, impulses.SECOND], contacts[used, impulses.GAP] = (
        k,
        other,
        apart,
    )
    put(contacts, used, impulses.ARM, add(place, origin(poses[k]), -1.0))
    put(contacts, used, impulses.OTHER_ARM, add(place, origin(poses[other % len(poses)]), -1.0))
    put(contacts, used, impulses.NORMAL, normal)
    put(contacts, used, impulses.DRIVEN, (0.0, 0.0, 0.0))
    return used + 1


@kernel
def _robot_contacts(
    setting: Setting,
    poses: Array,
    k: int,
    links: Array,
    span: float,
    contacts: Array,
    used: int,
    simplex: Array,
) -> int:
    sizes, pose = sizes_of(setting.sizes, k), poses[k]
    for sdf_index in range(len(setting.bounding_spheres)):
        ball, radius = row(setting.bounding_spheres, sdf_index), setting.bounding_spheres[sdf_index, 3]
        if form_distance(sizes, move_back(pose, move(links[0, sdf_index], ball))) > radius:
            continue
        now, then = links[0, sdf_index], links[1, sdf_index]
        hull = setting.hulls[setting.hull_spans[sdf_index] : setting.hull_spans[sdf_index + 1]]
        for neck in range(1 + (sizes[NECK] > 0)):
            apart, normal, place = separation(piece_of(sizes, neck > 0), pose, sizes, hull, now, 0.0, simplex)
            if apart <= 0:
                used = _add(contacts, used, poses, k, len(poses), place, normal, apart)
                local = move_back(now, place)
                put(
                    contacts,
                    used - 1,
                    impulses.DRIVEN,
                    scaled(add(move(then, local), move(now, local), -1.0), 1 / span),
                )
    return used


@kernel
def _object_contacts(
    setting: Setting,
    poses: Array,
    k: int,
    other: int,
    contacts: Array,
    used: int,
    simplex: Array,
) -> int:
    sizes, theirs = sizes_of(setting.sizes, k), sizes_of(setting.sizes, other)
    if gap(origin(poses[k]), origin(poses[other])) > form_radius(sizes) + form_radius(theirs):
        return used
    for neck in range(1 + (sizes[NECK] > 0)):
        for their_neck in range(1 + (theirs[NECK] > 0)):
            one, two = piece_of(sizes, neck > 0), piece_of(theirs, their_neck > 0)
            apart, normal, place = separation(
                one, poses[k], two, setting.hulls[:0], poses[other], 0.0, simplex
            )
            used = _add(contacts, used, poses, k, other, place, normal, max(apart, -_AS_FITTED))
    return used


@kernel
def _fixed_contacts(setting: Setting, poses: Array, k: int, contacts: Array, used: int) -> int:
    """With the surface, its edge, the floor and the walls."""
    sizes, pose, world = sizes_of(setting.sizes, k), poses[k], len(poses)
    is_round, half_x, half_y, bottom, shoulder, top, neck, taper = sizes
    centre, radius, walls = origin(pose), form_radius(sizes), setting.walls
    down = turn_back(pose, (0.0, 0.0, -1.0))
    low_x, low_y, _ = normalised((down[0] + 1e-9, down[1], 0.0))
    for height, size in ((bottom, taper * half_x), (shoulder, half_x), (top, neck)):
        for quarter in range(4 if size else 0):
            low_x, low_y = -low_y, low_x
            local = (size * low_x, size * low_y, height)
            if not is_round and height <= shoulder:
                local = (half_x * (1 - 2 * (quarter % 2)), half_y * (1 - 2 * (quarter // 2)), height)
            place = move(pose, local)
            over = place[2] > -0.03 and edge_distance(setting.edge, setting.cell, place) > 0
            apart = place[2] if over and centre[2] > FALLING_BELOW else place[2] + setting.drop
            used = _add(contacts, used, poses, k, world, place, (0.0, 0.0, 1.0), apart - 1e-6)
    to_edge = edge_distance(setting.edge, setting.cell, centre)
    inward = normalised(edge_slope(setting.edge, setting.cell, centre))
    along = 2 * math.ceil(radius / 0.01) + 1 if abs(to_edge) < radius and dot(inward, inward) else 0
    for index in range(along + len(walls)):
        if index < along:
            place = add((centre[0], centre[1], 0.0), inward, -to_edge)
            place = add(place, (inward[1], -inward[0], 0.0), 0.01 * (index - along // 2))
        else:
            place = row(walls, index - along)
        if gap(place, centre) > radius:
            continue
        apart = form_distance(sizes, move_back(pose, place))
        if apart < 0:
            outward = turn(pose, form_normal(sizes, move_back(pose, place), apart))
            used = _add(contacts, used, poses, k, world, place, scaled(outward, -1.0), apart)
    return used
