"""Finds what is joined to the hand but missing from the URDF: a tool, or a grasped object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from kinema4d_ros.geometry.transforms import Array, apply, inverse, unit, voxel_downsample
from kinema4d_ros.perception.self_filter import MIN_FILTER_PADDING_M, SelfFilter
from kinema4d_ros.perception.supports import Support
from kinema4d_ros.robot.link_sdf import LinkSDF
from kinema4d_ros.robot.model import Robot

_MAX_TOOL_LENGTH_M = 0.4
_MAX_PIECE_GAP_M = 0.01  # between two pieces of one tool
_MIN_SUPPORT_CLEARANCE_M = 0.025  # anything lower may be standing there
_MIN_CONTACT_PIXELS = 6


@dataclass(frozen=True, eq=False)
class Tool:
    """Holds a tool's pixels [H, W], its SDF on the link that carries it, and how far (m) it sticks out."""

    pixels: Array
    sdf: LinkSDF
    length: float


def find_tools(
    robot: Robot,
    base_T_link: Array,
    split: SelfFilter,
    points: Array,
    camera_position: Array,
    supports: Sequence[Support],
) -> tuple[Tool, ...]:
    """Return a tool for each hand link that is touched by patches which rest on nothing.

    `points` [H, W, 3] and `camera_position` are in the base frame.
    """
    tools = []
    labels = split.patches.copy()
    size = np.bincount(labels.ravel())
    for sdf in robot.visible_sdfs:
        if sdf.link not in robot.hand_links:
            continue
        pose = base_T_link[sdf.link]
        touching = (split.link == sdf.link) & (split.distance < MIN_FILTER_PADDING_M + 0.003)
        contact = np.bincount(labels[touching], minlength=1)
        seeds = [int(label) for label in np.flatnonzero(contact >= _MIN_CONTACT_PIXELS) if label]
        pieces = {label: points[labels == label] for label in seeds}
        pieces = {
            label: piece
            for label, piece in pieces.items()
            if _is_carried(piece, supports) and not robot.is_part_of_fixture(piece)
        }
        if not pieces:
            continue
        pixels = np.isin(labels, _with_joined_pieces(pieces, labels, size, points, supports))
        if _stands_on_something(points[pixels], points[(labels > 0) & ~pixels], supports):
            continue
        labels[pixels] = 0
        local = apply(inverse(pose), _with_occluded_side(points[pixels], camera_position))
        hull = ConvexHull(local, qhull_options="QJ")
        seen = apply(inverse(pose), points[pixels])
        length = float(KDTree(sdf.surface_points).query(seen)[0].max())
        tools.append(Tool(pixels, LinkSDF.from_triangles(sdf.link, local, hull.simplices), length))
    return tuple(tools)


def _is_carried(piece: Array, supports: Sequence[Support]) -> bool:
    if np.ptp(piece, axis=0).max() > _MAX_TOOL_LENGTH_M:
        return False
    return not any(
        support.above(piece, -_MIN_SUPPORT_CLEARANCE_M, _MIN_SUPPORT_CLEARANCE_M).any()
        for support in supports
    )


def _with_joined_pieces(
    pieces: dict[int, Array], labels: Array, size: Array, points: Array, supports: Sequence[Support]
) -> list[int]:
    """Return the labels of the pieces and of those that all but touch them, as holes cut a tool apart."""
    tree = KDTree(np.concatenate(list(pieces.values())))
    around = (labels > 0) & (
        (points > tree.mins - _MAX_PIECE_GAP_M) & (points < tree.maxes + _MAX_PIECE_GAP_M)
    ).all(axis=2)
    joined = np.isfinite(tree.query(points[around], distance_upper_bound=_MAX_PIECE_GAP_M)[0])
    others = set(np.unique(labels[around][joined]).tolist()) - set(pieces)
    carried = [
        label
        for label in others
        if size[label] < _MIN_CONTACT_PIXELS or _is_carried(points[labels == label], supports)
    ]
    return [*pieces, *carried]


def _stands_on_something(piece: Array, others: Array, supports: Sequence[Support]) -> bool:
    """Return whether the scene rises right under the piece: the hand can occlude a tall object's middle."""
    for support in supports:
        piece_local = apply(support.support_T_base, piece)
        bottom = piece_local[:, 2].min()
        if not 0 < bottom < _MAX_TOOL_LENGTH_M / 2:
            continue
        local = apply(support.support_T_base, others)
        low, high = piece_local[:, :2].min(axis=0) - 0.01, piece_local[:, :2].max(axis=0) + 0.01
        under = ((local[:, :2] > low) & (local[:, :2] < high)).all(axis=1)
        if (under & (local[:, 2] > 0.015) & (local[:, 2] < min(bottom, 0.05))).sum() >= _MIN_CONTACT_PIXELS:
            return True
    return False


def _with_occluded_side(seen: Array, camera_position: Array) -> Array:
    """Return the seen side and a copy half its width further from the camera, as for a round tool."""
    seen = seen[voxel_downsample(seen, 0.002)].astype(np.float64)
    centred = seen - seen.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    thickness = np.clip(np.ptp(centred @ axes[:, 1]) / 2, 0.003, 0.06)
    both_sides = np.concatenate([seen, seen + unit(seen - camera_position) * thickness])
    # Four more points give even a speck a volume.
    return np.concatenate([both_sides, seen[0] + 0.001 * np.eye(4, 3)])
