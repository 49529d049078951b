"""Computes the Chamfer distances and the F-score between two frames' point clouds."""

import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.geometry.transforms import Array

_F_SCORE_THRESHOLD_M = 0.01
NAMES = ("chamfer_l1", "chamfer_l2", "f_score")
_MAX_QUERY_POINTS = 1000


def cloud(points: Array, pixels: Array) -> KDTree:
    """Return a k-d tree of the finite `points` [H, W, 3] under the mask `pixels` [H, W]."""
    return KDTree(points[pixels & np.isfinite(points[..., 2])], balanced_tree=False, compact_nodes=False)


def compare_clouds(one: KDTree, other: KDTree) -> Array:
    """Return the metrics in NAMES, which are NaN if a cloud is empty.

    Each Chamfer distance is the mean of its two directions, in m and m^2. Distances are taken from an even
    sample of one cloud to all of the other, so that sampling adds no distance of its own.
    """
    if not one.n or not other.n:
        return np.full(len(NAMES), np.nan)
    gaps = [
        target.query(source.data[:: source.n // _MAX_QUERY_POINTS + 1])[0]
        for source, target in ((one, other), (other, one))
    ]
    precision, recall = (np.mean(gap < _F_SCORE_THRESHOLD_M) for gap in gaps)
    chamfer = [np.mean([np.mean(gap**power) for gap in gaps]) for power in (1, 2)]
    return np.array([*chamfer, 2 * precision * recall / max(precision + recall, 1e-12)])
