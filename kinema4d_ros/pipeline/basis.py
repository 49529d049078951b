"""Binds a live verdict to what it was told rather than measured, by comparing that before and after."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.findings import Finding, Severity
from kinema4d_ros.core.plan import START_TOLERANCE
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.settings import Settings
from kinema4d_ros.robot.joint_limits import JointLimits


@dataclass(frozen=True)
class Basis:
    """Holds the texts of the URDF and the SRDF, MoveIt's limits and scene, and the settings, at one moment.

    `parameters` is anything else that could change a verdict.
    """

    description: str
    srdf: str
    joint_limits: JointLimits
    planning: PlanningScene
    settings: Settings
    parameters: object = None


def check_basis(then: Basis, now: Basis) -> list[Finding]:
    """Return a `changed` finding for each part that differs."""
    is_same = {
        "robot_description": then.description == now.description,
        "The SRDF": then.srdf == now.srdf,
        "A joint limit": then.joint_limits == now.joint_limits,
        "The planning scene": _is_same_scene(then.planning, now.planning),
        "A parameter": (then.settings, then.parameters) == (now.settings, now.parameters),
    }
    return [
        Finding("changed", Severity.UNKNOWN, f"{part} changed during the check: send the plan again.")
        for part, same in is_same.items()
        if not same
    ]


def _is_same_scene(one: PlanningScene, other: PlanningScene) -> bool:
    """A base that is placed by localisation never stands quite still, so its pose gets a tolerance."""
    if replace(one, placement=None) != replace(other, placement=None):
        return False
    if one.placement is None or other.placement is None or one.placement[0] != other.placement[0]:
        return one.placement == other.placement
    first, second = one.placement[1], other.placement[1]
    shift = np.linalg.norm(np.subtract(first.position, second.position))
    turn = Rotation.from_quat(first.orientation).inv() * Rotation.from_quat(second.orientation)
    return bool(max(shift, turn.magnitude()) <= START_TOLERANCE)
