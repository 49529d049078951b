"""The answer to a plan."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kinema4d_ros.safety.findings import Finding

FORMAT = "kinema4d.verdict/1"
_WORST_FIRST = ("unsafe", "unknown", "safe")


@dataclass(frozen=True)
class Verdict:
    """The findings, worst first, and what they are about. `timings` holds seconds per stage."""

    findings: tuple[Finding, ...]
    model: str = ""
    seed: int = 0
    trajectory_hash: str = ""
    observation_stamp: float | None = None
    timings: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        def rank(finding: Finding) -> tuple[int, bool, float]:
            return _WORST_FIRST.index(finding.status), finding.time is None, finding.time or 0.0

        object.__setattr__(self, "findings", tuple(sorted(self.findings, key=rank)))

    @property
    def status(self) -> str:
        """`unsafe` if anything blocks, else `unknown` if anything is in doubt, else `safe`."""
        return self.findings[0].status if self.findings else "safe"

    @property
    def summary(self) -> str:
        """The reasons for the status, in a sentence or three."""
        if self.status == "safe":
            pushes = [finding.message for finding in self.findings if finding.kind == "push"]
            return " ".join(["Nothing blocks this plan.", *pushes[:2]])
        return " ".join([f.message for f in self.findings if f.status == self.status][:3])

    def to_dict(self) -> dict[str, Any]:
        """The content of `verdict.json`."""
        return {
            "format": FORMAT,
            "status": self.status,
            "summary": self.summary,
            "findings": [finding.to_dict() for finding in self.findings],
            "model": self.model,
            "seed": self.seed,
            "trajectory_hash": self.trajectory_hash,
            "observation_stamp": self.observation_stamp,
            "timings": {stage: round(seconds, 4) for stage, seconds in self.timings.items()},
        }

    def to_json(self) -> str:
        """`to_dict` as text."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)
