"""Back-projects depth images, removes flying pixels, and labels connected patches of surface."""

import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array


def back_project(depth: Array, camera: Camera, base_T_optical: Array) -> Array:
    """Return base-frame points [H, W, 3] (float32), which are NaN where there is no reading."""
    return _back_project(depth, camera.intrinsics, np.ascontiguousarray(base_T_optical, dtype=np.float64))


def without_flying_pixels(depth: Array, camera: Camera) -> Array:
    """Return depth without its flying pixels, which hang between a near surface and a far one at an edge.

    A thin object is nearer than both of its neighbours, so it stays.
    """
    return _without_flying_pixels(depth, float(camera.fx))


def patches(depth: Array, mask: Array, camera: Camera) -> Array:
    """Label the connected components of `mask` [H, W] from 1, split at depth steps; the rest is 0."""
    return _patches(depth, mask, float(camera.fx))


@kernel
def _back_project(depth: Array, intrinsics: Array, pose: Array) -> Array:
    points = np.empty((*depth.shape, 3), dtype=np.float32)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            x, y = (column - intrinsics[2]) / intrinsics[0] * z, (row - intrinsics[3]) / intrinsics[1] * z
            for axis in range(3):
                rotated = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z
                points[row, column, axis] = rotated + pose[axis, 3]
    return points


@kernel
def _without_flying_pixels(depth: Array, focal: float) -> Array:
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
