"""Finds depth images that a driver delivers again under fresh stamps.

A sensor never measures the same noise twice, so an exact repeat of a noisy image is an old image. A
noiseless simulator repeats itself whenever nothing moves, and its stamps are believed.
"""

import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.messages.clouds import coordinates_of, is_cloud
from kinema4d_ros.messages.fields import stamp_of
from kinema4d_ros.messages.images import depth_of

_REMEMBERED_IMAGES = 256
_GRID_COLUMNS = 40
_ROUNDING_M = 0.00105  # the most by which rounding to millimetres bends a plane
_EDGE_SHARE_OF_DEPTH = 0.02  # a larger step is an edge or a motion, and no noise
_SENSOR_ROUGHNESS = 0.25
_RENDERED_ROUGHNESS = 0.05
_MIN_FLICKER_M = 0.0001
_FLICKERING_SHARE = 0.02


@dataclass
class _Image:
    first_stamp: int
    roughness: float


class DepthRepeats:
    """Detects repeats in one stream of depth messages. Stamps are nanoseconds. It is not thread-safe."""

    def __init__(self) -> None:
        self._images: dict[int, _Image] = {}
        self._by_stamp: deque[tuple[int, _Image]] = deque(maxlen=_REMEMBERED_IMAGES)
        self._grids: deque[Array] = deque(maxlen=3)
        self._has_flickered = False

    def add(self, message: Any) -> None:
        """Record an Image or a CompressedImage of depth, or a PointCloud2."""
        stamp, checksum = stamp_of(message), zlib.crc32(message.data)
        image = self._images.pop(checksum, None) or _Image(stamp, self._measure(message))
        image.first_stamp = min(image.first_stamp, stamp)  # the clock may have jumped back
        self._images[checksum] = image
        if len(self._images) > _REMEMBERED_IMAGES:
            del self._images[next(iter(self._images))]
        self._by_stamp.append((stamp, image))

    def taken_at(self, stamp: int) -> int:
        """Return when the image that is stamped `stamp` was measured: earlier, if it is a sensor's repeat."""
        # In a stream that flickers, only an image with exact planes can still be a rendered one.
        min_roughness = _RENDERED_ROUGHNESS if self._has_flickered else _SENSOR_ROUGHNESS
        for stamped, image in reversed(self._by_stamp):
            if stamped == stamp and image.roughness > min_roughness:
                return image.first_stamp
        return stamp

    def _measure(self, message: Any) -> float:
        """Return a new image's roughness. One that cannot be decoded is reported when a check reads it."""
        with suppress(InputError):
            self._grids.append(grid := _coarse_grid(message))
            if len(self._grids) == 3 and len({one.shape for one in self._grids}) == 1:
                self._has_flickered |= _flickers(*self._grids)
            return _roughness(grid)
        return 0.0


def _coarse_grid(message: Any) -> Array:
    """Return depth (m) on a grid too coarse for a camera's smoothing to join its points; NaN in holes."""
    # A cloud's depth is its z or its x, whichever of the two points forward.
    candidates = coordinates_of(message)[::2] if is_cloud(message) else [depth_of(message)]
    step = max(candidates[0].shape[1] // _GRID_COLUMNS, 1)
    grids = [depth[::step, ::step].astype(np.float64) for depth in candidates]
    return max((np.where(np.isfinite(grid) & (grid > 0), grid, np.nan) for grid in grids), key=np.nansum)


def _roughness(grid: Array) -> float:
    """Return the share of points that lie off the plane through their two neighbours, to either side alike.

    Inverse depth is linear across a plane. A curved surface bends to one side only, and so adds nothing.
    """
    bends = []
    for depth in (grid, grid.T):
        bend = depth[1:-1] - 2 / (1 / depth[:-2] + 1 / depth[2:])
        bends.append(bend[np.abs(bend) < _EDGE_SHARE_OF_DEPTH * depth[1:-1]])
    smooth = np.concatenate(bends)
    return (
        2 * min(int((smooth > _ROUNDING_M).sum()), int((smooth < -_ROUNDING_M).sum())) / max(len(smooth), 1)
    )


def _flickers(first: Array, second: Array, third: Array) -> bool:
    """Return whether many points go a little nearer and back, while many go a little farther and back."""
    first_change, second_change = second - first, third - second
    is_small = np.maximum(np.abs(first_change), np.abs(second_change)) < _EDGE_SHARE_OF_DEPTH * second
    nearer = is_small & (first_change < -_MIN_FLICKER_M) & (second_change > _MIN_FLICKER_M)
    farther = is_small & (first_change > _MIN_FLICKER_M) & (second_change < -_MIN_FLICKER_M)
    return bool(min(nearer.sum(), farther.sum()) > _FLICKERING_SHARE * np.isfinite(second).sum())
