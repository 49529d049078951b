"""Computes how far free space extends along each pixel's ray, and where occlusion by the arm begins."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from kinema4d_ros.geometry.observation import MAX_DEPTH_M
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.scene import FIXED, Scene

_NARROWEST_BLANK = 0.02  # m; a wider hole could be an object that returns no depth
_RIM = 0.03  # m
_RARE = 0.002
_THREE = np.ones((3, 3), np.uint8)
_BEHIND_ARM = 0.08  # m that an object may go on behind the arm
_SAME_COLOR = 12  # levels of 255


@dataclass(frozen=True, eq=False)
class Visibility:
    """Per pixel [H, W]: the `depth` (m) up to which space is clear; the holes too wide to vouch for; the
    depth at which the arm's shadow begins (infinite beside it); and where something seems to be in it."""

    depth: Array
    blank: Array
    shadow_from: Array
    occupied: Array


def find_visibility(scene: Scene) -> Visibility:
    """A hole, and the arm's shadow, are taken to hold what is seen right beside them."""
    camera, measured, depth = scene.observation.camera, scene.is_scene, scene.observation.depth
    arm_depth = np.where(scene.is_robot, depth, np.where(measured, np.nan, scene.rendered.depth))
    arm, shadow_from = np.isfinite(arm_depth), np.full_like(depth, np.inf)
    if not measured.any():
        return Visibility(np.zeros_like(depth), ~measured, shadow_from, measured)
    if arm.any():
        # Stereo leaves a rim of holes beside the arm, which belongs to its shadow.
        source, away = _nearest(arm)
        front = arm_depth.ravel()[source]
        shadow_from = np.where((away < _RIM * camera.fx / front) & ~measured, front, shadow_from)
    shadow = np.isfinite(shadow_from)
    radius = _NARROWEST_BLANK / 2 * camera.fx / float(np.percentile(depth[measured][::7], 25))
    square = np.ones((2 * max(round(radius), 1) + 1,) * 2, np.uint8)
    blank = cv2.morphologyEx((~measured & ~shadow).astype(np.uint8), cv2.MORPH_OPEN, square) > 0

    # A surface beside a gap hides nothing above it, however near its pixel is.
    hiding = depth.copy()
    for support in scene.supports:
        hiding[np.abs(support.plane.height(scene.points)) < support.plane.tolerance(depth)] = MAX_DEPTH_M
    source, away = _nearest(measured)
    beside = hiding.ravel()[source]
    # A reading of the arm behind an object shows that the object has ended.
    goes_on = (away < _RIM / 2 * camera.fx / beside) & ~(scene.is_robot & (depth > beside + _RIM))
    clear = np.where(measured, depth, np.where(goes_on, beside, MAX_DEPTH_M))
    # Nothing hides behind a sliver a pixel or two wide.
    clear = cv2.morphologyEx(clear, cv2.MORPH_CLOSE, _THREE)

    signs = _signs_in_rim(scene, shadow, arm)
    away = cv2.distanceTransform((~signs).astype(np.uint8), cv2.DIST_L2, 3)
    return Visibility(clear, blank, shadow_from, away < _BEHIND_ARM * camera.fx / shadow_from)


def far_backdrop(scene: Scene) -> Array:
    """Pixels [H, W] of a plain room beyond the camera's range.

    They lie in a hole that reaches the image's border, and a wide stretch of their row is of one colour.
    """
    observation = scene.observation
    stretch = np.ones((1, observation.camera.width // 16 * 2 + 1), np.uint8)
    spread = cv2.morphologyEx(observation.color, cv2.MORPH_GRADIENT, stretch).max(axis=2)
    plain = np.isnan(observation.depth) & ~scene.rendered.mask
    holes: Array = cv2.connectedComponents(plain.astype(np.uint8))[1]
    plain &= np.isin(holes, np.concatenate([holes[[0, -1]].ravel(), holes[:, [0, -1]].ravel()]))
    middles = (cv2.erode(plain.astype(np.uint8), stretch) > 0) & (spread < _SAME_COLOR)
    return cv2.dilate(middles.astype(np.uint8), stretch) > 0


def _signs_in_rim(scene: Scene, shadow: Array, arm: Array) -> Array:
    """Pixels of an object that shows only in colour, in the rim of holes beside the arm."""
    color, rim = scene.observation.color, shadow & (cv2.dilate(arm.astype(np.uint8), _THREE) == 0)
    odd = np.zeros(rim.shape, np.uint8)
    odd[rim] = _foreign(color[rim], color[~shadow & (scene.instance_id == FIXED)])
    count, patches = cv2.connectedComponents(cv2.morphologyEx(odd, cv2.MORPH_OPEN, _THREE))
    signs = patches > 0
    if count > 1:
        beside = cv2.dilate(scene.instance_id + np.int16(1), np.ones((9, 9), np.uint8))[signs] - 1
        labels, colors, known = patches[signs], color[signs], np.zeros(len(beside), dtype=bool)
        for label, instance_id in np.unique(np.column_stack([labels, beside])[beside != FIXED], axis=0):
            own = color.reshape(-1, 3)[scene.objects[instance_id].pixels]
            known[labels == label] |= ~_foreign(colors[labels == label], own)
        signs[signs] = ~known
    return cv2.morphologyEx(signs.astype(np.uint8), cv2.MORPH_OPEN, _THREE) > 0


def _foreign(colors: Array, background: Array) -> Array:
    """Which colours [N, 3] hardly occur in the background [M, 3]."""
    counts = np.bincount((background[::4] // 16).astype(int) @ (256, 16, 1), minlength=4096)
    near = ndimage.uniform_filter(counts.reshape(16, 16, 16).astype(float), 3, mode="constant") * 27
    return np.asarray(near[tuple((colors // 16).T)] < _RARE * counts.sum())


def _nearest(known: Array) -> tuple[Array, Array]:
    """Each pixel's nearest known pixel, as a flat index, and its distance in pixels."""
    away, source = cv2.distanceTransformWithLabels(
        (~known).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.flatnonzero(known)[np.asarray(source, dtype=np.intp) - 1], away
