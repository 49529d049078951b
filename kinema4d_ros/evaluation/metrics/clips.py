"""Finds what moves in a clip, and aggregates the scores of clips over many episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array

_MIN_COLOR_CHANGE_LEVELS = 25  # of 255
_MIN_DEPTH_CHANGE_M = 0.02  # at one metre; a stereo camera's noise grows with the square
Key = tuple[str, str, str]
"""A key is a region (`all` or `moving`), a metric, and a predictor."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Holds 8-bit `rgb` and optical-frame `points` (m, NaN where empty), each [T, H, W, 3]."""

    rgb: Array
    points: Array

    def moving(self) -> Array:
        """Return where [T, H, W] a frame differs from the first in colour or depth, less sensor speckle."""
        first = self.points[0, ..., 2]
        masks = []
        for rgb, points in zip(self.rgb, self.points, strict=True):
            changed = cv2.absdiff(rgb, self.rgb[0]).max(axis=2) > _MIN_COLOR_CHANGE_LEVELS
            changed |= np.abs(points[..., 2] - first) > _MIN_DEPTH_CHANGE_M * np.fmax(first, 1) ** 2
            masks.append(
                cv2.morphologyEx(changed.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
            )
        return np.array(masks) > 0


@dataclass
class FrameScores:
    """Holds an episode's `values`, the `features` [N, D] for Fréchet distances, and why some are missing."""

    values: dict[Key, float] = field(default_factory=dict)
    features: dict[Key, Array] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)


def frechet_distance(one: Array, other: Array) -> float:
    """Return the squared Fréchet distance between Gaussians fitted to two sets of features [N, D].

    It is exact for fewer rows than columns too.
    """
    factors: list[Any] = [
        np.linalg.qr((x - x.mean(axis=0)) / np.sqrt(len(x) - 1), mode="r") for x in (one, other)
    ]
    cross_term = np.linalg.svd(factors[0] @ factors[1].T, compute_uv=False).sum()
    mean_term = ((one.mean(axis=0) - other.mean(axis=0)) ** 2).sum()
    return float(max(mean_term + sum((factor**2).sum() for factor in factors) - 2 * cross_term, 0))


def summarise_frames(episodes: Sequence[FrameScores]) -> dict[str, Any]:
    """Aggregate the scores by region, metric and predictor.

    Each figure is the mean over the episodes, or the Fréchet distance over all their features.
    """
    figures: dict[str, Any] = {"episodes": len(episodes), "all": {}, "moving": {}}
    unavailable = {name: reason for one in episodes for name, reason in one.unavailable.items()}

    def gathered(key: Key) -> Array:
        return np.concatenate([one.features[key] for one in episodes if key in one.features]).astype(float)

    for key in dict.fromkeys(key for one in episodes for key in one.values):
        values = [one.values[key] for one in episodes if np.isfinite(one.values.get(key, np.nan))]
        figures[key[0]].setdefault(key[1], {})[key[2]] = float(np.mean(values)) if values else None
    for region, name, predictor in dict.fromkeys(key for one in episodes for key in one.features):
        if len(recorded := gathered((region, name, "recorded"))) < 2:
            unavailable[name] = "it needs two episodes or more"
        elif predictor != "recorded":
            distance = frechet_distance(gathered((region, name, predictor)), recorded)
            figures[region].setdefault(name, {})[predictor] = distance
    return figures | {"unavailable": unavailable}
