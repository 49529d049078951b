"""Measures the penetration depth of two rigid shapes along a path, by continuous collision detection.

The tests are coal's, on the exact shapes. Conservative advancement (Mirtich, 1996) never steps further than
the gap between the two, so nothing tunnels through, however thin. Triangles have no inside to measure a depth
in. So on meeting the other, the moving shape is kept a contact margin away by an offset, as if it were on a
spring. How far that offset has to push it back is the depth.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import coal
import numpy as np
import trimesh

from kinema4d_ros.geometry.transforms import Array, apply, inverse, unit

CONTACT_MARGIN_M = 0.002  # contacts are reported from this gap inwards
_TOUCHING_GAP_M = 1e-4  # from this gap inwards the offset takes over
_MIN_GAP_M = 1e-5  # a smaller gap that cannot be widened is no gap
# Asking whether a gap is wider than these is far cheaper than measuring it.
_CLEARANCE_MARGINS_M = (0.012, 2 * CONTACT_MARGIN_M)
_START_OFFSETS_M = CONTACT_MARGIN_M * 1.5 ** np.arange(13)  # up to 26 cm
_DIRECTIONS = unit(
    np.array([direction for direction in product((0, 1, -1), repeat=3) if any(direction)], dtype=float)
)
_IDENTITY = coal.Transform3s()


@dataclass(frozen=True, eq=False)
class Collider:
    """Holds vertices [V, 3] (m) and faces [F, 3], and the coal `primitive` that they stand for, if any."""

    vertices: Array
    faces: Array
    primitive: Any = None

    @cached_property
    def bounds(self) -> Array:
        """Return the low and high corners [2, 3] of the axis-aligned bounding box."""
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    @cached_property
    def corners(self) -> Array:
        """Return the bounding box's corners [8, 3]."""
        return np.asarray(trimesh.bounds.corners(self.bounds))

    @cached_property
    def geometry(self) -> Any:
        """Return what coal tests: the primitive, or else a bounding volume hierarchy of the triangles."""
        if self.primitive is not None:
            return self.primitive
        hierarchy = coal.BVHModelOBBRSS()
        hierarchy.beginModel(len(self.faces), len(self.vertices))
        hierarchy.addVertices(np.array(self.vertices, dtype=np.float64))
        hierarchy.addTriangles(np.array(self.faces, dtype=np.int64))
        hierarchy.endModel()
        return hierarchy

    def encloses(self, points: Array) -> bool:
        """Return whether any of a few points [N, 3] is inside, by its generalised winding number."""
        for point in points[((points > self.bounds[0]) & (points < self.bounds[1])).all(axis=1)]:
            a, b, c = np.moveaxis(unit(self.vertices - point)[self.faces], 1, 0)
            volume, cosines = (a * np.cross(b, c)).sum(axis=1), (a * b + b * c + c * a).sum(axis=1)
            if abs(np.arctan2(volume, 1 + cosines).sum()) > np.pi:
                return True
        return False


class Penetration(NamedTuple):
    """At or just before `sample`, the shapes overlap by `depth` (m), which is negative for a gap.

    `point` is in the frame of the poses. The depth is infinite where no offset can part them.
    """

    sample: int
    point: Array
    depth: float


def contacts(one: Collider, one_poses: Array, other: Collider, other_poses: Array) -> Iterator[Penetration]:
    """Yield every step, in order, at which two shapes are within about CONTACT_MARGIN_M of each other.

    The poses are [T, 4, 4], or one [4, 4] for a shape that stands still, and no point moves more than a
    few mm from one to the next. Only a contact at the very start has the sample zero. There are none for
    shapes that do not move against each other. Stop reading at the first that decides.
    """
    one_poses, other_poses = np.broadcast_arrays(one_poses, other_poses)
    other_T_one = inverse(other_poses) @ one_poses
    if _stay_apart(one, other, other_T_one) or _stay_apart(other, one, one_T_other := inverse(other_T_one)):
        return
    # Either shape can be taken as the moving one, and the shorter way needs fewer steps.
    travel, travel_back = _travel(one, other_T_one), _travel(other, one_T_other)
    if travel_back[-1] < travel[-1]:
        found, still_poses = _advance(other, one, one_T_other, travel_back), one_poses
    else:
        found, still_poses = _advance(one, other, other_T_one, travel), other_poses
    for contact in found:
        yield contact._replace(point=apply(still_poses[contact.sample], contact.point))


def overlap(one: Collider, other: Collider, other_T_one: Array) -> bool:
    """Return whether the two shapes collide at this one pose."""
    placement = coal.Transform3s(other_T_one[:3, :3].copy(), other_T_one[:3, 3].copy())
    request, result = coal.CollisionRequest(), coal.CollisionResult()
    return bool(coal.collide(other.geometry, _IDENTITY, one.geometry, placement, request, result))


def _stay_apart(moving: Collider, still: Collider, still_T_moving: Array) -> bool:
    """Return whether a face of the bounding box of `still` separates it from that of `moving` throughout."""
    centres = apply(still_T_moving, moving.bounds.mean(axis=0)[None])[:, 0]
    extents = np.abs(still_T_moving[:, :3, :3]) @ (np.ptp(moving.bounds, axis=0) / 2 + CONTACT_MARGIN_M)
    above, below = centres - extents > still.bounds[1], centres + extents < still.bounds[0]
    return bool(((above[1:] & above[:-1]) | (below[1:] & below[:-1])).any(axis=1).all())


def _travel(moving: Collider, still_T_moving: Array) -> Array:
    """Return an upper bound [T] (m) on how far any point of `moving` has travelled at each sample."""
    steps = np.linalg.norm(np.diff(apply(still_T_moving, moving.corners), axis=0), axis=2).max(axis=1)
    return np.concatenate([[0], np.cumsum(steps)])


def _advance(
    moving: Collider, still: Collider, still_T_moving: Array, travel: Array
) -> Iterator[Penetration]:
    """Yield the contacts by conservative advancement, with their points in the frame of `still`."""
    if travel[-1] < 1e-6:
        return
    centre = moving.bounds.mean(axis=0)
    if (offset := _separating_offset(moving, still, still_T_moving[0])) is None:
        yield Penetration(0, np.clip(apply(still_T_moving[0], centre), *still.bounds), np.inf)
        return

    def is_free(travelled: float) -> bool:
        return (
            _closest_approach(
                moving, still, _placement(still_T_moving, travel, travelled, centre, np.zeros(3))
            )[0]
            > _TOUCHING_GAP_M
        )

    travelled = 0.0
    while True:
        sample = int(np.searchsorted(travel, travelled))
        placement = _placement(still_T_moving, travel, travelled, centre, offset)
        clearance = 0.0 if offset.any() else _clearance(moving, still, placement)
        if clearance:
            step = clearance - CONTACT_MARGIN_M
        else:
            gap, point, normal = _closest_approach(moving, still, placement)
            depth = float(offset @ normal) - gap if gap > _MIN_GAP_M else np.inf
            if depth > -CONTACT_MARGIN_M:
                yield Penetration(sample, point, depth)
            if np.isinf(depth):
                return
            if not offset.any() and gap > _TOUCHING_GAP_M:
                step = 0.8 * gap
            elif (
                depth < -2 * _TOUCHING_GAP_M
                and np.linalg.norm(offset) < 1.5 * CONTACT_MARGIN_M
                and is_free(travelled)
            ):
                # The contact margin would keep it out of a slot that it fits.
                offset, step = np.zeros(3), 0.0
            else:
                # The step and the offset's change together stay under the gap.
                step, offset = (
                    gap * (0.4 if gap > CONTACT_MARGIN_M / 2 else 0.2),
                    _next_offset(offset, gap, normal),
                )
        if travelled == travel[-1]:
            return
        travelled = min(travelled + step, travel[-1])


def _next_offset(offset: Array, gap: float, normal: Array) -> Array:
    """Push the offset out along `normal` if `gap` is under the contact margin, or else relax it."""
    if gap < 0.8 * CONTACT_MARGIN_M:
        return offset + normal * min(CONTACT_MARGIN_M - gap, gap / 2)
    return offset * max(0.0, 1 - gap / 4 / float(np.linalg.norm(offset)))


def _placement(poses: Array, travel: Array, travelled: float, centre: Array, offset: Array) -> Any:
    """Return the pose between two samples, shifted by `offset`. `centre` moves in a straight line."""
    after = max(int(np.searchsorted(travel, travelled)), 1)
    fraction = (travelled - travel[after - 1]) / max(travel[after] - travel[after - 1], 1e-12)
    blend = poses[after - 1, :3] * (1 - fraction) + poses[after, :3] * fraction
    # One Newton step makes the blend of two close rotations a rotation again.
    rotation = 1.5 * blend[:, :3] - 0.5 * blend[:, :3] @ blend[:, :3].T @ blend[:, :3]
    return coal.Transform3s(rotation, blend[:, 3] + (blend[:, :3] - rotation) @ centre + offset)


def _clearance(moving: Collider, still: Collider, placement: Any) -> float:
    """Return a lower bound (m) on the gap, or zero if it is too narrow to be bounded cheaply."""
    for margin in _CLEARANCE_MARGINS_M:
        request, result = coal.CollisionRequest(), coal.CollisionResult()
        request.security_margin = margin
        if not coal.collide(still.geometry, _IDENTITY, moving.geometry, placement, request, result):
            return margin + max(float(result.distance_lower_bound), 0.0)
    return 0.0


def _closest_approach(moving: Collider, still: Collider, placement: Any) -> tuple[float, Array, Array]:
    """Return the distance (m), the nearest point of `still`, and the direction from there to `moving`."""
    request, result = coal.DistanceRequest(), coal.DistanceResult()
    gap = coal.distance(still.geometry, _IDENTITY, moving.geometry, placement, request, result)
    point = np.array(result.getNearestPoint1())
    return float(gap), point, unit(result.getNearestPoint2() - point)


def _separating_offset(moving: Collider, still: Collider, still_T_moving: Array) -> Array | None:
    """Return about the shortest shift of `moving` that leaves a gap, which may be zero; or else None."""

    def is_free(offset: Array) -> bool:
        request, placement = coal.CollisionRequest(), shifted(offset)
        request.security_margin = _TOUCHING_GAP_M
        return not coal.collide(
            still.geometry, _IDENTITY, moving.geometry, placement, request, coal.CollisionResult()
        )

    def shifted(offset: Array) -> Any:
        return coal.Transform3s(still_T_moving[:3, :3].copy(), still_T_moving[:3, 3] + offset)

    def is_nested(offset: Array) -> bool:
        # A shift can also part two surfaces by putting one wholly inside the other.
        inner, outer = (shape.vertices[:: len(shape.vertices) // 8 + 1] for shape in (moving, still))
        return still.encloses(apply(still_T_moving, inner) + offset) or moving.encloses(
            apply(inverse(still_T_moving), outer - offset)
        )

    if is_free(np.zeros(3)):
        return np.zeros(3)
    for length in _START_OFFSETS_M:
        free = [offset for offset in length * _DIRECTIONS if is_free(offset)]
        for offset in sorted(free, key=lambda offset: -_closest_approach(moving, still, shifted(offset))[0]):
            if not is_nested(offset):
                return np.asarray(offset)
    return None
