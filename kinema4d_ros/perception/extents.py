"""Bounds how far a loose object may extend into occluded space."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.forms import NECK, SHOULDER, TOP
from kinema4d_ros.perception.objects import LooseObject

_FARTHEST = 0.12  # m beyond its form
_REACH = np.array([0.08, 0.08, 0.1])  # m from a seen point, sideways and upwards
_BESIDE_FORM = 0.03  # m
_STEPS = np.arange(0.008, _FARTHEST, 0.008)
_PATCH = np.stack(np.meshgrid(*[np.linspace(-0.42, 0.42, 7)] * 2), axis=-1).reshape(-1, 2)
_INSIDE = 0.016  # m
_EVIDENCE = 4  # points of a patch
_AROUND_FRAGMENT = 0.08  # m
_NARROWEST_NECK, _WIDEST_NECK, _LONGEST_NECK = 0.02, 0.06, 0.09  # m
_PLAINLY_ROUND = 0.4


@dataclass(frozen=True, eq=False)
class Extent:
    """`boxes` [N, 2, 3] are low and high corners (m) in the frame of the form of `item`."""

    item: LooseObject
    boxes: Array

    def holds(self, points: Array) -> Array:
        """For base-frame points [N, 3]: in a box, and within reach of its form or of what was seen of it."""
        item, points = self.item, apply(self.item.support.support_T_base, points)
        local = apply(inverse(item.form.pose), points)
        held = np.any([((local > low) & (local < high)).all(axis=1) for low, high in self.boxes], axis=0)
        if len(far := np.flatnonzero(held)[item.form.distance(points[held]) > _BESIDE_FORM]):
            held[far] = KDTree(item.seen / _REACH).query(points[far] / _REACH, distance_upper_bound=1)[0] < 1
        return np.asarray(held)


def find_extent(item: LooseObject, is_empty: Callable[[Array], Array]) -> Extent:
    """Each side of the form moves out until `is_empty` (of base-frame points) shows that it has ended."""
    form, base_T_form = item.form, item.support.base_T_support @ item.form.pose
    bounds, outward = np.array([form.points.min(axis=0), form.points.max(axis=0)]), np.array([[-1], [1]])
    if item.is_fragment:
        growth = np.full((2, 3), _AROUND_FRAGMENT)
        growth[1, form.pose[2, :3].argmax()] = _FARTHEST
        return Extent(item, (bounds + outward * growth)[None])

    def unseen(box: Array, side: int, axis: int) -> float:
        probes = np.insert(_PATCH, axis, side - 0.5, axis=1) * np.ptp(box, axis=0) + box.mean(axis=0)
        probes = probes + outward[side] * np.append(-_INSIDE, _STEPS)[:, None, None] * np.eye(3)[axis]
        empty = is_empty(apply(base_T_form, probes.reshape(-1, 3))).reshape(len(probes), -1)
        # Where the form juts out of the object, space is empty whether or not the object has ended.
        ended = (empty[1:] & ~empty[0]).sum(axis=1) >= _EVIDENCE
        return float(_STEPS[ended].min(initial=_FARTHEST))

    growth = np.array([[unseen(bounds, side, axis) for axis in range(3)] for side in (0, 1)])
    if form.roundness > _PLAINLY_ROUND:  # one side tells where they all end
        growth[:, :2] = growth[:, :2].min()
    if form.sizes[NECK] and form.sizes[TOP] - form.sizes[SHOULDER] > 0.02:
        growth[1, 2] = _STEPS[0]
    # A neck may go on where the body has ended.
    core, neck = bounds.copy(), bounds.copy()
    core[:, :2], neck[:, :2] = outward * _NARROWEST_NECK / 2, outward * _WIDEST_NECK / 2
    neck[:, 2] += [-min(unseen(core, 0, 2), _LONGEST_NECK), min(unseen(core, 1, 2), _LONGEST_NECK)]
    return Extent(item, np.array([bounds + outward * growth, neck]))
