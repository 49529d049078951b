"""Moves a form on to the points that were seen of it, and out of the space that was seen to be empty."""

import math
from typing import NamedTuple

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import (
    Vector,
    add,
    cross,
    dot,
    move,
    move_back,
    normalised,
    origin,
    put,
    rotate,
    row,
    scaled,
    turn,
)
from kinema4d_ros.perception.forms import form_distance, form_normal, form_radius, sizes_of

_HOLD = 0.003  # keeps it still in directions that the points do not fix
_OUTLINE, _RESTING = 1.0, 3.0  # how much its outline and its surface count, beside its points
_BACK = 2.0  # the cost of a point on a side that the camera cannot see
_ACROSS = 0.004  # m; across the rays, only the form's error blurs a point
_FARTHEST = 14  # pixels that are searched for an outline
_AROUND = tuple((math.cos(step * math.pi / 6), math.sin(step * math.pi / 6)) for step in range(12))
_SETTLED = 2e-4  # m a step


class ObjectPoints(NamedTuple):
    """An object's `points` [N, 3] in its support's frame, which stray by `noise` (m) along their rays.

    `clear` [H, W] is the depth (m) up to which each pixel shows that the object is not there, or NaN.
    Only a hollow object shows its far side. `area` (m^2) is how much of it shows.
    """

    points: Array
    noise: float
    clear: Array
    intrinsics: Array
    support_T_optical: Array
    is_solid: bool
    area: float


@kernel
def register(
    table: Array, corners: Array, outline: Array, guess: Array, seen: ObjectPoints, rests: bool, may_tip: bool
) -> tuple[Array, float]:
    """The best pose near `guess` of the form with the sizes `table` [1, 8], and its mean Cauchy loss.

    Its `outline` [P, 3] keeps out of clear space. If it `rests`, the lowest of its `corners` [C, 3] is on
    the surface.
    """
    sizes, pose, count = sizes_of(table, 0), guess.copy(), len(seen.points)
    radius, rows, cost = form_radius(sizes), count + len(outline) + 1, 0.0
    # Each row says that a move along its slope closes its gap.
    slopes, gaps, shares = np.zeros((rows, 6)), np.zeros(rows), np.full(rows, 1 / count)
    spreads, hold = np.full(rows, _ACROSS), _HOLD * np.eye(6)
    shares[count:], shares[-1] = _OUTLINE / len(outline), _RESTING * rests
    hold[3, 3] = hold[4, 4] = _HOLD if may_tip else 1e6
    for attempt in range(16):
        backs = 0
        for index in range(count):
            local = move_back(pose, row(seen.points, index))
            gaps[index] = form_distance(sizes, local)
            normal = turn(pose, form_normal(sizes, local, gaps[index]))
            _put_slope(slopes, index, pose, radius, row(seen.points, index), normal)
            facing = dot(
                normal, normalised(add(row(seen.points, index), origin(seen.support_T_optical), -1.0))
            )
            spreads[index] = math.hypot(_ACROSS, facing * seen.noise)
            backs += seen.is_solid and facing > 0.3
        for index in range(len(outline)):
            place = move(pose, row(outline, index))
            way = _out_of_sight(seen, place)
            gaps[count + index] = math.sqrt(dot(way, way))
            _put_slope(slopes, count + index, pose, radius, place, normalised(way))
        lowest = (0.0, 0.0, np.inf)
        for index in range(len(corners)):
            place = move(pose, row(corners, index))
            lowest = place if place[2] < lowest[2] else lowest
        gaps[-1] = -lowest[2]
        _put_slope(slopes, rows - 1, pose, radius, lowest, (0.0, 0.0, 1.0))
        cost = (shares * np.log1p((gaps / spreads) ** 2)).sum() + _BACK * backs / count
        widths = spreads + 0.02 * 0.6**attempt  # a wide loss first, to draw a far guess in
        weighted = slopes.T * (shares * widths[-1] ** 2 / (widths**2 + gaps**2))
        step = np.linalg.solve(weighted @ slopes + hold, weighted @ gaps)
        rotate(pose, (step[3] / radius, step[4] / radius, step[5] / radius))
        pose[:3, 3] += step[:3]
        if attempt > 4 and np.abs(step).max() < _SETTLED:
            break
    return pose, cost


@kernel
def _put_slope(slopes: Array, index: int, pose: Array, radius: float, place: Vector, way: Vector) -> None:
    put(slopes, index, 0, way)
    put(slopes, index, 3, cross(scaled(add(place, origin(pose), -1.0), 1 / radius), way))


@kernel
def seen_through(seen: ObjectPoints, places: Array) -> Array:
    """How far (m) each of the places [N, 3] lies within space that is seen to be empty."""
    ways = [_out_of_sight(seen, row(places, index)) for index in range(len(places))]
    return np.array([math.sqrt(dot(way, way)) for way in ways])


@kernel
def _out_of_sight(seen: ObjectPoints, place: Vector) -> Vector:
    """If the camera sees through the place, the shortest way across its ray to where it does not."""
    x, y, z = move_back(seen.support_T_optical, place)
    z = max(z, 1e-3)
    i, j = (
        round(y / z * seen.intrinsics[1] + seen.intrinsics[3]),
        round(x / z * seen.intrinsics[0] + seen.intrinsics[2]),
    )
    if not _is_clear(seen.clear, i, j, z):
        return 0.0, 0.0, 0.0
    across = down = 0.0
    for reach in range(1, _FARTHEST + 1):
        for step in range(12):
            cos, sin = _AROUND[step]
            if not _is_clear(seen.clear, i + round(reach * sin), j + round(reach * cos), z):
                across, down = across + cos, down + sin
        if across or down:
            way = turn(seen.support_T_optical, normalised((across, down, 0.0)))
            return scaled(way, (reach - 0.7) * z / seen.intrinsics[0])
    return scaled(
        normalised(add(row(seen.points, len(seen.points) // 2), place, -1.0)),
        _FARTHEST * z / seen.intrinsics[0],
    )


@kernel
def _is_clear(clear: Array, i: int, j: int, z: float) -> bool:
    return bool(0 <= i < clear.shape[0] and 0 <= j < clear.shape[1] and clear[i, j] > z)
