"""Defines what the audit measures on one of our own predictions, and the limit on each measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from kinema4d_ros.geometry.transforms import Array

_MIN_DURATION_FRAMES = 3  # a single odd frame is a tracking error
_HEADROOM_FACTOR = 1.5
_UNREADABLE_VALUE = 1e3  # in place of NaN, and over any limit


class Kind(NamedTuple):
    """Describes one way in which a prediction can be wrong. `fault` takes the subject and the value.

    `default_limit` is the default limit for generated frames, and is what true simulated clips calibrate to.
    Calibrating on noisier clips loosens it, but never past `max_limit`.
    """

    fault: str
    default_limit: float
    max_limit: float


KINDS = {
    "robot_missing": Kind("{} is not where the plan puts it, in {:.0%} of its outline", 0.03, 0.5),
    "robot_offset": Kind("{} is {:.3f} m from where the plan puts it", 0.025, 0.06),
    "robot_closure": Kind("{} is {:.3f} m out of joint", 0.025, 0.05),
    "misplaced": Kind("{} starts unlike the camera's image, in {:.0%} of its outline", 0.1, 0.8),
    "deformed": Kind("{} changes its shape by {:.3f} m", 0.02, 0.04),
    "vanished": Kind("{} vanishes for {:.1f} s", 0.5, 1.5),
    "sunk": Kind("{} sinks {:.3f} m into its surface", 0.018, 0.06),
    "floating": Kind("{} floats {:.3f} m above what could carry it", 0.018, 0.08),
    "in_robot": Kind("{} lets the robot pass {:.3f} m into it", 0.04, 0.05),
    "overlap": Kind("{} passes {:.3f} m into another", 0.04, 0.05),
    "unprompted": Kind("{} moves {:.3f} m before anything touches it", 0.025, 0.08),
    "restless": Kind("{} changes in {:.0%} of its outline before anything touches it", 0.15, 0.8),
    "energy": Kind("{} gains, untouched, the energy of a {:.3f} m lift", 0.025, 0.1),
}


@dataclass(frozen=True)
class Measure:
    """Holds the worst `value` of one of KINDS, its subject, and its `time` (s from the plan's start)."""

    value: float
    subject: str = ""
    time: float | None = None


class ObjectVisibility(NamedTuple):
    """Says how far the tracked poses of K objects in T frames can be trusted, given occlusion.

    Attributes:
        shown: [T, K], whether enough of it is visible for its pose to be judged.
        may_be_sunk: [T, K], whether to believe a pose that is under its surface.
        may_be_afloat: [T, K], whether to believe a pose that is over its surface.
        changed: [T, K], the share of its pixels that have changed.
        aloft: [T, K], how far (m) it is seen to be over its surface, whatever its pose.
        partly_seen: [K], whether only a part of it was visible at first.
    """

    shown: Array
    may_be_sunk: Array
    may_be_afloat: Array
    changed: Array
    aloft: Array
    partly_seen: Array


@dataclass(frozen=True, eq=False)
class FrameMeasures:
    """Holds the measures of a model's generated frames. `criteria` are the robot's six, as JSON."""

    measures: Mapping[str, Measure]
    criteria: Mapping[str, Any] | None = None
    objects: ObjectVisibility | None = None


def worst(curves: Array, times: Array, subjects: Sequence[str]) -> Measure:
    """Return the largest sustained value of curves [S, T, N] of N subjects, in the median of S samples."""
    if not subjects:
        return Measure(0.0)
    sustained = minimum_filter1d(
        np.nan_to_num(curves, nan=_UNREADABLE_VALUE).clip(0, _UNREADABLE_VALUE),
        _MIN_DURATION_FRAMES,
        axis=1,
        mode="nearest",
    )
    sample = sustained[np.argsort(sustained.max(axis=(1, 2)))[len(sustained) // 2]]
    frame, subject = np.unravel_index(sample.argmax(), sample.shape)
    value = float(sample[frame, subject])
    return Measure(value, subjects[subject], float(times[frame])) if value else Measure(0.0)


def calibrated_limits(clips: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return limits well over the 95th percentile of these clips, since the worst may be misread."""
    limits = {}
    for name, kind in KINDS.items():
        if values := [clip[name] for clip in clips if name in clip]:
            usual = np.percentile(values, 95, method="lower")
            limits[name] = round(
                float(np.clip(_HEADROOM_FACTOR * usual, kind.default_limit, kind.max_limit)), 4
            )
    return limits


def object_names(count: int) -> list[str]:
    """Return the names that findings give to the loose objects."""
    return [f"loose object {index}" for index in range(count)]
