"""Cleans depth for the octree baseline, with fixed thresholds in place of the product's noise model."""

import numpy as np

from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.depth import drop_flying_pixels, label_patches

_MAX_RANGE_M = 2.0
_MIN_PATCH_PIXELS = 20


def filtered_depth(observation: Observation) -> Array:
    """Return depth [H, W] (m) without far readings, flying pixels and speckles.

    Flying pixels round the arm would otherwise fail most plans.
    """
    in_range = np.where(observation.depth < _MAX_RANGE_M, observation.depth, np.nan)
    pixel_size = in_range.astype(np.float64) / observation.camera.fx
    depth, steps = drop_flying_pixels(in_range, 0.004 + 8 * pixel_size), 0.003 + 3 * pixel_size
    labels = label_patches(depth, np.isfinite(depth), steps, bends=steps)
    depth[(np.bincount(labels.ravel()) < _MIN_PATCH_PIXELS)[labels]] = np.nan
    return depth
