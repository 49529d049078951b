"""Defines what one depth image says of space: how far each ray is free, and what ends it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.noise import DepthNoise
from kinema4d_ros.geometry.transforms import Array, inverse
from kinema4d_ros.geometry.vectors import move


class Cover(IntEnum):
    """Names what keeps a camera from seeing a place."""

    OUT_OF_VIEW = 0
    ROBOT = 1
    SURFACE = 2
    BACKDROP = 3
    """The ray gave no reading, in a wide hole among far readings: the room is out of range."""
    HOLE = 4
    """The ray gave no reading, because of something near or far."""
    DARK = 5
    """The ray gave no reading, though it should have met a near surface or the robot."""


@dataclass(frozen=True, eq=False)
class Sight:
    """Holds the rays of one image, taken at `stamp` (s).

    Space is free up to `depth` [H, W] (m; zero without a reading), and `cover` [H, W] says what ends it.
    """

    camera: Camera
    base_T_optical: Array
    stamp: float
    noise: DepthNoise
    depth: Array
    cover: Array

    def look(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the flat pixel index [N] of base-frame points [N, 3], their depth (m) and their rays' (m).

        Out of view the index is -1, and the ray's depth minus infinity.
        """
        points = np.ascontiguousarray(points, dtype=np.float32)
        return _look(points, inverse(self.base_T_optical), self.camera.intrinsics, self.depth)

    def is_free(self, points: Array) -> Array:
        """Return which base-frame points [N, 3] lie before the end of their ray."""
        _, depth, ray_depth = self.look(points)
        return np.asarray(depth < ray_depth)

    def sees_through(self, points: Array) -> Array:
        """Return which base-frame points [N, 3] are free by more than the noise."""
        _, depth, ray_depth = self.look(points)
        return np.asarray(depth + self.noise.tolerance(depth) < ray_depth)

    def covers(self, points: Array) -> Array:
        """Return the Cover [N] at the end of the ray through each base-frame point [N, 3]."""
        pixels = self.look(points)[0]
        return np.where(pixels < 0, np.uint8(Cover.OUT_OF_VIEW), self.cover.ravel()[pixels])


@kernel
def pixel_of(x: float, y: float, z: float, intrinsics: Array, height: int, width: int) -> int:
    """Return the flat index of the pixel nearest to an optical-frame point, or -1 if it is out of view."""
    if not z > 0:
        return -1
    column, row = x / z * intrinsics[0] + intrinsics[2] + 0.5, y / z * intrinsics[1] + intrinsics[3] + 0.5
    if 0 <= row < height and 0 <= column < width:
        return int(row) * width + int(column)
    return -1


@kernel
def _look(
    points: Array, optical_T_base: Array, intrinsics: Array, image: Array
) -> tuple[Array, Array, Array]:
    pixels, depth = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    ray_depth, flat = np.full(len(points), -np.inf, np.float32), image.ravel()
    for index in range(len(points)):
        x, y, z = move(optical_T_base, (points[index, 0], points[index, 1], points[index, 2]))
        pixel = pixel_of(x, y, z, intrinsics, image.shape[0], image.shape[1])
        pixels[index], depth[index] = pixel, z
        if pixel >= 0:
            ray_depth[index] = flat[pixel]
    return pixels, depth, ray_depth
