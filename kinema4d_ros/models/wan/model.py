"""The Kinema4D model behind the WorldModel protocol."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from kinema4d_ros.files.clips import ClipInputs
from kinema4d_ros.geometry import Array, apply, inverse
from kinema4d_ros.models.protocol import Frame, Outcome, Prediction, Report
from kinema4d_ros.models.wan.metres import LARGEST_RESIDUAL, Fit, Scaling, encoding_for, fit_metres
from kinema4d_ros.models.wan.tracking import TRACKED, Tracker
from kinema4d_ros.models.wan.view import View, first_touch, robot_mesh
from kinema4d_ros.pointmap.render import Pointmap, render_sequence
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.safety.findings import Finding, place
from kinema4d_ros.scene.perception import FIXED, Scene
from kinema4d_ros.settings import Settings

_WINDOW = 8.0  # s of one clip, until there are _MOST_WINDOWS
_MOST_WINDOWS = 5
_SETTLING = 1.0  # s after the plan
_NEAR = 0.04  # m, the widest contact margin
_FINE = 65535
_SAMPLED = np.s_[2::5, 2::5]  # the pixels that a fit uses


class ClipSource(Protocol):
    """What `VideoModel` needs of a `Generator`."""

    clip_shape: tuple[int, int, int]

    def __call__(self, inputs: ClipInputs, seed: int, report: Report) -> tuple[Array, Array]:
        """The scene's colours and points, [frame, row, column, 3] floats from 0 to 1."""
        ...


@dataclass(frozen=True, eq=False)
class _Window:
    """One clip: 8-bit `rgb`, `points` in 16-bit levels, and the `robot_depth` (m) at the pixels TRACKED."""

    rgb: Array
    points: Array
    robot_depth: Array
    fit: Fit
    scaling: Scaling

    def metres(self, frame: int, pixels: tuple[slice, ...] = ()) -> Array:
        return self.scaling.metres(self.points[frame][pixels] / np.float32(_FINE))


def window_times(duration: float, length: int) -> Array:
    """The frames' times (s), for clips of `length` frames that share their ends."""
    count = min(math.ceil((duration + _SETTLING) / _WINDOW), _MOST_WINDOWS)
    return np.linspace(0, duration + _SETTLING, count * (length - 1) + 1)


class VideoModel:
    """Generates the frames, brings them back to metres, and reads the outcome from them."""

    def __init__(self, name: str, source: ClipSource, clamp_to_workspace: bool = False) -> None:
        self.name, self.source, self._clamp = name, source, clamp_to_workspace

    def predict(self, scene: Scene, motion: Motion, settings: Settings, report: Report) -> Prediction:
        """A long plan takes several clips, each of which starts from the last frame of the one before."""
        length, rows, columns = self.source.clip_shape
        times = window_times(motion.duration, length)
        view, base_T_link = View.of(scene, rows, columns), motion.link_poses(times)
        optical_T_link = inverse(scene.observation.base_T_optical) @ base_T_link
        draw = partial(render_sequence, robot_mesh(scene), camera=view.camera)
        touched_at = np.array([first_touch(scene, item, base_T_link) for item in scene.objects], dtype=int)

        windows, start = [], view
        for number in range(len(times) // (length - 1)):
            report("drawing the robot")
            span = np.arange(length) + number * (length - 1)
            robots = list(draw(optical_T_link[span]))
            shown = [
                start.unhidden(r, np.flatnonzero(touched_at <= i).tolist())
                for r, i in zip(robots, span, strict=True)
            ]
            windows.append(window := self._window(scene, start, robots, shown, settings, number, report))
            depth = window.metres(-1)[..., 2]
            depth[shown[-1] | (not window.fit.is_good)] = np.nan
            start = View(view.camera, window.rgb[-1], depth, np.full_like(view.owner, FIXED))

        order = [(windows[0], 0)] + [(window, at) for window in windows for at in range(1, length)]

        def frames() -> Iterator[Frame]:
            for time, (window, at), robot in zip(times, order, draw(optical_T_link), strict=True):
                yield Frame(float(time), window.rgb[at], window.metres(at), robot.points, robot.mask)

        findings = _fit_findings([window.fit for window in windows])
        motions = np.tile(np.eye(4), (len(times), len(scene.objects), 1, 1))
        if scene.objects and all(window.fit.is_good for window in windows):
            tracker = Tracker(scene, view, max(max(w.scaling.level / 2, w.fit.robot or 0) for w in windows))
            for time, (window, at) in zip(times, order, strict=True):
                report("reading the outcome")
                tracker.add(time, window.rgb[at][TRACKED], window.metres(at, TRACKED), window.robot_depth[at])
            motions = tracker.motions
            findings += _lost(scene, motion, motions[-1], tracker.lost)
        return Prediction(
            Outcome(scene.objects, times, motions[None]), times, view.camera, frames, tuple(findings)
        )

    def _window(
        self,
        scene: Scene,
        start: View,
        robots: list[Pointmap],
        shown: list[Array],
        settings: Settings,
        number: int,
        report: Report,
    ) -> _Window:
        known = np.isfinite(start.depth[_SAMPLED])
        if self._clamp:
            sampled = apply(scene.observation.base_T_optical, start.points[_SAMPLED][known])
            inside = scene.in_workspace(sampled, settings.workspace, below=0.02)
            known[known] = inside & scene.in_reach(sampled)
        scene_points = start.points[_SAMPLED][known]
        robot_points = np.concatenate(
            [r.points[_SAMPLED][mask[_SAMPLED]] for r, mask in zip(robots, shown, strict=True)]
        )
        encoding = encoding_for(scene_points, robot_points)
        xyz, rgb = np.zeros((2, len(robots), *start.color.shape), np.uint8)
        for index, (robot, mask) in enumerate(zip(robots, shown, strict=True)):
            xyz[index][mask] = encoding.levels(robot.points[mask])
            rgb[index][mask] = np.maximum(robot.color[mask], 1)  # black means no robot

        colors, values = self.source(ClipInputs(start.color, xyz, rgb), settings.seed + number, report)
        robot_values = np.concatenate(
            [v[_SAMPLED][mask[_SAMPLED]] for v, mask in zip(values, shown, strict=True)]
        )
        fit = fit_metres((scene_points, values[0][_SAMPLED][known]), (robot_points, robot_values), encoding)
        return _Window(
            np.stack([(frame * 255 + 0.5).astype(np.uint8) for frame in colors]),
            np.stack([(frame * _FINE + 0.5).astype(np.uint16) for frame in values]),
            np.stack([robot.depth[TRACKED] for robot in robots]),
            *(fit, fit.scaling if fit.is_good else encoding),
        )


def _fit_findings(fits: list[Fit]) -> list[Finding]:
    """The worst window's fit: a note if it is good, and a doubt if not."""
    worst = max(fits, key=lambda fit: math.inf if fit.residual is None else fit.residual)
    if worst.residual is None:
        message = "The predicted points cannot be put in metres: neither depth nor the robot shows in them."
        return [Finding("untrusted_prediction", False, message)]
    gaps = (("the first frame's depth", worst.scene), ("the robot", worst.robot))
    message = "The predicted points lie " + " and ".join(
        f"{gap * 1000:.0f} mm from {what}" for what, gap in gaps if gap is not None
    )
    message += (
        f", with {worst.scaling.level * 1000:.0f} mm to a level."
        if worst.is_good
        else ", too far to be believed."
    )
    if fits[0].scene is None:
        message += " There is no depth, so their scale comes from the robot alone."
    kind = "metric_fit" if worst.is_good else "untrusted_prediction"
    return [Finding(kind, False, message, value=worst.residual, limit=LARGEST_RESIDUAL)]


def _lost(scene: Scene, motion: Motion, ends: Array, lost: list[int]) -> Iterator[Finding]:
    """Doubts about the lost objects that have moved, or that the robot nears, even between two frames."""
    if not lost:
        return
    poses = motion.sweep(scene.moving_solids, _NEAR / 2)[1]
    for index in lost:
        item = scene.objects[index]
        if (ends[index] != np.eye(4)).any() or first_touch(scene, item, poses, _NEAR) < len(poses):
            message = f"The predicted frames do not show where loose object {index} ends."
            where, frame = place(item.centre), scene.robot.base_frame
            yield Finding("untrusted_prediction", False, message, object=index, position=where, frame=frame)
