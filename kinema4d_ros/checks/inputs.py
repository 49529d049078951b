"""Can the observation be believed, and what does it show that the URDF lacks?"""

import numpy as np

from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.findings import Finding, place
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.perception.calibration import LARGEST_RESIDUAL, calibration_fault, depth_residual
from kinema4d_ros.perception.scene import Scene

_FEWEST_READINGS = 0.05


def check_calibration(scene: Scene) -> list[Finding]:
    """A doubt if depth does not show the robot where the URDF, the joints and the camera's pose put it."""
    if not (fault := calibration_fault(scene.robot, scene.observation, scene.rendered)):
        return []
    found = depth_residual(scene.robot, scene.observation, scene.rendered)
    return [
        Finding("bad_input", False, fault, value=found.residual if found else None, limit=LARGEST_RESIDUAL)
    ]


def check_inputs(swept: SweptVolume, plan: Plan) -> list[Finding]:
    """Doubts about the depth, and notes on the camera and on what the URDF lacks."""
    scene, findings = swept.scene, [Finding("not_checked", False, note) for note in plan.notes]
    depth, robot = scene.observation.depth, scene.robot
    if (share := float(np.isfinite(depth).mean())) < _FEWEST_READINGS:
        message = f"Only {share:.0%} of the depth image has readings: check the camera and its range."
        findings.append(Finding("bad_input", False, message, value=share, limit=_FEWEST_READINGS))
    if (mount := scene.observation.mount) and robot.kinematics.mount[robot.link_names.index(mount.link)]:
        message = f"The camera rides on {mount.link}; the prediction is seen from where it took the image."
        findings.append(Finding("moving_camera", False, message, mount.link))
    for tool in scene.tools:
        link = robot.link_names[tool.sdf.link]
        message = (
            f"Something that the URDF lacks sticks out {tool.length * 100:.0f} cm from {link}. "
            "It moves with that link and is checked, as far as the camera sees it."
        )
        middle = place(scene.points[tool.pixels].mean(axis=0))
        findings.append(
            Finding(
                *("unmodelled_tool", False, message, link),
                position=middle,
                frame=robot.base_frame,
                value=tool.length,
            )
        )
    return findings
