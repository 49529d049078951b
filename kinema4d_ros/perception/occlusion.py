"""Models occlusion: classifies points as free, occluded or out of view."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.extents import Extent, find_extent
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import FIXED, Scene
from kinema4d_ros.perception.visibility import far_backdrop, find_visibility
from kinema4d_ros.robot.model import distance_to

_BEHIND = 0.015  # m past a measured surface; nearer is the contact check's to find
_GRAZE = 0.015  # m into a shadow, across the view
_BLUR = 0.007  # rad by which calibration and stereo leave an outline in doubt
_FAR_BEHIND = 0.15  # m, past where the thing in front could itself reach
_GAP_IN_WALL = 3  # of the places _ALONG the way
_LOWEST = 0.02  # m above a surface
_CONTINUED = 0.6  # m that a wall may go on beyond what is seen of it
_ROBOT_EDGE = 0.008  # m; a small error in calibration leaves such a strip of the arm in the scene
_ALONG = np.linspace(0.1, 1, 16)
_BESIDE = 0.02  # m from the continuation of a wall or a post


class PointVisibility(NamedTuple):
    """Per point: in the image; behind a measured surface; in a wide hole; behind the arm; and there,
    near a sign of an object."""

    in_view: Array
    behind: Array
    blank: Array
    shadowed: Array
    occupied: Array

    @property
    def seen(self) -> Array:
        """Whether the camera has shown the place to be empty."""
        return self.in_view & ~(self.behind | self.blank | self.shadowed)


class OcclusionModel:
    """Every method takes base-frame points [N, 3] and answers per point."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._camera = scene, scene.observation.camera
        self._optical_T_base = inverse(scene.observation.base_T_optical).astype(np.float32)
        self._visibility = find_visibility(scene)
        self._extents: dict[LooseObject, Extent] = {}

    def look(self, points: Array) -> PointVisibility:
        """What lies along the ray to each point."""
        row, column, in_view, depth = self._project(points)
        return PointVisibility(
            in_view,
            in_view & (depth > self._visibility.depth[row, column] + _BEHIND),
            in_view & self._visibility.blank[row, column],
            in_view & (depth > self._visibility.shadow_from[row, column]),
            self._visibility.occupied[row, column],
        )

    def could_continue(self, points: Array, objects: Sequence[LooseObject]) -> Array:
        """Whether the unseen part of one of the objects could reach each point."""
        could = np.zeros(len(points), dtype=bool)
        for item in objects if len(points) else ():
            if item not in self._extents:
                self._extents[item] = find_extent(item, self._shown_empty)
            at = np.flatnonzero(self._extents[item].holds(points))
            # It cannot get there across space that is seen to be empty.
            ways = item.centre + _ALONG[:, None, None] * (points[at] - item.centre)
            could[at] |= self._shown_empty(ways.reshape(-1, 3)).reshape(len(_ALONG), -1).sum(axis=0) < 2
        return could

    def grazes_shadow(self, points: Array) -> Array:
        """Whether each is hidden by a loose object, and only just."""
        row, column, _, depth = self._project(points)
        inside = self._into_objects[row, column]
        return np.asarray((inside > 0) & (inside * depth / self._camera.fx < _GRAZE))

    @cached_property
    def _into_objects(self) -> Array:
        """Per pixel, how many pixels it lies within the outline of the loose objects, with their rims."""
        closed = cv2.dilate((self._scene.instance_id != FIXED).astype(np.uint8), np.ones((7, 7), np.uint8))
        inside = cv2.distanceTransform(closed, cv2.DIST_L2, 3)
        return np.where(inside > 0, np.maximum(inside - 3, 0.1), 0)

    def skirts_shadow(self, points: Array) -> Array:
        """Whether each is far behind what hides it, and within the blurred edge of that shadow."""
        row, column, in_view, depth = self._project(points)
        is_far = depth > self._visibility.depth[row, column] + _FAR_BEHIND
        return np.asarray(in_view & is_far & (depth < self._clear_nearby[row, column]))

    @cached_property
    def _clear_nearby(self) -> Array:
        side = 2 * round(_BLUR * self._camera.fx) + 1
        return cv2.dilate(self._visibility.depth, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))

    def _project(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """Row, column, whether that is in the image, and depth (m)."""
        optical = apply(self._optical_T_base, points)
        return *self._camera.pixels(optical), optical[:, 2]

    def _sees_past(self, points: Array, by: float) -> Array:
        row, column, in_view, depth = self._project(points)
        return np.asarray(in_view & (self._scene.observation.depth[row, column] > depth + by))

    def _shown_empty(self, points: Array) -> Array:
        row, column, in_view, depth = self._project(points)
        beyond = self._scene.observation.depth[row, column] > depth + 0.005
        return np.asarray(in_view & (beyond | self._backdrop[row, column]))

    @cached_property
    def _backdrop(self) -> Array:
        return far_backdrop(self._scene)

    def could_stand_unseen(self, points: Array, tallest: float, elsewhere: bool, blank: bool) -> Array:
        """Whether an object up to `tallest` (m) could reach from a surface to each point, all unseen.

        `elsewhere` is the answer for points that are over no surface. An object that is `blank`
        returns no depth from its foot either, which tells it from the far room beyond the camera's range.
        """
        could = np.full(len(points), elsewhere or not self._scene.supports)
        for support in reversed(self._scene.supports):
            could[support.above(points, 0, np.inf)] = False
            over = np.flatnonzero(support.above(points, _LOWEST, tallest, overhang=-0.01))
            over = over[support.known[support.cells(apply(support.support_T_base, points[over]))]]
            for share in (1.0, 0.85, 0.7, 0.55, 0.35, 0.2):
                drop = np.outer(share * support.plane.height(points[over]), self._scene.up)
                look = self.look(points[over] - drop)
                over = over[look.blank if blank and share == 1 else ~look.seen]
            could[over] = True
        return could

    def outside_view(self, points: Array) -> Array:
        """Distance (m) beyond the farthest side of the viewing pyramid; negative inside it."""
        fx, fy, cx, cy = self._camera.intrinsics
        height, width = self._camera.shape
        sides = np.array([[-fx, 0, -cx], [fx, 0, cx - width], [0, -fy, -cy], [0, fy, cy - height]])
        sides /= np.linalg.norm(sides, axis=1, keepdims=True)
        return np.asarray((sides @ apply(self._optical_T_base, points).T).max(axis=0))

    def on_wall(self, points: Array, margin: float) -> Array:
        """Whether each lies in a wall as that would go on, or within `margin` (m) of it."""
        meets = np.zeros(len(points), dtype=bool)
        for wall in self._scene.walls:
            height = wall.height(points)
            at = np.flatnonzero((height < margin) & (height > -3 * _BESIDE))
            if len(at):
                gaps, nearest = KDTree(wall.samples).query(points[at], distance_upper_bound=_CONTINUED)
                at, seen = at[np.isfinite(gaps)], wall.samples[nearest[np.isfinite(gaps)]]
                # Some boxes in a row, or a table's side, pass for a wall until the camera sees it end.
                ends = points[at] - np.outer(height[at], wall.normal)
                ways = seen + _ALONG[:, None, None] * (ends - seen) - _BESIDE * wall.normal
                past = self._sees_past(ways.reshape(-1, 3), _BESIDE).reshape(ways.shape[:2])
                meets[at[past.sum(axis=0) < _GAP_IN_WALL]] = True
        return meets

    def on_continuation(self, points: Array) -> Array:
        """Whether each lies where a wall, or something upright that the image cuts off, would go on."""
        meets = self.on_wall(points, _BESIDE)
        if self._cut_off is not None:
            gaps = self._cut_off.query(self._flat(points), distance_upper_bound=1.5 * _BESIDE)[0]
            meets |= np.isfinite(gaps)
        return meets

    @cached_property
    def _cut_off(self) -> KDTree | None:
        """The footprints of what stands on a support and leaves the image."""
        border = self._scene.is_scene.copy()
        border[3:-3, 3:-3] = False
        points = self._scene.points[border]
        raised = np.zeros(len(points), dtype=bool)
        for support in self._scene.supports[:1]:
            raised |= support.above(points, 0.03, np.inf)
        if raised.any():
            from_robot = distance_to(self._scene.visible_sdfs, self._scene.base_T_link, points[raised])[0]
            raised[raised] = from_robot > _ROBOT_EDGE
        return KDTree(self._flat(points[raised])) if raised.sum() >= 3 else None

    def _flat(self, points: Array) -> Array:
        return points - np.outer(points @ self._scene.up, self._scene.up)
