"""Implements the self-filter, which removes the robot from depth without erasing what stands beside it.

Real depth lies centimetres off the modelled arm, but self-filter padding that wide would blind us next to the
hand. So the padding stays tight, and a leftover patch is the arm's only if it touches the arm and stays close
to it. A patch with a gap to the arm is kept whole, its near side included.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.observation import MAX_DEPTH_M
from kinema4d_ros.geometry.render import Pointmap
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.depth import patches
from kinema4d_ros.robot.link_sdf import SDF_PADDING_M
from kinema4d_ros.robot.model import Robot

MIN_FILTER_PADDING_M = 0.004
_ATTACHED_PADDING_M = 0.004  # an attached object's pose in the hand is not known exactly
_MAX_FILTER_PADDING_M = 0.035
_NOISE_BLOB_HEIGHT_M = 0.013  # how far a blob of depth noise stands off the arm
_MAX_MIXED_PIXEL_TRAIL_M = 0.05  # across the image
_MAX_SILHOUETTE_GROWTH_M = 0.02  # the most by which stereo fattens a silhouette


@dataclass(frozen=True, eq=False)
class SelfFilter:
    """Holds the self-filter's images [H, W]: a mask of the `robot`, and labels of the `patches` left over.

    A patch that touches the arm keeps its label also where its foot counts as the robot's. `distance` (m) and
    `link` give the nearest link, for points near one; infinity and -1 elsewhere. `filter_padding` (m) is the
    self-filter padding, set by how far this frame's readings stray from the model.
    """

    robot: Array
    patches: Array
    distance: Array
    link: Array
    filter_padding: float


def filter_robot(
    robot: Robot, base_T_link: Array, rendered: Pointmap, depth: Array, points: Array, camera: Camera
) -> SelfFilter:
    """Split the readings into robot and scene. `rendered` is the robot as `camera` should see it."""
    distance, link = _nearest_link(robot, base_T_link, points)
    on_model = rendered.mask & (np.abs(depth - rendered.depth) < 0.06)
    model_error = np.percentile(np.minimum(distance[on_model], SDF_PADDING_M), 90) if on_model.any() else 0.0
    filter_padding = float(np.clip(3.5 * model_error, 2 * MIN_FILTER_PADDING_M, _MAX_FILTER_PADDING_M))
    core = distance < MIN_FILTER_PADDING_M
    labels = patches(depth, np.isfinite(depth) & ~core, camera)
    off_outline = cv2.distanceTransform((~rendered.mask).astype(np.uint8), cv2.DIST_L2, 3)
    off_outline = np.minimum(off_outline, camera.width)
    in_padding = (distance < filter_padding) & (
        (off_outline - 1) * depth / camera.fx < _MAX_SILHOUETTE_GROWTH_M
    )
    size = np.bincount(labels.ravel())

    def count(pixels: Array) -> Array:
        return np.bincount(labels[pixels], minlength=len(size))

    touches_arm = count(distance < MIN_FILTER_PADDING_M + 0.003) > 0
    # Depth noise comes in blobs, which can be told where the arm is behind all of one.
    in_silhouette = off_outline < 1.5
    is_noise_blob = count(in_silhouette & (distance < 2 * _NOISE_BLOB_HEIGHT_M)) == size
    is_noise_blob &= count(in_silhouette & (distance < _NOISE_BLOB_HEIGHT_M)) >= 0.9 * size
    is_robot_patch = touches_arm & (is_noise_blob | (count(in_padding) >= 0.97 * size))
    touches_arm[0] = is_robot_patch[0] = False
    is_robot = core | is_robot_patch[labels] | (touches_arm[labels] & in_padding & in_silhouette)
    labels[is_robot_patch[labels]] = 0
    return SelfFilter(is_robot, labels, distance, link, filter_padding)


def mixed_pixels(labels: Array, depth: Array, arm: Array, camera: Camera) -> Array:
    """Return the mixed pixels [H, W], in which stereo blends the outline of the `arm` into the background.

    They are shreds and steep ramps that trail from the outline, and lie no nearer than the arm.
    """
    labels = np.where(arm, 0, labels)
    rows, columns = np.nonzero((np.bincount(labels.ravel()) < 300)[labels] & (labels > 0))
    result = np.zeros_like(arm)
    if not len(rows) or not arm.any():
        return result
    pixel_labels, z = labels[rows, columns], depth[rows, columns]
    step = np.zeros_like(z)
    for down, across in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        beside = np.clip(rows + down, 0, camera.height - 1), np.clip(columns + across, 0, camera.width - 1)
        step = np.where(labels[beside] == pixel_labels, np.maximum(step, np.abs(depth[beside] - z)), step)
    size, steep = np.bincount(pixel_labels), np.bincount(pixel_labels, step > 1.5 * z / camera.fx)
    pixels_from_arm = cv2.distanceTransform((~arm).astype(np.uint8), cv2.DIST_L2, 3)[rows, columns]
    window_radius = min(int(_MAX_MIXED_PIXEL_TRAIL_M * camera.fx / z.min()), 40) + 2
    arm_depth = np.where(arm & np.isfinite(depth), depth, MAX_DEPTH_M).astype(np.float32)
    front = cv2.erode(arm_depth, np.ones((2 * window_radius + 1,) * 2, np.uint8))[rows, columns]
    trailing = (z > front) & ((pixels_from_arm - 2) * front / camera.fx < _MAX_MIXED_PIXEL_TRAIL_M)
    is_mixed = ((size < 20) | (steep > size / 2)) & (np.bincount(pixel_labels, trailing) == size)
    result[rows, columns] = is_mixed[pixel_labels]
    # Flying pixels are gone already, so the trail may have gaps.
    bridged = cv2.dilate((result | arm).astype(np.uint8), np.ones((4, 4), np.uint8))
    groups: Array = cv2.connectedComponents(bridged)[1]
    return result & (np.bincount(groups[arm], minlength=groups.max() + 1) > 0)[groups]


def _nearest_link(robot: Robot, base_T_link: Array, points: Array) -> tuple[Array, Array]:
    flat = points.reshape(-1, 3)
    x, y, z = np.ascontiguousarray(flat.T)
    distance = np.full(len(flat), np.inf, dtype=np.float32)
    link = np.full(len(flat), -1, dtype=np.int16)
    for sdf in robot.visible_sdfs:
        corners = apply(base_T_link[sdf.link], sdf.corners).astype(np.float32)
        low, high = corners.min(axis=0) - SDF_PADDING_M, corners.max(axis=0) + SDF_PADDING_M
        near = np.flatnonzero(
            (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1]) & (z > low[2]) & (z < high[2])
        )
        gap = sdf.distance(apply(inverse(base_T_link[sdf.link]), flat[near]))
        if sdf.link in robot.attached:
            gap -= _ATTACHED_PADDING_M
        nearer = gap < distance[near]
        distance[near[nearer]], link[near[nearer]] = gap[nearer], sdf.link
    return distance.reshape(points.shape[:2]), link.reshape(points.shape[:2])
