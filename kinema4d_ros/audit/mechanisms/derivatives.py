"""Fits a smoothing spline to samples that may be noisy, for their velocities and accelerations."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from kinema4d_ros.geometry.transforms import Array

MIN_SAMPLES = 9
_DEGREE = 5
_MAX_SEGMENTS = 300
_PENALTY_WEIGHTS = 10.0 ** np.arange(-9, 8, 0.25)


def fit_smoothing_spline(times: Array, values: Array) -> BSpline:
    """Return a quintic smoothing spline (a P-spline) of `values` [T, J].

    Generalised cross-validation chooses each column's roughness penalty, so exact samples are all but
    interpolated, and noisy ones smoothed.
    """
    segments = min(max(int(0.8 * len(times)) - _DEGREE, 2), _MAX_SEGMENTS)
    knots = times[0] + (times[-1] - times[0]) * np.arange(-_DEGREE, segments + _DEGREE + 1) / segments
    knots[[_DEGREE, -_DEGREE - 1]] = times[[0, -1]]
    basis = BSpline.design_matrix(times, knots, _DEGREE).toarray()
    roughness = np.diff(np.eye(basis.shape[1]), 4, axis=0)
    # In these modes, the fit and the penalty are both diagonal.
    eigenvalues, modes = eigh(basis.T @ basis, basis.T @ basis + roughness.T @ roughness)
    eigenvalues = np.clip(eigenvalues, 0, 1)
    projections = (basis @ modes).T @ values
    best, best_error = np.zeros_like(projections), np.full(values.shape[1], np.inf)
    for penalty_weight in _PENALTY_WEIGHTS:
        gain = 1 / (eigenvalues + penalty_weight * (1 - eigenvalues))
        coefficients = modes @ (gain[:, None] * projections)
        # Counting each degree of freedom 1.2 times guards against occasional overfitting.
        error = ((basis @ coefficients - values) ** 2).sum(axis=0) / (
            len(times) - 1.2 * gain @ eigenvalues
        ) ** 2
        best, best_error = np.where(error < best_error, coefficients, best), np.minimum(error, best_error)
    return BSpline(knots, best, _DEGREE)
