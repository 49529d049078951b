"""Can the motors deliver the plan? By inverse dynamics, with what is held and without friction."""

import numpy as np

from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.findings import Finding


def check_efforts(swept: SweptVolume) -> list[Finding]:
    """One finding per joint whose effort limit is passed, at its worst."""
    robot, spline = swept.scene.robot, swept.spline
    kinematics, inertials = robot.kinematics, robot.description.inertials
    weighed = {
        kinematics.mount[robot.link_names.index(link)] for link in inertials if inertials[link].mass > 0
    }
    lacking = [
        robot.link_names[link] for link in robot.link_meshes if kinematics.mount[link] not in weighed | {0}
    ]
    lacking += [joint.name for joint in kinematics.joints if np.isinf(joint.effort)]
    findings = []
    if lacking:
        message = (
            f"Efforts are not fully checked: the URDF lacks inertia or a limit for {', '.join(lacking)}."
        )
        findings.append(Finding("not_checked", False, message))
    # A cubic's acceleration peaks at a segment's ends, so both sides of each knot are sampled.
    times = np.union1d(swept.times[::2], np.concatenate([spline.knot_times, spline.knot_times[1:] - 1e-6]))
    states = spline.positions(times), spline.velocities(times), spline.accelerations(times)
    efforts = np.abs(kinematics.efforts(*states, swept.scene.up))
    for joint, effort in zip(kinematics.joints, efforts.T, strict=True):
        if (value := float(effort.max())) > joint.effort:
            time, unit = float(times[effort.argmax()]), "N" if joint.kind == "prismatic" else "N m"
            message = f"{joint.name} needs {value:.1f} {unit} at {time:.2f} s; limit {joint.effort:.1f}."
            findings.append(
                Finding(
                    "effort_limit",
                    True,
                    message,
                    joint.child,
                    joint.name,
                    time=time,
                    value=value,
                    limit=joint.effort,
                )
            )
    return findings
