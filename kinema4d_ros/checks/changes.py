"""Checks that a verdict still holds, by change detection between a later observation and its own."""

import cv2
import numpy as np
from scipy import ndimage

from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.findings import Finding, Severity, place
from kinema4d_ros.geometry.noise import MIN_TOLERANCE_M
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.sight import Cover, Sight
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.calibration import NEAREST_READING_M
from kinema4d_ros.perception.filtered import FilteredImage, filter_image
from kinema4d_ros.perception.scene import Scene
from kinema4d_ros.perception.sights import sight_of, wide_holes

_RELEVANT_DISTANCE_M = 0.025  # from the swept volume, within which a change matters
_MAX_FLICKER_WIDTH_M = 0.04  # a wider new hole could be an object that returns no depth
_MIN_CHANGE_PX = 12
_NEIGHBOURHOOD = np.ones((5, 5), np.uint8)


def check_changes(swept: SweptVolume, later: Observation, camera: str) -> list[Finding]:
    """Return a finding if something has come, gone or moved along the swept volume, or now hides it.

    `later` is from the named camera, which must be one of those that the scene map takes for evidence.
    """
    scene = swept.scene
    earlier = scene.scene_map.sights[camera]
    motion = np.abs(later.base_T_optical - earlier.base_T_optical).max()  # in m, or in m at 1 m from it
    if later.camera != earlier.camera or motion > MIN_TOLERANCE_M:
        message = f"The camera moved during the check ('{camera}'): send the plan again."
        return [Finding("changed", Severity.UNKNOWN, message)]
    image = filter_image(scene.robot, later, swept.settings.up, [tool.sdf for tool in scene.tools])
    front = _depth_of_change(scene, earlier, image)
    if not np.isfinite(front).any():
        return []
    # What is right before the lens spreads over the image by itself.
    typical_depth = max(float(np.median(front[np.isfinite(front)])), NEAREST_READING_M)
    radius_px = int(_RELEVANT_DISTANCE_M * later.camera.fx / typical_depth)
    front = cv2.erode(front, np.ones((2 * radius_px + 1,) * 2, np.uint8)).ravel()
    entries = []
    for link, samples, points in swept.surface_points():
        pixels, depth, _ = earlier.look(points)
        affected = np.flatnonzero((pixels >= 0) & (depth + _RELEVANT_DISTANCE_M > front[pixels]))
        if len(affected):
            entries.append((int(samples[affected[0]]), link, place(points[affected[0]])))
    if not entries:
        return []
    sample, link, position = min(entries)
    name, time = scene.robot.link_names[link], float(swept.times[sample])
    message = f"The scene changed during the check, where {name} passes at {time:.2f} s: send the plan again."
    return [
        Finding(
            "changed",
            Severity.UNKNOWN,
            message,
            link=name,
            time=time,
            position=position,
            frame=scene.robot.base_frame,
        )
    ]


def _depth_of_change(scene: Scene, earlier: Sight, image: FilteredImage) -> Array:
    """Return each pixel's depth (m) from which the ray is no longer as it was; infinity where it is."""
    later = sight_of(image)
    old, new = np.where(earlier.depth > 0, earlier.depth, np.inf), later.depth
    closer = np.minimum(old, new)
    noise = 2 * earlier.noise.tolerance(closer)  # of the difference of two readings, and one in a million
    # Edges flicker, so a reading must differ from all of its old neighbours.
    appeared = image.is_scene & (new < cv2.erode(old, _NEIGHBOURHOOD) - noise)
    vanished = (earlier.cover == Cover.SURFACE) & (new > cv2.dilate(earlier.depth, _NEIGHBOURHOOD) + noise)
    # A hole that closes may show only what was known to be there.
    filled = appeared & np.isinf(old)
    known = np.zeros(np.count_nonzero(filled), dtype=bool)
    for plane in scene.scene_map.planes:
        known |= np.abs(plane.height(image.points[filled])) < noise[filled]
    for item in scene.objects:
        known |= item.distance(image.points[filled]) < noise[filled]
    appeared[filled] = ~known

    changed = ndimage.binary_opening(appeared | vanished, np.ones((2, 2)))
    labels = ndimage.label(changed)[0]
    changed &= (np.bincount(labels.ravel()) >= _MIN_CHANGE_PX)[labels]
    blanked = wide_holes((later.cover >= Cover.BACKDROP) & np.isfinite(old), image, _MAX_FLICKER_WIDTH_M)
    return np.where(blanked, 0, np.where(changed, closer, np.inf)).astype(np.float32)
