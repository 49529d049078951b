"""Checks the hand-eye calibration. Through a camera that has been knocked, the arm looks like an obstacle."""

from collections.abc import Iterator

import numpy as np

from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.core.findings import Finding, Severity
from kinema4d_ros.perception.calibration import MAX_RESIDUAL_M


def check_calibration(context: CheckContext) -> Iterator[Finding]:
    """Yield a finding unless depth shows the robot where the URDF, the joints and the extrinsics put it.

    Another camera is predicted for where one can be, so a fault here means that none is evidence.
    """
    if np.isnan(context.observation.depth).all():  # a later check says so, and a model can still draw frames
        return
    scene_map, (fault, offset) = context.scene.scene_map, context.calibration
    if fault := fault or scene_map.faults.get(scene_map.viewpoint, ""):
        yield Finding("bad_input", Severity.UNKNOWN, fault, value=offset or None, limit=MAX_RESIDUAL_M)
        for camera, other in scene_map.faults.items():
            if camera != scene_map.viewpoint:
                yield Finding("bad_input", Severity.UNKNOWN, f"Camera '{camera}': {other}")
