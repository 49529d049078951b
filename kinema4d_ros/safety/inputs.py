"""Can the observation be believed, and what does it show that the URDF lacks?"""

import numpy as np

from kinema4d_ros.robot.trajectory import Plan
from kinema4d_ros.safety.findings import Finding, place
from kinema4d_ros.safety.sweep import Sweep

_FEWEST_READINGS = 0.05
_SEEN_THROUGH = 0.05  # m behind the modelled robot


def check_inputs(sweep: Sweep, plan: Plan) -> list[Finding]:
    """Doubts about the depth and the calibration, and notes on what the URDF lacks."""
    scene, findings = sweep.scene, [Finding("not_checked", False, note) for note in plan.notes]
    depth, robot = scene.observation.depth, scene.robot
    if (share := float(np.isfinite(depth).mean())) < _FEWEST_READINGS:
        message = f"Only {share:.0%} of the depth image has readings: check the camera and its range."
        findings.append(Finding("bad_input", False, message, value=share, limit=_FEWEST_READINGS))
    behind = (depth - scene.drawn.depth)[scene.drawn.mask]
    behind = behind[behind > -_SEEN_THROUGH]
    if len(behind) > 100 and (gap := float(np.median(behind))) > _SEEN_THROUGH:
        message = (
            f"The camera sees {gap:.2f} m past where the robot should be: check the camera's pose, "
            "the joint states and the depth's unit."
        )
        findings.append(Finding("bad_input", False, message, value=gap, limit=_SEEN_THROUGH))
    if shapeless := [body.name for body in sweep.planning.held if not body.has_shapes]:
        message = (
            f"The robot holds {', '.join(shapeless)}, whose shape is not given: attach it with its shapes."
        )
        findings.append(Finding("bad_input", False, message))
    for tool in scene.tools:
        link = robot.link_names[tool.solid.link]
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
