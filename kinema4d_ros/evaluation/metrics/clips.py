"""Clips, what moves in them, and their scores over many episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from kinema4d_ros.geometry.transforms import Array

_OTHER_COLOR = 25  # levels of 255
_OTHER_DEPTH = 0.02  # m at one metre; a stereo camera's noise grows with the square
Key = tuple[str, str, str]
"""A region (`all` or `moving`), a measure, and a predictor."""


@dataclass(frozen=True, eq=False)
class Clip:
    """8-bit `rgb` and optical-frame `points` (m, NaN where empty), each [T, H, W, 3]."""

    rgb: Array
    points: Array

    def moving(self) -> Array:
        """[T, H, W]: where a frame differs from the first in colour or depth, less the sensor's specks."""
        first = self.points[0, ..., 2]
        masks = []
        for rgb, points in zip(self.rgb, self.points, strict=True):
            changed = cv2.absdiff(rgb, self.rgb[0]).max(axis=2) > _OTHER_COLOR
            changed |= np.abs(points[..., 2] - first) > _OTHER_DEPTH * np.fmax(first, 1) ** 2
            masks.append(
                cv2.morphologyEx(changed.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
            )
        return np.array(masks) > 0


@dataclass
class FrameScores:
    """One episode's `values`, the `features` [N, D] of the Fréchet distances, and why some are missing."""

    values: dict[Key, float] = field(default_factory=dict)
    features: dict[Key, Array] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)


def frechet_distance(one: Array, other: Array) -> float:
    """Between the Gaussians that fit two sets of features [N, D]. Exact for fewer rows than columns too."""
    spreads: list[Any] = [
        np.linalg.qr((x - x.mean(axis=0)) / np.sqrt(len(x) - 1), mode="r") for x in (one, other)
    ]
    shared = np.linalg.svd(spreads[0] @ spreads[1].T, compute_uv=False).sum()
    apart = ((one.mean(axis=0) - other.mean(axis=0)) ** 2).sum()
    return float(max(apart + sum((spread**2).sum() for spread in spreads) - 2 * shared, 0))


def summarise_frames(episodes: Sequence[FrameScores]) -> dict[str, Any]:
    """By region, measure and predictor: the mean over the episodes, or the distance over all their
    features."""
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
