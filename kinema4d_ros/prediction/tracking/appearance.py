"""Checks that a clip's first frame shows an object where the camera did."""

from typing import NamedTuple

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.prediction.tracking.colors import Palette, differ

_MIN_PIXELS = 48  # a share of fewer says little
_MIN_DEPTH_TOLERANCE_M = 0.01  # of the camera's depth


class ObjectImage(NamedTuple):
    """Holds flattened `depth` (m) and `color`, and a uint8 `mask` [H, W] of the object's pixels."""

    depth: Array
    color: Array
    mask: Array


def mismatch_share(
    item: LooseObject, observed: ObjectImage, first: ObjectImage, support: Palette, noise: float
) -> float:
    """Return the object's pixels in either image that differ in the other, as a share of those `observed`.

    `support` holds its surface's colours, and `noise` (m) is the error of the `first` frame's depth.
    """
    interior = np.flatnonzero(cv2.erode(observed.mask, np.ones((3, 3), np.uint8)))
    tolerance = (
        np.maximum(item.support.noise.tolerance(observed.depth[interior]), _MIN_DEPTH_TOLERANCE_M) + noise
    )
    moved = np.abs(first.depth[interior] - observed.depth[interior]) > tolerance
    # The camera's own noise can raise a patch of a far surface into an object.
    moved &= ~(support.contains(first.color[interior]) & item.is_fragment)

    either = np.flatnonzero((observed.mask | first.mask).ravel() & np.isfinite(first.depth))
    recolored = np.zeros_like(observed.mask)
    recolored.ravel()[either] = differ(first.color[either], observed.color[either])
    # Resampling recolours a line of pixels along every outline.
    mismatched = cv2.morphologyEx(recolored, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)).ravel()
    mismatched[interior[moved]] = 1
    return float(mismatched.sum() / max(len(interior), _MIN_PIXELS))
