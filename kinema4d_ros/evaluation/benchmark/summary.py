"""Computes the benchmark's measures with their 95% intervals, overall and per arm."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from kinema4d_ros.evaluation.benchmark.scoring import PREDICTORS, Score
from kinema4d_ros.evaluation.object_errors import ratio_with_interval
from kinema4d_ros.sim.trials import ARMS

Measure = dict[str, Any]

_PREGRASP_KINDS = ("wrist_camera", "low_camera")
GROUPS: dict[str, Callable[[Score], bool]] = {
    "contact": lambda s: s.gap <= 0,
    "clear by 3 cm and in view": lambda s: s.gap >= 0.03 and s.in_view and s.kind not in _PREGRASP_KINDS,
    "miss by 1.5 to 3 cm": lambda s: 0.015 <= s.gap < 0.03,
    "miss by 0.5 to 1.5 cm": lambda s: 0.005 <= s.gap < 0.015,
    "pregrasp, wrist camera": lambda s: s.kind == "wrist_camera",
    "pregrasp, low camera": lambda s: s.kind == "low_camera",
}


def summarise(scores: Sequence[Score]) -> dict[str, dict[str, Measure]]:
    """Return the measures by name, for `all` and for each arm."""
    columns = {"all": scores} | {arm: [score for score in scores if score.arm == arm] for arm in ARMS}
    figures = {name: _measures(members) for name, members in columns.items() if members}
    figures["all"]["model error, unseen arms over the Panda"] = _unseen_over_seen(scores)
    return figures


def as_markdown(figures: dict[str, dict[str, Measure]]) -> str:
    """Format the figures as a table with a row per measure."""
    lines = [f"| Measure | {' | '.join(figures)} |", "|---" * (len(figures) + 1) + "|"]
    for name in figures["all"]:
        lines.append(
            f"| {name} | {' | '.join(format_cell(column.get(name)) for column in figures.values())} |"
        )
    return "\n".join(lines) + "\n"


def _measures(scores: Sequence[Score]) -> dict[str, Measure]:
    measures = {}
    for name, belongs in GROUPS.items():
        group = list(filter(belongs, scores))
        measures[f"{name}: safe"] = share_with_interval(sum(s.status == "safe" for s in group), len(group))
        measures[f"{name}: passed by the octree check"] = share_with_interval(
            sum(not s.octree_collides for s in group), len(group)
        )
    harmful, harmless = [s for s in scores if s.harmful], [s for s in scores if s.harmless_push]
    for name, group, statuses in (
        ("topples and falls blocked", harmful, {"unsafe"}),
        ("topples and falls not safe", harmful, {"unsafe", "unknown"}),
        ("harmless pushes safe", harmless, {"safe"}),
        (
            "contact with something fixed not safe",
            [s for s in scores if s.kind == "into_fixed"],
            {"unsafe", "unknown"},
        ),
    ):
        measures[f"contact allowed: {name}"] = share_with_interval(
            sum(s.allowed in statuses for s in group), len(group)
        )
    moved = np.array([score.moved for score in scores])
    errors = {name: np.array([score.errors[name] for score in scores]) for name in PREDICTORS}
    for name in PREDICTORS:
        measures[f"final point error, {name} (cm)"] = ratio_with_interval(100 * errors[name], moved)
    for name in ("static", "push"):
        measures[f"model error over {name}"] = ratio_with_interval(errors["model"], errors[name])
    wrongly_moved, untouched = sum(s.untouched_moved for s in scores), sum(s.untouched for s in scores)
    measures["untouched objects predicted to move"] = share_with_interval(wrongly_moved, untouched)
    verdict_seconds, octree_seconds = np.median(
        [(score.seconds, score.octree_seconds) for score in scores], axis=0
    )
    measures["median time to the verdict (s)"] = {"value": float(verdict_seconds)}
    measures["the same, over the octree check"] = {"value": float(verdict_seconds / octree_seconds)}
    return measures


def _unseen_over_seen(scores: Sequence[Score]) -> Measure:
    """Return the model's error on the other arms over that on the Panda, with a 95% bootstrap interval."""
    table = np.array([(score.errors["model"], score.moved, score.arm == "panda") for score in scores])
    resamples = np.vstack(
        [np.arange(len(table)), np.random.default_rng(0).integers(len(table), size=(1000, len(table)))]
    )
    error, moved, seen = np.moveaxis(table[resamples], -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        unseen_error, seen_error = ((error * arm).sum(1) / (moved * arm).sum(1) for arm in (1 - seen, seen))
        ratios = unseen_error / seen_error
    if not np.isfinite(ratios[0]):
        return {"value": None}
    return {
        "value": float(ratios[0]),
        "interval": np.percentile(ratios[np.isfinite(ratios)], [2.5, 97.5]).tolist(),
    }


def share_with_interval(count: int, total: int) -> Measure:
    """Return a proportion with its 95% Wilson interval."""
    if not total:
        return {"value": None}
    interval = binomtest(count, total).proportion_ci(method="wilson")
    return {"value": count / total, "interval": [float(interval.low), float(interval.high)], "of": total}


def format_cell(measure: Measure | None) -> str:
    """Format a measure with its interval, as a cell of a table."""
    if not measure or measure["value"] is None:
        return ""
    if "of" in measure:
        low, high = measure["interval"]
        return f"{measure['value']:.1%} ({100 * low:.1f} to {100 * high:.1f}) of {measure['of']}"
    interval = " ({:.2f} to {:.2f})".format(*measure["interval"]) if measure.get("interval") else ""
    return f"{measure['value']:.2f}{interval}"
