"""Most surfaces end in straight lines.

Fitting those sharpens the edge, and continues it where it is hidden.
"""

import cv2
import numpy as np

from kinema4d_ros.geometry import Array, apply
from kinema4d_ros.scene.perception import Scene
from kinema4d_ros.scene.supports import FARTHEST_EDGE, Support

_SHORTEST = 0.1  # m of an edge that must be seen
_SAME_EDGE = 0.02  # m
_STRETCH = 0.025  # m along an edge, in each of which the outermost reading is taken
_MOST_LINES = 5


def straightened_edge(scene: Scene, support: Support) -> Array:
    """`support.edge`, but for the straight edges that no seen part of the surface lies beyond."""
    seen = support.known & ~support.unseen
    rim = seen & (cv2.dilate(support.empty.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
    cells = np.moveaxis(np.indices(seen.shape, dtype=np.float32), 0, -1) * support.cell
    points, depth = scene.points[::2, ::2], scene.observation.depth[::2, ::2]
    level = np.abs(support.plane.height(points)) < support.plane.tolerance(depth)
    readings, inside = apply(support.support_T_base, points[level])[:, :2], np.full(seen.shape, np.inf)
    readings = readings[np.abs(support.edge[support.cells(readings)]) < 2 * _SAME_EDGE]
    for _ in range(_MOST_LINES):
        lines = cv2.HoughLines(rim.astype(np.uint8), 1.5, np.pi / 180, int(_SHORTEST / support.cell))
        if lines is None or not len(lines):
            break
        distance, angle = lines.ravel()[:2]
        normal = np.array([np.sin(angle), np.cos(angle)])  # OpenCV's x is the second index
        beyond = cells @ normal - distance * support.cell
        sign = -np.sign(np.median(beyond[seen]))
        own = rim & (np.abs(beyond) < _SAME_EDGE)
        rim &= ~own
        line = _fitted(readings, cells[own], sign * normal, sign * distance * support.cell)
        if line is not None and ((gaps := line[2] - cells @ line[:2])[seen] < -_SAME_EDGE).mean() < 0.002:
            inside = np.minimum(inside, gaps)
    edge = np.where(np.abs(support.edge - inside) < _SAME_EDGE, inside, np.minimum(support.edge, inside))
    return np.clip(edge, -FARTHEST_EDGE, FARTHEST_EDGE).astype(np.float32)


def _fitted(readings: Array, rim: Array, outward: Array, offset: float) -> Array | None:
    """The line (outward normal, offset) through the outermost readings [N, 2] along the `rim` [M, 2]."""
    along = np.array([-outward[1], outward[0]])
    place, beyond = readings @ along, readings @ outward - offset
    stretch = np.floor(place / _STRETCH)
    near = np.flatnonzero((np.abs(beyond) < _SAME_EDGE) & np.isin(stretch, np.floor(rim @ along / _STRETCH)))
    near = near[np.argsort(-beyond[near])]
    outermost = near[np.unique(stretch[near], return_index=True)[1]]
    if len(outermost) * _STRETCH < _SHORTEST:
        return None
    x, y, *through = cv2.fitLine(
        1000 * readings[outermost].astype(np.float32), cv2.DIST_HUBER, 0, 0.01, 0.01
    ).ravel()
    normal = np.array([y, -x]) * np.sign(np.array([y, -x]) @ outward)
    gaps = readings[outermost] @ normal - normal @ through / 1000
    return np.append(normal, normal @ through / 1000) if np.median(np.abs(gaps)) < 0.003 else None
