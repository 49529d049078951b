"""Cleans depth for the octree baseline, independently of the product's perception."""

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.transforms import Array

_MAX_RANGE_M = 2.0
_MIN_PATCH_PIXELS = 20


def filtered_depth(observation: Observation) -> Array:
    """Return depth [H, W] (m) without far readings, flying pixels and speckles.

    Flying pixels round the arm would otherwise fail most plans.
    """
    focal = float(observation.camera.fx)
    in_range = np.where(observation.depth < _MAX_RANGE_M, observation.depth, np.nan)
    depth = _without_flying_pixels(in_range, focal)
    labels = _patches(depth, np.isfinite(depth), focal)
    depth[(np.bincount(labels.ravel()) < _MIN_PATCH_PIXELS)[labels]] = np.nan
    return depth


@kernel
def _without_flying_pixels(depth: Array, focal: float) -> Array:
    """Drop the readings that lie well between those of two opposite neighbours."""
    cleaned = depth.copy()
    height, width = depth.shape
    for row in range(height):
        for column in range(width):
            z = depth[row, column]
            step = 0.004 + 8 * z / focal
            for down, across in ((0, 1), (1, 0)):
                if not (down <= row < height - down and across <= column < width - across):
                    continue
                before = z - depth[row - down, column - across]
                after = depth[row + down, column + across] - z
                if before * after > 0 and min(abs(before), abs(after)) > step:
                    cleaned[row, column] = np.nan
    return cleaned


@kernel
def _patches(depth: Array, mask: Array, focal: float) -> Array:
    """Label the connected components of `mask` [H, W] from 1, split at depth steps; the rest is 0."""
    height, width = depth.shape
    labels = np.zeros((height, width), dtype=np.int32)
    stack = np.empty(height * width, dtype=np.int32)
    count = 0
    for seed in range(height * width):
        if not mask[seed // width, seed % width] or labels[seed // width, seed % width]:
            continue
        count += 1
        labels[seed // width, seed % width], stack[0], size = count, seed, 1
        while size:
            size -= 1
            row, column = stack[size] // width, stack[size] % width
            z = depth[row, column]
            step = 0.003 + 3 * z / focal
            for r, c in ((row, column + 1), (row, column - 1), (row + 1, column), (row - 1, column)):
                inside = 0 <= r < height and 0 <= c < width
                if inside and mask[r, c] and not labels[r, c] and abs(depth[r, c] - z) < step:
                    labels[r, c], stack[size] = count, r * width + c
                    size += 1
    return labels
