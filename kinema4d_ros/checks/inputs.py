"""Checks that the depth image has readings, and notes what it shows that the URDF lacks."""

from collections.abc import Iterator

import numpy as np

from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.core.findings import Finding, Severity, place

_MIN_READINGS_SHARE = 0.05


def check_inputs(context: CheckContext) -> Iterator[Finding]:
    """Yield a finding for nearly empty depth, and notes on the plan, a wrist camera and unmodelled tools."""
    robot, observation, scene = context.robot, context.observation, context.scene
    for note in context.plan.notes:
        yield Finding("not_checked", Severity.INFO, note)
    if (share := float(np.isfinite(observation.depth).mean())) < _MIN_READINGS_SHARE:
        message = f"Only {share:.0%} of the depth image has readings: check the camera and its range."
        yield Finding("bad_input", Severity.UNKNOWN, message, value=share, limit=_MIN_READINGS_SHARE)
    if (mount := observation.mount) and robot.kinematics.mount[robot.link_names.index(mount.link)]:
        message = f"The camera rides on {mount.link}; the prediction is seen from where it took the image."
        yield Finding("moving_camera", Severity.INFO, message, link=mount.link)
    for tool in scene.tools:
        link = robot.link_names[tool.sdf.link]
        yield Finding(
            "unmodelled_tool",
            Severity.INFO,
            f"Something that the URDF lacks sticks out {tool.length * 100:.0f} cm from {link}. "
            "It moves with that link and is checked, as far as the camera sees it.",
            link=link,
            position=place(scene.points[tool.pixels].mean(axis=0)),
            frame=robot.base_frame,
            value=tool.length,
        )
