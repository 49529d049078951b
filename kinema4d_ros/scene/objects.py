"""Loose objects: small things that stand on a supporting surface."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import trimesh
from scipy.spatial import ConvexHull, KDTree

from kinema4d_ros.geometry import Array, apply, inverse, thin
from kinema4d_ros.scene.observation import Observation
from kinema4d_ros.scene.supports import Support

LARGEST = 0.45  # m; anything wider or taller is taken to be fixed
_LOWEST = 0.012  # m
_CRUMB = 0.012  # m from an object
_SMALLEST_AREA = 2.5e-4  # m^2 of seen surface


@dataclass(frozen=True, eq=False)
class LooseObject:
    """`pixels` [N] index the flattened image; `seen` [M, 3] thins their points, in the support's frame."""

    support: Support
    pixels: Array
    seen: Array

    @property
    def centre(self) -> Array:
        """The middle of its footprint at half its height, in the base frame."""
        low, high = self.seen.min(axis=0), self.seen.max(axis=0)
        middle = np.array([[*(low[:2] + high[:2]) / 2, high[2] / 2]])
        return apply(self.support.base_T_support, middle)[0]

    def completed(self) -> Array:
        """Points [K, 3] in the support's frame that span its likely shape.

        They are the seen side, the same turned half round, and both dropped to the surface.
        """
        (x, y), _, _ = cv2.minAreaRect(self.seen[:, :2].astype(np.float32))
        both = np.concatenate([self.seen, self.seen * (-1, -1, 1) + (2 * x, 2 * y, 0)])
        return np.concatenate([both, both * (1, 1, 0)])

    @cached_property
    def faces(self) -> Array:
        """Planes [F, 4] around its likely shape, in the support's frame; negative inside."""
        shape = self.completed()
        extremes = shape[np.unique((shape @ trimesh.creation.icosphere(1).vertices.T).argmax(axis=0))]
        return np.asarray(ConvexHull(np.vstack([extremes, extremes[0] + 1e-3 * np.eye(3)])).equations)


def find_objects(
    support: Support, points: Array, free: Array, anchored: Array, observation: Observation
) -> list[LooseObject]:
    """Objects on `support` among the pixels in `free` [H, W].

    Points are grouped by their footprint, so that what the arm or a hole cuts in two is one object.
    A group that holds an `anchored` pixel is fixed. So is one that the image's border cuts, whose
    size is unknown.
    """
    depth, camera = observation.depth, observation.camera
    height = support.plane.height(points)
    raised = free & (height > support.plane.tolerance(depth) + 0.002) & (height < LARGEST + 0.05)
    pixels = np.flatnonzero(raised)
    local = apply(support.support_T_base, points.reshape(-1, 3)[pixels])
    over = support.edge[support.cells(local)] > -0.12
    over &= ((local[:, :2] > 0) & (local[:, :2] < np.array(support.edge.shape) * support.cell)).all(1)
    pixels, local = pixels[over], local[over]
    if not len(pixels):
        return []
    footprint = depth.ravel()[pixels] / camera.fx
    groups = _footprints(local, max(0.005, 1.5 * float(np.median(footprint))))
    areas = np.bincount(groups, footprint**2)
    fixed = anchored.copy()
    fixed[[0, 1, -2, -1]] = fixed[:, [0, 1, -2, -1]] = True
    objects = []
    for group in np.flatnonzero(areas > _SMALLEST_AREA):
        member = groups == group
        own = local[member]
        top = np.percentile(own[:, 2], 98)
        if np.ptp(own[:, :2], axis=0).max() > LARGEST or not _LOWEST < top < LARGEST:
            continue
        if fixed.ravel()[pixels[member]].any() or not _stands(support, own, observation):
            continue
        objects.append(LooseObject(support, pixels[member], own[thin(own, 0.004)]))
    crumbs = free & (height > 0.003) & ~raised & (height < 0.03)
    crumbs.ravel()[pixels[areas[groups] <= _SMALLEST_AREA]] = True
    return _with_crumbs(objects, np.flatnonzero(crumbs), points)


def _with_crumbs(objects: list[LooseObject], crumbs: Array, points: Array) -> list[LooseObject]:
    """An object's foot, and bits that holes cut off it, are its own: as fixed points they would block."""
    if not objects:
        return objects
    local = apply(objects[0].support.support_T_base, points.reshape(-1, 3)[crumbs])
    shapes = [item.completed() for item in objects]
    nearest = KDTree(np.concatenate(shapes)).query(local, distance_upper_bound=_CRUMB)[1]
    owner = np.searchsorted(np.cumsum([len(shape) for shape in shapes]), nearest, side="right")
    return [
        replace(item, pixels=np.union1d(item.pixels, crumbs[owner == k])) for k, item in enumerate(objects)
    ]


def _footprints(local: Array, cell: float) -> Array:
    """A group number per point, equal for points whose cells on the surface connect."""
    x, y = ((local[:, :2] - local[:, :2].min(axis=0)) / cell).astype(int).T
    occupied = np.zeros((x.max() + 1, y.max() + 1), np.uint8)
    occupied[x, y] = 1
    return np.asarray(cv2.connectedComponents(occupied)[1][x, y])


def _stands(support: Support, own: Array, observation: Observation) -> bool:
    """Whether it reaches the surface, or the camera cannot see that it does not."""
    middle, lowest = own.mean(axis=0), own[:, 2].min()
    if support.edge[support.cells(middle)] < -0.01:
        return False
    if lowest < 0.03:
        return True
    below = middle * (1, 1, 0) + np.linspace(0.2, 0.8, 7)[:, None] * (0, 0, lowest)
    optical = apply(inverse(observation.base_T_optical) @ support.base_T_support, below)
    row, column, _ = observation.camera.pixels(optical)
    return bool((observation.depth[row, column] > optical[:, 2] + 0.015).mean() < 0.5)
