"""Chamfer distances and the F-score, between two frames' points."""

import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.geometry.transforms import Array

NEAR = 0.01  # m, the F-score's threshold
NAMES = ("chamfer_l1", "chamfer_l2", "f_score")
_MOST_QUERIES = 1000


def cloud(points: Array, pixels: Array) -> KDTree:
    """The points [H, W, 3] at those `pixels` [H, W] that have one."""
    return KDTree(points[pixels & np.isfinite(points[..., 2])], balanced_tree=False, compact_nodes=False)


def compare_clouds(one: KDTree, other: KDTree) -> Array:
    """The values of NAMES; NaN if a cloud is empty.

    Each Chamfer distance is the mean of its two directions, in m and m^2. Distances are taken from an even
    sample of one cloud to all of the other, so that sampling adds no distance of its own.
    """
    if not one.n or not other.n:
        return np.full(len(NAMES), np.nan)
    gaps = [to.query(of.data[:: of.n // _MOST_QUERIES + 1])[0] for of, to in ((one, other), (other, one))]
    precision, recall = (np.mean(gap < NEAR) for gap in gaps)
    chamfer = [np.mean([np.mean(gap**power) for gap in gaps]) for power in (1, 2)]
    return np.array([*chamfer, 2 * precision * recall / max(precision + recall, 1e-12)])
