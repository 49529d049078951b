"""Turns a filtered image into a sight: how far each ray is free, and what ends it."""

import cv2
import numpy as np
from scipy import ndimage

from kinema4d_ros.geometry.sight import Cover, Sight
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.filtered import FilteredImage
from kinema4d_ros.perception.noise import MAX_RANGE_M
from kinema4d_ros.perception.silhouette import nearest_value

NARROWEST_M = 0.02
"""A hole in the depth that is narrower than this is taken to hide nothing."""
MAX_BASELINE_M = 0.075  # between a stereo camera's two lenses, and so the widest shadow of a near thing


def sight_of(image: FilteredImage) -> Sight:
    """Return the image's rays. A narrow hole takes the reading beside it, and a wide one shows nothing."""
    observation, silhouette = image.observation, image.silhouette
    has_reading = image.is_scene | image.is_robot
    beside = nearest_value(image.depth, has_reading)[1]
    is_hole = wide_holes(~has_reading, image, NARROWEST_M)
    # The robot ends a ray wherever it is, whatever the camera reads there.
    is_inside = image.is_robot | (silhouette.away == 0) & ~image.is_scene
    depth = np.where(is_hole, 0, np.fmin(beside, np.where(is_inside, silhouette.depth, np.inf)))
    is_shadow = silhouette.away * silhouette.depth < MAX_BASELINE_M * observation.camera.fx
    cover = np.full(depth.shape, Cover.SURFACE, np.uint8)
    cover[is_hole] = Cover.HOLE
    cover[_enclosed(is_hole & ~is_shadow, is_hole, image.depth)] = Cover.DARK
    cover[is_shadow & ~image.is_scene] = Cover.ROBOT
    for patch in image.hand_patches:
        cover[patch.pixels] = Cover.ROBOT
    pose, stamp = observation.base_T_optical, observation.stamp
    return Sight(observation.camera, pose, stamp, image.noise, depth.astype(np.float32), cover)


def wide_holes(missing: Array, image: FilteredImage, width: float) -> Array:
    """Return the `missing` pixels in holes of this width (m) at the cell's distance, by an opening."""
    readings = image.depth[image.is_relevant | image.is_robot]
    if not len(readings):
        return missing
    radius = width / 2 * image.noise.focal / float(np.median(readings))
    square = np.ones((2 * max(round(radius), 1) + 1,) * 2, np.uint8)
    return cv2.morphologyEx(missing.astype(np.uint8), cv2.MORPH_OPEN, square) > 0


def _enclosed(chosen: Array, is_hole: Array, depth: Array) -> Array:
    """Return the chosen pixels of holes that meet neither the image's border nor the end of its range."""
    labels = ndimage.label(is_hole)[0]
    is_open = cv2.dilate((depth > MAX_RANGE_M).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    is_open[[0, -1]] = is_open[:, [0, -1]] = True
    return np.asarray(chosen & ~np.isin(labels, labels[is_open & is_hole]))
