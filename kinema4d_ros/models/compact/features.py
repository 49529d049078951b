"""What the network sees of one object at one step, shared by training and prediction.

Everything is in the step's frame: centred on the object, z up, x along the motion of the nearest
robot point, or else along the object's own. Training may mirror y.
"""

import math
from typing import NamedTuple

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import Vector, add, dot, move, move_back, origin, part, row, scaled, turn
from kinema4d_ros.models.compact.mechanics import FRICTIONS
from kinema4d_ros.models.compact.nearby import COLUMNS, EXTRA, LATER, near_others, near_robot
from kinema4d_ros.models.compact.setting import Setting, edge_distance, edge_slope
from kinema4d_ros.models.compact.state import HINT, LAST, MOTIONS, State
from kinema4d_ros.perception.forms import Sizes, form_distance, form_normal, sizes_of

# Every other point of the form's bottom and middle rings, and of its last two.
_OWN_POINTS = np.array([1, 3, 5, 7, 16, 18, 20, 22, 25, 27, 29, 31, 33, 35, 37, 39])
ROBOT_SHAPE = (12, 15)
OBJECT_SHAPE = (len(_OWN_POINTS), 9)
NEIGHBOUR_SHAPE = (4, 15)
STATE_SIZE = 6 * MOTIONS + 31

_LENGTH = 0.05  # m, the unit of positions
_TWIST_UNITS = np.array([0.002] * 3 + [0.03] * 3)


class Features(NamedTuple):
    """A batch of N: near robot points, the object's points, its neighbours' points, and its state."""

    robot: Array
    own: Array
    neighbours: Array
    state: Array


def describe(setting: Setting, state: State, mirror: Array) -> tuple[Features, Array, Array, Array]:
    """Features of the objects that something can move. `mirror` [B] is 1 or -1.

    Also returns, per row of the batch, its arrangement, its object, and the axes [N, 6, 6] that
    `encode` takes.
    """
    count = state.friction.size
    shapes = (ROBOT_SHAPE, OBJECT_SHAPE, NEIGHBOUR_SHAPE, (STATE_SIZE,))
    out = Features(*(np.zeros((count, *shape), np.float32) for shape in shapes))
    which, axes = np.empty((count, 2), np.int64), np.zeros((count, 6, 6))
    used = _describe_all(setting, state, mirror, out, which, axes)
    return Features(*(field[:used] for field in out)), which[:used, 0], which[:used, 1], axes[:used]


def robot_gap(features: Features) -> Array:
    """Per row, how far (m) the robot ends the step from the object as it stands; negative inside it."""
    present, at_end = features.robot[..., 7] > 0, features.robot[..., 14]
    return np.asarray(np.where(present, 0.005 * np.sinh(2 * at_end), np.inf).min(axis=1))


def encode(twists: Array, axes: Array) -> Array:
    """Support-frame twists [N, 6] as network targets. asinh keeps a nudge and a tumble in range."""
    return np.arcsinh((axes @ twists[..., None])[..., 0] / _TWIST_UNITS)


def decode(targets: Array, axes: Array) -> Array:
    """The inverse of `encode`, limited to 9 cm and 1.4 rad a step."""
    return ((np.sinh(np.clip(targets, -4.5, 4.5)) * _TWIST_UNITS)[:, None] @ axes)[:, 0]


@kernel
def _soft(distance: float) -> float:
    return 0.5 * math.asinh(distance / 0.005)


@kernel
def _put(out: Array, at: int, axes: Array, vector: Vector, scale: float) -> None:
    out[at], out[at + 1], out[at + 2] = turn(axes, scaled(vector, scale))


@kernel
def _put_motion(out: Array, at: int, axes: Array, before: Vector, after: Vector) -> None:
    x, y, z = turn(axes, add(after, before, -1.0))
    out[at], out[at + 1], out[at + 2] = _soft(x), _soft(y), _soft(z)


@kernel
def _set_axes(axes: Array, heading: Vector, mirror: float) -> None:
    angle = math.atan2(heading[1], heading[0])
    for block, sign in ((0, 1.0), (3, mirror)):  # a mirror reverses rotations
        axes[block, block], axes[block, block + 1] = sign * math.cos(angle), sign * math.sin(angle)
        axes[block + 1, block] = -sign * mirror * math.sin(angle)
        axes[block + 1, block + 1] = sign * mirror * math.cos(angle)
        axes[block + 2, block + 2] = sign


@kernel
def _put_near(out: Array, axes: Array, sizes: Sizes, pose: Array, near: Array, is_robot: bool) -> None:
    """Per point: its place, the form's normal and distance there, a 1, its motion, and what it adds."""
    for index in range(len(near)):
        line, place, later = out[index], row(near, index), part(near, index, LATER)
        distance = form_distance(sizes, move_back(pose, place))
        _put(line, 0, axes, add(place, origin(pose), -1.0), 1 / _LENGTH)
        _put(line, 3, axes, turn(pose, form_normal(sizes, move_back(pose, place), distance)), 1.0)
        line[6], line[7] = _soft(distance), 1.0
        _put_motion(line, 8, axes, place, later)
        if is_robot:
            _put(line, 11, axes, part(near, index, EXTRA), 1.0)
        else:
            line[11] = near[index, EXTRA]
        line[14] = _soft(form_distance(sizes, move_back(pose, later)))


@kernel
def _put_own(out: Array, axes: Array, setting: Setting, k: int, pose: Array, hinted: Array) -> None:
    points = setting.points[k]
    for index in range(len(out)):
        local = row(points, _OWN_POINTS[index])
        line, place, later = out[index], move(pose, local), move(hinted, local)
        _put(line, 0, axes, add(place, origin(pose), -1.0), 1 / _LENGTH)
        _put_motion(line, 3, axes, place, later)
        line[6], line[7] = _soft(place[2]), _soft(later[2])
        line[8] = _soft(edge_distance(setting.edge, setting.cell, place))


@kernel
def _put_state(out: Array, axes: Array, setting: Setting, k: int, pose: Array, motions: Array) -> None:
    for kind in range(MOTIONS):
        for index in range(6):
            value = 0.0
            for other in range(6):
                value += axes[index, other] * motions[kind, other]
            out[6 * kind + index] = 0.5 * math.asinh(value / _TWIST_UNITS[index])
    rest = out[6 * MOTIONS :]
    is_round, half_x, half_y, bottom, shoulder, top, neck, taper = sizes_of(setting.sizes, k)
    rest[0], rest[1], rest[2], rest[3] = is_round, neck / 0.02, (top - shoulder) / _LENGTH, 3 * (1 - taper)
    for axis, extent in enumerate((half_x, half_y, (top - bottom) / 2)):
        rest[4 + axis] = math.log(extent / 0.04)
        shown = extent / _LENGTH if axis == 2 or not is_round else 0.0
        _put(rest, 7 + 3 * axis, axes, (pose[0, axis], pose[1, axis], pose[2, axis]), shown)
    for index in range(5):
        rest[16 + index] = setting.traits[k, index]
    _put(rest, 21, axes, turn(pose, part(setting.traits, k, 5)), 1.0)
    _put(rest, 24, axes, edge_slope(setting.edge, setting.cell, origin(pose)), 1.0)
    rest[26], rest[27] = pose[2, 3] / _LENGTH, _soft(edge_distance(setting.edge, setting.cell, origin(pose)))
    rest[28], rest[29] = pose[2, 2], _soft(math.sqrt(dot(row(motions, HINT), row(motions, HINT))))


@kernel
def _describe_all(
    setting: Setting, state: State, mirror: Array, out: Features, which: Array, all_axes: Array
) -> int:
    found = np.empty(
        (max(len(setting.surface_points), len(setting.walls) + setting.points.size // 3), COLUMNS)
    )
    used = 0
    for batch in range(len(state.steps)):
        poses, hinted = state.poses[batch], state.hinted[batch]
        for k in range(len(poses)):
            pose, sizes, axes, motions = (
                poses[k],
                sizes_of(setting.sizes, k),
                all_axes[used],
                state.motions[batch, k],
            )
            near = near_robot(setting, k, pose, state.steps[batch], found, ROBOT_SHAPE[0])
            beside = near_others(setting, k, poses, hinted, found, NEIGHBOUR_SHAPE[0])
            heading = add(row(motions, HINT), row(motions, LAST), 1.0)
            stirred = dot(heading, heading) > 0
            for index in range(0 if stirred else len(beside)):
                push = add(part(beside, index, LATER), row(beside, index), -1.0)
                if dot(push, push) > max(dot(heading, heading), 1e-6):
                    heading, stirred = push, True
            if len(near):
                push = add(part(near, 0, LATER), row(near, 0), -1.0)
                stirred = stirred or dot(push, push) > 0
                heading = push if math.hypot(push[0], push[1]) > 2e-4 else heading
            if not stirred:
                continue
            _set_axes(axes, heading, mirror[batch])
            _put_near(out.robot[used], axes, sizes, pose, near, True)
            _put_near(out.neighbours[used], axes, sizes, pose, beside, False)
            _put_own(out.own[used], axes, setting, k, pose, hinted[k])
            _put_state(out.state[used], axes, setting, k, pose, motions)
            out.state[used, -1] = 5 * (min(max(state.friction[batch, k], FRICTIONS[0]), FRICTIONS[-1]) - 0.5)
            which[used, 0], which[used, 1] = batch, k
            used += 1
    return used
