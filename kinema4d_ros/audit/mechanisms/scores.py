"""Defines the six criteria's targets, and scores residuals against them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kinema4d_ros.geometry.transforms import Array

CRITERIA = {"G": "closure", "V": "velocity", "A": "acceleration", "F": "effort", "E": "energy", "P": "point"}
SHARED_TARGETS = {"G": 0.001, "V": 0.01, "A": 0.1, "P": 0.01}
"""These are in m, m/s, m/s^2 and m."""
PLANAR_TARGETS = {"planar": {"F": 0.1, "E": 0.02}, "servo": {"F": 0.25, "E": 0.05}}
"""These are in N m and J. A `spatial` mechanism's are the shares below."""
OF_RATED_EFFORT, OF_WORK = 0.05, 0.01
TARGET_SETS = (*PLANAR_TARGETS, "spatial")


@dataclass(frozen=True, eq=False)
class Criterion:
    """Holds a `residual`, its `target` and its `curve` [T]; or else `why_not`, if it was not measured."""

    residual: float | None = None
    target: float | None = None
    curve: Array | None = None
    why_not: str = ""

    def ratio(self, leniency: float = 1.0) -> float | None:
        """Return the residual over the target, with the target `leniency` times as large."""
        return None if self.residual is None or not self.target else self.residual / (leniency * self.target)

    def score(self, leniency: float = 1.0) -> float | None:
        """Return a score that is 100 for no residual, and 50 at the target."""
        return None if (ratio := self.ratio(leniency)) is None else 100 / (1 + ratio * ratio)


def s_comp(criteria: Mapping[str, Criterion], leniency: float = 1.0) -> float:
    """Return the mean score of the six criteria. One that was not measured adds nothing."""
    return sum(criteria[name].score(leniency) or 0.0 for name in CRITERIA) / len(CRITERIA)


def summary(criteria: Mapping[str, Criterion]) -> dict[str, Any]:
    """Return the scores and the residuals, for JSON."""
    ratios = [criteria[name].ratio() for name in CRITERIA]
    return {
        "s_comp": s_comp(criteria),
        "joint_pass": all(ratio is not None and ratio <= 1 for ratio in ratios),
        "coverage": sum(ratio is not None for ratio in ratios) / len(CRITERIA),
        "s_comp_by_target_scale": {str(scale): s_comp(criteria, scale) for scale in (0.5, 1.0, 2.0)},
        "criteria": {
            name: {"residual": criterion.residual, "target": criterion.target, "score": criterion.score()}
            | ({"why_not": criterion.why_not} if criterion.why_not else {})
            for name, criterion in criteria.items()
        },
    }
