"""Turns episodes into training steps, through the product's own segmentation."""

from pathlib import Path

import numpy as np

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.episodes import Episode, episode_robot, read_episode
from kinema4d_ros.geometry import Array, interpolate_poses
from kinema4d_ros.models.compact.features import Features, describe, encode
from kinema4d_ros.models.compact.rollout import FALLING_BELOW, advanced, twists_between
from kinema4d_ros.models.compact.setting import STEP, Setting, build_setting, half_step_times
from kinema4d_ros.scene.perception import Scene, perceive

FIELDS = (*Features._fields, "twist", "moves")
_STILL = np.array([0.0003] * 3 + [0.004] * 3)  # m and rad per step
_POSE_NOISE = np.array([0.002, 0.002, 0.001, 0.02, 0.02, 0.02])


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
    true_twists = twists_between(true[:-1], true[1:])
    moves: Array = (np.abs(true_twists) / _STILL).max(axis=-1) > 1
    was_moving = np.concatenate([np.zeros_like(moves[:2]), moves])
    # Errors build up while an object moves, and then stay.
    noise = np.zeros((len(true), *true_twists.shape[1:]))
    scale = _POSE_NOISE * rng.choice([0.3, 0.7, 1.3])
    for step in range(1, len(true)):
        fresh = 0.7 * noise[step - 1] + 0.7 * scale * rng.standard_normal(noise.shape[1:])
        noise[step] = np.where(moves[step - 1, :, None], fresh, noise[step - 1])
    noisy = advanced(true.reshape(-1, 4, 4), noise.reshape(-1, 6)).reshape(true.shape)
    for step in range(1, len(true)):
        noisy[step, ~moves[step - 1]] = noisy[step - 1, ~moves[step - 1]]
    past = np.concatenate([np.zeros_like(true_twists[:2]), twists_between(noisy[:-1], noisy[1:])])
    past *= was_moving[..., None]
    steps = np.arange(len(moves))
    features, when, item, axes = describe(
        setting,
        np.stack([noisy[steps], noisy[np.maximum(steps - 1, 0)]], axis=1),
        np.stack([past[steps + 1], past[steps]], axis=1),
        steps,
        rng.choice([-1.0, 1.0], len(steps)),
    )
    target = encode(twists_between(noisy[:-1], true[1:])[when, item], axes)
    on_surface = ~np.maximum.accumulate(true[..., 2, 3] < FALLING_BELOW)[when, item]
    return tuple(part[on_surface] for part in (*features, target, moves[when, item]))
