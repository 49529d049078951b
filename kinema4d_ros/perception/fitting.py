"""Fits a shape primitive to the visible side of an object, by Levenberg-Marquardt under a Cauchy loss."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array, transform
from kinema4d_ros.perception.forms import (
    BOTTOM,
    HALF_X,
    HALF_Y,
    NECK,
    SHOULDER,
    TOP,
    Form,
    Sizes,
    form_distance,
)

# What is fitted, all in metres: the middle, a turn measured _ARM away, half the width and depth, the
# length of the body and of the neck, the neck's radius, and how much narrower the bottom is.
_X, _Y, _TURN, _WIDE, _DEEP, _BODY, _NECK_LENGTH, _NECK, _FLARE = range(9)
_ARM = 0.05  # m
_MOST_POINTS = 240
_NOISE = 0.003  # m; residuals beyond it count less and less
_SMALLEST = 0.005  # m
_HOLD = np.array([0, 0, 0.01, 0.07, 0.07, 0.03, 0.03, 0.03, 0.02])  # how much each keeps to its guess
_RIM, _SMALLEST_MUG = 0.008, 0.025  # m of height, and of radius
_EXTRA_PART = 1.2  # a neck or a flare must pay for itself

Kind = tuple[bool, bool, bool]
"""Whether a form is round, lies on its side, and has a neck."""


def fit_form(seen: Array) -> Form:
    """The best of a box, a cylinder, a bowl and a bottle, upright or lying, for points [N, 3] above z = 0."""
    seen = _without_handle(seen)
    points = np.ascontiguousarray(seen[:: len(seen) // _MOST_POINTS + 1], dtype=np.float64)
    fits = []
    for kind, guess in _guesses(seen):
        values, cost = _refine(kind, guess, points)
        fits.append((cost * (_EXTRA_PART if kind[2] or values[_FLARE] > _SMALLEST else 1), kind, values))
    cost, kind, values = min(fits, key=lambda fit: fit[0])
    square, circular = (min(fit[0] for fit in fits if fit[1][0] == is_round) for is_round in (False, True))

    sizes = np.array(_sizes(kind, values))
    cos, sin = math.cos(values[_TURN] / _ARM), math.sin(values[_TURN] / _ARM)
    axes = (
        [[-sin, 0, cos], [cos, 0, sin], [0, 1, 0]] if kind[1] else [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
    )
    pose = transform(np.array(axes), (values[_X], values[_Y], sizes[HALF_Y if kind[1] else TOP]))
    body = sizes[HALF_X] * sizes[HALF_Y] * (np.pi if kind[0] else 4) * (sizes[SHOULDER] - sizes[BOTTOM])
    neck = np.pi * sizes[NECK] ** 2 * (sizes[TOP] - sizes[SHOULDER])
    centre = (body * sizes[BOTTOM] + neck * sizes[TOP]) / (body + neck) / 2 + sizes[SHOULDER] / 2
    sizes[[BOTTOM, SHOULDER, TOP]] -= centre
    pose[:3, 3] += centre * pose[:3, 2]
    return Form(pose, sizes, math.sqrt(cost), math.log(square / circular))


def _without_handle(seen: Array) -> Array:
    """Less the few points outside an open, round rim. With its handle, a mug passes for a box."""
    rim = seen[seen[:, 2] > np.percentile(seen[:, 2], 98) - _RIM, :2]
    if len(rim) < 20:
        return seen
    *middle, rest = np.linalg.lstsq(np.insert(2 * rim, 2, 1, axis=1), (rim**2).sum(axis=1), rcond=None)[0]
    radius = math.sqrt(max(rest + np.dot(middle, middle), 0))
    is_ring = np.percentile(np.abs(np.linalg.norm(rim - middle, axis=1) - radius), 90) < 0.15 * radius
    is_whole = np.linalg.norm(rim.mean(axis=0) - middle) < 0.6 * radius
    inside = np.linalg.norm(seen[:, :2] - middle, axis=1) < radius + _RIM
    is_mug = is_ring and is_whole and radius > _SMALLEST_MUG and inside.mean() > 0.65
    return seen[inside] if is_mug else seen


def _guesses(seen: Array) -> Iterator[tuple[Kind, Array]]:
    (x, y), sides, degrees = cv2.minAreaRect(seen[:, :2].astype(np.float32))
    half, height = np.maximum(np.array(sides) / 2 - 0.002, _SMALLEST), np.percentile(seen[:, 2], 98)
    angle, radius = math.radians(degrees), half.max()

    def guess(x: float, y: float, angle: float, *lengths: float) -> Array:
        return np.array([x, y, angle * _ARM, *lengths, 0.0])

    yield (False, False, False), guess(x, y, angle, *half, height, 0, 0)
    yield (True, False, False), guess(x, y, 0, radius, radius, height, 0, 0)
    cap = seen[seen[:, 2] > 0.9 * height, :2]
    if height > 0.07 and (neck := np.ptp(cap, axis=0).max() / 2) < 0.8 * radius:
        middle = (cap.min(axis=0) + cap.max(axis=0)) / 2
        wide = seen[np.linalg.norm(seen[:, :2] - middle, axis=1) > (neck + 2 * radius) / 3, 2]
        body = np.percentile(wide, 97) if len(wide) else 0.7 * height
        lengths: tuple[float, ...] = (body, height - body, neck)
        yield (True, False, True), guess(*middle, 0, radius, radius, *lengths)
        for turn, size in ((angle, radius), (angle + np.pi / 4, 0.75 * radius)):
            yield (False, False, True), guess(*middle, turn, size, size, *lengths)
    for side, heading in enumerate((angle, angle + np.pi / 2)):
        length = 2 * half[side]
        if 0.6 * half[1 - side] < height / 2 < 2.2 * half[1 - side] and length > 0.4 * height:
            yield (True, True, False), guess(x, y, heading, height / 2, height / 2, length, 0, 0)
            if length > 1.3 * height and half[side] == radius:
                along = (seen[:, :2] - (x, y)) @ (math.cos(heading), math.sin(heading))
                ends = [
                    seen[along * sign > np.percentile(along * sign, 92), 2].max(initial=0) for sign in (1, -1)
                ]
                lengths = (height / 2, height / 2, 0.75 * length, 0.25 * length, height / 4)
                for is_round in (False, True):
                    yield (is_round, True, True), guess(x, y, heading + np.pi * (ends[0] > ends[1]), *lengths)


@kernel
def _sizes(kind: Kind, values: Array) -> Sizes:
    """With the origin half way along."""
    is_round, lying, necked = kind
    wide, body = max(values[_WIDE], _SMALLEST), max(values[_BODY], _SMALLEST)
    deep = wide if is_round or necked else max(values[_DEEP], _SMALLEST)
    half = (body + (max(values[_NECK_LENGTH], _SMALLEST) if necked else 0.0)) / 2
    neck = min(max(values[_NECK], _SMALLEST), wide) if necked else 0.0
    taper = min(max(1 - values[_FLARE] / wide, 0.3), 1.0001) if is_round and not (lying or necked) else 1.0
    return 1.0 * is_round, wide, deep, -half, body - half if necked else half, half, neck, taper


@kernel
def _residuals(kind: Kind, values: Array, points: Array, out: Array) -> None:
    sizes = _sizes(kind, values)
    cos, sin = math.cos(values[_TURN] / _ARM), math.sin(values[_TURN] / _ARM)
    for index in range(len(points)):
        x, y, z = points[index, 0] - values[_X], points[index, 1] - values[_Y], points[index, 2]
        along, across = cos * x + sin * y, cos * y - sin * x
        local = (across, z - sizes[HALF_Y], along) if kind[1] else (along, across, z - sizes[TOP])
        out[index] = form_distance(sizes, local)


@kernel
def _cost(residuals: Array, strayed: Array) -> float:
    return float(_NOISE**2 * np.log1p((residuals / _NOISE) ** 2).mean() + ((_HOLD * strayed) ** 2).sum())


@kernel
def _refine(kind: Kind, guess: Array, points: Array) -> tuple[Array, float]:
    """Levenberg-Marquardt under a Cauchy loss. On so few points, SciPy's overhead would dominate."""
    values, count = guess.copy(), len(points)
    residuals, tried, slopes = np.empty(count), np.empty(count), np.empty((len(guess), count))
    _residuals(kind, values, points, residuals)
    cost, damping = _cost(residuals, values - guess), 0.01
    for _ in range(10):
        weights = 1 / np.sqrt(count * (1 + (residuals / _NOISE) ** 2))
        for index in range(len(values)):
            nudged = values.copy()
            nudged[index] += 3e-4
            _residuals(kind, nudged, points, tried)
            slopes[index] = (tried - residuals) * weights / 3e-4
        gradient = slopes @ (residuals * weights) + _HOLD**2 * (values - guess)
        candidate = values - np.linalg.solve(slopes @ slopes.T + np.diag(_HOLD**2 + damping), gradient)
        _residuals(kind, candidate, points, tried)
        new = _cost(tried, candidate - guess)
        if new >= cost:
            damping *= 6
            continue
        residuals[:], settled = tried, new > 0.995 * cost
        values, cost, damping = candidate, new, damping / 4
        if settled:
            break
    return values, cost + 1e-7
