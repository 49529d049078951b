"""Fits a camera's depth noise model to one image, from its flat surfaces and from the robot."""

import numpy as np
from scipy.stats import norm

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.noise import MAX_TOLERANCE_M, MIN_TOLERANCE_M, DepthNoise
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.silhouette import Silhouette

MAX_RANGE_M = 3.0  # beyond it, depth cameras give few readings and coarse ones
MAX_OUTLINE_M = 0.04  # the most by which stereo fattens an outline
MAX_BIAS_M = 0.035
_TILE = 6  # samples along the side of a patch of image that is judged flat or not
_CORRELATION_RAD = 0.025  # readings this far apart err independently, for all of a camera's smoothing
_TAIL_FACTOR = 3.5  # the worst error on the robot, over a large one: stereo errors are heavy-tailed


def fit_noise(depth: Array, camera: Camera, silhouette: Silhouette, distance: Array) -> DepthNoise:
    """Fit the model. `distance` [H, W] (m) is that of each reading from the robot, negative inside it."""
    on_robot = np.abs(distance[(silhouette.away == 0) & (np.abs(distance) < MAX_BIAS_M)])
    bias = _TAIL_FACTOR * np.percentile(on_robot, 90) if len(on_robot) else 0.0
    return DepthNoise(
        focal=float(camera.fx),
        axial=fit_axial(depth, camera),
        outline=_TAIL_FACTOR * _fattening(depth, camera, silhouette),
        bias=float(np.clip(bias, 2 * MIN_TOLERANCE_M, MAX_BIAS_M)),
    )


def fit_axial(depth: Array, camera: Camera) -> float:
    """Return the standard deviation (1/m) of inverse depth, from its second differences.

    Those are zero on a plane. The flattest quarter of the image is used, so that clutter may fill the rest.
    """
    stride = max(round(_CORRELATION_RAD * camera.fx), 1)
    grid = depth[::stride, ::stride]
    inverse_depth = 1 / np.where(grid < MAX_RANGE_M, grid, np.nan)
    bends = np.stack([np.diff(inverse_depth, 2, 0)[:, 1:-1], np.diff(inverse_depth, 2, 1)[1:-1]], axis=-1)
    rows, columns = (side // _TILE for side in bends.shape[:2])
    tiles: Array = (
        bends[: rows * _TILE, : columns * _TILE].reshape(rows, _TILE, columns, 2 * _TILE).swapaxes(1, 2)
    )
    tiles = np.abs(tiles).reshape(rows * columns, 2 * _TILE**2)
    tiles = tiles[np.isfinite(tiles).mean(axis=1) > 0.5]
    if not len(tiles):
        return 0.0
    typical = np.percentile(np.nanmedian(tiles, axis=1), 25)
    return float(typical / norm.ppf(0.75) / np.linalg.norm((1, -2, 1)))


def _fattening(depth: Array, camera: Camera, silhouette: Silhouette) -> float:
    """Return the upper quartile, along the robot's outline, of how far (px) its readings pass that outline.

    What stands beside the robot reaches to the outermost ring too, and is taken off.
    """
    around = (silhouette.away > 0) & (silhouette.away * silhouette.depth < MAX_OUTLINE_M * camera.fx)
    if not around.any():
        return 0.0
    rings = np.rint(silhouette.away[around]).astype(int) - 1
    at_robot = np.abs(depth - silhouette.depth)[around] < MAX_TOLERANCE_M
    sizes = np.bincount(rings)
    shares = (np.bincount(rings, at_robot) / np.maximum(sizes, 1))[sizes > sizes[0] / 2]
    return float(np.clip((shares - shares.min()) / 0.25, 0, 1).cumprod().sum())
