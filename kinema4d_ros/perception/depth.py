"""Back-projects depth images, removes flying pixels, and labels connected patches of surface."""

import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.noise import DepthNoise
from kinema4d_ros.geometry.transforms import Array


def back_project(depth: Array, camera: Camera, base_T_optical: Array) -> Array:
    """Return base-frame points [H, W, 3] (float32), which are NaN where there is no reading."""
    return _back_project(depth, camera.intrinsics, np.ascontiguousarray(base_T_optical, dtype=np.float64))


def without_flying_pixels(depth: Array, noise: DepthNoise) -> Array:
    """Return depth without its flying pixels, which hang between a near surface and a far one at an edge.

    A thin object is nearer than both of its neighbours, so it stays.
    """
    return drop_flying_pixels(depth, 2 * noise.step(depth))


def patches(depth: Array, mask: Array, noise: DepthNoise) -> Array:
    """Label the connected components of `mask` [H, W] from 1, split at depth steps; the rest is 0.

    A slope of over 45 degrees must also go on at both ends, or it is the edge of something in front.
    """
    return label_patches(depth, mask, noise.step(depth), noise.step(depth, slope=1))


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
def drop_flying_pixels(depth: Array, steps: Array) -> Array:
    """Drop the readings that lie between two opposite neighbours, over `steps` [H, W] (m) from both."""
    cleaned = depth.copy()
    height, width = depth.shape
    for row in range(height):
        for column in range(width):
            z, step = depth[row, column], steps[row, column]
            for down, across in ((0, 1), (1, 0)):
                if not (down <= row < height - down and across <= column < width - across):
                    continue
                before = z - depth[row - down, column - across]
                after = depth[row + down, column + across] - z
                if before * after > 0 and min(abs(before), abs(after)) > step:
                    cleaned[row, column] = np.nan
    return cleaned


@kernel
def _bend(depth: Array, row: int, column: int, r: int, c: int) -> float:
    """Return the most (m) by which the step between two neighbours differs from the steps on either side."""
    step, bend = depth[r, c] - depth[row, column], 0.0
    for y, x, down, across, sign in ((r, c, r - row, c - column, 1), (row, column, row - r, column - c, -1)):
        if 0 <= y + down < depth.shape[0] and 0 <= x + across < depth.shape[1]:
            change = abs(sign * (depth[y + down, x + across] - depth[y, x]) - step)
            bend = change if change > bend else bend
    return bend


@kernel
def label_patches(depth: Array, mask: Array, steps: Array, bends: Array) -> Array:
    """Label as `patches` does. A step under `steps` [H, W] (m) joins, if it or its bend is under `bends`."""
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
            z, step = depth[row, column], steps[row, column]
            for r, c in ((row, column + 1), (row, column - 1), (row + 1, column), (row - 1, column)):
                inside = 0 <= r < height and 0 <= c < width
                if not (inside and mask[r, c] and not labels[r, c] and abs(depth[r, c] - z) < step):
                    continue
                if (
                    abs(depth[r, c] - z) < bends[row, column]
                    or _bend(depth, row, column, r, c) < bends[row, column]
                ):
                    labels[r, c], stack[size] = count, r * width + c
                    size += 1
    return labels
