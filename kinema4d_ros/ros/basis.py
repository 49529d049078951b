"""What a live check is told rather than measures, and whether that has changed by the time of its answer."""

import math
from dataclasses import dataclass, replace
from typing import Any

from kinema4d_ros.robot.planning_scene import PlanningScene
from kinema4d_ros.robot.trajectory import START_TOLERANCE
from kinema4d_ros.ros.parameters import Values
from kinema4d_ros.safety.findings import Finding


@dataclass(frozen=True)
class Basis:
    """The texts of the URDF and the SRDF, the planning scene and the parameters, at one moment."""

    description: str
    srdf: str
    planning: PlanningScene
    values: Values


def check_basis(then: Basis, now: Basis) -> list[Finding]:
    """A `changed` finding for each part that differs."""
    is_same = {
        "robot_description": then.description == now.description,
        "The SRDF": then.srdf == now.srdf,
        "The planning scene": _is_same_scene(then.planning, now.planning),
        "A parameter": _deciding(then.values) == _deciding(now.values),
    }
    return [
        Finding("changed", blocking=False, message=f"{part} changed during the check: send the plan again.")
        for part, same in is_same.items()
        if not same
    ]


def _deciding(values: Values) -> Values:
    """The parameters without those that cannot change a verdict."""
    return replace(values, cloud_stride=1, deadline=0.0, log_dir="", log_size_mb=0.0)


def _is_same_scene(one: PlanningScene, other: PlanningScene) -> bool:
    """A base that is placed by localisation never stands quite still, so its pose gets a tolerance."""
    if replace(one, placement=None) != replace(other, placement=None):
        return False
    if one.placement is None or other.placement is None or one.placement[0] != other.placement[0]:
        return one.placement == other.placement
    first, second = _base_transform(one), _base_transform(other)
    shift = math.hypot(*(first["translation"][axis] - second["translation"][axis] for axis in "xyz"))
    cosine = abs(sum(first["rotation"][axis] * second["rotation"][axis] for axis in "xyzw"))
    return first == second or max(shift, 2 * math.acos(min(cosine, 1.0))) <= START_TOLERANCE


def _base_transform(scene: PlanningScene) -> Any:
    """The robot's base in the planning frame, as the fields of a `geometry_msgs/Transform`."""
    state = PlanningScene(placement=scene.placement).to_mapping()["robot_state"]
    return state["multi_dof_joint_state"]["transforms"][0]
