"""The simulator in the Kinema4D network's place: a trial's true frames, as 8-bit clips."""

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
_LATE, _LONGER, _SHIFT = 0.3, 0.1, 0.03  # s, a share, and m
_LONG_LINK = 0.2  # m: the upper arm and the forearm
_FARTHEST = 4.0  # m; the simulated floor goes on beyond any room


class TrueClips:
    """A ClipSource for one trial, with a scale and an offset of its own, and perhaps one of FAULTS.

    It keeps every eighth of the true `points` of its frames, and the size of a `level` (m).
    """

    def __init__(
        self, trial: Trial, rng: Generator, fault: str = "", clip_shape: tuple[int, int, int] = (49, 480, 720)
    ) -> None:
        self._trial, self._rng, self._robot = trial, rng, load_arm(trial.arm).robot
        self.clip_shape, episode = clip_shape, trial.episode
        seen = episode.observation()
        self._camera = cropped_camera(seen.camera, *clip_shape[1:])
        spline = TrajectorySpline(self._robot, episode.plan, self._robot.positions(seen.joints))
        times = window_times(spline.duration, clip_shape[0])
        self._base_T_link = spline.link_poses(np.maximum(times - _LATE * (fault == "late"), 0))
        self._base_T_prop = prop_poses(trial.layout, episode, times)
        if fault == "long":
            self._stretch_a_link()
        elif fault in ("floating", "sunk"):
            self._shift_a_prop(_SHIFT if fault == "floating" else -_SHIFT)
        self.points: list[Array] = []
        self.level = 0.0

    def __call__(self, inputs: ClipInputs, seed: int, on_stage: Callable[[str], None]) -> tuple[Array, Array]:
        """The next window."""
        first = max(len(self.points) - 1, 0)
        span = slice(first, first + self.clip_shape[0])
        stage = Stage(self._robot, self._trial.layout.props)
        camera_position = np.array(self._trial.episode.source["true_base_T_optical"])
        views = [
            stage.draw_posed(links, props, self._camera, camera_position)
            for links, props in zip(self._base_T_link[span], self._base_T_prop[span], strict=True)
        ]
        self.points[first:] = [
            np.where(v.points[::8, ::8, 2:] < _FARTHEST, v.points[::8, ::8], np.nan) for v in views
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
        long = [
            joint
            for joint in joints
            if np.linalg.norm(joint.parent_T_joint[:3, 3]) > _LONG_LINK
            and self._robot.kinematics.mount[names.index(joint.parent)]
        ]
        chosen = long[self._rng.integers(len(long))]
        link, reach, beyond = names.index(chosen.parent), chosen.parent_T_joint[:3, 3], [chosen.child]
        for joint in joints:
            beyond += [joint.child] * (joint.parent in beyond)
        for name in beyond:
            self._base_T_link[:, names.index(name), :3, 3] += (
                _LONGER * self._base_T_link[:, link, :3, :3] @ reach
            )
        self._base_T_link[:, link] @= transform(np.eye(3) + _LONGER * np.outer(unit(reach), unit(reach)))

    def _shift_a_prop(self, height: float) -> None:
        """One that stays on the table if any does, from the start or from up to 70% into the clip."""
        staying = np.flatnonzero(~self._trial.fell)
        onset = max(self._rng.uniform(-0.2, 0.7), 0) if len(staying) else 0
        prop = self._rng.choice(staying) if len(staying) else 0
        self._base_T_prop[int(onset * len(self._base_T_prop)) :, prop, 2, 3] += height
