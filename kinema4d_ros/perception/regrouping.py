"""Splits and merges point clusters by primitive fit, to undo the effects of touching and of occlusion."""

from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.geometry.transforms import Array, voxel_downsample
from kinema4d_ros.perception.fitting import fit_form
from kinema4d_ros.perception.forms import HALF_X, HALF_Y, Form

_GOOD_FIT = 0.0017  # m
_NARROWEST = 0.022  # m; a thinner part is a handle
_WIDEST_GAP = 0.04  # m
_ANGLES = np.arange(12) * np.pi / 12


class Group(NamedTuple):
    """The `members` [N] of a point set, those points thinned to `seen` [M, 3], and their form."""

    members: Array
    seen: Array
    form: Form


def regroup(points: Array, groups: list[Array]) -> list[Group]:
    """For points [N, 3] in a support's frame, and the indices of those whose footprints connect."""
    result = [piece for members in groups for piece in _parted(points, _group(points, members))]
    while True:
        for a, b in combinations(range(len(result)), 2):
            if whole := _joined(points, result[a], result[b]):
                result[a] = whole
                del result[b]
                break
        else:
            return result


def _group(points: Array, members: Array) -> Group:
    seen = points[members][voxel_downsample(points[members], 0.004)]
    return Group(members, seen, fit_form(seen))


def _misfit(*groups: Group) -> float:
    return float(np.average([g.form.misfit for g in groups], weights=[len(g.seen) for g in groups]))


def _parted(points: Array, whole: Group) -> list[Group]:
    if whole.form.misfit < _GOOD_FIT or (cut := _best_cut(whole.seen)) is None:
        return [whole]
    own = points[whole.members]
    first = own[:, :2] @ cut[:2] < cut[2]
    for _ in range(2):
        if min(first.sum(), (~first).sum()) < 20:
            return [whole]
        one, other = _group(points, whole.members[first]), _group(points, whole.members[~first])
        first = one.form.distance(own) < other.form.distance(own)
    pieces = _parted(points, one) + _parted(points, other)
    solid = not any(map(_is_handle, pieces))
    apart = all(a.form.distance(b.form.pose[None, :3, 3])[0] > 0.008 for a, b in ((one, other), (other, one)))
    return pieces if solid and apart and _misfit(*pieces) < 0.75 * whole.form.misfit else [whole]


def _is_handle(piece: Group) -> bool:
    """A form that is fitted to one flat side can have any depth, so the points' own extent counts too."""
    sides = sorted(cv2.minAreaRect(piece.seen[:, :2].astype(np.float32))[1])
    is_tab = sides[0] < _NARROWEST and sides[1] < 2 * _NARROWEST
    return is_tab or bool(2 * piece.form.sizes[[HALF_X, HALF_Y]].min() <= _NARROWEST)


def _best_cut(seen: Array) -> Array | None:
    """The upright plane (normal x, normal y, offset) that leaves the least room under the two sides."""
    seen = seen[:: len(seen) // 300 + 1].astype(np.float32)

    def room(points: Array) -> float:
        return float(cv2.contourArea(cv2.convexHull(points[:, :2].copy())) * points[:, 2].max())

    best, least = None, 0.92 * room(seen)
    for normal in np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]):
        along = seen[:, :2] @ normal
        order = np.argsort(along)
        along, ordered = along[order], seen[order]
        offsets = np.arange(along[0] + _NARROWEST, along[-1] - _NARROWEST, 0.008)
        for offset, at in zip(offsets, np.searchsorted(along, offsets), strict=True):
            if (both := room(ordered[:at]) + room(ordered[at:])) < least:
                best, least = np.append(normal, offset), both
    return best


def _joined(points: Array, one: Group, other: Group) -> Group | None:
    low, high = ([bound(g.seen, axis=0) for g in (one, other)] for bound in (np.min, np.max))
    if (np.maximum(*low) - np.minimum(*high)).max() > _WIDEST_GAP:
        return None
    if KDTree(one.seen).query(other.seen, distance_upper_bound=_WIDEST_GAP)[0].min() > _WIDEST_GAP:
        return None
    whole = _group(points, np.concatenate([one.members, other.members]))
    explained = all(np.percentile(np.abs(whole.form.distance(g.seen)), 70) < 0.006 for g in (one, other))
    return whole if explained and whole.form.misfit < 1.15 * _misfit(one, other) + 0.0005 else None
