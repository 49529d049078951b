"""Projects predicted points onto a mechanism: the joint positions that come nearest to them."""

import numpy as np

from kinema4d_ros.audit.mechanisms.mechanism import Markers, Mechanism
from kinema4d_ros.geometry.transforms import Array

_CLOSED = 300.0  # how much more a loop's gap counts than a point's
_GOOD_START = 0.003  # m
_STARTS = 24
_TO_PLAN = 0.02  # m of a point that count as much as a radian from the plan


def project(mechanism: Mechanism, markers: Markers, points: Array) -> Array:
    """Positions [T, J] for points [T, N, 3]. Each frame starts from those before, so angles do not wrap."""
    rng, joints = np.random.default_rng(0), mechanism.kinematics.joints
    low, high = np.array([(max(joint.lower, -np.pi), min(joint.upper, np.pi)) for joint in joints]).T
    best, least = _fit(mechanism, markers, points[0], mechanism.initial)
    for _ in range(_STARTS):
        if least < _GOOD_START:
            break
        found, error = _fit(mechanism, markers, points[0], low + (high - low) * rng.random(len(low)))
        if error < 0.8 * least:
            best, least = found, error
    path = [best]
    for frame in points[1:]:
        path.append(_fit(mechanism, markers, frame, path[-1])[0])
    return np.array(path)


def project_near(mechanism: Mechanism, markers: Markers, points: Array, planned: Array) -> Array:
    """The same for a tree whose points are noisy and close to the `planned` positions [T, J]."""
    path = planned.copy()
    for positions, plan, frame in zip(path, planned, points, strict=True):
        slope = mechanism.place_with_jacobian(plan, markers)[1]
        solve = np.linalg.inv(slope.T @ slope + _TO_PLAN**2 * np.eye(len(plan)))
        for _ in range(3):
            misses = (frame - mechanism.place(positions, markers)).ravel()
            positions += solve @ (slope.T @ misses + _TO_PLAN**2 * (plan - positions))
    return path


def shown_joints(mechanism: Mechanism, markers: Markers, positions: Array) -> Array:
    """Which joints [J] the points tell, at positions [J]."""
    slopes = np.vstack(
        [mechanism.place_with_jacobian(positions, markers)[1], mechanism.closure(positions)[1]]
    )
    _, sizes, ways = np.linalg.svd(slopes.T @ slopes)
    return np.asarray(np.linalg.norm(ways[sizes < 1e-12], axis=0) < 0.01)


def _fit(mechanism: Mechanism, markers: Markers, points: Array, positions: Array) -> tuple[Array, float]:
    """Gauss-Newton, with steps short enough not to leap to another branch. Also gives the RMS gap (m)."""
    for _ in range(60):
        (placed, slope), (gap, gap_slope) = (
            mechanism.place_with_jacobian(positions, markers),
            mechanism.closure(positions),
        )
        misses = np.concatenate([points.ravel() - placed, -_CLOSED * gap])
        step = np.linalg.lstsq(np.vstack([slope, _CLOSED * gap_slope]), misses, rcond=1e-9)[0]
        positions = positions + step / max(1.0, np.abs(step).max() / 0.5)
        if np.abs(step).max() < 1e-7:
            break
    return positions, float(np.sqrt(misses @ misses / len(points)))
