"""Cuts a bag at each plan that the robot then executed."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.formats.bag_inputs import BagInputs, BagOptions
from kinema4d_ros.formats.bags import opened, plan_of, plan_topics
from kinema4d_ros.formats.episodes import Episode
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.scene_map import MAIN_CAMERA
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.messages.cameras import CAMERA_ROLES
from kinema4d_ros.messages.fields import stamp_of
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.spline import TrajectorySpline

_SETTLING_TIME_S = 1.5  # after the plan
_MAX_WAIT_S = 300.0  # from a plan to its execution
_MAX_TRACKING_ERROR = 0.05  # rad or m, of any joint from the plan
_JOINT_PERIOD_S = 0.05
_MIN_FRAME_PERIOD_S = 0.06
_MAX_FRAMES = 241
_MAX_WIDTH_PX = 720
_MAX_CAMERA_MOTION = 0.005  # m or rad

Joints = Callable[[Array], Array]
"""Returns the recorded positions [..., J] at any stamps (s)."""


@dataclass
class _Execution:
    """Holds one execution of a plan. Stamps are seconds. `frames` starts with the last one before it."""

    plan: Plan
    began: float
    duration: float
    ended: float
    frames: list[Observation] = field(default_factory=list)


def bag_episodes(
    path: Path, robot: Robot, options: BagOptions, skip: Callable[[str], None]
) -> Iterator[Episode]:
    """Yield episodes without object motion, one at a time. `skip` is told of each plan that gives none.

    They are filmed by the camera `main`.
    """
    with opened(path) as reader:
        # A displayed plan comes again on the controller's topic, which would cut its search short.
        topics = plan_topics(reader, options.topics)
        topics = [name for name in topics if reader.topics[name].msgtype == reader.topics[topics[0]].msgtype]
        inputs = BagInputs(reader, replace(options, finds_cameras=False), topics, with_depth=True)
        plans, joints = _plans_and_joints(inputs, robot, skip)
        waiting = _executions(robot, plans, joints, skip)

        def finished() -> Iterator[Episode]:
            run = waiting.pop(0)
            if problem := _problem(run, options.sensor_options.max_input_age):
                skip(f"the plan that began at {run.began:.1f} s {problem}.")
            else:
                yield _episode(robot, run, joints, path.name)

        for stamp, decode in _frames(inputs, robot, options):
            while waiting and stamp > waiting[0].ended:
                yield from finished()
            if not waiting:
                break
            for run in waiting[:2]:
                spacing = max(_MIN_FRAME_PERIOD_S, (run.ended - run.began) / (_MAX_FRAMES - 1))
                if (
                    run.began - options.sensor_options.max_input_age
                    <= stamp
                    <= run.began + _JOINT_PERIOD_S / 2
                ):
                    run.frames = [decode()]
                elif run.frames and stamp >= max(run.frames[-1].stamp, run.began) + spacing:
                    run.frames.append(decode())
        while waiting:
            yield from finished()


def _plans_and_joints(
    inputs: BagInputs, robot: Robot, skip: Callable[[str], None]
) -> tuple[list[tuple[float, Plan]], Joints]:
    plans = []
    samples: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
    for _, role, now, message in inputs.messages(("plan", "joints")):
        if role == "plan":
            try:
                plans.append((now / 1e9, plan_of(message)))
            except InputError as error:
                skip(f"the plan at {now / 1e9:.1f} s: {error}")
        elif len(message.name) == len(message.position):
            stamp = stamp_of(message) / 1e9
            for name, position in zip(message.name, message.position, strict=True):
                if math.isfinite(position) and (not samples[name] or stamp > samples[name][-2] + 0.009):
                    samples[name].extend((stamp, position))
    if missing := [name for name in robot.joint_names if not samples[name]]:
        raise InputError(f"It has no position for {', '.join(missing)}: record every joint.")
    curves = [np.array(samples[name]).reshape(-1, 2).T.copy() for name in robot.joint_names]
    for joint, curve in zip(robot.kinematics.joints, curves, strict=True):
        if joint.kind == "continuous":
            curve[1] = np.unwrap(curve[1])
    return plans, lambda stamps: np.stack([np.interp(stamps, *curve) for curve in curves], axis=-1)


def _executions(
    robot: Robot, plans: list[tuple[float, Plan]], joints: Joints, skip: Callable[[str], None]
) -> list[_Execution]:
    """Find, for each plan, the start before the next plan from which the joints follow it best, if any."""
    found: list[_Execution] = []
    for number, (sent, plan) in enumerate(plans):
        until = sent + _MAX_WAIT_S
        if number + 1 < len(plans):
            until = min(until, plans[number + 1][0])
        try:
            spline = TrajectorySpline(robot, plan, joints(np.array(sent)))
        except InputError as error:
            skip(f"the plan at {sent:.1f} s: {error}")
            continue
        times = np.linspace(0, spline.duration, 25)
        starts = np.arange(sent - 0.5, max(until, sent), 0.01)
        planned = spline.positions(times)
        errors = joints(starts[:, None] + times) - planned
        best = int((errors**2).sum(axis=(1, 2)).argmin())
        travel, began = np.ptp(planned, axis=0).max(), float(starts[best])
        if not np.abs(errors[best]).max() < min(_MAX_TRACKING_ERROR, travel / 3):
            skip(f"the plan at {sent:.1f} s was not executed as planned.")
        elif not found or began > found[-1].began + found[-1].duration / 2:  # a plan may be published twice
            if found:
                found[-1].ended = min(found[-1].ended, began)
            found.append(_Execution(plan, began, spline.duration, began + spline.duration + _SETTLING_TIME_S))
    return found


def _frames(
    inputs: BagInputs, robot: Robot, options: BagOptions
) -> Iterator[tuple[float, Callable[[], Observation]]]:
    """Yield each depth image's stamp (s) and a function that decodes the frame.

    A frame is yielded once the next has come: by then its colour and its TF have too.
    """
    sensors = inputs.new_buffer()

    def newest() -> Iterator[tuple[float, Callable[[], Observation]]]:
        if (stamp := sensors.cameras[MAIN_CAMERA].stamps.get("depth")) is not None:
            with suppress(InputError):
                snapshot = sensors.snapshot(robot, MAIN_CAMERA, stamp, options.sensor_options)
                if not snapshot.color_problem:
                    yield stamp / 1e9, lambda: _downscaled(snapshot.observation)

    for camera, role, now, message in inputs.messages(("joints", "tf", "tf_static", *CAMERA_ROLES)):
        if role == "depth":
            yield from newest()
        sensors.add(camera, role, message, now)
    yield from newest()


def _downscaled(observation: Observation) -> Observation:
    camera = observation.camera.at_most(_MAX_WIDTH_PX)
    color = cv2.resize(observation.color, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    return Observation(
        color,
        camera.resample(observation.depth),
        camera,
        observation.base_T_optical,
        observation.joints,
        observation.stamp,
    )


def _problem(run: _Execution, max_age: float) -> str:
    if not run.frames:
        return (
            "has no colour and depth just before it that the joints and TF cover (`kinema4d doctor` says why)"
        )
    if np.diff([*(frame.stamp for frame in run.frames), run.began + run.duration]).max() > max_age:
        return "was not filmed throughout"
    first = run.frames[0]
    if any(
        np.abs(frame.base_T_optical - first.base_T_optical).max() > _MAX_CAMERA_MOTION for frame in run.frames
    ):
        return "was filmed by a camera that moved, and an episode needs a still one"
    if any(frame.camera != first.camera for frame in run.frames):
        return "was filmed at two resolutions"
    return ""


def _episode(robot: Robot, run: _Execution, joints: Joints, name: str) -> Episode:
    first, stamps = run.frames[0], np.array([frame.stamp for frame in run.frames])
    times = np.arange(0, max(stamps[-1] - run.began, run.duration) + _JOINT_PERIOD_S, _JOINT_PERIOD_S)
    depth = [np.rint(np.nan_to_num(frame.depth) * 1000).astype(np.uint16) for frame in run.frames]
    return Episode(
        urdf=robot.urdf,
        joint_names=robot.joint_names,
        plan=run.plan,
        frame_times=np.concatenate([[0], stamps[1:] - run.began]),
        color=np.array([frame.color for frame in run.frames]),
        depth=np.array(depth),
        camera_matrix=first.camera.matrix,
        base_T_optical=first.base_T_optical,
        times=times,
        joint_positions=joints(run.began + times),
        object_mask=np.full(first.camera.shape, -1, np.int16),
        object_motion=np.zeros((len(times), 0, 4, 4), np.float32),
        source={"kind": "imported", "bag": name, "began": run.began},
    )
