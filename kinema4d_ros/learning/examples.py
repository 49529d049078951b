"""Turns episodes into training steps, through the product's own segmentation."""

from pathlib import Path

import numpy as np

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.episodes import Episode, episode_robot, read_episode
from kinema4d_ros.geometry import Array, interpolate_poses
from kinema4d_ros.models.compact.features import Features, describe, encode
from kinema4d_ros.models.compact.mechanics import FRICTIONS
from kinema4d_ros.models.compact.setting import FALLING_BELOW, STEP, Setting, build_setting, half_step_times
from kinema4d_ros.models.compact.state import State, after, at_rest
from kinema4d_ros.models.compact.twists import advanced, twists_between
from kinema4d_ros.scene.perception import Scene, perceive

FIELDS = (*Features._fields, "twist", "moves")
_STILL = np.array([0.0003] * 3 + [0.004] * 3)  # m and rad per step
_POSE_NOISE = np.array([0.002, 0.002, 0.001, 0.02, 0.02, 0.02])
_NOISE_LEVELS = (0.0, 0.15, 0.4)
_FRICTION_DOUBT = 0.5


def training_examples(path: Path, copies: int) -> dict[str, Array]:
    """Arrays named FIELDS, one row per object and step; empty if no object was found.

    Each of the `copies` has its own time offset, mirror and pose noise.
    """
    episode = read_episode(path)
    if episode.source.get("split", "train") != "train":
        raise InputError(f"{path} is of the {episode.source['split']} split, which is never trained on.")
    robot = episode_robot(episode.urdf, path.parent)
    scene = perceive(robot, episode.observation())
    matches = _matches(scene, episode)
    if not matches:
        return {}
    order = [episode.joint_names.index(name) for name in robot.joint_names]
    rng = np.random.default_rng(list(path.name.encode()))
    support = scene.objects[next(iter(matches))].support
    matches = {k: true for k, true in matches.items() if scene.objects[k].support is support}
    objects, batches, setting = [scene.objects[k] for k in matches], [], None
    for _ in range(copies):
        times = half_step_times(episode.times[-1] + 2 * STEP) - rng.uniform(0, STEP)
        joints = [np.interp(times, episode.times, episode.joint_positions[:, j]) for j in order]
        base_T_link = robot.link_poses(np.column_stack(joints))
        if setting is None:
            setting = build_setting(scene, objects, base_T_link)
        track = support.support_T_base @ base_T_link[:, [solid.link for solid in scene.moving_solids]]
        poses = [
            support.support_T_base
            @ interpolate_poses(episode.times, episode.object_motion[:, true], times[::2], item.centre)
            @ support.base_T_support
            @ start
            for true, item, start in zip(matches.values(), objects, setting.start, strict=True)
        ]
        batches.append(_steps(setting._replace(track=np.ascontiguousarray(track)), np.stack(poses, 1), rng))
    return {
        name: np.concatenate(parts).astype(np.float16)
        for name, parts in zip(FIELDS, zip(*batches, strict=True), strict=True)
    }


def _matches(scene: Scene, episode: Episode) -> dict[int, int]:
    """For each found object, the true one that most of its pixels show."""
    matches = {}
    for index, item in enumerate(scene.objects):
        true = int(np.bincount(episode.object_mask.ravel()[item.pixels] + 1).argmax()) - 1
        if true >= 0:
            matches[index] = true
    return matches


def _steps(setting: Setting, true: Array, rng: np.random.Generator) -> tuple[Array, ...]:
    """Teacher forcing on the poses [T, K, 4, 4], from noisy states whose targets steer back."""
    moves: Array = (np.abs(twists_between(true[:-1], true[1:])) / _STILL).max(axis=-1) > 1
    scale, noise = _POSE_NOISE * rng.choice(_NOISE_LEVELS), np.zeros((true.shape[1], 6))
    states = [at_rest(setting, np.repeat(np.array(FRICTIONS)[:, None], true.shape[1], axis=1))]
    for step in range(len(moves) - 1):
        # Errors build up while an object moves, and then stay.
        noise = 0.7 * noise + 0.7 * scale * rng.standard_normal(noise.shape)
        poses = np.where(moves[step, :, None, None], advanced(true[step + 1], noise), states[-1].poses)
        states.append(after(setting, states[-1], poses))
    steps, *fields = (np.stack(field, axis=1) for field in zip(*states, strict=True))
    on_surface = ~np.maximum.accumulate(true[:-1, :, 2, 3] < FALLING_BELOW)

    # No episode says what the friction was, so each object gets the one that explains its motion best.
    hinted = State(steps, *fields).hinted
    missed = np.abs(twists_between(hinted, np.broadcast_to(true[1:], hinted.shape))) / _STILL
    misfit = (np.log1p(missed / 5).sum(axis=-1) * (moves & on_surface)).sum(axis=1)
    best = (misfit - rng.gumbel(size=misfit.shape) * _FRICTION_DOUBT).argmin(axis=0)
    chosen = (field[best, :, np.arange(len(best))].swapaxes(0, 1).copy() for field in fields)
    state = State(steps[0], *chosen)

    features, when, item, axes = describe(setting, state, rng.choice([-1.0, 1.0], len(moves)))
    target = encode(twists_between(state.hinted, true[1:])[when, item], axes)
    return tuple(part[on_surface[when, item]] for part in (*features, target, moves[when, item]))
