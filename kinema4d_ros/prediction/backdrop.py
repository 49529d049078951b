"""Paints the arm and the moving objects out of the observation, with a guess at what lies behind."""

import cv2
import numpy as np
from scipy import ndimage

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array, apply
from kinema4d_ros.perception.scene import FIXED, Scene


def backdrop(scene: Scene, camera: Camera, color: Array, depth: Array, lifted: Array) -> tuple[Array, Array]:
    """Colour and optical-frame points [H, W, 3], with the `lifted` pixels [H, W] filled in.

    A supporting surface is continued to its edge. Elsewhere the surroundings are spread inwards.
    """
    painted = cv2.dilate(lifted.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    # Loose objects lend nothing: smeared into the gap they would look like ghosts.
    around = ~painted & camera.resample(scene.instance_id == FIXED)
    pose, color = scene.observation.base_T_optical, color.copy()
    behind = np.where(around, depth, np.nan)
    for support in scene.supports:
        slope = camera.rays @ (support.plane.normal @ pose[:3, :3])
        z = support.plane.height(pose[:3, 3]) / np.maximum(-slope, 1e-3)
        on_it = around & (np.abs(depth - z) * np.abs(slope) < support.plane.tolerance(z))
        gap = painted.copy()
        gap[painted] = support.above(apply(pose, camera.rays[painted] * z[painted, None]), -0.01, 0.01, 0)
        # A surface is taken to go on out of sight, but not through the walls around the gap.
        gap &= z < np.max(depth[on_it], initial=0)
        if gap.any():
            color[gap], behind[gap] = _blurred_fill(color, on_it)[gap], z[gap]
        painted &= ~gap
        around &= ~on_it
    if painted.any() and around.any():
        color[painted] = _blurred_fill(color, around)[painted]
        nearest = ndimage.distance_transform_edt(~around, return_distances=False, return_indices=True)
        behind[painted] = depth[tuple(nearest)][painted]
    return color, camera.rays * np.where(lifted, behind, depth)[..., None].astype(np.float32)


def _blurred_fill(color: Array, known: Array) -> Array:
    """Colour everywhere, spread from the `known` pixels through an image pyramid."""
    levels: list[Array] = [np.dstack([color, np.ones(known.shape)]).astype(np.float32) * known[..., None]]
    while min(levels[-1].shape[:2]) > 2:
        levels.append(cv2.pyrDown(levels[-1]))
    filled = levels.pop()
    for level in reversed(levels):
        coarse = cv2.resize(filled / np.maximum(filled[..., 3:], 1e-9), level.shape[1::-1])
        filled = level + (1 - level[..., 3:]) * coarse
    return np.clip(filled[..., :3], 0, 255).astype(np.uint8)
