"""Simulates the benchmark's trials: episodes with real arms and every kind of plan, with ground truth."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice

import numpy as np
from numpy.random import Generator

from kinema4d_ros.core.plan import Plan
from kinema4d_ros.formats.episodes import SPLITS, Episode
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array, transform
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim import sensor, trial_plans, truth
from kinema4d_ros.sim.arms import Arm, load_arm
from kinema4d_ros.sim.episodes import record, side_view
from kinema4d_ros.sim.layouts import Layout, random_layout
from kinema4d_ros.sim.props import slab
from kinema4d_ros.sim.strokes import random_push

ARMS = ("panda", "ur5", "xarm7")
KINDS = (*("push", "near_miss", "push", "clear") * 3, "push", "into_fixed", "wrist_camera", "low_camera")
_IMAGE_WIDTH_PX = 640


@dataclass(frozen=True, eq=False)
class Trial:
    """Holds one episode of the benchmark and its ground truth.

    `gaps` is the true clearance (m) to the loose and to the fixed props. `toppled`, `fell` and `jammed` have
    an entry per loose prop.
    """

    kind: str
    arm: str
    layout: Layout
    episode: Episode
    gaps: tuple[float, float]
    in_view: bool
    toppled: Array
    fell: Array
    jammed: Array


def simulate_trial(split: str, seed: int, number: int) -> Trial:
    """Simulate the trial that a split, seed and number determine. Arms and kinds take turns."""
    rng = np.random.default_rng([SPLITS.index(split), seed, number, 1])
    arm, kind = load_arm(ARMS[number % len(ARMS)]), KINDS[number // len(ARMS) % len(KINDS)]
    while True:
        layout = _with_post(random_layout(rng), rng)
        plan = _plan(kind, arm, layout, rng) if layout.loose else None
        if plan is None:
            continue
        plan = trial_plans.within_limits(arm, plan)
        start = arm.robot.positions(plan.start)
        spline = TrajectorySpline(arm.robot, plan, start)
        gaps = truth.clearance(arm, layout, spline)
        stationary = TrajectorySpline(arm.robot, _stationary_plan(plan), start)
        if not _gaps_match_kind(kind, gaps) or min(truth.clearance(arm, layout, stationary)) < 0.01:
            continue
        if truth.self_collides(arm, spline) or truth.passes_limit(spline):  # MoveIt plans neither
            continue
        view = {"wrist_camera": partial(_wrist_view, arm, start), "low_camera": partial(_low_view, layout)}
        viewpoint = partial(view.get(kind, partial(side_view, layout, _IMAGE_WIDTH_PX)), rng)
        if episode := record(arm, layout, plan, viewpoint, rng):
            in_view = truth.stays_in_view(arm, layout, spline, episode)
            return Trial(kind, arm.name, layout, episode, gaps, in_view, *truth.harm(layout, episode))


def push_numbers(wanted: int) -> list[int]:
    """Return the numbers of the first `wanted` trials whose plan is a push."""
    return list(islice((n for n in count() if KINDS[n // len(ARMS) % len(KINDS)] == "push"), wanted))


def _plan(kind: str, arm: Arm, layout: Layout, rng: Generator) -> Plan | None:
    if kind == "near_miss":
        return trial_plans.passing(arm, layout, rng.uniform(0, 0.03), rng)
    if kind == "clear":
        return trial_plans.passing(arm, layout, rng.uniform(0.03, 0.1), rng)
    if kind == "push":
        return random_push(arm, layout, rng)
    if kind == "into_fixed":
        return trial_plans.into_fixed(arm, layout, rng)
    return trial_plans.pregrasp(arm, layout, rng)


def _stationary_plan(plan: Plan) -> Plan:
    (trajectory,) = plan.trajectories
    return replace(
        plan, trajectories=(replace(trajectory, points=(replace(trajectory.points[0], time=0.1),)),)
    )


def _gaps_match_kind(kind: str, gaps: tuple[float, float]) -> bool:
    if kind == "push":
        return gaps[0] <= 0 < gaps[1]
    if kind == "into_fixed":
        return gaps[1] <= 0
    if kind == "near_miss":
        return 0.005 <= min(gaps) < 0.03
    return min(gaps) >= 0.03


def _with_post(layout: Layout, rng: Generator) -> Layout:
    """Bolt a post, which no URDF mentions, to the table of some cells."""
    x, y = rng.uniform((0.35, layout.table[0, 1] + 0.05), layout.table[1, :2] - 0.05)
    half, level = rng.uniform(0.008, 0.03), layout.table[0, 2]
    crowded = any(
        (np.abs(prop.vertices[:, :2] - (x, y)).max(axis=1) < half + 0.08).any() for prop in layout.loose
    )
    if crowded or rng.random() > 0.3:
        return layout
    post = slab(
        (x - half, y - half, level), (x + half, y + half, level + rng.uniform(0.5, 0.8)), (90, 90, 95)
    )
    return replace(layout, fixed=(*layout.fixed, post))


def _wrist_view(arm: Arm, start: Array, rng: Generator) -> tuple[Camera, Array]:
    """Return a camera on the wrist, 8 cm out from the tip's axis and looking along it."""
    tip = arm.robot.link_poses(start)[arm.tip]
    return sensor.pinhole(_IMAGE_WIDTH_PX, rng.uniform(65, 87)), tip @ transform(translation=(0.08, 0, -0.05))


def _low_view(layout: Layout, rng: Generator) -> tuple[Camera, Array]:
    """Return a side camera, tilted so that the image ends 30 cm above the table at the props."""
    camera, pose = side_view(layout, _IMAGE_WIDTH_PX, rng)
    top = np.mean([prop.base_T_prop[:3, 3] for prop in layout.loose], axis=0)
    top[2] = layout.table[0, 2] + 0.3
    level_with_top = sensor.look_at(pose[:3, 3], top)
    return camera, sensor.look_at(
        pose[:3, 3], pose[:3, 3] + level_with_top[:3, :3] @ (0, camera.cy / camera.fy, 1)
    )
