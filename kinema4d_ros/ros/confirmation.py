"""The last step of a goal's check: is everything still as it was when the check began?"""

import math
from collections.abc import Mapping
from dataclasses import replace

from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.planning_scene import PlanningScene
from kinema4d_ros.safety.changes import check_changes
from kinema4d_ros.safety.findings import Finding
from kinema4d_ros.safety.sweep import Sweep
from kinema4d_ros.safety.verdict import Verdict
from kinema4d_ros.wire.streams import Snapshot

_STILL = {"rad": 0.01, "m": 0.003}


def moved_joint(robot: Robot, before: Mapping[str, float], after: Mapping[str, float]) -> str:
    """The name of a joint that is not where it was, if there is one."""
    for joint in robot.kinematics.joints:
        if abs(math.remainder(after[joint.name] - before[joint.name], math.tau)) > _STILL[joint.unit]:
            return joint.name
    return ""


def confirmed(
    verdict: Verdict, sweep: Sweep, then: Snapshot, now: Snapshot, scenes: tuple[PlanningScene, PlanningScene]
) -> Verdict:
    """The verdict with what it holds for, and with a doubt if that is no longer so."""
    robot = sweep.scene.robot
    if name := moved_joint(robot, then.current_joints, now.current_joints):
        message = f"{name} moved during the check: plan again from the current state."
        findings = [Finding("changed", False, message, joint=name)]
    elif replace(scenes[0], placement=None) != replace(scenes[1], placement=None):
        findings = [
            Finding("changed", False, "The planning scene changed during the check: send the plan again.")
        ]
    else:
        findings = check_changes(sweep, now.observation)
    joints = {name: then.current_joints[name] for name in robot.joint_names}
    return replace(verdict.with_findings(*findings), confirmed_stamp=now.observation.stamp, joints=joints)
