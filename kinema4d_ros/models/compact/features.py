"""What the network sees of one object at one step, shared by training and prediction.

Everything is in the step's frame: centred on the object, z up, x along the motion of the nearest
robot point. Training may mirror y.
"""

import math
from typing import NamedTuple

import numpy as np

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array
from kinema4d_ros.models.compact.setting import FOOT_POINTS, HULL_NORMALS, SURFACE_POINTS, Setting
from kinema4d_ros.models.compact.vectors import Vector, add, dot, gap, move, move_back, origin, row, turn

ROBOT_SHAPE = (20, 19)
OBJECT_SHAPE = (SURFACE_POINTS + FOOT_POINTS, 11)
NEIGHBOUR_SHAPE = (8, 12)
STATE_SIZE = 32

_NEAR = 0.03  # m; an object with nothing this near stays where it is
_LENGTH = 0.05  # m, the unit of positions
_TWIST_UNITS = np.array([0.004] * 3 + [0.04] * 3)


class Features(NamedTuple):
    """A batch of N: near robot points, the object's points, its neighbours' points, and its state."""

    robot: Array
    own: Array
    neighbours: Array
    state: Array


def describe(
    setting: Setting, poses: Array, twists: Array, steps: Array, mirror: Array
) -> tuple[Features, Array, Array, Array]:
    """Features of the objects that something can move, in B arrangements of the scene.

    `poses` [B, 2, K, 4, 4] are support_T_object now and a step ago, and `twists` [B, 2, K, 6] the
    last two steps (m, rad). `steps` [B] indexes time, and `mirror` [B] is 1 or -1. Also returns, per
    row of the batch, its arrangement, its object, and the axes [N, 6, 6] that `encode` takes.
    """
    count = poses.shape[0] * poses.shape[2]
    shapes = (ROBOT_SHAPE, OBJECT_SHAPE, NEIGHBOUR_SHAPE, (STATE_SIZE,))
    out = Features(*(np.zeros((count, *shape), np.float32) for shape in shapes))
    which, axes = np.empty((count, 2), np.int64), np.zeros((count, 6, 6))
    poses, twists = np.ascontiguousarray(poses), np.ascontiguousarray(twists)
    used = _describe_all(setting, poses, twists, steps, mirror, out, which, axes)
    return Features(*(part[:used] for part in out)), which[:used, 0], which[:used, 1], axes[:used]


def robot_gap(features: Features) -> Array:
    """Per row, how far (m) the robot ends the step from the object's hull; negative inside it."""
    present, at_full_step = features.robot[..., 7] > 0, features.robot[..., 18]
    return np.asarray(np.where(present, 0.005 * np.sinh(2 * at_full_step), np.inf).min(axis=1))


def encode(twists: Array, axes: Array) -> Array:
    """Support-frame twists [N, 6] as network targets. asinh keeps a nudge and a tumble in range."""
    return np.arcsinh((axes @ twists[..., None])[..., 0] / _TWIST_UNITS)


def decode(targets: Array, axes: Array) -> Array:
    """The inverse of `encode`, limited to 0.3 m and 3 rad a step."""
    return ((np.sinh(np.clip(targets, -5, 5)) * _TWIST_UNITS)[:, None] @ axes)[:, 0]


@kernel
def _hull_distance(hull: Array, pose: Array, point: Vector) -> tuple[float, int]:
    local = move_back(pose, point)
    farthest, face = -1e9, 0
    for index in range(len(hull)):
        beyond = dot(row(HULL_NORMALS, index), local) - hull[index]
        if beyond > farthest:
            farthest, face = beyond, index
    return farthest, face


@kernel
def edge_distance(setting: Setting, x: float, y: float) -> float:
    """Signed distance (m) to the support's edge, interpolated."""
    grid = setting.edge
    u = min(max(x / setting.cell, 0.0), grid.shape[0] - 1.001)
    v = min(max(y / setting.cell, 0.0), grid.shape[1] - 1.001)
    i, j = int(u), int(v)
    near = grid[i, j] + (v - j) * (grid[i, j + 1] - grid[i, j])
    far = grid[i + 1, j] + (v - j) * (grid[i + 1, j + 1] - grid[i + 1, j])
    return float(near + (u - i) * (far - near))


@kernel
def _soft(distance: float) -> float:
    return 0.5 * math.asinh(distance / 0.005)


@kernel
def _put(out: Array, at: int, axes: Array, vector: Vector, scale: float) -> None:
    out[at], out[at + 1], out[at + 2] = turn(axes, add((0.0, 0.0, 0.0), vector, scale))


@kernel
def _put_motion(out: Array, at: int, axes: Array, before: Vector, after: Vector) -> None:
    x, y, z = turn(axes, add(after, before, -1.0))
    out[at], out[at + 1], out[at + 2] = _soft(x), _soft(y), _soft(z)


@kernel
def _spread(places: Array, scores: Array, count: int, wanted: int) -> Array:
    """Up to `wanted` indices, best score first, further apart the more have been taken."""
    chosen = np.empty(wanted, np.int64)
    apart = np.full(count, 1e9)
    for slot in range(wanted):
        best, best_cost = -1, 1e8
        for index in range(count):
            cost = scores[index] - 0.06 * slot * min(apart[index], 0.04)
            if apart[index] > 0.002 and cost < best_cost:
                best, best_cost = index, cost
        if best < 0:
            return chosen[:slot]
        chosen[slot] = best
        for index in range(count):
            apart[index] = min(apart[index], gap(row(places, index), row(places, best)))
    return chosen


@kernel
def _near_skin(setting: Setting, k: int, pose: Array, reach: float, step: int, found: Array) -> int:
    """Fill rows of `found` with: place now, at half and at full step; normal; least hull distance."""
    last = len(setting.track) - 1
    now, half = setting.track[min(2 * step, last)], setting.track[min(2 * step + 1, last)]
    full = setting.track[min(2 * step + 2, last)]
    centre, hull, count = origin(pose), setting.hull[k], 0
    for solid in range(len(setting.balls)):
        a, b, c = now[solid], half[solid], full[solid]
        ball = row(setting.balls, solid)
        travel = gap(move(a, ball), move(b, ball)) + gap(move(b, ball), move(c, ball))
        if gap(move(b, ball), centre) > reach + setting.balls[solid, 3] + travel:
            continue
        for index in range(setting.spans[solid], setting.spans[solid + 1]):
            local = row(setting.skin, index)
            first, middle, end = move(a, local), move(b, local), move(c, local)
            swept = max(gap(first, middle), gap(middle, end))
            if gap(middle, centre) > reach + swept:
                continue
            # A point that gets there early in the step matters most.
            pieces, least = int(swept / 0.02) + 1, 1e9
            for piece in range(-pieces, pieces + 1):
                way = add(end if piece > 0 else first, middle, -1.0)
                distance = _hull_distance(hull, pose, add(middle, way, abs(piece) / pieces))[0]
                least = min(least, max(distance, 0.1 * distance) + 0.002 * (1 + piece / pieces))
            if least < 2 * _NEAR:
                normal = turn(a, row(setting.skin_normals, index))
                for axis in range(3):
                    found[count, axis], found[count, 3 + axis] = first[axis], middle[axis]
                    found[count, 6 + axis], found[count, 9 + axis] = end[axis], normal[axis]
                found[count, 12] = least
                count += 1
    return count


@kernel
def _near_others(setting: Setting, k: int, poses: Array, reach: float, found: Array) -> int:
    """Fill rows of `found` with: place now and a step ago; whether it is fixed; hull distance."""
    pose, count = poses[0, k], 0
    for other in range(len(setting.hull) + 1):
        fixed = other == len(setting.hull)
        points = setting.walls if fixed else setting.points[other]
        for index in range(len(points) if other != k else 0):
            place = before = row(points, index)
            if not fixed:
                place, before = move(poses[0, other], place), move(poses[1, other], place)
            if gap(place, origin(pose)) < reach:
                distance = _hull_distance(setting.hull[k], pose, place)[0]
                if distance < 2 * _NEAR:
                    for axis in range(3):
                        found[count, axis], found[count, 3 + axis] = place[axis], before[axis]
                    found[count, 6], found[count, 7] = fixed, distance
                    count += 1
    return count


@kernel
def _set_axes(axes: Array, heading: Vector, mirror: float) -> None:
    angle = math.atan2(heading[1], heading[0])
    for block, sign in ((0, 1.0), (3, mirror)):  # a mirror reverses rotations
        axes[block, block], axes[block, block + 1] = sign * math.cos(angle), sign * math.sin(angle)
        axes[block + 1, block] = -sign * mirror * math.sin(angle)
        axes[block + 1, block + 1] = sign * mirror * math.cos(angle)
        axes[block + 2, block + 2] = sign


@kernel
def _put_contact(out: Array, axes: Array, hull: Array, pose: Array, place: Vector) -> None:
    """Eight numbers: a point's place, its hull distance, the hull's normal there, and a 1."""
    distance, face = _hull_distance(hull, pose, place)
    _put(out, 0, axes, add(place, origin(pose), -1.0), 1 / _LENGTH)
    _put(out, 3, axes, turn(pose, row(HULL_NORMALS, face)), 1.0)
    out[6], out[7] = _soft(distance), 1.0


@kernel
def _put_own(out: Array, axes: Array, setting: Setting, k: int, poses: Array, skin: Array) -> None:
    pose = poses[0, k]
    for index in range(len(out)):
        local = row(setting.points[k], index)
        place = move(pose, local)
        _put(out[index], 0, axes, add(place, origin(pose), -1.0), 1 / _LENGTH)
        _put_motion(out[index], 3, axes, move(poses[1, k], local), place)
        to_robot = to_other = 3 * _NEAR
        for near in range(len(skin)):
            to_robot = min(to_robot, gap(place, (skin[near, 3], skin[near, 4], skin[near, 5])))
        for other in range(len(setting.hull)):
            if other != k and gap(place, origin(poses[0, other])) < 0.3:
                to_other = min(to_other, _hull_distance(setting.hull[other], poses[0, other], place)[0])
        out[index, 6], out[index, 7] = _soft(place[2]), _soft(edge_distance(setting, place[0], place[1]))
        out[index, 8], out[index, 9] = _soft(to_robot), _soft(to_other)
        out[index, 10] = index >= SURFACE_POINTS


@kernel
def _put_state(out: Array, axes: Array, setting: Setting, k: int, pose: Array, twists: Array) -> None:
    for age in range(2):
        for index in range(6):
            value = 0.0
            for other in range(6):
                value += axes[index, other] * twists[age, k, other]
            out[6 * age + index] = 0.5 * math.asinh(value / _TWIST_UNITS[index])
    # 21, 15 and 13 index the normals along x, y and z.
    for axis, face in enumerate((21, 15, 13)):
        extent = setting.hull[k, face]
        out[12 + axis] = math.log(max(extent, 0.004) / 0.04)
        _put(out, 15 + 3 * axis, axes, (pose[0, axis], pose[1, axis], pose[2, axis]), extent / _LENGTH)
    _put(out, 24, axes, turn(pose, row(setting.to_camera, k)), 1.0)
    x, y, z = origin(pose)
    edge = edge_distance(setting, x, y)
    inward = edge_distance(setting, x + 0.02, y) - edge, edge_distance(setting, x, y + 0.02) - edge, 0.0
    _put(out, 27, axes, inward, 50.0)
    out[29], out[30], out[31] = z / _LENGTH, _soft(edge), pose[2, 2]


@kernel
def _describe_all(
    setting: Setting,
    poses: Array,
    twists: Array,
    steps: Array,
    mirror: Array,
    out: Features,
    which: Array,
    all_axes: Array,
) -> int:
    skin = np.empty((len(setting.skin), 13))
    others = np.empty((len(setting.walls) + setting.points.size // 3, 8))
    used = 0
    for batch in range(len(poses)):
        for k in range(len(setting.hull)):
            pose, hull, axes = poses[batch, 0, k], setting.hull[k], all_axes[used]
            reach = 1.1 * hull.max() + 2 * _NEAR
            skin_count = _near_skin(setting, k, pose, reach, steps[batch], skin)
            other_count = _near_others(setting, k, poses[batch], reach, others)
            near = skin[_spread(skin, skin[:, 12], skin_count, ROBOT_SHAPE[0])]
            beside = others[_spread(others, others[:, 7], other_count, NEIGHBOUR_SHAPE[0])]

            heading = row(twists[batch, 0], k)
            stirred = dot(heading, heading) > 0
            if not stirred:
                for index in range(len(beside)):
                    push = add(row(beside, index), row(beside[:, 3:], index), -1.0)
                    if dot(push, push) > dot(heading, heading):
                        heading, stirred = push, True
            if len(near) and near[0, 12] < _NEAR:
                push = add(row(near[:, 6:], 0), row(near, 0), -1.0)
                stirred = stirred or dot(push, push) > 0
                heading = push if math.hypot(push[0], push[1]) > 2e-4 else heading
            if not stirred:
                continue

            _set_axes(axes, heading, mirror[batch])
            for index in range(len(near)):
                line, place = out.robot[used, index], row(near, index)
                _put_contact(line, axes, hull, pose, place)
                _put(line, 8, axes, row(near[:, 9:], index), 1.0)
                for later in range(2):
                    then = row(near[:, 3 + 3 * later :], index)
                    _put_motion(line, 11 + 3 * later, axes, place, then)
                    line[17 + later] = _soft(_hull_distance(hull, pose, then)[0])
            for index in range(len(beside)):
                line, place = out.neighbours[used, index], row(beside, index)
                _put_contact(line, axes, hull, pose, place)
                _put_motion(line, 8, axes, row(beside[:, 3:], index), place)
                line[11] = beside[index, 6]
            _put_own(out.own[used], axes, setting, k, poses[batch], near)
            _put_state(out.state[used], axes, setting, k, pose, twists[batch])
            which[used, 0], which[used, 1] = batch, k
            used += 1
    return used
