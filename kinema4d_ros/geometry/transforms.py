"""Provides rigid transforms. `a_T_b` is the 4x4 matrix that maps points from frame b into frame a."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation, Slerp

Array: TypeAlias = NDArray[Any]


def transform(rotation: ArrayLike | None = None, translation: ArrayLike = (0, 0, 0)) -> Array:
    """Build a 4x4 transform from a 3x3 rotation (identity by default) and a translation in metres."""
    matrix = np.eye(4)
    if rotation is not None:
        matrix[:3, :3] = rotation
    matrix[:3, 3] = translation
    return matrix


def inverse(a_T_b: Array) -> Array:
    """Return `b_T_a`, for one transform or a stack [..., 4, 4]."""
    result = np.zeros_like(a_T_b)
    rotation = np.swapaxes(a_T_b[..., :3, :3], -1, -2)
    result[..., :3, :3] = rotation
    result[..., :3, 3] = -(rotation @ a_T_b[..., :3, 3:])[..., 0]
    result[..., 3, 3] = 1
    return result


def apply(a_T_b: Array, points: Array) -> Array:
    """Map points [N, 3] by one transform, or by a stack [..., 4, 4] to give [..., N, 3]."""
    if a_T_b.ndim == 2:
        return points @ a_T_b[:3, :3].T + a_T_b[:3, 3]
    return points @ np.swapaxes(a_T_b[..., :3, :3], -1, -2) + a_T_b[..., None, :3, 3]


def is_rigid(matrix: Array) -> bool:
    """Return whether `matrix` is a finite 4x4 rotation and translation, to the precision people type."""
    return bool(
        matrix.shape == (4, 4)
        and np.isfinite(matrix).all()
        and np.allclose(matrix[3], (0, 0, 0, 1))
        and np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=3e-3)
        and np.linalg.det(matrix[:3, :3]) > 0
    )


def frame_with_z(z_axis: Array, origin: ArrayLike = (0, 0, 0)) -> Array:
    """Return a frame at `origin` with the given unit z axis, and x as near the parent's x as it can be."""
    hint = np.eye(3)[0 if abs(z_axis[0]) < 0.9 else 1]
    x_axis = unit(hint - z_axis * (hint @ z_axis))
    return transform(np.column_stack([x_axis, np.cross(z_axis, x_axis), z_axis]), origin)


def shortest_rotation(start: Array, end: Array) -> Array:
    """Return the rotation [3, 3] of least angle that turns the unit vector `start` into `end`.

    SciPy's `align_vectors` does this only from 1.12. Ubuntu 24.04's adds an arbitrary spin.
    """
    normal = np.cross(start, end)
    sine = np.linalg.norm(normal)
    axis = normal / sine if sine > 1e-9 else frame_with_z(start)[:3, 0]
    return Rotation.from_rotvec(axis * np.arctan2(sine, start @ end)).as_matrix()


def unit(vectors: Array) -> Array:
    """Return vectors [..., 3] scaled to length one. Zero vectors stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def interpolate_poses(times: Array, poses: Array, at: Array, pivot: ArrayLike = (0, 0, 0)) -> Array:
    """Interpolate poses [T, 4, 4] at other times by SLERP, clamped at both ends.

    The point `pivot` moves in straight lines.
    """
    if len(times) == 1:
        return np.repeat(poses, len(at), axis=0)
    at = np.clip(at, times[0], times[-1])
    point = np.asarray(pivot, dtype=float)
    path = poses[:, :3, :3] @ point + poses[:, :3, 3]
    result = np.tile(np.eye(4), (len(at), 1, 1))
    result[:, :3, :3] = Slerp(times, Rotation.from_matrix(poses[:, :3, :3]))(at).as_matrix()
    moved = np.column_stack([np.interp(at, times, axis) for axis in path.T])
    result[:, :3, 3] = moved - result[:, :3, :3] @ point
    return result


def voxel_downsample(points: Array, spacing: float) -> Array:
    """Return the indices, in order, of one point of [N, 3] per cell of a voxel grid of `spacing` (m)."""
    cells = np.floor(points / spacing).astype(np.int64) + (1 << 20)
    keys = (cells[:, 0] << 42) | (cells[:, 1] << 21) | cells[:, 2]
    return np.sort(np.unique(keys, return_index=True)[1])


def hull_vertices(points: Array, count: int = 200) -> Array:
    """Approximate the convex hull by the points [N, 3] that are extreme in `count` spread directions."""
    height, angle = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    directions = np.array([np.cos(angle), np.sin(angle), 0 * angle]) * np.sqrt(1 - height**2)
    directions[2] = height
    scaled = points / np.maximum(np.ptp(points, axis=0), 1e-6)
    return np.array(
        points[np.unique([(scaled @ direction).argmax() for direction in directions.T])], dtype=np.float64
    )
