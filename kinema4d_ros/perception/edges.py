"""Fits straight lines to the edges of a support surface, by a Hough transform and a Huber line fit.

Most surfaces end in straight lines. Fitting those sharpens the edge, and continues it under occlusion.
"""

from typing import NamedTuple

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.scene import Scene
from kinema4d_ros.perception.supports import MAX_EDGE_DISTANCE_M, Support

_MIN_EDGE_LENGTH_M = 0.07  # of an edge that must be seen
_EDGE_TOLERANCE_M = 0.02
_BIN_LENGTH_M = 0.02  # each such length along an edge gives one point of it
_SIDE_FACE_DEPTH_M = 0.035  # under the surface
_MAX_LINES = 8


def straightened_edge(scene: Scene, support: Support) -> Array:
    """Return `support.edge`, corrected by the straight edges that no seen part of the surface lies beyond."""
    seen = support.known & ~support.unseen
    # A table's side face lies between its top and what is plainly empty.
    rim = seen & (cv2.dilate(support.empty.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0)
    rim &= cv2.erode(support.known.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0
    cells = np.moveaxis(np.indices(seen.shape, dtype=np.float32), 0, -1) * support.cell
    readings, sides = _EdgePoints.of(scene, support), [np.full(seen.shape, np.inf)] * 2
    for _ in range(_MAX_LINES):
        lines = cv2.HoughLines(rim.astype(np.uint8), 1.5, np.pi / 180, int(_MIN_EDGE_LENGTH_M / support.cell))
        if lines is None or not len(lines):
            break
        distance, angle = lines.ravel()[:2]
        normal = np.array([np.sin(angle), np.cos(angle)])  # OpenCV's x is the second index
        beyond = cells @ normal - distance * support.cell
        sign = -np.sign(np.median(beyond[seen]))
        on_line = rim & (np.abs(beyond) < _EDGE_TOLERANCE_M)
        rim &= ~on_line
        line = _fit_line(readings, cells[on_line], sign * normal, sign * distance * support.cell)
        if line is None:
            continue
        gaps = line[2] - cells @ line[:2]
        if (gaps[seen] < -_EDGE_TOLERANCE_M).mean() < 0.005:
            sides.append(gaps)
    inside, second = np.sort(sides, axis=0)[:2]
    edge = np.where(
        np.abs(support.edge - inside) < _EDGE_TOLERANCE_M, inside, np.minimum(support.edge, inside)
    )
    edge = np.where(_occluded_corners(scene, support, cells, inside, second), inside, edge)
    return np.clip(edge, -MAX_EDGE_DISTANCE_M, MAX_EDGE_DISTANCE_M).astype(np.float32)


class _EdgePoints(NamedTuple):
    """Holds points [N, 2] near the edge, in the support's frame: on its `top`, and on a `side` face."""

    top: Array
    side: Array
    camera_position: Array

    @classmethod
    def of(cls, scene: Scene, support: Support) -> "_EdgePoints":
        height = support.plane.height(scene.points)
        tolerance = support.noise.tolerance(scene.observation.depth)
        near = (height < tolerance) & (height > -_SIDE_FACE_DEPTH_M)
        local, is_top = apply(support.support_T_base, scene.points[near]), height[near] > -tolerance[near]
        outer = support.edge[support.cells(local)] < 2 * _EDGE_TOLERANCE_M
        camera_position = (support.support_T_base @ scene.observation.base_T_optical)[:3, 3]
        top = local[outer & is_top]
        # Where its ray meets the plane is surer than a reading's depth.
        top = camera_position + (top - camera_position) * camera_position[2] / (
            camera_position[2] - top[:, 2:]
        )
        return cls(top[:, :2], local[outer & ~is_top, :2], camera_position[:2])


def _occluded_corners(scene: Scene, support: Support, cells: Array, inside: Array, second: Array) -> Array:
    """Return the cells near two lines, unless the camera sees past the surface, as at a rounded corner."""
    corners = (second < MAX_EDGE_DISTANCE_M) & (inside > -MAX_EDGE_DISTANCE_M)
    labels: Array = cv2.connectedComponents(corners.astype(np.uint8))[1]
    within = corners & (inside > _EDGE_TOLERANCE_M / 2)
    optical_T_support = inverse(scene.observation.base_T_optical) @ support.base_T_support
    optical = apply(optical_T_support, np.insert(cells[within], 2, 0, axis=1))
    row, column, in_view = scene.observation.camera.pixels(optical)
    past = in_view & (scene.observation.depth[row, column] > optical[:, 2] + 0.05)
    return np.asarray(corners & (np.bincount(labels[within], past, labels.max() + 1) < 3)[labels])


def _fit_line(readings: _EdgePoints, rim: Array, outward: Array, offset: float) -> Array | None:
    """Fit a line (outward normal, offset) along the `rim` [M, 2].

    It runs through the middle of the side face where the camera sees that, and else through the outermost
    readings of the top.
    """
    along = np.array([-outward[1], outward[0]])

    def one_per_bin(points: Array, quantile: float) -> Array:
        bins, beyond = np.floor(points @ along / _BIN_LENGTH_M), points @ outward - offset
        near = (np.abs(beyond) < 1.5 * _EDGE_TOLERANCE_M) & np.isin(
            bins, np.floor(rim @ along / _BIN_LENGTH_M)
        )
        order = np.flatnonzero(near)[np.lexsort((beyond[near], bins[near]))]
        _, first, counts = np.unique(bins[order], return_index=True, return_counts=True)
        return np.asarray(points[order[first + (quantile * (counts - 1)).astype(int)][counts >= 4]])

    points = one_per_bin(readings.top, 1.0)
    if (
        readings.camera_position @ outward > offset
        and len(side := one_per_bin(readings.side, 0.5)) > len(points) / 2
    ):
        points = side
    if len(points) * _BIN_LENGTH_M < _MIN_EDGE_LENGTH_M:
        return None
    x, y, *through = cv2.fitLine(1000 * points.astype(np.float32), cv2.DIST_HUBER, 0, 0.01, 0.01).ravel()
    normal = np.array([y, -x]) * np.sign(np.array([y, -x]) @ outward)
    gaps = points @ normal - normal @ through / 1000
    return np.append(normal, normal @ through / 1000) if np.median(np.abs(gaps)) < 0.003 else None
