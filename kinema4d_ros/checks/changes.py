"""Checks that a verdict still holds, by change detection between a later observation and its own."""

import cv2
import numpy as np

from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.findings import Finding, Severity, place
from kinema4d_ros.geometry.observation import MAX_DEPTH_M, Observation
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.scene import Scene

_RELEVANT_DISTANCE_M = 0.025  # from the swept volume, within which a change matters
_MAX_FLICKER_WIDTH_M = 0.04  # a wider new hole could be an object that returns no depth
_MIN_PIXELS = 12
_MAX_CAMERA_MOTION = 0.005  # m, and rad
_NEIGHBOURHOOD = np.ones((5, 5), np.uint8)


def check_changes(swept: SweptVolume, later: Observation) -> list[Finding]:
    """Return a finding if something has come, gone or moved along the swept volume, or now hides it."""
    scene = swept.scene
    earlier, camera = scene.observation, later.camera
    if (
        camera != earlier.camera
        or np.abs(later.base_T_optical - earlier.base_T_optical).max() > _MAX_CAMERA_MOTION
    ):
        return [
            Finding("changed", Severity.UNKNOWN, "The camera moved during the check: send the plan again.")
        ]
    front = _depth_of_change(scene, later.depth)
    if not np.isfinite(front).any():
        return []
    radius_px = min(
        int(_RELEVANT_DISTANCE_M * camera.fx / max(float(np.median(front[np.isfinite(front)])), 0.3)), 40
    )
    front = cv2.erode(front, np.ones((2 * radius_px + 1,) * 2, np.uint8))
    entries = []
    for link, samples, points in swept.surface_points():
        optical = apply(inverse(later.base_T_optical), points)
        row, column, in_view = camera.pixels(optical)
        affected = np.flatnonzero(in_view & (optical[:, 2] + _RELEVANT_DISTANCE_M > front[row, column]))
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


def _depth_of_change(scene: Scene, depth: Array) -> Array:
    """Return each pixel's depth (m) from which the ray is no longer as it was; infinity where it is."""
    old, camera = scene.observation.depth, scene.observation.camera
    # Edges flicker, so a reading must differ from all of its old neighbours.
    nearest = cv2.erode(np.nan_to_num(old, nan=2 * MAX_DEPTH_M), _NEIGHBOURHOOD)
    farthest = cv2.dilate(np.nan_to_num(old, nan=0), _NEIGHBOURHOOD)
    closer = np.fmin(old, depth)
    noise = 0.008 + 0.008 * closer**2
    appeared, vanished = depth < nearest - noise, np.isfinite(old) & (depth > farthest + noise)
    # A hole that closes may show only what was known to be there.
    filled = appeared & np.isnan(old)
    points = apply(scene.observation.base_T_optical, camera.rays[filled] * depth[filled, None])
    known = np.abs(depth - scene.rendered.depth)[filled] < _RELEVANT_DISTANCE_M
    for plane in (*scene.walls, *(support.plane for support in scene.supports)):
        known |= np.abs(plane.height(points)) < noise[filled]
    for item in scene.objects:
        known |= item.distance(points) < noise[filled]
    appeared[filled] = ~known

    opened = cv2.morphologyEx(
        (appeared | vanished).astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)
    )
    _, patches, stats, _ = cv2.connectedComponentsWithStats(opened)
    changed = (
        (opened > 0)
        & (appeared | vanished)
        & (stats[:, cv2.CC_STAT_AREA] >= _MIN_PIXELS)[patches.astype(int)]
    )
    front = np.where(changed, closer, np.inf).astype(np.float32)

    typical_depth = float(np.nanpercentile(old[::8, ::8], 25)) if np.isfinite(old[::8, ::8]).any() else 1.0
    side = min(int(_MAX_FLICKER_WIDTH_M * camera.fx / typical_depth), camera.height // 4) | 1
    had_depth = cv2.morphologyEx(np.isfinite(old).astype(np.uint8), cv2.MORPH_CLOSE, _NEIGHBOURHOOD)
    square = np.ones((side, side), np.uint8)
    front[cv2.morphologyEx(had_depth * np.isnan(depth), cv2.MORPH_OPEN, square, borderValue=0) > 0] = 0
    return front
