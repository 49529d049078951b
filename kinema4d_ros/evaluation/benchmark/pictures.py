"""Plots the benchmark's worst cases, and the calibration of its probabilities."""

import textwrap
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.evaluation.benchmark.scoring import Score, judge
from kinema4d_ros.evaluation.benchmark.summary import GROUPS, share_with_interval
from kinema4d_ros.prediction.world_model import WorldModel
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.sensor import Stage
from kinema4d_ros.sim.trials import Trial


def worst_cases(scores: Sequence[Score]) -> list[tuple[str, Score]]:
    """Return up to two trials of each kind of mistake, with a wrong `safe` first."""
    by_error = sorted(scores, key=lambda score: -score.errors["model"])
    mistakes = {
        "contact called safe": [s for s in by_error if GROUPS["contact"](s) and s.status == "safe"],
        "topple or fall called safe": [s for s in by_error if s.harmful and s.allowed == "safe"],
        "clear, yet not safe": [
            s for s in scores if GROUPS["clear by 3 cm and in view"](s) and s.status != "safe"
        ],
        "largest error": by_error,
    }
    return [(name, score) for name, found in mistakes.items() for score in found[:2]]


def draw_cases(
    path: Path, cases: Sequence[tuple[str, Score]], trial_of: Callable[[int], Trial], model: WorldModel
) -> None:
    """Plot a row per case: the start, its depth, the predicted end and the true end."""
    figure = Figure((12, 2.8 * len(cases)), layout="constrained")
    for row, (name, score) in zip(figure.subfigures(len(cases), squeeze=False)[:, 0], cases, strict=True):
        trial = trial_of(score.number)
        episode, props = trial.episode, trial.layout.props
        observation, prediction = episode.observation(), judge(trial, model, allow_contact=True).prediction
        poses = np.array([prop.base_T_prop for prop in props])
        poses[: len(trial.layout.loose)] = episode.object_motion[-1] @ poses[: len(trial.layout.loose)]
        base_T_optical = np.array(episode.source["true_base_T_optical"])
        true_view = Stage(load_arm(trial.arm).robot, props).draw(
            episode.joint_positions[-1], poses, observation.camera, base_T_optical
        )
        predicted = (
            deque(prediction.frames(), maxlen=1)[0].rgb if prediction else np.zeros_like(true_view.color)
        )
        images = {
            "start": observation.color,
            "depth": np.minimum(observation.depth, 1.5),
            "predicted end": predicted,
            "true end": true_view.color,
        }
        row.suptitle(textwrap.shorten(f"Trial {score.number}, {name}. {score.summary}", 150), fontsize=10)
        for axes, (title, image) in zip(row.subplots(1, 4), images.items(), strict=True):
            axes.imshow(image)
            axes.set_title(title, fontsize=9)
            axes.set_axis_off()
    _save(figure, path)


def draw_reliability(path: Path, scores: Sequence[Score]) -> None:
    """Plot a reliability diagram: how often a topple or fall happened, against its predicted probability."""
    figure = Figure((5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linestyle="--", label="calibrated")
    for kind in ("topple", "fall"):
        pairs = np.array(
            [chance[1:] for score in scores for chance in score.chances if chance[0] == kind]
        ).reshape(-1, 2)
        bins = np.digitize(pairs[:, 0], [0.06, 0.3, 0.55, 0.8, 0.95])
        groups = [pairs[bins == number] for number in np.unique(bins)]
        predicted, observed = np.array([group.mean(axis=0) for group in groups]).reshape(-1, 2).T
        shares = [share_with_interval(int(group[:, 1].sum()), len(group)) for group in groups]
        spread = np.abs(np.reshape([share["interval"] for share in shares], (-1, 2)).T - observed)
        axes.errorbar(
            predicted, observed, spread, marker="o", capsize=3, label=f"{kind} ({len(pairs)} objects)"
        )
    axes.set(xlabel="probability in the finding", ylabel="share that happened, with 95% interval")
    axes.legend()
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format="png", dpi=90)
