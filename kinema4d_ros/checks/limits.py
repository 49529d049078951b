"""Does the plan keep to the position and velocity limits of the URDF and of MoveIt?"""

import numpy as np

from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.findings import Finding

_POSITION_SLACK = 0.002  # rad or m
_VELOCITY_SLACK = 1.05  # a spline through a plan at full speed overshoots a little


def check_limits(swept: SweptVolume) -> list[Finding]:
    """One finding per joint and kind, at its worst. A joint that starts outside may come back."""
    times = np.union1d(swept.times, (swept.times[1:] + swept.times[:-1]) / 2)
    positions, speeds = swept.spline.positions(times), np.abs(swept.spline.velocities(times))
    findings, unlimited = [], []
    for joint, position, speed in zip(
        swept.scene.robot.kinematics.joints, positions.T, speeds.T, strict=True
    ):
        allowed = np.clip(position, min(joint.lower, position[0]), max(joint.upper, position[0]))
        farthest, fastest = int(np.abs(position - allowed).argmax()), int(speed.argmax())
        breaches = []
        if abs(position[farthest] - allowed[farthest]) > _POSITION_SLACK:
            bound = joint.upper if position[farthest] > joint.upper else joint.lower
            breaches.append(("position_limit", farthest, position[farthest], bound, joint.unit))
        if speed[fastest] > _VELOCITY_SLACK * joint.velocity:
            breaches.append(("velocity_limit", fastest, speed[fastest], joint.velocity, f"{joint.unit}/s"))
        for kind, at, value, limit, unit in breaches:
            message = f"{joint.name} reaches {value:.3f} {unit} at {times[at]:.2f} s; limit {limit:.3f}."
            findings.append(
                Finding(
                    *(kind, True, message, joint.child, joint.name),
                    time=float(times[at]),
                    value=float(value),
                    limit=limit,
                )
            )
        if np.isinf(joint.velocity) or (np.isinf(joint.upper) and joint.kind != "continuous"):
            unlimited.append(joint.name)
    if unlimited:
        findings.append(Finding("not_checked", False, f"The URDF lacks limits for {', '.join(unlimited)}."))
    if any(entry.get("has_acceleration_limits") for entry in swept.scene.robot.joint_limits.values()):
        message = "The accelerations in joint_limits are not checked; efforts are."
        findings.append(Finding("not_checked", False, message))
    return findings
