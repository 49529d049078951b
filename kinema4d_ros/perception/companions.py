"""Tracks what is against the hand from image to image, until it is seen to move with its link or to stay."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from kinema4d_ros.geometry.noise import MAX_TOLERANCE_M, MIN_TOLERANCE_M
from kinema4d_ros.geometry.scene_map import Companion, SceneMap
from kinema4d_ros.geometry.sight import Sight
from kinema4d_ros.geometry.transforms import Array, apply, inverse, voxel_downsample
from kinema4d_ros.perception.filtered import NEAR_ROBOT_M, FilteredImage
from kinema4d_ros.perception.tool import HandPatch
from kinema4d_ros.robot.link_sdf import LinkSDF
from kinema4d_ros.robot.model import Robot, nearest_link

_NEARLY_ALL = 0.9
_MIN_TRAVEL_M = 2 * MAX_TOLERANCE_M  # further than two sightings of one still thing can differ


class Tool(NamedTuple):
    """Holds a companion with the number of its `link`, and its pixels [H, W] in one image."""

    companion: Companion
    link: int
    pixels: Array

    @property
    def sdf(self) -> LinkSDF:
        """Return the SDF of its hull, as part of its link."""
        return _hull_sdf(self.companion, self.link)

    def length(self, robot: Robot) -> float:
        """Return how far (m) it sticks out from its link."""
        own = next(sdf for sdf in robot.visible_sdfs if sdf.link == self.link)
        return float(KDTree(own.surface_points).query(self.companion.hull)[0].max())


def track_companions(
    known: tuple[Companion, ...], image: FilteredImage, sight: Sight, oldest: float
) -> tuple[list[Tool], list[Companion]]:
    """Return what is still against the hand after this image, and what the hand is seen to have left.

    What has not been seen since the time `oldest` (s) counts as left, unless it is known to be carried.
    """
    robot, tools, left = image.robot, [], []
    unmatched = [item for item in known if item.link in robot.link_names and not _is_declared(item, image)]
    for patch in image.hand_patches:
        seen = _sighting(patch, image)
        local = apply(inverse(image.base_T_link[patch.link]), seen.points)
        rivals = [item for item in unmatched if item.link == seen.link and not item.is_carried]
        matches = [item for item in rivals if _is_same(local, item.first_hull)]
        unmatched = [item for item in unmatched if item not in matches]
        if matches:
            first = min(matches, key=lambda item: item.stamp)
            is_carried = _has_moved(first, seen, sight)
            seen = replace(
                seen, first_hull=first.first_hull, first_place=first.first_place, is_carried=is_carried
            )
        tools.append(Tool(seen, patch.link, patch.pixels))
    for item in unmatched:
        link = robot.link_names.index(item.link)
        is_gone = sight.sees_through(_inner_points(item, image)).mean() > _NEARLY_ALL
        if not is_gone and (item.is_carried or item.stamp >= oldest):
            tools.append(Tool(item, link, _pixels_of(link, image)))
        elif not item.is_carried:
            left.append(item)
    return tools, left


def carried_sdfs(scene_map: SceneMap, robot: Robot) -> list[LinkSDF]:
    """Return an SDF of each thing that has been seen to move with one of the robot's links."""
    carried = [item for item in scene_map.companions if item.is_carried and item.link in robot.link_names]
    return [_hull_sdf(item, robot.link_names.index(item.link)) for item in carried]


def _sighting(patch: HandPatch, image: FilteredImage) -> Companion:
    hull, points = apply(inverse(image.base_T_link[patch.link]), patch.hull), image.points[patch.pixels]
    points = points[voxel_downsample(points, MIN_TOLERANCE_M)]
    name, stamp = image.robot.link_names[patch.link], image.observation.stamp
    return Companion(name, hull, points, stamp, first_hull=hull, first_place=points.mean(axis=0))


def _inner_points(item: Companion, image: FilteredImage) -> Array:
    """Return base-frame points [V, 3] halfway to its middle, where it would be if its link carried it."""
    base_T_link = image.base_T_link[image.robot.link_names.index(item.link)]
    return apply(base_T_link, (item.hull + item.hull.mean(axis=0)) / 2)


def _outside(points: Array, hull: Array) -> Array:
    """Return how far (m) points [N, 3] lie beyond the faces of a convex hull; negative inside it."""
    faces = ConvexHull(hull, qhull_options="QJ").equations
    return np.asarray((points @ faces[:, :3].T + faces[:, 3]).max(axis=1))


def _is_same(points: Array, hull: Array) -> bool:
    """Return whether readings [N, 3] lie on a hull that was guessed from another side."""
    return bool((_outside(points, hull) < MAX_TOLERANCE_M).mean() > _NEARLY_ALL)


def _has_moved(first: Companion, seen: Companion, sight: Sight) -> bool:
    """Return whether it is in a new place, which no part of it that was hidden before can explain."""
    travel = np.linalg.norm(seen.points.mean(axis=0) - first.first_place)
    _, depth, ray_depth = sight.look(first.first_place[None])
    return bool(travel > _MIN_TRAVEL_M and not abs(depth[0] - ray_depth[0]) < MAX_TOLERANCE_M)


def _is_declared(item: Companion, image: FilteredImage) -> bool:
    """Return whether an object that has been attached since accounts for it."""
    robot = image.robot
    sdfs = [sdf for sdf in robot.sdfs if sdf.link in robot.attached]
    points = _inner_points(item, image)
    return bool(np.isfinite(nearest_link(sdfs, image.base_T_link, points, MAX_TOLERANCE_M)[0]).all())


def _pixels_of(link: int, image: FilteredImage) -> Array:
    """Return the readings that the self-filter gave to a link's tools, and not to the link itself."""
    pixels = image.is_robot & (image.link == link)
    own = nearest_link(image.robot.visible_sdfs, image.base_T_link, image.points[pixels], NEAR_ROBOT_M)[0]
    pixels[pixels] = own > image.distance[pixels]
    return pixels


@lru_cache(maxsize=8)
def _hull_sdf(item: Companion, link: int) -> LinkSDF:
    return LinkSDF.from_triangles(link, item.hull, ConvexHull(item.hull, qhull_options="QJ").simplices)
