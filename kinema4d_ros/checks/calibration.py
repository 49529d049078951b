"""Checks the hand-eye calibration. Through a camera that has been knocked, the arm looks like an obstacle."""

from collections.abc import Iterator

from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.core.findings import Finding, Severity
from kinema4d_ros.perception.calibration import MAX_RESIDUAL_M, calibration_fault, depth_residual


def check_calibration(context: CheckContext) -> Iterator[Finding]:
    """Yield a finding unless depth shows the robot where the URDF, the joints and the extrinsics put it."""
    inputs = context.robot, context.observation, context.scene.rendered
    if fault := calibration_fault(*inputs):
        measured = depth_residual(*inputs)
        residual = measured.residual if measured else None
        yield Finding("bad_input", Severity.UNKNOWN, fault, value=residual, limit=MAX_RESIDUAL_M)
