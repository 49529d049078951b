"""Puts the simulator in the Kinema4D network's place, giving a trial's true frames as 8-bit clips."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from kinema4d_ros.geometry.transforms import Array, transform, unit
from kinema4d_ros.models.kinema4d.clip_inputs import ClipInputs
from kinema4d_ros.models.kinema4d.model import window_times
from kinema4d_ros.prediction.tracking.view import cropped_camera
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.episodes import prop_poses
from kinema4d_ros.sim.sensor import Stage
from kinema4d_ros.sim.trials import Trial

FAULTS = ("late", "long", "floating", "sunk")
_DELAY_S = 0.3
_STRETCH_FRACTION = 0.1
_PROP_SHIFT_M = 0.03
_MIN_LINK_LENGTH_M = 0.2  # selects the upper arm and the forearm
_MAX_DEPTH_M = 4.0  # the simulated floor goes on beyond any room


class TrueClips:
    """Acts as the ClipSource of one trial, with its own scale and offset, and perhaps one of FAULTS.

    It keeps the true `points` of its frames at every eighth row and column, and the size of a `level` (m).
    """

    def __init__(
        self, trial: Trial, rng: Generator, fault: str = "", clip_shape: tuple[int, int, int] = (49, 480, 720)
    ) -> None:
        self._trial, self._rng, self._robot = trial, rng, load_arm(trial.arm).robot
        self.clip_shape, episode = clip_shape, trial.episode
        observation = episode.observation()
        self._camera = cropped_camera(observation.camera, *clip_shape[1:])
        spline = TrajectorySpline(self._robot, episode.plan, self._robot.positions(observation.joints))
        times = window_times(spline.duration, clip_shape[0])
        delay = _DELAY_S if fault == "late" else 0.0
        self._base_T_link = spline.link_poses(np.maximum(times - delay, 0))
        self._base_T_prop = prop_poses(trial.layout, episode, times)
        if fault == "long":
            self._stretch_a_link()
        elif fault in ("floating", "sunk"):
            self._shift_a_prop(_PROP_SHIFT_M if fault == "floating" else -_PROP_SHIFT_M)
        self.points: list[Array] = []
        self.level = 0.0

    def __call__(self, inputs: ClipInputs, seed: int, on_stage: Callable[[str], None]) -> tuple[Array, Array]:
        """Render the colours and the pointmap values of the next window."""
        first = max(len(self.points) - 1, 0)
        span = slice(first, first + self.clip_shape[0])
        stage = Stage(self._robot, self._trial.layout.props)
        base_T_optical = np.array(self._trial.episode.source["true_base_T_optical"])
        views = [
            stage.render_posed(links, props, self._camera, base_T_optical)
            for links, props in zip(self._base_T_link[span], self._base_T_prop[span], strict=True)
        ]
        self.points[first:] = [
            np.where(v.points[::8, ::8, 2:] < _MAX_DEPTH_M, v.points[::8, ::8], np.nan) for v in views
        ]
        low, high = np.nanmin(self.points[first:]), np.nanmax(self.points[first:])
        low, high = float(low - self._rng.uniform(0, 0.3)), float(high + self._rng.uniform(0, 0.3))
        self.level = max(self.level, (high - low) / 255)
        colors, values = np.empty((2, *self.clip_shape, 3), np.float32)
        for index, view in enumerate(views):
            np.divide(view.color, np.float32(255), out=colors[index])
            values[index] = np.fmin(np.rint((view.points - low) * (255 / (high - low))), 255).clip(0) / 255
        return colors, values

    def _stretch_a_link(self) -> None:
        names, joints = self._robot.link_names, self._robot.description.joints
        long_joints = [
            joint
            for joint in joints
            if np.linalg.norm(joint.parent_T_joint[:3, 3]) > _MIN_LINK_LENGTH_M
            and self._robot.kinematics.mount[names.index(joint.parent)]
        ]
        chosen = long_joints[self._rng.integers(len(long_joints))]
        link, offset, descendants = names.index(chosen.parent), chosen.parent_T_joint[:3, 3], [chosen.child]
        for joint in joints:
            if joint.parent in descendants:
                descendants.append(joint.child)
        for name in descendants:
            self._base_T_link[:, names.index(name), :3, 3] += (
                _STRETCH_FRACTION * self._base_T_link[:, link, :3, :3] @ offset
            )
        self._base_T_link[:, link] @= transform(
            np.eye(3) + _STRETCH_FRACTION * np.outer(unit(offset), unit(offset))
        )

    def _shift_a_prop(self, height: float) -> None:
        """Shift a prop vertically, from the start or from up to 70% into the clip.

        It is one that stays on the table, if any does.
        """
        staying = np.flatnonzero(~self._trial.fell)
        onset = max(self._rng.uniform(-0.2, 0.7), 0) if len(staying) else 0
        prop = self._rng.choice(staying) if len(staying) else 0
        self._base_T_prop[int(onset * len(self._base_T_prop)) :, prop, 2, 3] += height
