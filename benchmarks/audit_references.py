"""Audits the true motion of every mechanism under every condition, at 60 and at 30 Hz."""

import argparse
import json
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from kinema4d_ros.audit.mechanisms.criteria import audit
from kinema4d_ros.audit.mechanisms.families import CONDITIONS, FAMILIES, generate
from kinema4d_ros.audit.mechanisms.scores import summary
from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.sim.references import reference_tracks


def score(case: tuple[str, str, int]) -> list[dict[str, Any]]:
    """The summaries of one family, condition and seed, at both rates."""
    mechanism = generate(*case[:2])
    tracks = reference_tracks(mechanism, case[2], size=CONDITIONS[case[1]].size)
    halved = {name: getattr(tracks, name)[::2] for name in ("times", "points", "effort", "reference")}
    return [summary(audit(mechanism, one, False).native) for one in (tracks, replace(tracks, **halved))]


def main() -> None:
    """Print the figures as JSON. Every family and condition has the same number of cases."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--most", type=int, help="stop after this many cases")
    given = parser.parse_args()
    cases = list(product(FAMILIES, CONDITIONS, range(given.seeds)))[: given.most]
    figures = {}
    for rate, found in zip(
        ("60 Hz", "30 Hz"), zip(*process_map(score, cases, "Auditing"), strict=True), strict=True
    ):
        values = np.array([one["s_comp"] for one in found])
        means = np.random.default_rng(0).choice(values, (1000, len(values))).mean(axis=1)
        figures[rate] = {
            "cases": len(cases),
            "not_passed": [case for case, one in zip(cases, found, strict=True) if not one["joint_pass"]],
            "s_comp": values.mean(),
            "interval": np.percentile(means, [2.5, 97.5]).tolist(),
        }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
