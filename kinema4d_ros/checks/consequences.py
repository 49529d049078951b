"""Checks what the predicted outcome does to each loose object: push it, topple it, or drop it."""

from typing import Any

import numpy as np

from kinema4d_ros.checks.allowed_contact import handled_objects
from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.core.findings import Finding, Severity, place
from kinema4d_ros.geometry.transforms import Array, apply
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.prediction.world_model import TOPPLE_COSINE, Outcome
from kinema4d_ros.robot.model import distance_to

MIN_PUSH_M = 0.01
_FALLEN_HEIGHT_M = -0.04  # of the centre over the surface


def check_consequences(context: CheckContext) -> list[Finding]:
    """Return a finding for each thing that happens to an object in any sample.

    Without a measured contact the model can only be guessing at an object's hidden side, so what it
    predicts then makes the plan `unknown` and does not block.
    """
    settings, robot, outcome = context.settings, context.robot, context.outcome
    touched, handled = context.touched_objects, handled_objects(context.swept_volume)
    findings = []
    for index, item in enumerate(outcome.objects):
        travel, happened = events(item, outcome.motions[:, :, index])
        for kind, when in happened.items():
            samples = when.any(axis=1)
            if not samples.any():
                continue
            probability = float(samples.mean())
            likely = probability >= settings.risk_threshold
            time = float(np.median(outcome.times[when[samples].argmax(axis=1)]))
            distance = float(np.median(travel[samples, -1]))
            what = {"push": f"moves {distance * 100:.0f} cm", "topple": "topples", "fall": "falls off"}[kind]
            message = f"Loose object {index} {what} at {time:.2f} s ({probability:.0%} of the samples)."
            details: dict[str, Any] = {
                "link": touched[index].link if index in touched else _nearest_link(context, item, time),
                "object": index,
                "time": time,
                "position": place(item.centre),
                "frame": robot.base_frame,
                "probability": probability,
            }
            blocking = (touched or index in handled) and likely and kind != "push"
            severity = Severity.UNSAFE if blocking else Severity.INFO
            findings.append(Finding(kind, severity, message, value=distance, **details))
            if kind == "push" and touched and index not in touched:
                findings += _knock_findings(outcome, index, details)
            if kind == "push" and likely and not touched and index not in handled:
                message = f"The robot may meet the hidden side of loose object {index} at {time:.2f} s."
                findings.append(Finding("unobserved", Severity.UNKNOWN, message, **details))
    return findings


def events(item: LooseObject, motions: Array) -> tuple[Array, dict[str, Array]]:
    """Return its points' mean travel (m), and whether each event has happened, for motions [..., T, 4, 4]."""
    support = item.support
    local = support.support_T_base @ motions @ support.base_T_support
    points = apply(item.form.pose, item.form.points[1::4])
    travel = np.linalg.norm(apply(local, points) - points, axis=-1).mean(axis=-1)
    centre = apply(support.support_T_base, item.centre[None])
    centres = apply(local, centre)[..., 0, :]
    fallen = centres[..., 2] < _FALLEN_HEIGHT_M
    toppled = local[..., 2, 2] < TOPPLE_COSINE
    if (axis := _rolling_axis(item)) is not None:
        toppled = np.abs(local[..., 2, :3] @ axis) > TOPPLE_COSINE
    # Tumbling over the edge is the fall, not a topple.
    toppled &= ((support.edge[support.cells(centres)] > 0) & ~fallen) | ~fallen.any(axis=-1, keepdims=True)
    return travel, {"push": travel > MIN_PUSH_M, "topple": toppled, "fall": fallen}


def _knock_findings(outcome: Outcome, index: int, details: dict[str, Any]) -> list[Finding]:
    """Return a finding that names the moving object nearest to this one, which the robot does not touch."""
    gaps = {}
    for other, item in enumerate(outcome.objects):
        path = apply(outcome.motions[:, :, other], item.centre[None])[:, :, 0]
        if other != index and np.linalg.norm(path - item.centre, axis=2).max() > MIN_PUSH_M:
            gaps[other] = np.linalg.norm(path - outcome.objects[index].centre, axis=2).min()
    if not gaps:
        return []
    message = f"Loose object {min(gaps, key=gaps.__getitem__)} knocks into loose object {index}."
    return [Finding("knock", Severity.INFO, message, **details)]


def _rolling_axis(item: LooseObject) -> Array | None:
    """Return the long axis of something that lies on its side; turning about that is no topple."""
    pose, sides = item.form.pose, np.ptp(item.form.points, axis=0)
    if pose[2, 2] < 0.5:
        return pose[:3, 2]
    length, width, height = sides[:2].max(), sides[:2].min(), sides[2]
    is_bar = length > 1.5 * max(width, height) and 0.6 < width / height < 1.6
    return pose[:3, sides[:2].argmax()] if is_bar else None


def _nearest_link(context: CheckContext, item: LooseObject, time: float) -> str:
    poses = context.spline.link_poses(np.array([time]))[0]
    link = distance_to(context.scene.moving_sdfs, poses, item.centre[None])[1][0]
    return str(context.robot.link_names[link])
