"""A rough rigid-body step of the forms. The network takes it as a hint, and learns where it is wrong."""

import math

import numpy as np

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array
from kinema4d_ros.models.compact import impulses
from kinema4d_ros.models.compact.convex import piece_of, separation
from kinema4d_ros.models.compact.setting import (
    FALLING_BELOW,
    HOLLOW,
    STEP,
    Setting,
    edge_distance,
    edge_slope,
)
from kinema4d_ros.scene.forms import NECK, form_distance, form_normal, form_radius, sizes_of
from kinema4d_ros.vectors import (
    Vector,
    add,
    dot,
    gap,
    move,
    move_back,
    normalised,
    origin,
    part,
    put,
    rotate,
    row,
    scaled,
    turn,
    turn_back,
)

GRAVITY = 9.81  # m/s^2
FRICTIONS = (0.32, 0.5, 0.7)
"""The coefficients that an object's hint may assume."""

_SUBSTEPS = 10
_SPAN = STEP / _SUBSTEPS
_GRIP = 0.8  # friction on the robot, over that on the surface
_ROLLING = 0.00045  # m of lever that resists a roll
_MOST_CONTACTS = 200
_NONE = (0.0, 0.0, 0.0)


@kernel
def coast(setting: Setting, poses: Array, velocities: Array, friction: Array, steps: Array) -> None:
    """Advance B arrangements by one STEP, in place.

    `poses` is [B, K, 4, 4], `velocities` [B, K, 6] (m/s, rad/s) and `friction` [B, K]; `steps` [B]
    indexes time. An object stays exactly where it is until something reaches it.
    """
    count = poses.shape[1]
    links, simplex = np.empty((_SUBSTEPS + 1, *setting.track.shape[1:])), np.empty((4, 6))
    contacts = np.empty((_MOST_CONTACTS, impulses.CONTACT_SIZE))
    speeds, mobility = np.zeros((count + 1, 6)), np.zeros((count + 1, 10))
    for batch in range(len(poses)):
        pose, awake = poses[batch], np.zeros(count, np.bool_)
        speeds[:count] = velocities[batch]
        if not batch or steps[batch] != steps[batch - 1]:
            for substep in range(_SUBSTEPS + 1):
                at = min(2 * (steps[batch] + substep / _SUBSTEPS), len(setting.track) - 1)
                early, late = setting.track[int(at)], setting.track[math.ceil(at)]
                links[substep] = early + (at - int(at)) * (late - early)
        for substep in range(_SUBSTEPS):
            used = 0
            for k in range(count):
                before = used
                used = _robot_contacts(setting, pose, speeds, k, links[substep:], contacts, used, simplex)
                awake[k] |= used > before or _fastest_point(setting, speeds, k) > 0
            with_robot = used
            for k in range(count):
                for other in range(k):
                    if awake[k] or awake[other]:
                        before = used
                        used = _object_contacts(setting, pose, speeds, k, other, contacts, used, simplex)
                        if used > before:
                            awake[k] = awake[other] = True
            moving = [k for k in range(count) if awake[k]]
            for k in moving:
                used = _fixed_contacts(setting, pose, speeds, k, contacts, used)
                _set_mobility(setting, k, pose[k], mobility)
                speeds[k, 2] -= GRAVITY * _SPAN
            for at in range(used):
                own = friction[batch, int(contacts[at, impulses.FIRST])]
                contacts[at, impulses.FRICTION] = own * (_GRIP if at < with_robot else 1.0)
            impulses.resolve(contacts[:used], speeds, mobility, _SPAN)
            for k in moving:
                _resist_rolling(contacts[:used], speeds, mobility, k)
                rotate(pose[k], scaled(part(speeds, k, 3), _SPAN))
                for axis in range(3):
                    pose[k, axis, 3] += speeds[k, axis] * _SPAN
        velocities[batch] = speeds[:count]


@kernel
def _fastest_point(setting: Setting, speeds: Array, k: int) -> float:
    radius = form_radius(sizes_of(setting.sizes, k))
    return gap(row(speeds, k), _NONE) + radius * gap(part(speeds, k, 3), _NONE)


@kernel
def _set_mobility(setting: Setting, k: int, pose: Array, mobility: Array) -> None:
    """All objects are taken to be of one material."""
    is_round, half_x, half_y, bottom, shoulder, top, _, _ = sizes_of(setting.sizes, k)
    length, hollow = (shoulder + 0.5 * (top - shoulder)) - bottom, setting.traits[k, HOLLOW]
    mass = 2000 * half_x * half_y * length * (0.79 if is_round else 1.0) * (0.3 if hollow else 1.0)
    spread = 0.4 if hollow else 0.25 if is_round else 1 / 3
    x, y, z = spread * half_x**2, spread * half_y**2, length**2 / 12
    mobility[k, 0] = 1 / mass
    for i in range(3):
        for j in range(3):
            along = pose[i, 0] * pose[j, 0] / (y + z) + pose[i, 1] * pose[j, 1] / (x + z)
            mobility[k, 1 + 3 * i + j] = (along + pose[i, 2] * pose[j, 2] / (x + y)) / mass


@kernel
def _resist_rolling(contacts: Array, speeds: Array, mobility: Array, k: int) -> None:
    load, spin = 0.0, part(speeds, k, 3)
    for at in range(len(contacts)):
        load += contacts[at, impulses.PRESSED] * (contacts[at, impulses.FIRST] == k)
    change = impulses.spin_from(mobility, k, scaled(normalised(spin), _ROLLING * load))
    put(speeds, k, 3, add(spin, change, -min(1.0, gap(spin, _NONE) / (gap(change, _NONE) + 1e-12))))


@kernel
def _add(
    contacts: Array, used: int, poses: Array, k: int, other: int, place: Vector, normal: Vector, apart: float
) -> int:
    if used == len(contacts):
        return used
    contacts[used, impulses.FIRST], contacts[used, impulses.SECOND], contacts[used, impulses.GAP] = (
        k,
        other,
        apart,
    )
    put(contacts, used, impulses.ARM, add(place, origin(poses[k]), -1.0))
    put(contacts, used, impulses.OTHER_ARM, add(place, origin(poses[other % len(poses)]), -1.0))
    put(contacts, used, impulses.NORMAL, normal)
    put(contacts, used, impulses.DRIVEN, _NONE)
    return used + 1


@kernel
def _robot_contacts(
    setting: Setting,
    poses: Array,
    speeds: Array,
    k: int,
    links: Array,
    contacts: Array,
    used: int,
    simplex: Array,
) -> int:
    """`links` [2, S, 4, 4] poses the robot's solids at the start and the end of the substep."""
    sizes, pose, own_speed = sizes_of(setting.sizes, k), poses[k], _fastest_point(setting, speeds, k)
    for solid in range(len(setting.balls)):
        ball, radius = row(setting.balls, solid), setting.balls[solid, 3]
        if form_distance(sizes, move_back(pose, move(links[0, solid], ball))) > radius + 0.02:
            continue
        now, then = links[0, solid], links[1, solid]
        hull = setting.hulls[setting.hull_spans[solid] : setting.hull_spans[solid + 1]]
        within = 0.001 + own_speed * _SPAN + 1.5 * gap(move(then, move_back(now, origin(pose))), origin(pose))
        for neck in range(1 + (sizes[NECK] > 0)):
            apart, normal, place = separation(
                piece_of(sizes, neck > 0), pose, sizes, hull, now, within, simplex
            )
            if apart < within:
                used = _add(contacts, used, poses, k, len(poses), place, normal, apart)
                local = move_back(now, place)
                put(
                    contacts,
                    used - 1,
                    impulses.DRIVEN,
                    scaled(add(move(then, local), move(now, local), -1.0), 1 / _SPAN),
                )
    return used


@kernel
def _object_contacts(
    setting: Setting,
    poses: Array,
    speeds: Array,
    k: int,
    other: int,
    contacts: Array,
    used: int,
    simplex: Array,
) -> int:
    sizes, theirs = sizes_of(setting.sizes, k), sizes_of(setting.sizes, other)
    within = 0.001 + _SPAN * (_fastest_point(setting, speeds, k) + _fastest_point(setting, speeds, other))
    if gap(origin(poses[k]), origin(poses[other])) > form_radius(sizes) + form_radius(theirs) + within:
        return used
    for neck in range(1 + (sizes[NECK] > 0)):
        for their_neck in range(1 + (theirs[NECK] > 0)):
            one, two = piece_of(sizes, neck > 0), piece_of(theirs, their_neck > 0)
            apart, normal, place = separation(
                one, poses[k], two, setting.hulls[:0], poses[other], within, simplex
            )
            if apart < within:  # forms that overlap as they stand must not push each other away
                used = _add(contacts, used, poses, k, other, place, normal, max(apart, 0.0))
    return used


@kernel
def _fixed_contacts(setting: Setting, poses: Array, speeds: Array, k: int, contacts: Array, used: int) -> int:
    """With the surface, its edge, the floor and the walls."""
    sizes, pose, world = sizes_of(setting.sizes, k), poses[k], len(poses)
    is_round, half_x, half_y, bottom, shoulder, top, neck, taper = sizes
    margin, centre = 0.003 + _SPAN * _fastest_point(setting, speeds, k), origin(pose)
    radius, walls = form_radius(sizes), setting.walls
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
            if apart < margin:
                used = _add(contacts, used, poses, k, world, place, (0.0, 0.0, 1.0), apart)
    to_edge = edge_distance(setting.edge, setting.cell, centre)
    inward = normalised(edge_slope(setting.edge, setting.cell, centre))
    along = 2 * math.ceil(radius / 0.01) + 1 if abs(to_edge) < radius and dot(inward, inward) else 0
    for index in range(along + len(walls)):
        if index < along:
            place = add((centre[0], centre[1], 0.0), inward, -to_edge)
            place = add(place, (inward[1], -inward[0], 0.0), 0.01 * (index - along // 2))
        else:
            place = row(walls, index - along)
        if gap(place, centre) > radius + margin:
            continue
        apart = form_distance(sizes, move_back(pose, place))
        if apart < margin:
            outward = turn(pose, form_normal(sizes, move_back(pose, place), apart))
            used = _add(contacts, used, poses, k, world, place, scaled(outward, -1.0), apart)
    return used
