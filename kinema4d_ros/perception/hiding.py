"""Finds the unknown space in which something could be, on a voxel grid that is upright in gravity.

Something could be there if the space has room for it and it could stand on a surface, be more of a seen
obstacle, or be what makes a hole in the depth.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from kinema4d_ros.geometry.free_space import VOXEL_M
from kinema4d_ros.geometry.plane import Plane
from kinema4d_ros.geometry.sight import Cover
from kinema4d_ros.geometry.transforms import Array, apply, frame_with_z, inverse
from kinema4d_ros.perception.filtered import TALLEST_UNSEEN_M
from kinema4d_ros.perception.scene import Scene
from kinema4d_ros.robot.model import nearest_link

SMALLEST_M = 0.03
"""This is the width of the smallest thing that is reckoned with where no part of it is seen."""
SMALLEST_DARK_M = 0.06  # in free air, where a narrower hole is a stereo shadow or a dropout
TALLEST_BEHIND_ROBOT_M = 0.18
"""This is the height of the tallest thing that an arm is taken to hide wholly."""
ADJOINING_M = 0.075
"""This is how far a seen obstacle may go on into unknown space, in any direction."""
_LINE_PROBES = 12


class Reason(IntEnum):
    """Names why something could be in a place."""

    NONE = 0
    STANDS = 1
    ADJOINS = 2
    CONTINUES = 3
    ABSORBS = 4
    WORKSPACE = 5


@dataclass(frozen=True, eq=False)
class UprightGrid:
    """Describes voxels of VOXEL_M whose last axis points up. Voxel (0, 0, 0) is at the frame's origin.

    `floor` is the height (m) of the surface that it reaches down to, which is infinite if there is none.
    """

    base_T_grid: Array
    shape: tuple[int, ...]
    floor: float

    @classmethod
    def around(cls, points: Array, up: Array, floor: float) -> "UprightGrid":
        """Return a grid around points [N, 3] and all that may adjoin them, down to the height `floor` (m)."""
        frame = frame_with_z(up)
        local = apply(inverse(frame), points)
        low, high = local.min(axis=0) - ADJOINING_M, local.max(axis=0) + ADJOINING_M
        low[2] = min(low[2] + ADJOINING_M - TALLEST_UNSEEN_M, floor) - VOXEL_M
        first, last = np.floor(low / VOXEL_M), np.ceil(high / VOXEL_M)
        frame[:3, 3] = frame[:3, :3] @ (first + 0.5) * VOXEL_M
        return cls(frame, tuple((last - first + 1).astype(int).tolist()), floor)

    def centres(self) -> Array:
        """Return the voxels' centres [N, 3] in the base frame, in the order of `ravel`."""
        local = np.indices(self.shape, dtype=np.float32).reshape(3, -1).T * np.float32(VOXEL_M)
        return apply(self.base_T_grid.astype(np.float32), local)

    def index(self, points: Array) -> tuple[Array, Array]:
        """Return the flat index [N] of the voxel nearest to each base-frame point, and if that holds it."""
        cells = np.rint(apply(inverse(self.base_T_grid), points) / VOXEL_M).astype(np.intp)
        inside = ((cells >= 0) & (cells < self.shape)).all(axis=1)
        return np.asarray(np.ravel_multi_index(tuple(cells.T), self.shape, mode="clip")), np.asarray(inside)

    def mask(self, points: Array) -> Array:
        """Return the voxels that hold one of the base-frame points [N, 3]."""
        mask, (index, inside) = np.zeros(self.shape, dtype=bool), self.index(points)
        mask.ravel()[index[inside]] = True
        return mask


def grid_around(scene: Scene, points: Array) -> UprightGrid:
    """Return a grid for base-frame points [N, 3] that reaches down to the highest surface under them all."""
    lowest = (points @ scene.up).min()
    planes = [plane for plane, _ in _surfaces(scene) if plane.is_level(scene.up)]
    heights = [float(np.median(plane.samples @ scene.up)) for plane in planes]
    return UprightGrid.around(points, scene.up, max((h for h in heights if h < lowest), default=np.inf))


def hiding_places(
    scene: Scene,
    grid: UprightGrid,
    seen: Array,
    declared: Array,
    memory: float,
    workspace: Sequence[float] | None,
) -> Array:
    """Return the Reason for each voxel of the grid.

    Args:
        scene: What is known.
        grid: The voxels.
        seen: Base-frame points [N, 3] of obstacles whose whole shape is not known.
        declared: Such points of all else that things can stand on.
        memory: The seconds for which space stays free.
        workspace: A box in which alone things stand, and in which all hidden space counts.
    """
    centres = grid.centres()
    unknown = ~scene.scene_map.is_free(centres, memory)
    unknown[unknown] = np.isinf(nearest_link(scene.sdfs, scene.base_T_link, centres[unknown], 0.0)[0])
    cover = np.zeros(len(centres), np.uint8)
    cover[unknown] = np.max(
        [sight.covers(centres[unknown]) for sight in scene.scene_map.sights.values()], axis=0
    )
    continued, ground = np.zeros_like(unknown), np.zeros_like(unknown)
    for plane, extent in _surfaces(scene):
        on_plane = _continuation(scene, plane, extent, centres, unknown, memory)
        ground |= on_plane & plane.is_level(scene.up)
        continued |= on_plane & np.isfinite(extent)
    unknown, cover, obstacle = unknown.reshape(grid.shape), cover.reshape(grid.shape), grid.mask(seen)
    roomy = _opened(unknown, SMALLEST_M)
    reasons = np.zeros(grid.shape, np.uint8)
    solid = obstacle | grid.mask(declared) | ground.reshape(grid.shape)
    adjoining = _adjoining(obstacle, unknown, (roomy | (cover == Cover.SURFACE)) & (cover != Cover.BACKDROP))
    standing = _standing(roomy | (cover == Cover.DARK), solid, adjoining | obstacle, cover)
    # A thing that shows nowhere at all keeps back from the edge of what is seen.
    is_inner = ndimage.binary_erosion(standing | solid, border_value=1) | (cover >= Cover.HOLE)
    reasons[standing & is_inner] = Reason.STANDS
    posts = _standing(roomy, obstacle, adjoining | obstacle, cover) & (cover == Cover.OUT_OF_VIEW)
    reasons[ndimage.binary_dilation(posts, mask=roomy)] = Reason.STANDS
    if workspace is not None:
        inside = scene.in_workspace(centres, workspace).reshape(grid.shape)
        reasons[roomy & (cover != Cover.ROBOT) & (reasons == Reason.NONE)] = Reason.WORKSPACE
        reasons[~inside] = Reason.NONE
    reasons[_opened(cover == Cover.DARK, SMALLEST_DARK_M)] = Reason.ABSORBS
    reasons[adjoining & (reasons == Reason.NONE)] = Reason.ADJOINS
    reasons[continued.reshape(grid.shape) & roomy] = Reason.CONTINUES
    return reasons


def _opened(mask: Array, width: float) -> Array:
    """Return the voxels that a cube of this width (m) can cover without leaving the mask."""
    return np.asarray(ndimage.grey_opening(mask, size=(round(width / VOXEL_M) + 1,) * 3))


def _standing(roomy: Array, solid: Array, adjoining: Array, cover: Array) -> Array:
    """Return the voxels that a column of roomy ones joins to a solid one below.

    Out of view a column rises by TALLEST_UNSEEN_M, or as far again as the solid under it is high. Where
    something else than the robot blocks the view, that could be the thing itself, so there is no limit.
    A column that is `adjoining` a seen obstacle ends where a backdrop shows that obstacle's outline.
    """
    cost = np.select(
        [cover == Cover.OUT_OF_VIEW, cover == Cover.ROBOT], [1, TALLEST_UNSEEN_M / TALLEST_BEHIND_ROBOT_M]
    )
    budget, height, standing = np.zeros(roomy.shape[:2]), np.zeros(roomy.shape[:2]), np.zeros_like(roomy)
    for level in range(1, roomy.shape[2]):
        height = np.where(solid[..., level - 1], height + VOXEL_M, 0)
        budget = np.where(solid[..., level - 1], np.maximum(height, TALLEST_UNSEEN_M), budget)
        has_ended = adjoining[..., level - 1] & (cover[..., level] == Cover.BACKDROP)
        standing[..., level] = roomy[..., level] & (budget > 0) & ~has_ended
        budget = np.where(standing[..., level], budget - VOXEL_M * cost[..., level], 0)
    return standing


def _adjoining(obstacle: Array, unknown: Array, passable: Array) -> Array:
    """Return the unknown voxels within ADJOINING_M of an obstacle, by geodesic dilation."""
    reached = obstacle
    for step in range(round(ADJOINING_M / VOXEL_M)):
        # Faces and corners in turn make nearly a ball.
        neighbours = ndimage.generate_binary_structure(3, 1 if step % 2 else 2)
        reached = ndimage.binary_dilation(reached, neighbours, mask=unknown & passable)
    return np.asarray(reached & unknown & passable)


def _surfaces(scene: Scene) -> Iterator[tuple[Plane, float]]:
    """Yield each plane with how far (m) it may go on: as far again as it was seen.

    The level of the robot's base, and that of the URDF's root, may go on without end.
    """
    for plane in scene.scene_map.planes:
        yield plane, float(np.ptp(plane.samples, axis=0).max())
    base = scene.robot.link_names.index(scene.robot.kinematics.moving[0].parent)
    for origin in np.unique(scene.base_T_link[[0, base], :3, 3], axis=0):
        yield Plane(scene.up, float(origin @ scene.up), origin[None]), np.inf


def _continuation(
    scene: Scene, plane: Plane, extent: float, centres: Array, unknown: Array, memory: float
) -> Array:
    """Return the unknown voxels [N] on the plane, unless it is seen to end on the way to them."""
    height = plane.height(centres)
    at = np.flatnonzero(unknown & (height < VOXEL_M / 2) & (height > -2 * VOXEL_M))
    gaps, nearest = KDTree(plane.samples).query(centres[at], distance_upper_bound=extent)
    at, starts = at[np.isfinite(gaps)], plane.samples[nearest[np.isfinite(gaps)]]
    ends = centres[at] - np.outer(height[at], plane.normal)
    ways = np.linspace(starts, ends, _LINE_PROBES) - SMALLEST_M * plane.normal
    has_ended = scene.scene_map.is_free(ways.reshape(-1, 3), memory).reshape(_LINE_PROBES, -1).any(axis=0)
    on_plane = np.zeros_like(unknown)
    on_plane[at[~has_ended]] = True
    return on_plane
