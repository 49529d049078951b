"""Between metres and the pointmap values, from 0 to 1, that the model reads and writes.

The authors' scaling is not released. `encoding_for` is what the paper's figure suggests; the fit
does not rely on it.
"""

from dataclasses import dataclass

import numpy as np

from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array

LEVELS = 255
LARGEST_RESIDUAL = 0.03  # m, median
_INSIDE = 0.5 - 0.5 / LEVELS  # from the middle of the range; the end levels mean "out of range"
_FEWEST = 200  # points
_ROOM_BEHIND = 0.5  # of the robot's range, where no depth says how far the scene goes


@dataclass(frozen=True, eq=False)
class Scaling:
    """Optical-frame metres = `offset` + `scale` * value, per axis [3]."""

    offset: Array
    scale: Array

    def values(self, points: Array) -> Array:
        """For points [..., 3]; outside the range they pass 0 or 1."""
        return np.asarray((points - self.offset) / self.scale)

    def levels(self, points: Array) -> Array:
        """The same in 8 bits."""
        return np.asarray(np.rint(self.values(points).clip(0, 1) * LEVELS), dtype=np.uint8)

    def metres(self, values: Array) -> Array:
        """Float32 points, NaN where a value has hit an end of the range."""
        return _metres(
            np.ascontiguousarray(values, np.float32).reshape(-1, 3), self.offset, self.scale
        ).reshape(values.shape)

    @property
    def level(self) -> float:
        """The largest step (m) between two 8-bit levels."""
        return float(np.abs(self.scale).max() / LEVELS)


@dataclass(frozen=True, eq=False)
class Fit:
    """Median distances (m) from the known points of the `scene` and of the `robot`; None without enough."""

    scaling: Scaling
    scene: float | None
    robot: float | None

    @property
    def residual(self) -> float | None:
        """The larger of the two."""
        return max((value for value in (self.scene, self.robot) if value is not None), default=None)

    @property
    def is_good(self) -> bool:
        """Whether the clip can be believed as metres."""
        return self.residual is not None and self.residual <= LARGEST_RESIDUAL


@kernel
def _metres(values: Array, offset: Array, scale: Array) -> Array:
    points = np.empty_like(values)
    for index in range(len(values)):
        inside = (
            max(abs(values[index, 0] - 0.5), abs(values[index, 1] - 0.5), abs(values[index, 2] - 0.5))
            < _INSIDE
        )
        for axis in range(3):
            points[index, axis] = offset[axis] + scale[axis] * values[index, axis] if inside else np.nan
    return points


def encoding_for(scene: Array, robot: Array) -> Scaling:
    """One minimum and maximum for all three axes, over the points [N, 3] of the scene and of the robot."""
    ends = [np.percentile(points, [0.02, 99.98]) for points in (scene, robot) if len(points)] or [
        np.array([-1, 2])
    ]
    low, high = np.min(ends), np.max(ends)
    room = (high - low) * (2 / LEVELS if len(scene) else _ROOM_BEHIND) + 1e-3
    return Scaling(np.full(3, low - room), np.full(3, high - low + 2 * room))


def fit_metric_scale(scene: tuple[Array, Array], robot: tuple[Array, Array], fallback: Scaling) -> Fit:
    """From pairs of known points and the model's values for them, each [N, 3]. Both count equally."""
    groups = []
    for points, values in (scene, robot):
        usable = np.isfinite(fallback.metres(values)[:, 0])
        groups.append(
            (points[usable].astype(float), values[usable].astype(float)) if usable.sum() >= _FEWEST else None
        )
    given = [group for group in groups if group is not None]
    if not given:
        return Fit(fallback, None, None)
    points, values = (np.concatenate(part) for part in zip(*given, strict=True))
    weights = np.concatenate([np.full(len(group[0]), 1 / len(group[0])) for group in given])
    fits = []
    for shared in (True, False):
        scaling = _regress(points, values, weights, shared) or fallback
        gaps = [g and float(np.median(np.linalg.norm(scaling.metres(g[1]) - g[0], axis=1))) for g in groups]
        fits.append(Fit(scaling, *gaps))
    # A scale per axis is poorly fixed along an axis that the known points hardly span.
    return fits[1] if (fits[1].residual or 0) < 0.7 * (fits[0].residual or 0) else fits[0]


def _regress(points: Array, values: Array, given: Array, shared: bool) -> Scaling | None:
    """Values on points, since the noise is in the values; reweighted by Tukey's biweight."""
    weights = given
    for _ in range(12):
        middle, level = (np.average(side, axis=0, weights=weights) for side in (points, values))
        together, spread = weights @ ((points - middle) * (values - level)), weights @ (points - middle) ** 2
        slope = np.full(3, together.sum() / (spread.sum() + 1e-12)) if shared else together / (spread + 1e-12)
        misses = np.linalg.norm(values - level - slope * (points - middle), axis=1)
        weights = given * np.clip(1 - (misses / (3 * np.median(misses) + 0.5 / LEVELS)) ** 2, 0, 1) ** 2
    return Scaling(middle - level / slope, 1 / slope) if (np.abs(slope) > 1e-3).all() else None
