"""How far predicted objects end from where they really did, beside the static baseline."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kinema4d_ros.formats.episodes import Episode, episode_robot
from kinema4d_ros.geometry.transforms import Array, apply
from kinema4d_ros.perception.scene import Scene, perceive
from kinema4d_ros.prediction.world_model import Outcome
from kinema4d_ros.robot.spline import TrajectorySpline

MIN_MOVED_M = 0.02  # m, averaged over an object's points
MAX_UNTOUCHED_M = 0.001  # m


class ObjectErrors(NamedTuple):
    """Of one episode: the objects that moved, with their summed errors (m); those that did not, and of
    those the ones that were predicted to."""

    moved: float
    static: float
    model: float
    untouched: float
    stirred: float


def episode_scene(episode: Episode, folder: Path) -> tuple[Scene, TrajectorySpline]:
    """Its first frame and its plan, as the predictor would take them."""
    robot, observation = episode_robot(episode.urdf, folder), episode.observation()
    return perceive(robot, observation), TrajectorySpline(
        robot, episode.plan, robot.positions(observation.joints)
    )


def matching_objects(scene: Scene, episode: Episode) -> dict[int, int]:
    """For each found object, the true one that most of its pixels show."""
    matches = {}
    for index, item in enumerate(scene.objects):
        true = int(np.bincount(episode.object_mask.ravel()[item.pixels] + 1).argmax()) - 1
        if true >= 0:
            matches[index] = true
    return matches


def object_errors(episode: Episode, scene: Scene, outcome: Outcome) -> ObjectErrors:
    """For the sample that is drawn."""
    sums = np.zeros(5)
    for _, start, true, (predicted,) in object_ends(episode, scene, outcome.motions[[outcome.typical], -1]):
        if (moved := mean_distance(true, start)) > MIN_MOVED_M:
            sums[:3] += 1, moved, mean_distance(predicted, true)
        elif moved < MAX_UNTOUCHED_M:
            sums[3:] += 1, mean_distance(predicted, start) > MIN_MOVED_M
    return ObjectErrors(*sums.tolist())


def summarise_objects(episodes: Sequence[ObjectErrors]) -> dict[str, Any]:
    """The figures over several."""
    moved, static, error, untouched, stirred = np.array(episodes).T
    return {
        "moved_objects": int(moved.sum()),
        "static_error_m": ratio_with_interval(static, moved),
        "model_error_m": ratio_with_interval(error, moved),
        "error_over_static": ratio_with_interval(error, static),
        "untouched_objects": int(untouched.sum()),
        "untouched_predicted_to_move": int(stirred.sum()),
    }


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
            points, instance_ids = scene.points.reshape(-1, 3)[pixels], scene.instance_id.ravel()[pixels]
            predicted = apply(finals[:, instance_ids], points[:, None])[:, :, 0]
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
