"""The last step of a check: are the arm and what the camera sees still as they were when it began?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kinema4d_ros.checks.changes import check_changes
from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.admission import joint_gap
from kinema4d_ros.core.findings import Finding
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.messages.sensor_buffer import Snapshot
from kinema4d_ros.robot.model import Robot

_STILL = {"rad": 0.01, "m": 0.003}
_TRACKING = {"rad": 0.05, "m": 0.01}
_TRACK_SAMPLES = 5000


def continuous_joints(robot: Robot) -> tuple[str, ...]:
    """The names of the joints that turn without end."""
    return tuple(joint.name for joint in robot.kinematics.moving if joint.kind == "continuous")


def moved_joint(robot: Robot, before: Mapping[str, float], after: Mapping[str, float]) -> str:
    """The name of a joint that is not where it was, if there is one."""
    for joint in robot.kinematics.joints:
        gap = joint_gap(before[joint.name], after[joint.name], wraps=joint.kind == "continuous")
        if gap > _STILL[joint.unit]:
            return joint.name
    return ""


def confirmed(verdict: Verdict, swept: SweptVolume, then: Snapshot, now: Snapshot) -> Verdict:
    """A goal's verdict with what it holds for, and with a doubt if that is no longer so."""
    robot = swept.scene.robot
    if name := moved_joint(robot, then.current_joints, now.current_joints):
        message = f"{name} moved during the check: plan again from the current state."
        findings = [Finding("changed", blocking=False, message=message, joint=name)]
    else:
        findings = check_changes(swept, now.observation)
    joints = {name: then.current_joints[name] for name in robot.joint_names}
    return replace(verdict.with_findings(*findings), confirmed_stamp=now.observation.stamp, joints=joints)


def check_on_plan(swept: SweptVolume, current: Mapping[str, float]) -> list[Finding]:
    """A doubt if the joints, now at `current` (rad or m), have left a displayed plan.

    MoveIt displays a plan and runs it at once, so an arm that is on its way along the plan is no change.
    """
    joints, spline = swept.scene.robot.kinematics.joints, swept.spline
    if stale := [joint.name for joint in joints if joint.name not in current]:
        message = f"joint_states has no fresh position for {stale[0]}."
        return [Finding("bad_input", blocking=False, message=message, joint=stale[0])]
    track = spline.positions(np.linspace(0, spline.duration, _TRACK_SAMPLES))
    gaps = track - [current[joint.name] for joint in joints]
    wraps = [joint.kind == "continuous" for joint in joints]
    gaps = np.where(wraps, (gaps + np.pi) % (2 * np.pi) - np.pi, gaps)
    if (np.abs(gaps) <= [_TRACKING[joint.unit] for joint in joints]).all(axis=1).any():
        return []
    message = "The arm moved off the plan during the check: plan again from the current state."
    return [Finding("changed", blocking=False, message=message)]
