"""Checks, where contact is allowed, that a pushed object can give way and that it stays in view."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.checks.consequences import MIN_PUSH_M, events
from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.findings import Finding, Severity, place
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import FIXED
from kinema4d_ros.prediction.world_model import Outcome

_JAM_DISTANCE_M = 0.012  # from something fixed
_MAX_PASS_THROUGH_M = 0.02  # of the robot inside a predicted object
_MIN_PASS_THROUGH_SHARE = 0.5  # of the samples


def check_pushed_objects(context: CheckContext) -> Iterator[Finding]:
    """Yield findings for an object driven into something fixed, off the seen surface, or passed through."""
    swept, outcome, touched = context.swept_volume, context.outcome, context.touched_objects
    if not any(contact.is_allowed for contact in touched.values()):
        return
    for index, item in enumerate(outcome.objects):
        motions = outcome.motions[:, :, index]
        travel, happened = events(item, motions)
        if index not in touched and travel.max() <= MIN_PUSH_M:
            continue
        centres = apply(item.support.support_T_base @ motions, item.centre[None])[:, :, 0]
        lost = ~item.support.known[item.support.cells(centres)] & (travel > MIN_PUSH_M)
        lost &= ~happened["fall"][:, -1:]
        jammed = _against_fixed(swept, item, motions)
        faults = [
            (jammed, "contact", Severity.UNSAFE, "is pushed against something fixed"),
            (lost, "unobserved", Severity.UNKNOWN, "is pushed beyond the surface that the camera saw"),
        ]
        if index in touched:
            through = _passed_through(swept, item, outcome)
            if through.any(axis=1).mean() >= _MIN_PASS_THROUGH_SHARE:
                what = "does not give way to the robot in the prediction"
                faults.append((through, "untrusted_prediction", Severity.UNKNOWN, what))
        for when, kind, severity, what in faults:
            samples = when.any(axis=1)
            if samples.mean() >= context.settings.risk_threshold:
                time = float(np.median(outcome.times[when[samples].argmax(axis=1)]))
                yield Finding(
                    kind,
                    severity,
                    f"Loose object {index} {what} at {time:.2f} s.",
                    link=touched[index].link if index in touched else None,
                    object=index,
                    time=time,
                    position=place(item.centre),
                    frame=context.robot.base_frame,
                    probability=float(samples.mean()),
                )


def _against_fixed(swept: SweptVolume, item: LooseObject, motions: Array) -> Array:
    """Return whether the object has come up against a wall or a fixture, [S, T]."""
    points, instance_ids = swept.scene.obstacles
    walls = points[(instance_ids == FIXED) & (item.support.plane.height(points) > 0.025)]
    moved = apply(motions, item.outline)
    walls = walls[((walls > moved.min((0, 1, 2)) - 0.02) & (walls < moved.max((0, 1, 2)) + 0.02)).all(1)]
    if not len(walls):
        return np.zeros(motions.shape[:2], dtype=bool)
    gaps = KDTree(walls).query(moved, distance_upper_bound=0.05)[0]
    return np.asarray(((gaps < _JAM_DISTANCE_M) & (gaps < gaps[:, :1] - 0.003)).any(axis=2))


def _passed_through(swept: SweptVolume, item: LooseObject, outcome: Outcome) -> Array:
    """Return whether the robot is well inside the object, which no real push allows, [S, T]."""
    centre, radius = item.centre, item.radius
    allowed_depth = np.clip(-0.8 * item.distance(centre[None])[0], 0.005, _MAX_PASS_THROUGH_M)
    inverse_motions = inverse(outcome.motions[:, :, outcome.objects.index(item)])
    result = np.zeros(inverse_motions.shape[:2], dtype=bool)
    for step, poses in enumerate(swept.spline.link_poses(outcome.times)):
        surface_points = np.concatenate(
            [apply(poses[sdf.link], sdf.surface_points) for sdf in swept.scene.moving_sdfs]
        )
        centres = apply(inverse(inverse_motions[:, step]), centre[None])[:, 0]
        low, high = centres.min(0) - radius, centres.max(0) + radius
        surface_points = surface_points[((surface_points > low) & (surface_points < high)).all(axis=1)]
        inside = (
            item.distance(apply(inverse_motions[:, step], surface_points).reshape(-1, 3)) < -allowed_depth
        )
        result[:, step] = inside.reshape(len(inverse_motions), -1).any(axis=1)
    return result
