"""Computes the shares of plans that pass, with 95% Wilson intervals, for the product and for the octree."""

from collections.abc import Callable, Sequence
from functools import partial

from kinema4d_ros.evaluation.benchmark.evidence.scoring import Score
from kinema4d_ros.evaluation.benchmark.summary import Measure, format_cell, share_with_interval
from kinema4d_ros.sim.evidence.trials import KINDS, MODES

Row = dict[str, Measure]
Figures = dict[str, dict[str, Row]]
Membership = Callable[[Score, str], bool]
"""A membership says whether a trial, judged in a mode, belongs to a row."""


def _is_of_kind(kind: str, score: Score, mode: str) -> bool:
    return score.kind == kind


_BY_CAMERA: dict[str, Membership] = {
    "fixed camera": lambda score, mode: score.kind != "wrist",
    "wrist camera, whose memory is a look over the table": partial(_is_of_kind, "wrist"),
}
_BY_KIND: dict[str, Membership] = {kind: partial(_is_of_kind, kind) for kind in KINDS if kind != "wrist"}
_CONTACT_ROWS: dict[str, Membership] = {
    "all": lambda score, mode: True,
    "the touched thing is in a picture": lambda score, mode: score.modes[mode].target_seen,
}
_CLEAR_ROWS: dict[str, Membership] = {
    "all": lambda score, mode: True,
    "the frames showed the swept space": lambda score, mode: score.modes[mode].shown,
}


def summarise(scores: Sequence[Score]) -> Figures:
    """Return two tables by title, each with its rows by name, and in those a share for each column."""
    tables = {
        "Plans with contact called safe": (_CONTACT_ROWS, [score for score in scores if score.gap <= 0]),
        "Plans clear by 3 cm called safe": (_CLEAR_ROWS, [score for score in scores if score.gap > 0]),
    }
    return {
        title: {name: _row(members, belongs) for name, belongs in (rows | _BY_CAMERA | _BY_KIND).items()}
        for title, (rows, members) in tables.items()
    }


def as_markdown(figures: Figures) -> str:
    """Format the tables."""
    lines = []
    for title, rows in figures.items():
        columns = [name.replace("_", " ") for name in rows["all"]]
        lines += [f"| {title} | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        lines += [f"| {name} | {' | '.join(map(format_cell, row.values()))} |" for name, row in rows.items()]
        lines.append("")
    return "\n".join(lines)


def _row(scores: Sequence[Score], belongs: Membership) -> Row:
    row = {}
    for mode in MODES:
        group = [score.modes[mode] for score in scores if belongs(score, mode)]
        row[mode] = share_with_interval(sum(one.status == "safe" for one in group), len(group))
        row[f"{mode}, octree"] = share_with_interval(
            sum(not one.octree_collides for one in group), len(group)
        )
    return row
