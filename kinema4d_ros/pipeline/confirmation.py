"""Confirms a live verdict: the arm and what the camera sees must still be as they were when it began."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kinema4d_ros.checks.changes import check_changes
from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.checks.start import check_base
from kinema4d_ros.core.admission import joint_gap
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.findings import Finding, Severity
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.messages.sensor_buffer import Snapshot
from kinema4d_ros.pipeline.clock import Clock
from kinema4d_ros.pipeline.live_cell import LiveCell
from kinema4d_ros.prediction.world_model import ProgressCallback
from kinema4d_ros.robot.model import Robot

_STILL_TOLERANCE = {"rad": 0.01, "m": 0.003}
_TRACKING_TOLERANCE = {"rad": 0.05, "m": 0.01}
_TRACK_SAMPLES = 5000
_POLL_PERIOD_S = 0.005


def moved_joint(robot: Robot, before: Mapping[str, float], after: Mapping[str, float]) -> str:
    """Return the name of a joint that is not where it was, if there is one."""
    for joint in robot.kinematics.joints:
        gap = joint_gap(before[joint.name], after[joint.name], wraps=joint.kind == "continuous")
        if gap > _STILL_TOLERANCE[joint.unit]:
            return joint.name
    return ""


def confirm(
    verdict: Verdict,
    context: CheckContext,
    checked: Snapshot,
    cell: LiveCell,
    clock: Clock,
    seconds: float,
    on_stage: ProgressCallback,
) -> Verdict:
    """Return a goal's verdict, held against joints and depth that are measured within the next `seconds`."""
    began, robot = clock.now(), context.robot
    try:
        later = _later_snapshot(cell, clock, seconds, on_stage)
    except InputError as error:
        return verdict.with_findings(Finding("bad_input", Severity.UNKNOWN, str(error)))
    if name := moved_joint(robot, checked.current_joints, later.current_joints):
        message = f"{name} moved during the check: plan again from the current state."
        findings = [Finding("changed", Severity.UNKNOWN, message, joint=name)]
    else:
        findings = check_changes(context.swept_volume, later.observation)
    spent = clock.now() - began
    return replace(
        verdict.with_findings(*findings, *check_base(later.base_moved)),
        confirmed_stamp=later.observation.stamp,
        joints={name: checked.current_joints[name] for name in robot.joint_names},
        timings={**verdict.timings, "confirming": spent, "total": verdict.timings["total"] + spent},
    )


def _later_snapshot(cell: LiveCell, clock: Clock, seconds: float, on_stage: ProgressCallback) -> Snapshot:
    """Wait for a snapshot whose image was measured after this moment."""
    # A camera's clock may run ahead, and then its newest stamp says more.
    after, until = max(cell.sensor_time(), cell.newest_stamp() + 1), clock.now() + seconds

    def later() -> Snapshot:
        on_stage("confirming")
        snapshot = cell.snapshot()[1]
        if snapshot.stamp < after:
            raise InputError("No new depth came to confirm the verdict: check the camera and the clocks.")
        if cell.taken_at(snapshot.stamp) < after:
            raise InputError("The camera only repeats an old depth image: restart its driver.")
        return snapshot

    while cell.newest_stamp() < after and clock.now() < until:
        on_stage("confirming")
        clock.sleep(_POLL_PERIOD_S)
    return clock.retry(later, until - clock.now())


def check_on_plan(context: CheckContext, current: Mapping[str, float]) -> list[Finding]:
    """Return a finding if the joints, now at `current` (rad or m), have left a displayed plan.

    MoveIt displays a plan and runs it at once, so an arm that is on its way along the plan is no change.
    """
    joints, spline = context.robot.kinematics.joints, context.spline
    if stale := [joint.name for joint in joints if joint.name not in current]:
        message = f"joint_states has no fresh position for {stale[0]}."
        return [Finding("bad_input", Severity.UNKNOWN, message, joint=stale[0])]
    track = spline.positions(np.linspace(0, spline.duration, _TRACK_SAMPLES))
    gaps = track - [current[joint.name] for joint in joints]
    wraps = [joint.kind == "continuous" for joint in joints]
    gaps = np.where(wraps, (gaps + np.pi) % (2 * np.pi) - np.pi, gaps)
    if (np.abs(gaps) <= [_TRACKING_TOLERANCE[joint.unit] for joint in joints]).all(axis=1).any():
        return []
    message = "The arm moved off the plan during the check: plan again from the current state."
    return [Finding("changed", Severity.UNKNOWN, message)]
