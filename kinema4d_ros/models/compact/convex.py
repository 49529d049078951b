"""The nearest points of two convex pieces, by GJK. It runs inside compiled loops, where coal cannot."""

import math

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import (
    Vector,
    add,
    cross,
    dot,
    move,
    normalised,
    origin,
    part,
    put,
    row,
    scaled,
    turn_back,
)
from kinema4d_ros.perception.forms import Sizes

_INSETS = (0.002, 0.012)  # m; GJK needs a gap, so the first piece is shrunk until there is one
_TOLERANCE = 2e-5  # m


@kernel
def piece_of(sizes: Sizes, neck: bool) -> Sizes:
    """A form's body, or its neck, as a form with no neck."""
    _, _, _, _, shoulder, top, radius, _ = sizes
    return (1.0, radius, radius, shoulder - 0.02, top, top, 0.0, 1.0) if neck else sizes


@kernel
def _farthest(piece: Sizes, hull: Array, inset: float, pose: Array, way: Vector) -> Vector:
    """The point farthest along `way` of the vertices `hull`, or, if there are none, of `piece`."""
    x, y, z = turn_back(pose, way)
    if len(hull):
        best, most = 0, -1e9
        for index in range(len(hull)):
            along = x * hull[index, 0] + y * hull[index, 1] + z * hull[index, 2]
            if along > most:
                best, most = index, along
        return move(pose, row(hull, best))
    is_round, half_x, half_y, bottom, top, _, _, taper = piece
    if not is_round:
        x, y = math.copysign(half_x - inset, x), math.copysign(half_y - inset, y)
        return move(pose, (x, y, top - inset if z > 0 else bottom + inset))
    radial = math.sqrt(x * x + y * y) + 1e-12
    upper = z * (top - bottom) + radial * half_x * (1 - taper) > 0
    radius = ((1.0 if upper else taper) * half_x - inset) / radial
    return move(pose, (radius * x, radius * y, top - inset if upper else bottom + inset))


@kernel
def _reduce(simplex: Array, count: int) -> tuple[int, Vector, Vector]:
    """Keep the face of the simplex that is nearest the origin; it holds the last row.

    A row is a difference of two points, then the first of them. Returns the rows kept, and both
    at the nearest place.
    """
    a, last = row(simplex, count - 1), count - 1
    least, first, second, u, v = dot(a, a), last, last, 0.0, 0.0
    for i in range(last):
        b = add(row(simplex, i), a, -1.0)
        share = -dot(a, b) / (dot(b, b) + 1e-24)
        nearest = add(a, b, min(share, 1.0))
        if share > 0 and dot(nearest, nearest) < least:
            least, first, second, u, v = dot(nearest, nearest), i, last, min(share, 1.0), 0.0
        for j in range(i):
            c = add(row(simplex, j), a, -1.0)
            normal = cross(b, c)
            area = dot(normal, normal) + 1e-30
            s, t = dot(cross(c, a), normal) / area, dot(cross(a, b), normal) / area
            nearest = add(add(a, b, s), c, t)
            if s > 0 and t > 0 and s + t < 1 and dot(nearest, nearest) < least:
                least, first, second, u, v = dot(nearest, nearest), i, j, s, t
    nearest = add(add(scaled(a, 1 - u - v), row(simplex, first), u), row(simplex, second), v)
    place = add(scaled(part(simplex, last, 3), 1 - u - v), part(simplex, first, 3), u)
    place = add(place, part(simplex, second, 3), v)
    kept = 0
    for index in range(count):
        if index in (first, second, last):
            for column in range(6):
                simplex[kept, column] = simplex[index, column]
            kept += 1
    return kept, nearest, place


@kernel
def separation(
    piece: Sizes, pose: Array, other: Sizes, hull: Array, other_pose: Array, within: float, simplex: Array
) -> tuple[float, Vector, Vector]:
    """The gap (m) between `piece` and the other, the way that parts it, and its nearest point.

    The other is the hull of the vertices `hull` [V, 3], or, if there are none, the piece `other`. A gap
    beyond `within` is only a lower bound. `simplex` [4, 6] is scratch.
    """
    normal, place, apart = (1.0, 0.0, 0.0), origin(pose), 0.0
    for wanted in _INSETS:
        inset = min(wanted, 0.8 * min(piece[1], piece[2], (piece[4] - piece[3]) / 2))
        nearest, count = add(origin(pose), origin(other_pose), -1.0), 0
        for _ in range(24):
            normal = normalised(nearest)
            own = _farthest(piece, hull[:0], inset, pose, scaled(normal, -1.0))
            between = add(own, _farthest(other, hull, 0.0, other_pose, normal), -1.0)
            apart = dot(between, normal)
            if apart - inset > within or (count and dot(nearest, normal) - apart < _TOLERANCE):
                break
            put(simplex, count, 0, between)
            put(simplex, count, 3, own)
            count, nearest, place = _reduce(simplex, count + 1)
        if apart > 0:
            return apart - inset, normal, add(place, normal, -inset)
    away = add(origin(pose), place, -1.0)
    return -_INSETS[-1], normalised((away[0], away[1], 0.0)), place
