"""Steps every object forward, sample by sample, until the plan has ended and all is still."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.models.compact.features import decode, describe, robot_gap
from kinema4d_ros.models.compact.network import StepNetwork
from kinema4d_ros.models.compact.setting import FALLING_BELOW, Setting
from kinema4d_ros.models.compact.state import after, at_rest
from kinema4d_ros.models.compact.twists import advanced

SETTLING_STEPS = 25
# Much of a step's spread in training is the form's error, which is not drawn anew each step.
_TEMPERATURE = 0.5
_MISPLACED = 0.0015  # m, the deviation of a form's place from the robot
_MUST_YIELD = 0.008  # m of the robot inside an object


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
    network: StepNetwork, setting: Setting, rng: np.random.Generator, corrected: int, uncorrected: int = 0
) -> Array:
    """support_T_object [S, T, K, 4, 4] every STEP: the samples that the network corrects, then those that
    follow the rigid-body step alone. Each starts a little aside."""
    plan_steps, samples = len(setting.track) // 2, corrected + uncorrected

    def evenly() -> Array:
        """One draw from 0 to 1 per sample and object, spread over each kind of sample."""
        spread = [
            np.tile((np.arange(n)[:, None] + 0.5) / n, len(setting.start)) for n in (corrected, uncorrected)
        ]
        return np.concatenate([rng.permuted(part, axis=0) for part in spread])

    # A draw per step would move every near miss.
    reluctance = 0.2 + 0.6 * evenly()
    friction = _friction_at(evenly(), network.frictions)
    state = at_rest(setting, friction, rng.normal(0, _MISPLACED, (samples, 1, 2)))
    history = [state.poses]
    for step in range(plan_steps + SETTLING_STEPS):
        poses, falling = state.poses.copy(), state.poses[..., 2, 3] < FALLING_BELOW
        features, sample, item, axes = describe(setting, state, np.ones(samples))
        # The network has learnt nothing of what an object does below the surface.
        plain = (sample >= corrected) | falling[sample, item]
        poses[sample[plain], item[plain]] = state.hinted[sample[plain], item[plain]]
        if not plain.all():
            noise = torch.from_numpy(_TEMPERATURE * rng.standard_normal((len(sample), 6), dtype=np.float32))
            chance, correction = network.sample([torch.from_numpy(part) for part in features], noise)
            if not (chance.isfinite().all() and correction.isfinite().all()):
                raise FloatingPointError("the network returned NaN")
            # Hollow objects teach the gate that a robot can be inside a form at no cost.
            moves = (chance.numpy() > reluctance[sample, item]) | (robot_gap(features) < -_MUST_YIELD)
            moves &= ~plain
            at = sample[moves], item[moves]
            poses[at] = advanced(state.hinted[at], decode(correction.numpy()[moves], axes[moves]))
        poses[falling] = state.hinted[falling]
        if step >= plan_steps and np.array_equal(poses, state.poses):
            break
        history.append(poses)
        state = after(setting, state, poses)
    return np.stack(history, axis=1)


def _friction_at(shares: Array, frictions: tuple[float, ...]) -> Array:
    """Quantiles of the range whose equal parts have `frictions` as their middles."""
    steps = np.pad(np.log(frictions), 1, "reflect", reflect_type="odd")
    return np.asarray(np.exp(np.interp(shares * len(frictions) + 0.5, np.arange(len(steps)), steps)))
