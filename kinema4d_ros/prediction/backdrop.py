"""Inpaints the arm and the moving objects out of the observation, with a guess at what they occlude."""

import cv2
import numpy as np
from scipy import ndimage

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array, apply
from kinema4d_ros.perception.scene import FIXED, Scene


def backdrop(scene: Scene, camera: Camera, color: Array, depth: Array, lifted: Array) -> tuple[Array, Array]:
    """Return colour and optical-frame points [H, W, 3], with the `lifted` pixels [H, W] inpainted.

    A supporting surface is continued to its edge. Elsewhere the surroundings are spread inwards.
    """
    hole = cv2.dilate(lifted.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    # Loose objects are no source: blurred into the hole, they would look like ghosts.
    source = ~hole & camera.resample(scene.instance_id == FIXED)
    base_T_optical, color = scene.observation.base_T_optical, color.copy()
    filled_depth = np.where(source, depth, np.nan)
    for support in scene.supports:
        slope = camera.rays @ (support.plane.normal @ base_T_optical[:3, :3])
        z = support.plane.height(base_T_optical[:3, 3]) / np.maximum(-slope, 1e-3)
        on_support = source & (np.abs(depth - z) * np.abs(slope) < support.noise.tolerance(z))
        gap = hole.copy()
        gap[hole] = support.above(apply(base_T_optical, camera.rays[hole] * z[hole, None]), -0.01, 0.01, 0)
        # A surface is taken to continue where it is occluded, but not through the walls around the gap.
        gap &= z < np.max(depth[on_support], initial=0)
        if gap.any():
            color[gap], filled_depth[gap] = _push_pull_fill(color, on_support)[gap], z[gap]
        hole &= ~gap
        source &= ~on_support
    if hole.any() and source.any():
        color[hole] = _push_pull_fill(color, source)[hole]
        nearest = ndimage.distance_transform_edt(~source, return_distances=False, return_indices=True)
        filled_depth[hole] = depth[tuple(nearest)][hole]
    return color, camera.rays * np.where(lifted, filled_depth, depth)[..., None].astype(np.float32)


def _push_pull_fill(color: Array, known: Array) -> Array:
    """Return colour everywhere, spread from the `known` pixels through an image pyramid."""
    levels: list[Array] = [np.dstack([color, np.ones(known.shape)]).astype(np.float32) * known[..., None]]
    while min(levels[-1].shape[:2]) > 2:
        levels.append(cv2.pyrDown(levels[-1]))
    filled = levels.pop()
    for level in reversed(levels):
        coarse = cv2.resize(filled / np.maximum(filled[..., 3:], 1e-9), level.shape[1::-1])
        filled = level + (1 - level[..., 3:]) * coarse
    return np.clip(filled[..., :3], 0, 255).astype(np.uint8)
