"""Moves a form on to the points that were seen of it, and out of the space that was seen to be empty."""

import math
from typing import NamedTuple

import numpy as np

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array
from kinema4d_ros.scene.forms import form_distance, form_normal, form_radius, sizes_of
from kinema4d_ros.vectors import (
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

_HOLD = 0.003  # keeps it still in directions that the points do not fix
_OUTLINE = 1.0  # how much its outline counts, beside its points
_BACK = 2.0  # the cost of a point on a side that the camera cannot see
_THROUGH = 0.015  # m


class Sighting(NamedTuple):
    """An object's `points` [N, 3] in its support's frame, which stray by `noise` (m), in a `depth` image.

    `resting` is how much it counts, beside its points, that it rests on its support. Only a hollow object
    shows its far side.
    """

    points: Array
    noise: float
    depth: Array
    lens: Array
    support_T_optical: Array
    resting: float
    is_solid: bool


@kernel
def register(table: Array, outline: Array, guess: Array, seen: Sighting) -> tuple[Array, float]:
    """The best pose near `guess` of the form with sizes `table` [1, 8] and the points `outline` [P, 3].

    Also the cost: the mean Cauchy loss.
    """
    sizes, pose, count = sizes_of(table, 0), guess.copy(), len(seen.points)
    radius, rows, cost = form_radius(sizes), count + len(outline) + 1, 0.0
    # Each row says that a move along its slope closes its gap.
    slopes, gaps, shares = np.zeros((rows, 6)), np.zeros(rows), np.full(rows, 1 / count)
    shares[count:] = _OUTLINE / len(outline)
    for attempt in range(16):
        width = seen.noise + 0.02 * 0.6**attempt  # a wide loss first, to draw a far guess in
        backs = 0
        for index in range(count):
            local = move_back(pose, row(seen.points, index))
            gaps[index] = form_distance(sizes, local)
            normal = turn(pose, form_normal(sizes, local, gaps[index]))
            _put_slope(slopes, index, pose, radius, row(seen.points, index), normal)
            ray = normalised(add(row(seen.points, index), origin(seen.support_T_optical), -1.0))
            backs += seen.is_solid and dot(normal, ray) > 0.3
        lowest = (0.0, 0.0, np.inf)
        for index in range(len(outline)):
            place = move(pose, row(outline, index))
            way = _into_outline(seen, place)
            gaps[count + index] = max(math.sqrt(dot(way, way)) - seen.noise, 0.0)
            _put_slope(
                slopes, count + index, pose, radius, place, scaled(normalised(way), gaps[count + index] > 0)
            )
            lowest = place if place[2] < lowest[2] else lowest
        gaps[-1], shares[-1] = -lowest[2], seen.resting
        _put_slope(slopes, rows - 1, pose, radius, lowest, (0.0, 0.0, 1.0))
        cost = (shares * np.log1p((gaps / seen.noise) ** 2)).sum() + _BACK * backs / count
        weighted = slopes.T * (shares / (1 + (gaps / width) ** 2))
        step = np.linalg.solve(weighted @ slopes + _HOLD * np.eye(6), weighted @ gaps)
        rotate(pose, (step[3] / radius, step[4] / radius, step[5] / radius))
        pose[:3, 3] += step[:3]
    return pose, cost


@kernel
def _put_slope(slopes: Array, index: int, pose: Array, radius: float, place: Vector, way: Vector) -> None:
    put(slopes, index, 0, way)
    put(slopes, index, 3, cross(scaled(add(place, origin(pose), -1.0), 1 / radius), way))


@kernel
def _into_outline(seen: Sighting, place: Vector) -> Vector:
    """If the camera sees through the place, the way across its ray to the nearest of the object's points."""
    x, y, z = move_back(seen.support_T_optical, place)
    i, j = (
        round(y / max(z, 1e-3) * seen.lens[1] + seen.lens[3]),
        round(x / max(z, 1e-3) * seen.lens[0] + seen.lens[2]),
    )
    best, least = (0.0, 0.0, 0.0), np.inf
    if 0 <= i < seen.depth.shape[0] and 0 <= j < seen.depth.shape[1] and seen.depth[i, j] > z + _THROUGH:
        ray = normalised(add(place, origin(seen.support_T_optical), -1.0))
        for index in range(len(seen.points)):
            way = add(row(seen.points, index), place, -1.0)
            way = add(way, ray, -dot(way, ray))
            if dot(way, way) < least:
                best, least = way, dot(way, way)
    return best
