"""Defines the shape primitives that stand in for objects: a round or square body, perhaps with a neck."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import Vector, add, normalised

Sizes = tuple[float, float, float, float, float, float, float, float]
ROUND, HALF_X, HALF_Y, BOTTOM, SHOULDER, TOP, NECK, TAPER = range(8)
"""Indices into a form's sizes. Lengths are metres, and heights are along its own z.

The body goes from BOTTOM to SHOULDER, and a neck of radius NECK on to TOP. A ROUND body (1, else 0)
has the radius HALF_X at its shoulder, and TAPER times that at its bottom.
"""

_AROUND = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)], dtype=float)
RINGS = 5
POINTS = len(_AROUND) * RINGS


@dataclass(frozen=True, eq=False)
class Form:
    """A solid with `sizes` [8], whose frame is at its centre of mass and at `pose` (support_T_form).

    `misfit` (m) is how far the seen points typically lie from it. `roundness` is the logarithm of
    the best square form's cost over the best round one's, so it is near zero where either would do.
    """

    pose: Array
    sizes: Array
    misfit: float
    roundness: float

    @cached_property
    def points(self) -> Array:
        """[POINTS, 3] on its surface, in its own frame: rings from the bottom to the top."""
        is_round, half_x, half_y, bottom, shoulder, top, neck, taper = self.sizes
        circle = _AROUND / np.linalg.norm(_AROUND, axis=1, keepdims=True)
        section = (circle if is_round else _AROUND) * (half_x, half_y)
        shares = np.linspace(0, 1, RINGS - (top > shoulder))
        rings = [(section * (taper + (1 - taper) * s), bottom + (shoulder - bottom) * s) for s in shares]
        rings += [(circle * neck, top)] * (RINGS - len(rings))
        return np.concatenate([np.insert(ring, 2, height, axis=1) for ring, height in rings])

    def distance(self, points: Array) -> Array:
        """Signed distance (m) of points [N, 3] in the support's frame."""
        return _distances(self.sizes[None], (points - self.pose[:3, 3]) @ self.pose[:3, :3])


@kernel
def sizes_of(table: Array, k: int) -> Sizes:
    """Row k of [K, 8], as compiled code wants it."""
    a, b, c, d = table[k, 0], table[k, 1], table[k, 2], table[k, 3]
    return a, b, c, d, table[k, 4], table[k, 5], table[k, 6], table[k, 7]


@kernel
def _beyond(x: float, y: float, z: float) -> float:
    """The signed distance to a corner, from the distances beyond its three faces."""
    return math.sqrt(max(x, 0) ** 2 + max(y, 0) ** 2 + max(z, 0) ** 2) + min(max(x, y, z), 0)


@kernel
def form_distance(sizes: Sizes, point: Vector) -> float:
    """Signed distance (m) of a point in the form's frame."""
    is_round, half_x, half_y, bottom, shoulder, top, neck, taper = sizes
    x, y, z = point
    radial, along = math.sqrt(x * x + y * y), max(bottom - z, z - shoulder)
    if is_round:
        slope = half_x * (1 - taper) / (shoulder - bottom)
        radius = half_x - slope * (shoulder - min(max(z, bottom), shoulder))
        body = _beyond((radial - radius) / math.sqrt(1 + slope * slope), along, -1.0)
    else:
        body = _beyond(abs(x) - half_x, abs(y) - half_y, along)
    return min(body, _beyond(radial - neck, max(bottom - z, z - top), -1.0)) if top > shoulder else body


@kernel
def form_normal(sizes: Sizes, point: Vector, distance: float) -> Vector:
    """The outward direction at a point whose `form_distance` is known."""
    x = form_distance(sizes, add(point, (1.0, 0.0, 0.0), 1e-5))
    y = form_distance(sizes, add(point, (0.0, 1.0, 0.0), 1e-5))
    z = form_distance(sizes, add(point, (0.0, 0.0, 1.0), 1e-5))
    return normalised((x - distance, y - distance, z - distance))


@kernel
def form_radius(sizes: Sizes) -> float:
    """The radius (m) of a ball about its origin that holds it."""
    return math.sqrt(sizes[HALF_X] ** 2 + sizes[HALF_Y] ** 2 + max(-sizes[BOTTOM], sizes[TOP]) ** 2)


@kernel
def _distances(table: Array, points: Array) -> Array:
    sizes = sizes_of(table, 0)
    return np.array([form_distance(sizes, (point[0], point[1], point[2])) for point in points])
