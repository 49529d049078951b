"""Takes the robot out of the depth image, without erasing what stands beside it.

Real depth lies centimetres off the modelled arm, but a margin that wide would blind us next to the
hand. So the margin stays tight, and a leftover patch is the arm's only if it grows out of the arm
and hugs it. A patch with a gap to the arm is kept whole, its near side included.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.observation import MAX_DEPTH_M
from kinema4d_ros.geometry.render import Pointmap
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.depth import patches
from kinema4d_ros.robot.link_sdf import PADDING
from kinema4d_ros.robot.model import Robot

MIN_FILTER_PADDING_M = 0.004  # m
_HELD_SLACK = 0.004  # an attached object's pose in the hand is not known exactly
_WIDEST_HALO = 0.035  # m
_SWELL = 0.013  # how far a blob of depth noise stands off the arm
_LONGEST_SMEAR = 0.05  # across the image
_OUTLINE = 0.02  # the most by which stereo fattens a silhouette


@dataclass(frozen=True, eq=False)
class SelfFilter:
    """Images [H, W]: the readings that are the `robot`'s, and labels for the `patches` left over.

    A patch that grows out of the arm keeps its label also where its foot counts as the robot's.
    `distance` (m) and `link` give the nearest link, for points near one; infinity and -1 elsewhere.
    `filter_padding` (m) is how far this frame's readings stray from the model.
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
    stray = np.percentile(np.minimum(distance[on_model], PADDING), 90) if on_model.any() else 0.0
    filter_padding = float(np.clip(3.5 * stray, 2 * MIN_FILTER_PADDING_M, _WIDEST_HALO))
    core = distance < MIN_FILTER_PADDING_M
    labels = patches(depth, np.isfinite(depth) & ~core, camera)
    off_outline = cv2.distanceTransform((~rendered.mask).astype(np.uint8), cv2.DIST_L2, 3)
    off_outline = np.minimum(off_outline, camera.width)
    hugging = (distance < filter_padding) & ((off_outline - 1) * depth / camera.fx < _OUTLINE)
    size = np.bincount(labels.ravel())

    def count(pixels: Array) -> Array:
        return np.bincount(labels[pixels], minlength=len(size))

    attached = count(distance < MIN_FILTER_PADDING_M + 0.003) > 0
    # Depth noise comes in blobs, which can be told where the arm is behind all of one.
    before_arm = off_outline < 1.5
    swollen = count(before_arm & (distance < 2 * _SWELL)) == size
    swollen &= count(before_arm & (distance < _SWELL)) >= 0.9 * size
    whole = attached & (swollen | (count(hugging) >= 0.97 * size))
    attached[0] = whole[0] = False
    is_robot = core | whole[labels] | (attached[labels] & hugging & before_arm)
    labels[whole[labels]] = 0
    return SelfFilter(is_robot, labels, distance, link, filter_padding)


def mixed_pixels(labels: Array, depth: Array, arm: Array, camera: Camera) -> Array:
    """Pixels [H, W] in which stereo has smeared the outline of the `arm` towards the background.

    They are shreds and steep ramps that trail from the outline, and lie no nearer than the arm.
    """
    labels = np.where(arm, 0, labels)
    rows, columns = np.nonzero((np.bincount(labels.ravel()) < 300)[labels] & (labels > 0))
    result = np.zeros_like(arm)
    if not len(rows) or not arm.any():
        return result
    own, z = labels[rows, columns], depth[rows, columns]
    step = np.zeros_like(z)
    for down, across in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        beside = np.clip(rows + down, 0, camera.height - 1), np.clip(columns + across, 0, camera.width - 1)
        step = np.where(labels[beside] == own, np.maximum(step, np.abs(depth[beside] - z)), step)
    size, steep = np.bincount(own), np.bincount(own, step > 1.5 * z / camera.fx)
    away = cv2.distanceTransform((~arm).astype(np.uint8), cv2.DIST_L2, 3)[rows, columns]
    reach = min(int(_LONGEST_SMEAR * camera.fx / z.min()), 40) + 2
    arm_depth = np.where(arm & np.isfinite(depth), depth, MAX_DEPTH_M).astype(np.float32)
    front = cv2.erode(arm_depth, np.ones((2 * reach + 1,) * 2, np.uint8))[rows, columns]
    trailing = (z > front) & ((away - 2) * front / camera.fx < _LONGEST_SMEAR)
    smeared = ((size < 20) | (steep > size / 2)) & (np.bincount(own, trailing) == size)
    result[rows, columns] = smeared[own]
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
        low, high = corners.min(axis=0) - PADDING, corners.max(axis=0) + PADDING
        near = np.flatnonzero(
            (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1]) & (z > low[2]) & (z < high[2])
        )
        gap = sdf.distance(apply(inverse(base_T_link[sdf.link]), flat[near]))
        if sdf.link in robot.attached:
            gap -= _HELD_SLACK
        nearer = gap < distance[near]
        distance[near[nearer]], link[near[nearer]] = gap[nearer], sdf.link
    return distance.reshape(points.shape[:2]), link.reshape(points.shape[:2])
