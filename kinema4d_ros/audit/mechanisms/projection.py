"""Projects predicted points onto a mechanism, by finding the joint positions that come nearest to them."""

import numpy as np

from kinema4d_ros.audit.mechanisms.mechanism import Markers, Mechanism
from kinema4d_ros.geometry.transforms import Array

_CLOSURE_WEIGHT = 300.0  # how much more a loop's gap counts than a point's
_GOOD_FIT_RMS_M = 0.003  # a first frame that fits this well needs no restart
_MAX_RESTARTS = 24
_PLAN_PRIOR_M_PER_RAD = 0.02  # a point's error that costs as much as a radian from the plan


def project(mechanism: Mechanism, markers: Markers, points: Array) -> Array:
    """Return the positions [T, J] that best fit points [T, N, 3], by Gauss-Newton.

    The first frame gets random restarts. Each later one starts from the one before, so angles do not wrap.
    """
    rng, joints = np.random.default_rng(0), mechanism.kinematics.joints
    low, high = np.array([(max(joint.lower, -np.pi), min(joint.upper, np.pi)) for joint in joints]).T
    best, best_error = _gauss_newton(mechanism, markers, points[0], mechanism.initial)
    for _ in range(_MAX_RESTARTS):
        if best_error < _GOOD_FIT_RMS_M:
            break
        found, error = _gauss_newton(mechanism, markers, points[0], low + (high - low) * rng.random(len(low)))
        if error < 0.8 * best_error:
            best, best_error = found, error
    path = [best]
    for frame in points[1:]:
        path.append(_gauss_newton(mechanism, markers, frame, path[-1])[0])
    return np.array(path)


def project_near(mechanism: Mechanism, markers: Markers, points: Array, planned: Array) -> Array:
    """Do as `project` does, for a tree whose points are noisy and near the `planned` positions [T, J]."""
    path = planned.copy()
    for positions, plan, frame in zip(path, planned, points, strict=True):
        jacobian = mechanism.place_with_jacobian(plan, markers)[1]
        inverse_hessian = np.linalg.inv(jacobian.T @ jacobian + _PLAN_PRIOR_M_PER_RAD**2 * np.eye(len(plan)))
        for _ in range(3):
            residuals = (frame - mechanism.place(positions, markers)).ravel()
            positions += inverse_hessian @ (
                jacobian.T @ residuals + _PLAN_PRIOR_M_PER_RAD**2 * (plan - positions)
            )
    return path


def shown_joints(mechanism: Mechanism, markers: Markers, positions: Array) -> Array:
    """Return which joints [J] are observable from the markers, at positions [J]."""
    jacobians = np.vstack(
        [mechanism.place_with_jacobian(positions, markers)[1], mechanism.closure(positions)[1]]
    )
    _, singular_values, directions = np.linalg.svd(jacobians.T @ jacobians)
    return np.asarray(np.linalg.norm(directions[singular_values < 1e-12], axis=0) < 0.01)


def _gauss_newton(
    mechanism: Mechanism, markers: Markers, points: Array, positions: Array
) -> tuple[Array, float]:
    """Return the fitted positions and their RMS gap (m). Steps are too short to leap to another branch."""
    for _ in range(60):
        placed, jacobian = mechanism.place_with_jacobian(positions, markers)
        gap, gap_jacobian = mechanism.closure(positions)
        residuals = np.concatenate([points.ravel() - placed, -_CLOSURE_WEIGHT * gap])
        step = np.linalg.lstsq(np.vstack([jacobian, _CLOSURE_WEIGHT * gap_jacobian]), residuals, rcond=1e-9)[
            0
        ]
        positions = positions + step / max(1.0, np.abs(step).max() / 0.5)
        if np.abs(step).max() < 1e-7:
            break
    return positions, float(np.sqrt(residuals @ residuals / len(points)))
