"""Reads MoveIt's `joint_limits.yaml`, which narrows the URDF's position and velocity limits."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.robot.description import Description, Joint

JointLimits = Mapping[str, Mapping[str, Any]]
"""Maps each joint's name to its entry under `joint_limits`."""


def find_joint_limits(document: Mapping[str, Any]) -> JointLimits:
    """Return the `joint_limits` of MoveIt's file, or of a node's parameter file, which nests them."""
    pending = [document]
    for fields in pending:
        if "joint_limits" in fields:
            return {str(name): dict(entry) for name, entry in (fields["joint_limits"] or {}).items()}
        pending += [value for value in fields.values() if isinstance(value, Mapping)]
    raise InputError("It has no `joint_limits`: give MoveIt's file of that name.")


def narrowed(description: Description, limits: JointLimits) -> Description:
    """Return the description with each joint limited by the tighter of its own limits and these."""
    names = {joint.name for joint in description.joints}
    unknown = [name for name in limits if name not in names]
    unlisted = [
        joint.name
        for joint in description.joints
        if joint.kind != "fixed" and not joint.mimic and joint.name not in limits
    ]
    # Entries for a gripper that is not fitted are harmless, but a misspelt one would leave its joint free.
    if unknown and unlisted:
        raise InputError(
            f"joint_limits names '{unknown[0]}', which the URDF lacks, and leaves out '{unlisted[0]}': "
            "correct the name, or remove the entry."
        )
    joints = tuple(_narrowed(joint, limits.get(joint.name, {})) for joint in description.joints)
    return replace(description, joints=joints)


def _narrowed(joint: Joint, entry: Mapping[str, Any]) -> Joint:
    def number(key: str, default: float) -> float:
        value = entry.get(key, default)
        with suppress(TypeError, ValueError):
            if not isinstance(value, bool) and not math.isnan(float(value)):
                return float(value)
        raise InputError(f"joint_limits gives {joint.name} the {key} {value!r}: give a number.")

    # MoveIt takes positions whatever `has_position_limits` says, and a speed only with its flag.
    lower = max(joint.lower, number("min_position", -math.inf))
    upper = min(joint.upper, number("max_position", math.inf))
    velocity = number("max_velocity", math.inf) if entry.get("has_velocity_limits") else math.inf
    if lower > upper or velocity <= 0:
        raise InputError(f"joint_limits leaves {joint.name} no position or no speed: correct its entry.")
    return replace(joint, lower=lower, upper=upper, velocity=min(joint.velocity, velocity))
