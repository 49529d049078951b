"""How far predicted objects end from where they really did, beside the static baseline."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from kinema4d_ros.files.episodes import episode_paths, episode_robot, read_episode
from kinema4d_ros.geometry import apply
from kinema4d_ros.models.loading import load_model
from kinema4d_ros.parallel import process_map
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.scene.perception import perceive

MOVED = 0.02  # m, averaged over an object's points

_load_model = cache(load_model)


@dataclass(frozen=True)
class ObjectResult:
    """Mean distances (m) over one true object's measured points, at the end of its episode."""

    moved: float
    predicted_move: float
    error: float
    sample_error: float


def score_episode(model: str, seed: int, path: Path) -> list[ObjectResult]:
    """Points that the segmentation missed stay where they are, and count in full."""
    episode = read_episode(path)
    robot, observation = episode_robot(episode.urdf, path.parent), episode.observation()
    scene = perceive(robot, observation)
    motion = Motion(robot, episode.plan, robot.positions(observation.joints))
    outcome = _load_model(model).predict(scene, motion, seed).outcome
    # The extra last entry is the one that the owner -1 picks.
    final = np.insert(outcome.motions[:, -1], len(scene.objects), np.eye(4), axis=1)
    results = []
    for index, true_motion in enumerate(episode.object_motion[-1]):
        pixels = (episode.object_mask == index) & np.isfinite(scene.points[..., 0])
        points, owners = scene.points[pixels][::3], scene.owner[pixels][::3]
        if len(points):
            true = apply(true_motion, points)
            predicted = apply(final[:, owners], points[:, None])[:, :, 0]
            errors = np.linalg.norm(predicted - true, axis=-1).mean(axis=1)
            moved, predicted_move = (
                float(np.linalg.norm(end - points, axis=1).mean())
                for end in (true, predicted[outcome.typical])
            )
            results.append(ObjectResult(moved, predicted_move, errors[outcome.typical], errors.mean()))
    return results


def evaluate(folder: Path, model: str, seed: int, workers: int = 0) -> dict[str, Any]:
    """The figures over a folder of episodes. The interval is a 95% bootstrap over episodes."""
    paths = episode_paths(folder)
    _load_model(model)
    episodes = list(process_map(partial(score_episode, model, seed), paths, "Evaluating", workers))
    sums = np.array(
        [
            sum(
                (np.array([1, r.moved, r.error, r.sample_error]) for r in results if r.moved > MOVED),
                np.zeros(4),
            )
            for results in episodes
        ]
    )
    count, static, error, sample_error = sums.sum(axis=0)
    untouched = [r.predicted_move > MOVED for results in episodes for r in results if r.moved < 0.001]
    figures: dict[str, Any] = {
        "episodes": len(paths),
        "moved_objects": int(count),
        "untouched_objects": len(untouched),
        "untouched_predicted_to_move": int(sum(untouched)),
    }
    if count:
        draws = sums[np.random.default_rng(0).integers(len(sums), size=(1000, len(sums)))].sum(axis=1)
        draws = draws[draws[:, 0] > 0]
        figures |= {
            "static_error_m": static / count,
            "model_error_m": error / count,
            "single_sample_error_m": sample_error / count,
            "error_over_static": error / static,
            "error_over_static_95": np.percentile(draws[:, 2] / draws[:, 1], [2.5, 97.5]).tolist(),
        }
    return figures
