"""How far along each pixel's ray the camera has shown space to be empty."""

import cv2
import numpy as np
from scipy import ndimage

from kinema4d_ros.geometry import Array
from kinema4d_ros.scene.camera import Camera
from kinema4d_ros.scene.observation import MAX_DEPTH

_WIDEST_GAP = 0.04  # m; a wider hole could hold an object that returns no depth


def clear_depth(depth: Array, robot: Array, camera: Camera) -> Array:
    """The depth [H, W] (m) up to which space counts as seen. `robot` marks the arm's pixels.

    A narrow hole is clear as far as the nearest thing around it, and a wide one not at all. Behind
    the arm, the view is taken to go on as it does beside the arm.
    """
    measured = np.isfinite(depth) & ~robot
    if not measured.any():
        return np.zeros_like(depth)
    hole = ~measured & ~robot
    inward = cv2.distanceTransform(hole.astype(np.uint8), cv2.DIST_L2, 3)
    clear = np.where(measured, depth, MAX_DEPTH).astype(np.float32)
    # A bottle at the usual working range is this many pixels in radius, or more.
    radius = max(int(_WIDEST_GAP / 2 * camera.fx / np.percentile(depth[measured][::7], 25)), 2)
    square = np.ones((2 * radius + 3, 2 * radius + 3), np.uint8)
    around = cv2.erode(clear, square)
    wide = cv2.dilate((inward > radius).astype(np.uint8), square).astype(bool)
    clear[hole] = np.where(wide, 0, around)[hole]
    # The arm leaves a rim of holes, which belongs to its shadow.
    shadow = cv2.dilate(robot.astype(np.uint8), np.ones((5, 5), np.uint8)).astype(bool) & ~measured
    shadow |= clear >= MAX_DEPTH
    if shadow.any():
        left, top, width, height = cv2.boundingRect(shadow.astype(np.uint8))
        box = np.s_[max(top - 2, 0) : top + height + 2, max(left - 2, 0) : left + width + 2]
        nearest = ndimage.distance_transform_edt(shadow[box], return_distances=False, return_indices=True)
        clear[box] = clear[box][tuple(nearest)]
    return clear
