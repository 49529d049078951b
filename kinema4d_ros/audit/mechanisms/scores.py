"""The six criteria's targets, and what a set of residuals scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kinema4d_ros.geometry.transforms import Array

CRITERIA = {"G": "closure", "V": "velocity", "A": "acceleration", "F": "effort", "E": "energy", "P": "point"}
SHARED_TARGETS = {"G": 0.001, "V": 0.01, "A": 0.1, "P": 0.01}
"""In m, m/s, m/s^2 and m."""
PLANAR_TARGETS = {"planar": {"F": 0.1, "E": 0.02}, "servo": {"F": 0.25, "E": 0.05}}
"""In N m and J. A `spatial` mechanism's are the shares below."""
OF_RATED_EFFORT, OF_WORK = 0.05, 0.01
TARGET_SETS = (*PLANAR_TARGETS, "spatial")


@dataclass(frozen=True, eq=False)
class Criterion:
    """A `residual` beside its `target`, and its `curve` [T]; or the reason `why_not` it was measured."""

    residual: float | None = None
    target: float | None = None
    curve: Array | None = None
    why_not: str = ""

    def ratio(self, leniency: float = 1.0) -> float | None:
        """Residual over target, with the target `leniency` times as large."""
        return None if self.residual is None or not self.target else self.residual / (leniency * self.target)

    def score(self, leniency: float = 1.0) -> float | None:
        """100 for no residual, and 50 at the target."""
        return None if (ratio := self.ratio(leniency)) is None else 100 / (1 + ratio * ratio)


def s_comp(criteria: Mapping[str, Criterion], leniency: float = 1.0) -> float:
    """The mean score of the six. One that was not measured adds nothing."""
    return sum(criteria[name].score(leniency) or 0.0 for name in CRITERIA) / len(CRITERIA)


def summary(criteria: Mapping[str, Criterion]) -> dict[str, Any]:
    """For JSON."""
    ratios = [criteria[name].ratio() for name in CRITERIA]
    return {
        "s_comp": s_comp(criteria),
        "joint_pass": all(ratio is not None and ratio <= 1 for ratio in ratios),
        "coverage": sum(ratio is not None for ratio in ratios) / len(CRITERIA),
        "s_comp_by_target_scale": {str(scale): s_comp(criteria, scale) for scale in (0.5, 1.0, 2.0)},
        "criteria": {
            name: {"residual": one.residual, "target": one.target, "score": one.score()}
            | ({"why_not": one.why_not} if one.why_not else {})
            for name, one in criteria.items()
        },
    }
