"""How far predicted objects end from where they really did, beside the static baseline."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from kinema4d_ros.files.episodes import Episode, episode_paths, episode_robot, read_episode
from kinema4d_ros.geometry import Array, apply
from kinema4d_ros.models.loading import load_model
from kinema4d_ros.parallel import process_map
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.scene.perception import Scene, perceive
from kinema4d_ros.settings import Settings

MOVED = 0.02  # m, averaged over an object's points
UNTOUCHED = 0.001  # m

cached_model = cache(load_model)


def object_ends(episode: Episode, scene: Scene, finals: Array) -> Iterator[tuple[int, Array, Array, Array]]:
    """Per true object: its number, and its measured points at the start, at the true end, and as each of
    the motions `finals` [S, K, 4, 4] of the found objects leaves them. Points that the segmentation
    missed stay where they are.
    """
    # The extra last entry is the one that the owner -1 picks.
    finals = np.insert(finals, len(scene.objects), np.eye(4), axis=1)
    for index, true_motion in enumerate(episode.object_motion[-1]):
        pixels = np.flatnonzero((episode.object_mask == index) & np.isfinite(scene.points[..., 0]))
        if len(pixels):
            pixels = pixels[:: len(pixels) // 300 + 1]
            points, owners = scene.points.reshape(-1, 3)[pixels], scene.owner.ravel()[pixels]
            predicted = apply(finals[:, owners], points[:, None])[:, :, 0]
            yield index, points, apply(true_motion, points), predicted


def mean_distance(one: Array, other: Array) -> float:
    """Between two sets of points [..., 3], in metres."""
    return float(np.linalg.norm(one - other, axis=-1).mean())


def ratio_with_interval(top: Array, bottom: Array) -> dict[str, Any]:
    """The ratio of two sums over episodes, with a 95% bootstrap interval; None where it has no value."""
    if not bottom.sum():
        return {"value": None, "interval": None}
    draws = np.random.default_rng(0).integers(len(top), size=(1000, len(top)))
    draws = draws[bottom[draws].sum(axis=1) > 0]
    interval = np.percentile(top[draws].sum(axis=1) / bottom[draws].sum(axis=1), [2.5, 97.5])
    return {"value": float(top.sum() / bottom.sum()), "interval": interval.tolist()}


def _score(model: str, seed: int, path: Path) -> Array:
    """Moved objects, their static error and the model's; untouched objects, and those predicted to move."""
    episode = read_episode(path)
    robot, observation = episode_robot(episode.urdf, path.parent), episode.observation()
    scene = perceive(robot, observation)
    motion = Motion(robot, episode.plan, robot.positions(observation.joints))
    outcome = cached_model(model).predict(scene, motion, Settings(seed=seed), lambda stage: None).outcome
    sums = np.zeros(5)
    for _, start, true, (predicted,) in object_ends(episode, scene, outcome.motions[[outcome.typical], -1]):
        if (moved := mean_distance(true, start)) > MOVED:
            sums[:3] += 1, moved, mean_distance(predicted, true)
        elif moved < UNTOUCHED:
            sums[3:] += 1, mean_distance(predicted, start) > MOVED
    return sums


def evaluate(folder: Path, model: str, seed: int, workers: int = 0) -> dict[str, Any]:
    """The figures over a folder of episodes."""
    paths = episode_paths(folder)
    cached_model(model)
    scores = np.array(list(process_map(partial(_score, model, seed), paths, "Evaluating", workers)))
    moved, static, error, untouched, stirred = scores.T
    return {
        "episodes": len(paths),
        "moved_objects": int(moved.sum()),
        "static_error_m": ratio_with_interval(static, moved),
        "model_error_m": ratio_with_interval(error, moved),
        "error_over_static": ratio_with_interval(error, static),
        "untouched_objects": int(untouched.sum()),
        "untouched_predicted_to_move": int(stirred.sum()),
    }
