"""Inverse kinematics by damped least squares."""

import numpy as np
import pinocchio

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.robot.kinematics import Kinematics


def reach(kinematics: Kinematics, link: int, base_T_goal: Array, seed: Array) -> Array | None:
    """Positions near `seed`, within limits, that put `link` at the goal; None if none is found."""
    lower = np.array([joint.lower for joint in kinematics.joints])
    upper = np.array([joint.upper for joint in kinematics.joints])
    positions = seed.copy()
    for _ in range(80):
        pose, jacobian = kinematics.pose_and_jacobian(positions, link)
        turn = pinocchio.log3(base_T_goal[:3, :3] @ pose[:3, :3].T)
        error = np.concatenate([base_T_goal[:3, 3] - pose[:3, 3], turn])
        if np.abs(error).max() < 2e-4:
            return positions
        step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 1e-4 * np.eye(6), error)
        positions = np.clip(positions + step / max(1.0, np.abs(step).max() / 0.3), lower, upper)
    return None
