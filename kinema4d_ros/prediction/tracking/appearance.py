"""Does a clip's first frame show an object where the camera did?"""

from typing import NamedTuple

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.prediction.tracking.colors import Palette, differ

_FEWEST = 48  # pixels; a share of fewer says little
_STRAY = 0.01  # m, the least error given to the camera's depth


class Picture(NamedTuple):
    """Flattened `depth` (m) and `color`, and a uint8 mask [H, W] of the object's `own` pixels."""

    depth: Array
    color: Array
    own: Array


def share_unlike(item: LooseObject, seen: Picture, first: Picture, support: Palette, noise: float) -> float:
    """Its pixels in either picture that differ in the other, as a share of those that were `seen`.

    `support` holds its surface's colours, and `noise` (m) is how far the `first` frame's depth may stray.
    """
    inner = np.flatnonzero(cv2.erode(seen.own, np.ones((3, 3), np.uint8)))
    stray = np.maximum(item.support.plane.tolerance(seen.depth[inner]), _STRAY) + noise
    moved = np.abs(first.depth[inner] - seen.depth[inner]) > stray
    # The camera's own noise can raise a patch of a far surface into an object.
    moved &= ~(support.holds(first.color[inner]) & item.is_fragment)

    either = np.flatnonzero((seen.own | first.own).ravel() & np.isfinite(first.depth))
    recolored = np.zeros_like(seen.own)
    recolored.ravel()[either] = differ(first.color[either], seen.color[either])
    # Resampling recolours a line of pixels along every outline.
    unlike = cv2.morphologyEx(recolored, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)).ravel()
    unlike[inner[moved]] = 1
    return float(unlike.sum() / max(len(inner), _FEWEST))
