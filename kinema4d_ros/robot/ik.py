"""Solves inverse kinematics (IK) by damped least squares."""

import numpy as np
import pinocchio

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.robot.kinematics import Kinematics

_MAX_ITERATIONS = 80
_POSE_TOLERANCE = 2e-4  # m or rad, on each axis
_DAMPING = 1e-4
_MAX_JOINT_STEP = 0.3  # rad or m


def solve_ik(kinematics: Kinematics, link: int, base_T_goal: Array, seed: Array) -> Array | None:
    """Return joint positions near `seed`, within limits, that put `link` at the goal; None if IK fails."""
    lower = np.array([joint.lower for joint in kinematics.joints])
    upper = np.array([joint.upper for joint in kinematics.joints])
    positions = seed.copy()
    for _ in range(_MAX_ITERATIONS):
        pose, jacobian = kinematics.pose_and_jacobian(positions, link)
        rotation_error = pinocchio.log3(base_T_goal[:3, :3] @ pose[:3, :3].T)
        error = np.concatenate([base_T_goal[:3, 3] - pose[:3, 3], rotation_error])
        if np.abs(error).max() < _POSE_TOLERANCE:
            return positions
        step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _DAMPING * np.eye(6), error)
        positions = np.clip(positions + step / max(1.0, np.abs(step).max() / _MAX_JOINT_STEP), lower, upper)
    return None
