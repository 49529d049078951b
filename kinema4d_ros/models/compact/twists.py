"""Twists [..., 6]: a shift (m), then a rotation vector (rad) about the body's own origin."""

import math

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.geometry.vectors import add, cross, dot, normalised, origin, part, put, rotate, row, scaled


def advanced(poses: Array, twists: Array) -> Array:
    """Poses [..., 4, 4] moved by twists."""
    result = np.array(poses, dtype=np.float64, order="C")
    _advance(result.reshape(-1, 4, 4), np.ascontiguousarray(twists, dtype=np.float64).reshape(-1, 6))
    return result


def twists_between(before: Array, after: Array) -> Array:
    """The twists with which `advanced` gets from `before` to `after` [..., 4, 4]."""
    flat = (np.ascontiguousarray(poses, dtype=np.float64).reshape(-1, 4, 4) for poses in (before, after))
    return _between(*flat).reshape(*before.shape[:-2], 6)


@kernel
def _advance(poses: Array, twists: Array) -> None:
    for index in range(len(poses)):
        rotate(poses[index], part(twists, index, 3))
        poses[index, :3, 3] += twists[index, :3]


@kernel
def _between(before: Array, after: Array) -> Array:
    twists = np.empty((len(before), 6))
    for index in range(len(before)):
        old, new = before[index].T, after[index].T
        sine, cosine = (0.0, 0.0, 0.0), -0.5
        for axis in range(3):
            sine = add(sine, cross(row(old, axis), row(new, axis)), 0.5)
            cosine += dot(row(old, axis), row(new, axis)) / 2
        put(twists, index, 0, add(origin(after[index]), origin(before[index]), -1.0))
        put(twists, index, 3, scaled(normalised(sine), math.atan2(math.sqrt(dot(sine, sine)), cosine)))
    return twists
