"""Velocities and accelerations from samples that may be noisy."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from kinema4d_ros.geometry.transforms import Array

MIN_SAMPLES = 9
_DEGREE, _MOST_PIECES = 5, 300
_STIFFNESSES = 10.0 ** np.arange(-9, 8, 0.25)


def smooth_curve(times: Array, values: Array) -> BSpline:
    """A quintic through `values` [T, J], as stiff for each column as cross-validation finds best.

    Exact samples are all but interpolated, and noisy ones smoothed.
    """
    pieces = min(max(int(0.8 * len(times)) - _DEGREE, 2), _MOST_PIECES)
    knots = times[0] + (times[-1] - times[0]) * np.arange(-_DEGREE, pieces + _DEGREE + 1) / pieces
    knots[[_DEGREE, -_DEGREE - 1]] = times[[0, -1]]
    basis = BSpline.design_matrix(times, knots, _DEGREE).toarray()
    roughness = np.diff(np.eye(basis.shape[1]), 4, axis=0)
    # In these modes, the fit and the penalty are both diagonal.
    fitted, modes = eigh(basis.T @ basis, basis.T @ basis + roughness.T @ roughness)
    fitted = np.clip(fitted, 0, 1)
    loads = (basis @ modes).T @ values
    best, least = np.zeros_like(loads), np.full(values.shape[1], np.inf)
    for stiffness in _STIFFNESSES:
        gain = 1 / (fitted + stiffness * (1 - fitted))
        coefficients = modes @ (gain[:, None] * loads)
        # Counting each degree of freedom 1.2 times keeps it from now and then chasing the noise.
        error = ((basis @ coefficients - values) ** 2).sum(axis=0) / (len(times) - 1.2 * gain @ fitted) ** 2
        best, least = np.where(error < least, coefficients, best), np.minimum(error, least)
    return BSpline(knots, best, _DEGREE)
