"""How well the Kinema4D path gets metres and findings back from a perfect clip.

The simulator stands in for the network. Its true frames are encoded in 8 bits, with a scale and an
offset that the product is not told. This measures the read-out, and says nothing of the network.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from kinema4d_ros.files.clips import ClipInputs
from kinema4d_ros.geometry import Array, apply, interpolate_poses
from kinema4d_ros.learning.benchmark.summary import share_with_interval
from kinema4d_ros.lookahead import check_plan
from kinema4d_ros.models.wan.model import VideoModel, window_times
from kinema4d_ros.models.wan.view import View
from kinema4d_ros.parallel import process_map
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.safety.consequences import PUSHED
from kinema4d_ros.scene.perception import perceive
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.sensor import Stage
from kinema4d_ros.sim.trials import ARMS, KINDS, Trial, simulate_trial

EVENTS = ("push", "topple", "fall")
_FARTHEST = 4.0  # m; the simulated floor goes on beyond any room


class TrueClips:
    """A ClipSource for one trial. It keeps the true `points` of its frames, and the size of a `level` (m)."""

    clip_shape = (49, 480, 720)

    def __init__(self, trial: Trial, rng: np.random.Generator) -> None:
        self._trial, self._rng, self._robot = trial, rng, load_arm(trial.arm).robot
        seen, plan = trial.episode.observation(), trial.episode.plan
        self._camera = View.of(perceive(self._robot, seen), *self.clip_shape[1:]).camera
        self._motion = Motion(self._robot, plan, self._robot.positions(seen.joints))
        self._times = window_times(self._motion.duration, self.clip_shape[0])
        self.points: list[Array] = []
        self.level = 0.0

    def __call__(self, inputs: ClipInputs, seed: int, report: Callable[[str], None]) -> tuple[Array, Array]:
        """The next window."""
        episode, layout = self._trial.episode, self._trial.layout
        first = max(len(self.points) - 1, 0)
        times = self._times[first : first + self.clip_shape[0]]
        poses = np.tile([prop.base_T_prop for prop in layout.props], (len(times), 1, 1, 1))
        for k, prop in enumerate(layout.loose):
            moved = interpolate_poses(
                episode.times, episode.object_motion[:, k], times, prop.vertices.mean(axis=0)
            )
            poses[:, k] = moved @ prop.base_T_prop
        stage, eye = Stage(self._robot, layout.props), np.array(episode.source["true_base_T_optical"])
        views = [
            stage.draw(q, at, self._camera, eye)
            for q, at in zip(self._motion.positions(times), poses, strict=True)
        ]
        self.points[first:] = [
            np.where(v.points[::8, ::8, 2:] < _FARTHEST, v.points[::8, ::8], np.nan) for v in views
        ]
        low, high = np.nanmin(self.points[first:]), np.nanmax(self.points[first:])
        low, high = float(low - self._rng.uniform(0, 0.3)), float(high + self._rng.uniform(0, 0.3))
        self.level = max(self.level, (high - low) / 255)
        colors, values = np.empty((2, *self.clip_shape, 3), np.float32)
        for index, view in enumerate(views):
            np.divide(view.color, np.float32(255), out=colors[index])
            values[index] = np.fmin(np.rint((view.points - low) * (255 / (high - low))), 255).clip(0) / 255
        return colors, values


def score(split: str, seed: int, number: int) -> dict[str, Any]:
    """One trial's truth beside what the product read."""
    trial = simulate_trial(split, seed, number)
    episode, clips = trial.episode, TrueClips(trial, np.random.default_rng(number))
    result = check_plan(
        load_arm(trial.arm).robot, episode.observation(), episode.plan, VideoModel("truth", clips)
    )
    if result.prediction is None:
        raise RuntimeError(result.verdict.to_json())
    frames = zip(result.prediction.frames(), clips.points, strict=True)
    gaps = np.array([np.linalg.norm(frame.points[::8, ::8] - true, axis=2) for frame, true in frames])
    travel = max(
        np.linalg.norm(apply(episode.object_motion[:, k], prop.vertices) - prop.vertices, axis=2)
        .mean(axis=1)
        .max()
        for k, prop in enumerate(trial.layout.loose)
    )
    said = {finding.kind for finding in result.verdict.findings}
    happened = travel > PUSHED, trial.toppled.any(), trial.fell.any()
    return {
        "number": number,
        "levels": float(np.nanmedian(gaps) / clips.level),
        "true": [kind for kind, yes in zip(EVENTS, happened, strict=True) if yes],
        "read": [kind for kind in EVENTS if kind in said],
        "untrusted": "untrusted_prediction" in said,
    }


def main() -> None:
    """Print the figures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--split", default="test", help="tune on validation, never on test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=0)
    given = parser.parse_args()
    pushes = (number for number in count() if KINDS[number // len(ARMS) % len(KINDS)] == "push")
    numbers = list(islice(pushes, given.episodes))
    scores = list(process_map(partial(score, given.split, given.seed), numbers, "Clips", given.workers))
    wrong = [one for one in scores if one["true"] != one["read"]]
    figures = {
        "median_error_in_levels": {
            name: round(float(summary([one["levels"] for one in scores])), 2)
            for name, summary in (("typical_episode", np.median), ("worst_episode", max))
        },
        "all_findings_right": share_with_interval(len(scores) - len(wrong), len(scores)),
        "always_saying_push": share_with_interval(
            sum(one["true"] == ["push"] for one in scores), len(scores)
        ),
        "happened": {kind: sum(kind in one["true"] for one in scores) for kind in EVENTS},
        "untrusted": sum(one["untrusted"] for one in scores),
        "wrong": [
            f"{one['number']}: {one['true']} read as {one['read']}{', untrusted' * one['untrusted']}"
            for one in wrong
        ],
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
