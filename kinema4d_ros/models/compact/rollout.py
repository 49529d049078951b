"""Steps every object forward, sample by sample, until the plan has ended and all is still."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry import Array, apply
from kinema4d_ros.models.compact.features import decode, describe, edge_distance, robot_gap
from kinema4d_ros.models.compact.network import StepNetwork
from kinema4d_ros.models.compact.setting import STEP, SURFACE_POINTS, Setting

FALLING_BELOW = -0.04  # m; once an object's centre is this far under the surface, gravity takes over
SETTLING_STEPS = 25
_MUST_YIELD = 0.01  # m of the robot inside an object
_GRAVITY = 9.81


def advanced(poses: Array, twists: Array) -> Array:
    """Poses [N, 4, 4] shifted by twists[:, :3], and turned about their origins by twists[:, 3:]."""
    result = poses.copy()
    result[:, :3, :3] = Rotation.from_rotvec(twists[:, 3:]).as_matrix() @ poses[:, :3, :3]
    result[:, :3, 3] += twists[:, :3]
    return result


def twists_between(before: Array, after: Array) -> Array:
    """The twists [..., 6] with which `advanced` gets from `before` to `after` [..., 4, 4]."""
    turns = after[..., :3, :3] @ np.swapaxes(before[..., :3, :3], -1, -2)
    turned = Rotation.from_matrix(turns.reshape(-1, 3, 3)).as_rotvec().reshape(turns.shape[:-1])
    return np.concatenate([after[..., :3, 3] - before[..., :3, 3], turned], axis=-1)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Batches this small gain nothing from threads, and stall for seconds when a core is busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def roll_out(
    network: StepNetwork, setting: Setting, drop: float, samples: int, rng: np.random.Generator
) -> Array:
    """support_T_object [S, T, K, 4, 4] every STEP. What falls off lands `drop` metres lower."""
    plan_steps = len(setting.track) // 2
    history = [np.repeat(setting.start[None], samples, axis=0)]
    twists = np.zeros((samples, 2, len(setting.start), 6))
    # One draw per sample and object, spread evenly: a draw per step would move every near miss.
    ranks = rng.permuted(np.tile(np.arange(samples)[:, None], len(setting.start)), axis=0)
    reluctance = 0.2 + 0.6 * (ranks + 0.5) / samples
    for step in range(plan_steps + SETTLING_STEPS):
        now, before = history[-1], history[max(step - 1, 0)]
        falling = now[..., 2, 3] < FALLING_BELOW
        change = np.zeros_like(twists[:, 0])
        features, sample, item, axes = describe(
            setting, np.stack([now, before], axis=1), twists, np.full(samples, step), np.ones(samples)
        )
        if len(sample):
            noise = torch.from_numpy(rng.standard_normal((len(sample), 6), dtype=np.float32))
            moves, twist = network.sample([torch.from_numpy(part) for part in features], noise)
            if not (moves.isfinite().all() and twist.isfinite().all()):
                raise FloatingPointError("the network returned NaN")
            # Merged objects and hollow ones teach the gate that a robot can be inside a hull at no cost.
            stays = (moves.numpy() < reluctance[sample, item]) & (robot_gap(features) > -_MUST_YIELD)
            change[sample, item] = np.where(stays[:, None], 0, decode(twist.numpy(), axes))
        for one, k in np.argwhere(falling):
            change[one, k] = _free_fall(setting, k, now[one, k], twists[one, 0, k], drop)
        after, moved = now.copy(), change.any(axis=-1)
        if moved.any():
            after[moved] = advanced(now[moved], change[moved])
            for one, k in np.argwhere(moved & ~falling):
                lift = _sunk(setting, k, after[one, k])
                after[one, k, 2, 3] += lift
                change[one, k, 2] += lift
        elif step >= plan_steps:
            break
        history.append(after)
        twists = np.stack([change, twists[:, 0]], axis=1)
    return np.stack(history, axis=1)


def _free_fall(setting: Setting, k: int, pose: Array, last: Array, drop: float) -> Array:
    room = pose[2, 3] + drop - max(setting.hull[k].min(), 0)
    if room < 1e-6:
        return np.zeros(6)
    twist = last.copy()
    twist[2] = max(min(last[2], 0) - _GRAVITY * STEP**2, -room)
    return twist


def _sunk(setting: Setting, k: int, pose: Array) -> float:
    """How far (m) the object's surface has sunk into its support, beyond what noise explains."""
    points = apply(pose, setting.points[k, :SURFACE_POINTS])
    under = points[points[:, 2] < -0.004]
    return max((-z - 0.004 for x, y, z in under if edge_distance(setting, x, y) > 0.03), default=0.0)
