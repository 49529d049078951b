"""Reads how each loose object moves from a clip's colours and points, generated or recorded."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import FIXED, Scene
from kinema4d_ros.prediction.measures import FrameMeasures
from kinema4d_ros.prediction.tracking.appearance import Picture, share_unlike
from kinema4d_ros.prediction.tracking.change_detection import Place
from kinema4d_ros.prediction.tracking.colors import Palette, differ, hues
from kinema4d_ros.prediction.tracking.evidence import TrackSample, object_measures
from kinema4d_ros.prediction.tracking.pose_estimation import FEWEST, PoseEstimator, height_aloft, misfit
from kinema4d_ros.prediction.tracking.registration import ObjectPoints
from kinema4d_ros.prediction.tracking.view import View

TRACKED = np.s_[::2, ::2]
"""The pixels that are followed."""

_MOST = 300  # of an object's
_THROUGH = 0.015  # m
_UNCHANGED = 0.96  # of an object's pixels, for it to have kept still
_FASTEST = 1.5  # m/s
_FALLEN = -0.3  # m under the surface, where an object that went over the edge is put
_ROBOT_EDGE = 0.012  # m in depth


@dataclass(eq=False)
class _Track:
    """`pixels` are its own in the last frame in which it moved, with their `depth`, `color` and `middle`.

    `ring` is the pixels around them that are the robot's or of other colours, and `misfit` (m) how far they
    lay from its form. `hidden` is the share of it that did not show, when it was last seen, and `unlike` the
    share that the first frame shows otherwise than the camera. `aloft` is as a Glimpse has it.
    """

    item: LooseObject
    pixels: Array
    depth: Array
    color: Array
    palette: Palette
    support_palette: Palette
    place: Place
    middle: Array
    poser: PoseEstimator
    pose: Array
    unlike: float
    velocity: Array = field(default_factory=lambda: np.zeros(3))
    ring: Array = field(default_factory=lambda: np.zeros(0, int))
    lost_for: float = 0.0
    fallen: bool = False
    misfit: float = 0.0
    hidden: float = 0.0
    aloft: float = 0.0
    motions: list[Array] = field(default_factory=list)
    glimpses: list[TrackSample] = field(default_factory=list)


class Tracker:
    """Takes the frames in order. `noise` (m) is the median distance by which their points stray."""

    def __init__(self, scene: Scene, view: View, noise: float) -> None:
        self._scene, self._noise, self._time = scene, max(0.65 * noise, 0.003), 0.0
        self._owner = view.instance_id[TRACKED].ravel()
        self._seen = view.depth[TRACKED].ravel(), view.color[TRACKED].reshape(-1, 3)
        self._camera = view.camera.every(2)
        self._rays = self._camera.rays
        self._first: tuple[Array, Array] | None = None
        self._tracks: list[_Track] = []

    def add(self, time: float, rgb: Array, points: Array, robot_depth: Array) -> None:
        """A frame's images, each at the pixels TRACKED. The first shows where everything starts."""
        rays, color = self._rays.reshape(-1, 3), rgb.reshape(-1, 3).astype(np.int16)
        # A point lies on its pixel's ray, so all three channels measure one depth.
        depth = np.einsum("ij,ij->i", points.reshape(-1, 3), rays) / np.einsum("ij,ij->i", rays, rays)
        robot = cv2.erode(np.nan_to_num(robot_depth, nan=1e3), np.ones((3, 3), np.uint8))
        depth[depth > robot.ravel() - 2 * self._noise] = np.nan
        # A camera that is a little out of calibration shows the robot's edge beside the drawn one.
        depth[np.abs(depth - cv2.erode(robot, np.ones((5, 5), np.uint8)).ravel()) < _ROBOT_EDGE] = np.nan
        if self._first is None:
            self._first = depth, color
            self._tracks = [self._begin(k, item, depth, color) for k, item in enumerate(self._scene.objects)]
            for track in self._tracks:
                self._mark_ring(track, depth, color)
        for track in self._tracks:
            track.place.see(depth, color)
        if stirred := [t for t in self._tracks if not t.fallen and self._has_changed(t, depth, color)]:
            self._follow(stirred, depth, color, time - self._time)
        self._time = time
        for track in self._tracks:
            support = track.item.support
            moved = support.base_T_support @ track.poser.motion_to(track.pose) @ support.support_T_base
            track.motions.append(np.eye(4) if track.pose is track.poser.start else moved)
            track.glimpses.append(self._glimpse(track, depth, robot_depth))

    def frame_measures(self, times: Array) -> FrameMeasures:
        """For the audit."""
        unlike = [track.unlike for track in self._tracks]
        fragments = np.array([track.item.is_fragment for track in self._tracks])
        return object_measures([track.glimpses for track in self._tracks], unlike, fragments, times)

    def _glimpse(self, track: _Track, depth: Array, robot_depth: Array) -> TrackSample:
        area, changed = self._area(track.depth), track.place.changed
        fit = track.poser.strain, track.poser.lead
        tilt = float(np.arccos(np.clip(track.pose[2, :3] @ track.poser.start[2, :3], -1, 1)))
        if track.fallen or track.lost_for:
            # What was last seen slipping behind the robot may have been pushed along there.
            is_gone = not track.fallen and track.hidden < 0.5
            is_gone = is_gone and (depth[track.pixels] > track.depth + 2 * self._noise).mean() > 0.5
            return TrackSample(area, track.misfit, tilt, 1.0, track.lost_for * is_gone, changed, *fit)
        points = apply(
            inverse(self._scene.observation.base_T_optical) @ track.motions[-1], track.item.outline
        )
        row, column, in_view = self._camera.pixels(points)
        covered = depth.reshape(self._camera.shape)[row, column] < points[:, 2].min() - 2 * self._noise
        track.hidden = (~in_view | covered | (robot_depth[row, column] < points[:, 2])).mean()
        return TrackSample(area, track.misfit, tilt, track.hidden, 0.0, changed, *fit, track.aloft)

    @property
    def motions(self) -> Array:
        """[T, K, 4, 4], as an Outcome has them."""
        return np.array([track.motions for track in self._tracks]).swapaxes(0, 1)

    @property
    def lost(self) -> dict[int, bool]:
        """The objects that the last frame does not show, although they have not fallen.

        Each maps to whether its place is seen to be empty, and not just hidden.
        """
        return {
            k: track.glimpses[-1].gone > 0
            for k, track in enumerate(self._tracks)
            if not track.fallen and (track.lost_for or len(track.pixels) < FEWEST)
        }

    def _begin(self, index: int, item: LooseObject, depth: Array, color: Array) -> _Track:
        pixels = np.flatnonzero((self._owner == index) & np.isfinite(depth))
        palette, others = Palette(color[pixels]), (self._owner != index) & (self._owner != FIXED)
        fixed = np.flatnonzero((self._owner == FIXED) & np.isfinite(depth))[::7]
        support_palette = Palette(color[fixed[self._on_support(item, self._points(item, fixed, depth))]])
        camera_position = self._scene.observation.base_T_optical
        place = Place(item, palette, self._camera, camera_position, others, 2 * self._noise)
        place.see(depth, color)
        seen = Picture(*self._seen, self._mask(np.flatnonzero(self._owner == index)))
        first = Picture(depth, color, self._mask(place.own_pixels))
        sighting = self._sighting(item, palette, pixels, depth, color)
        points, poser = sighting.points, PoseEstimator(item, sighting)
        return _Track(
            item,
            pixels,
            depth[pixels],
            color[pixels],
            palette,
            support_palette,
            place,
            points.sum(axis=0) / max(len(points), 1),
            poser,
            poser.start,
            share_unlike(item, seen, first, support_palette, 2 * self._noise),
            misfit=misfit(item, poser.start, points),
        )

    def _points(self, item: LooseObject, pixels: Array, depth: Array) -> Array:
        support_T_optical = item.support.support_T_base @ self._scene.observation.base_T_optical
        return apply(support_T_optical, self._rays.reshape(-1, 3)[pixels] * depth[pixels, None])

    def _sampled(self, item: LooseObject, pixels: Array, depth: Array) -> Array:
        return self._points(item, pixels[:: len(pixels) // _MOST + 1], depth).astype(np.float64)

    def _sighting(
        self, item: LooseObject, palette: Palette, pixels: Array, depth: Array, color: Array
    ) -> ObjectPoints:
        # A pixel of another colour is not the object's, however near to it.
        clear = depth - np.where(palette.holds(color), max(_THROUGH, 2 * self._noise), self._noise)
        camera_position = item.support.support_T_base @ self._scene.observation.base_T_optical
        points, area = self._sampled(item, pixels, depth), self._area(depth[pixels])
        clear = clear.reshape(self._camera.shape)
        return ObjectPoints(
            points, self._noise, clear, self._camera.intrinsics, camera_position, not item.is_hollow, area
        )

    def _area(self, depths: Array) -> float:
        return float(((depths / self._camera.fx) ** 2).sum())

    def _mark_ring(self, track: _Track, depth: Array, color: Array) -> None:
        around = np.flatnonzero(cv2.dilate(self._mask(track.pixels), np.ones((7, 7), np.uint8)))
        track.ring = around[~track.palette.holds(color[around]) | np.isnan(depth[around])]

    def _mask(self, pixels: Array) -> Array:
        mask = np.zeros(self._rays.shape[:2], np.uint8)
        mask.ravel()[pixels] = 1
        return mask

    def _has_changed(self, track: _Track, depth: Array, color: Array) -> bool:
        """What comes in front of it, as the robot does, says nothing."""
        if track.lost_for or len(track.pixels) < FEWEST:
            return bool(track.lost_for)
        if track.pose is track.poser.start and track.place.changed < (1 - _UNCHANGED) / 2:
            return False  # the robot may have uncovered more of it
        farther = depth[track.pixels] - track.depth
        shown = farther > -0.03
        other = differ(color[track.pixels], track.color)
        changed = shown & (other | (np.abs(farther) > 2 * self._noise))
        # The robot hides the side that it pushes, so the front's advance counts too.
        gained = (track.palette.holds(color[track.ring]) & np.isfinite(depth[track.ring])).sum()
        hidden_in_motion = shown.sum() < FEWEST and track.pose is not track.poser.start
        return bool(changed.sum() + gained > max((1 - _UNCHANGED) * shown.sum(), 2) or hidden_in_motion)

    def _follow(self, stirred: list[_Track], depth: Array, color: Array, span: float) -> None:
        assert self._first is not None
        same = (np.abs(depth - self._first[0]) < 2 * self._noise) & (self._owner == FIXED)
        same[same] = ~differ(color[same], self._first[1][same])
        pixels = np.flatnonzero(np.isfinite(depth) & ~same)
        bins, costs = hues(color[pixels]), []
        for track in self._tracks:
            at, cost = np.flatnonzero(track.palette.by_hue[bins]), np.full(len(pixels), np.inf)
            points = self._points(track.item, pixels[at], depth)
            is_support = self._on_support(track.item, points) & track.support_palette.by_hue[bins[at]]
            at, points = at[~is_support], points[~is_support]
            expected = track.pose.copy()
            expected[:3, 3] += track.velocity * span * (track in stirred)
            back = track.item.form.pose @ inverse(expected)
            cost[at] = np.maximum(track.item.form.distance(apply(back, points)), 0)
            reach = 3 * self._noise + (_FASTEST * min(span + track.lost_for, 0.15) if track in stirred else 0)
            costs.append(np.where((cost < reach) & (not track.fallen), cost, np.inf))
        nearest, claimed = np.argmin(costs, axis=0), np.isfinite(np.min(costs, axis=0))
        for index, track in enumerate(self._tracks):
            if track in stirred:
                own = self._largest_parts(pixels[claimed & (nearest == index)])
                self._move(track, own, depth, color, span)

    def _on_support(self, item: LooseObject, points: Array) -> Array:
        """Or level with it, since it may go on where the robot first hid it."""
        height, within = points[:, 2], item.support.edge[item.support.cells(points)] > -0.015
        return np.asarray((height < 1.5 * self._noise) & (within | (height > -1.5 * self._noise)))

    def _largest_parts(self, pixels: Array) -> Array:
        """Less the specks and slivers that the edges of other things leave."""
        mask = self._mask(pixels)
        opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
        parts = cv2.connectedComponents(opened)[1].ravel()
        sizes = np.bincount(parts[parts > 0], minlength=1)
        return np.flatnonzero((sizes > 0.15 * sizes.max())[parts] & (mask.ravel() > 0))

    def _move(self, track: _Track, pixels: Array, depth: Array, color: Array, span: float) -> None:
        item, support = track.item, track.item.support
        if len(pixels) < FEWEST:
            track.lost_for += span
            ahead = track.pose[:3, 3] + track.velocity * min(track.lost_for, 0.2)
            if support.edge[support.cells(ahead)] < 0:
                self._drop(track)
            return
        seen = self._sighting(item, track.palette, pixels, depth, color)
        points, slid = seen.points, seen.points.mean(axis=0) - track.middle
        pose = track.poser.next_pose(track.pose, track.velocity * span, slid, seen)
        track.misfit = misfit(item, pose, points)
        track.velocity = (pose[:3, 3] - track.pose[:3, 3]) / (span + track.lost_for)
        track.pose, track.middle, track.lost_for = pose, points.mean(axis=0), 0.0
        track.pixels, track.depth, track.color = pixels, depth[pixels], color[pixels]
        self._mark_ring(track, depth, color)
        track.aloft = height_aloft(item, seen)
        if pose[2, 3] < -0.01 and support.edge[support.cells(pose[:3, 3])] < 0:
            self._drop(track)

    def _drop(self, track: _Track) -> None:
        track.pose, track.fallen = track.pose.copy(), True
        track.pose[2, 3] = min(track.pose[2, 3], _FALLEN)
