"""Turns episodes into training steps, through the product's own segmentation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.evaluation.object_errors import matching_objects
from kinema4d_ros.formats.episodes import Episode, episode_robot
from kinema4d_ros.geometry.transforms import Array, interpolate_poses
from kinema4d_ros.models.compact.features import (
    NEIGHBOUR_SHAPE,
    OBJECT_SHAPE,
    ROBOT_SHAPE,
    STATE_SIZE,
    Features,
    describe,
    encode,
)
from kinema4d_ros.models.compact.setting import FALLING_BELOW, STEP, Setting, build_setting, half_step_times
from kinema4d_ros.models.compact.state import State, after, at_rest
from kinema4d_ros.models.compact.twists import advanced, twists_between
from kinema4d_ros.perception.scene import perceive

_SHAPES = (ROBOT_SHAPE, OBJECT_SHAPE, NEIGHBOUR_SHAPE, (STATE_SIZE,), (6,), ())
ROW = np.dtype(
    [(name, "<f2", shape) for name, shape in zip((*Features._fields, "twist", "moves"), _SHAPES, strict=True)]
)
_REST_THRESHOLD_PER_STEP = np.array([0.0003] * 3 + [0.004] * 3)  # m and rad per step
_POSE_NOISE = np.array([0.002, 0.002, 0.001, 0.02, 0.02, 0.02])
_NOISE_LEVELS = (0.0, 0.15, 0.4)
_FRICTION_TEMPERATURE = 0.5  # scale of the Gumbel noise on the choice of friction


def require_trainable(path: Path, episode: Episode) -> None:
    """Refuse an episode that is held out."""
    if episode.source.get("split", "train") != "train":
        raise InputError(f"{path} is of the {episode.source['split']} split, which is never trained on.")


def training_examples(path: Path, episode: Episode, copies: int, frictions: Sequence[float]) -> Array:
    """Return a ROW per object and step, or none if no object was found.

    Each of the `copies` has its own time offset, mirror and pose noise.
    """
    require_trainable(path, episode)
    robot = episode_robot(episode.urdf, path.parent)
    scene = perceive(robot, episode.observation())
    matches = matching_objects(scene, episode)
    if not matches:
        return np.zeros(0, ROW)
    rng = np.random.default_rng(list(path.name.encode()))
    support = scene.objects[next(iter(matches))].support
    matches = {k: true_index for k, true_index in matches.items() if scene.objects[k].support is support}
    objects, batches, setting = [scene.objects[k] for k in matches], [], None
    for _ in range(copies):
        times = half_step_times(episode.times[-1] + 2 * STEP) - rng.uniform(0, STEP)
        base_T_link = robot.link_poses(episode.positions(robot, times))
        if setting is None:
            setting = build_setting(scene, objects, base_T_link)
        track = support.support_T_base @ base_T_link[:, [sdf.link for sdf in scene.moving_sdfs]]
        poses = [
            support.support_T_base
            @ interpolate_poses(episode.times, episode.object_motion[:, true_index], times[::2], item.centre)
            @ support.base_T_support
            @ start
            for true_index, item, start in zip(matches.values(), objects, setting.start, strict=True)
        ]
        copy = setting._replace(track=np.ascontiguousarray(track))
        batches.append(_steps(copy, np.stack(poses, 1), frictions, rng))
    return np.rec.fromarrays([np.concatenate(parts) for parts in zip(*batches, strict=True)], dtype=ROW)


def _steps(
    setting: Setting, true_poses: Array, frictions: Sequence[float], rng: np.random.Generator
) -> tuple[Array, ...]:
    """Build teacher-forced steps on the poses [T, K, 4, 4], from noisy states whose targets steer back."""
    moves: Array = (np.abs(twists_between(true_poses[:-1], true_poses[1:])) / _REST_THRESHOLD_PER_STEP).max(
        axis=-1
    ) > 1
    scale, noise = _POSE_NOISE * rng.choice(_NOISE_LEVELS), np.zeros((true_poses.shape[1], 6))
    states = [at_rest(setting, np.repeat(np.array(frictions)[:, None], true_poses.shape[1], axis=1))]
    for step in range(len(moves) - 1):
        # Errors build up while an object moves, and then stay.
        noise = 0.7 * noise + 0.7 * scale * rng.standard_normal(noise.shape)
        poses = np.where(moves[step, :, None, None], advanced(true_poses[step + 1], noise), states[-1].poses)
        states.append(after(setting, states[-1], poses))
    steps, *fields = (np.stack(field, axis=1) for field in zip(*states, strict=True))
    on_surface = ~np.maximum.accumulate(true_poses[:-1, :, 2, 3] < FALLING_BELOW)

    # No episode says what the friction was, so each object gets the one that explains its motion best.
    hinted = State(steps, *fields).hinted
    residuals = (
        np.abs(twists_between(hinted, np.broadcast_to(true_poses[1:], hinted.shape)))
        / _REST_THRESHOLD_PER_STEP
    )
    misfit = (np.log1p(residuals / 5).sum(axis=-1) * (moves & on_surface)).sum(axis=1)
    best = (misfit - rng.gumbel(size=misfit.shape) * _FRICTION_TEMPERATURE).argmin(axis=0)
    chosen = (field[best, :, np.arange(len(best))].swapaxes(0, 1).copy() for field in fields)
    state = State(steps[0], *chosen)

    features, when, item, axes = describe(setting, state, rng.choice([-1.0, 1.0], len(moves)))
    target = encode(twists_between(state.hinted, true_poses[1:])[when, item], axes)
    return tuple(part[on_surface[when, item]] for part in (*features, target, moves[when, item]))
