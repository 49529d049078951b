"""Does the robot enter space that the camera has not shown to be empty?"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import ConvexHull

from kinema4d_ros.geometry import Array, apply, inverse, thin
from kinema4d_ros.robot.model import distance_to
from kinema4d_ros.safety.findings import Finding, place
from kinema4d_ros.safety.sweep import Sweep
from kinema4d_ros.scene.camera import Camera

WORKSPACE_HEIGHT = 0.3  # m above a supporting surface
_SPACING = 0.015  # m between tested points, on the robot and along its path
_BEHIND = 0.015  # m past a measured surface; nearer is the contact check's to find
_WELL_OUT = 0.1  # m outside the view, and from where the robot stood
_OWN_SPACE = 0.015  # m around where the robot stood, and around an object that it touches
_FEWEST = 3


def check_unobserved(sweep: Sweep, contacts: Sequence[Finding]) -> list[Finding]:
    """The first entry into unseen space in the workspace, and the share of the sweep that was seen."""
    scene, camera = sweep.scene, sweep.scene.observation.camera
    optical_T_base = inverse(scene.observation.base_T_optical)
    entries: list[tuple[int, int, Array, bool]] = []
    total = seen = visible = doubtful = 0
    for link, samples, points in _swept_points(sweep):
        optical = apply(optical_T_base, points)
        row, column, in_view = camera.pixels(optical)
        hidden = in_view & (optical[:, 2] > scene.clear_depth[row, column] + _BEHIND)
        total, visible = total + len(points), visible + in_view.sum()
        seen += (in_view & ~hidden).sum()
        unseen = np.flatnonzero(hidden | (_outside_view(optical, camera) > _WELL_OUT))
        unseen = unseen[_in_workspace(sweep, points[unseen])]
        from_start = distance_to(scene.solids, scene.base_T_link, points[unseen])[0]
        unseen = unseen[from_start > np.where(hidden[unseen], _OWN_SPACE, _WELL_OUT)]
        for contact in contacts:
            if contact.object is not None and len(unseen):
                unseen = unseen[~_inside_object(sweep, contact.object, points[unseen])]
        if len(unseen):
            doubtful += len(unseen)
            entries.append((int(samples[unseen[0]]), link, points[unseen[0]], bool(hidden[unseen[0]])))

    findings, share = [], float(seen / total) if total else 1.0
    if doubtful >= _FEWEST:
        sample, link, point, hidden_there = min(entries, key=lambda entry: entry[0])
        name, time = scene.robot.link_names[link], float(sweep.times[sample])
        where = "hidden from the camera" if hidden_there else "well out of the camera's view"
        findings.append(
            Finding(
                *("unobserved", False, f"{name} enters space {where} at {time:.2f} s.", name),
                time=time,
                position=place(point),
                frame=scene.robot.base_frame,
                probability=1.0,
            )
        )
    elif total and not visible:
        message = (
            "None of the motion is in the camera's view: check the camera's pose, and that its frame "
            "is an optical one (z forward)."
        )
        findings.append(Finding("unobserved", False, message, value=0.0))
    if share < 1:
        message = f"The camera saw {np.floor(share * 100):.0f}% of the space that the robot sweeps."
        findings.append(Finding("not_checked", False, message, value=share))
    return findings


def _swept_points(sweep: Sweep) -> Iterator[tuple[int, Array, Array]]:
    """Batches of a link's surface points [N, 3] along its path, with their samples [N], in time order."""
    for solid in sweep.scene.moving_solids:
        poses = sweep.poses[:, solid.link]
        moves = np.linalg.norm(np.diff(apply(poses, solid.corners), axis=0), axis=2).max(axis=1)
        if moves.sum() < 1e-6:
            continue
        passed = np.flatnonzero(np.diff(np.cumsum(moves) // _SPACING, prepend=0)) + 1
        samples = np.union1d(passed, [len(poses) - 1])
        surface = solid.points[thin(solid.points, _SPACING)].astype(np.float32)
        for batch in np.array_split(samples, len(samples) // 128 + 1):
            points = apply(poses[batch].astype(np.float32), surface)
            yield solid.link, np.repeat(batch, len(surface)), points.reshape(-1, 3)


def _outside_view(optical: Array, camera: Camera) -> Array:
    """Distance (m) beyond the farthest side of the viewing pyramid; negative inside it."""
    sides = np.array(
        [
            [-camera.fx, 0, -camera.cx],
            [camera.fx, 0, camera.cx - camera.width],
            [0, -camera.fy, -camera.cy],
            [0, camera.fy, camera.cy - camera.height],
        ]
    )
    return np.asarray(((sides / np.linalg.norm(sides, axis=1, keepdims=True)) @ optical.T).max(axis=0))


def _in_workspace(sweep: Sweep, points: Array) -> Array:
    if (box := sweep.settings.workspace) is not None:
        return np.asarray(((points >= box[:3]) & (points <= box[3:])).all(axis=1))
    # With no surface to tell where things stand, they could be anywhere.
    inside = np.full(len(points), not sweep.scene.supports)
    for support in sweep.scene.supports:
        inside |= support.above(points, 0, WORKSPACE_HEIGHT)
    return inside


def _inside_object(sweep: Sweep, index: int, points: Array) -> Array:
    """The place of a touched object holds no surprise: it is the object."""
    item = sweep.scene.objects[index]
    faces = ConvexHull(item.completed(), qhull_options="QJ").equations
    local = apply(item.support.support_T_base, points)
    return np.asarray((local @ faces[:, :3].T + faces[:, 3]).max(axis=1) < _OWN_SPACE)
