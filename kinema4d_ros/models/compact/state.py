"""The objects between two steps, and what mechanics expects of the next. Training and prediction share it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.models.compact.mechanics import coast
from kinema4d_ros.models.compact.setting import STEP, Setting
from kinema4d_ros.models.compact.twists import twists_between

LAST, CORRECTION, VELOCITY, HINT, HINTED_VELOCITY, MOTIONS = range(6)
"""The rows of `State.motions`, and their number."""


class State(NamedTuple):
    """B arrangements of K objects, each at its own time in `steps` [B], and with a `friction` [B, K].

    `poses` and `hinted` [B, K, 4, 4] are support_T_object now, and where mechanics takes it next.
    `motions` [B, K, MOTIONS, 6] are twists per STEP: the last step, how that differed from its hint,
    the velocity now, the hinted step, and the velocity at its end.
    """

    steps: Array
    friction: Array
    poses: Array
    hinted: Array
    motions: Array


def at_rest(setting: Setting, friction: Array, shift: ArrayLike = 0.0) -> State:
    """The start, once for each row of `friction` [B, K], with all objects `shift` [B, 1, 2] (m) aside."""
    poses = np.repeat(setting.start[None], len(friction), axis=0)
    poses[..., :2, 3] += shift
    return _hinted(
        setting, np.zeros(len(friction), int), friction, poses, np.zeros((*friction.shape, MOTIONS, 6))
    )


def after(setting: Setting, state: State, poses: Array) -> State:
    """The state once the objects have gone to `poses`. What kept its pose exactly is at rest."""
    moved = (poses != state.poses).any(axis=(2, 3))[..., None]
    motions = np.zeros_like(state.motions)
    motions[:, :, LAST] = twists_between(state.poses, poses)
    motions[:, :, CORRECTION] = twists_between(state.hinted, poses)
    motions[:, :, VELOCITY] = moved * (state.motions[:, :, HINTED_VELOCITY] + motions[:, :, CORRECTION])
    return _hinted(setting, state.steps + 1, state.friction, poses, motions)


def _hinted(setting: Setting, steps: Array, friction: Array, poses: Array, motions: Array) -> State:
    hinted, velocities = poses.copy(), motions[:, :, VELOCITY] / STEP
    coast(setting, hinted, velocities, friction, steps)
    motions[:, :, HINT], motions[:, :, HINTED_VELOCITY] = twists_between(poses, hinted), velocities * STEP
    return State(steps, friction, poses, hinted, motions)
