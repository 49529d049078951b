"""Simulates episodes. Each is determined by its split, seed and number alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.formats.episodes import SPLITS, Episode, require_split
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.transforms import Array, interpolate_poses, inverse
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim import sensor
from kinema4d_ros.sim.arms import NAMES, PROBES, Arm, load_arm
from kinema4d_ros.sim.layouts import Layout, random_layout
from kinema4d_ros.sim.props import MIN_FRICTION, Prop
from kinema4d_ros.sim.strokes import random_push
from kinema4d_ros.sim.world import CONTROL_PERIOD_S, World

_MAX_PLAN_DURATION_S = 7.0
_SETTLING_TIME_S = 2.0  # for the props to come to rest after the plan
_MAX_PENETRATION_M = 0.006


Viewpoint = Callable[[], tuple[Camera, Array]]
"""A viewpoint samples a camera and its `base_T_optical`."""


@dataclass(frozen=True)
class Recipe:
    """Describes how a set of episodes is simulated.

    The `arms` take turns, and are seen in `frames` images `width` pixels wide. `friction` is a range.
    """

    split: str = "train"
    seed: int = 0
    arms: tuple[str, ...] = ("panda",)
    width: int = 400
    frames: int = 1
    friction: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        require_split(self.split)
        if unknown := [arm for arm in self.arms if arm not in NAMES]:
            raise InputError(f"The arm '{unknown[0]}' is not one of: {', '.join(NAMES)}.")
        if (ends := self.friction) and not (len(ends) == 2 and MIN_FRICTION <= ends[0] <= ends[1] <= 2):
            raise InputError(f"The friction must be a low and a high value, from {MIN_FRICTION} to 2.")


def simulate_episode(recipe: Recipe, number: int) -> Episode:
    """Simulate a stroke at one of the objects on a table, and whatever comes of it."""
    rng = np.random.default_rng([SPLITS.index(recipe.split), recipe.seed, number])
    name = recipe.arms[number % len(recipe.arms)]
    arm = load_arm(PROBES[rng.integers(len(PROBES))] if name == "probe" else name)
    while True:
        layout = random_layout(rng)
        if ends := recipe.friction:
            layout = replace(
                layout, loose=tuple(replace(p, friction=rng.uniform(ends[0], ends[1])) for p in layout.loose)
            )
        plan = random_push(arm, layout, rng) if layout.loose else None
        viewpoint = partial(side_view, layout, recipe.width, rng)
        if plan and (episode := record(arm, layout, plan, viewpoint, rng)):
            episode.source.update(
                kind="simulated", split=recipe.split, seed=recipe.seed, number=number, arm=name
            )
            return _with_frames(arm, layout, episode, recipe.frames, rng)


def _with_frames(arm: Arm, layout: Layout, episode: Episode, frames: int, rng: Generator) -> Episode:
    """Return the episode with `frames` frames, evenly spaced until a second after the plan."""
    observation, stage = episode.observation(), sensor.Stage(arm.robot, layout.props)
    spline = TrajectorySpline(arm.robot, episode.plan, episode.joint_positions[0])
    times = np.linspace(0, spline.duration + 1, frames)
    base_T_optical = np.array(episode.source["true_base_T_optical"])
    color, depth = [episode.color[0]], [episode.depth[0]]
    for positions, poses in zip(
        spline.positions(times)[1:], prop_poses(layout, episode, times)[1:], strict=True
    ):
        view = stage.draw(positions, poses, observation.camera, base_T_optical)
        color.append(view.color)
        depth.append(sensor.measure(view.depth, observation.camera, rng, *episode.source["depth_faults"]))
    return replace(episode, frame_times=times, color=np.array(color), depth=np.array(depth))


def record(arm: Arm, layout: Layout, plan: Plan, viewpoint: Viewpoint, rng: Generator) -> Episode | None:
    """Run the plan. Return None if the scene is unstable, a prop is crushed, or one is out of view.

    `source` holds the true pose of the camera, which the episode's calibration misses by up to 5 mm.
    """
    start = arm.robot.positions(plan.start)
    spline = TrajectorySpline(arm.robot, plan, start)
    if spline.duration > _MAX_PLAN_DURATION_S:
        return None
    world = settled_world(arm, layout.props, start)
    if world.arm_penetration() is not None or world.fastest_prop() > 0.01:
        return None
    times, poses, aborted = execute(world, spline)
    if aborted:
        return None
    loose_count = len(layout.loose)
    stage = sensor.Stage(arm.robot, layout.props)
    for _ in range(3):
        camera, pose = viewpoint()
        view = stage.draw(start, poses[0], camera, pose)
        mask = view.part - stage.first_prop
        mask[(mask < 0) | (mask >= loose_count)] = -1
        visible_area = np.bincount(mask[mask >= 0], (view.depth[mask >= 0] / camera.fx) ** 2, loose_count)
        if visible_area.min() > 5e-4 and mask[[0, -1]].max() < 0 and mask[:, [0, -1]].max() < 0:
            break
    else:
        return None
    faults = [rng.uniform(0.0005, 0.003), rng.uniform(0, 0.3) ** 2]
    depth = sensor.measure(view.depth, camera, rng, *faults)
    return Episode(
        urdf=arm.robot.urdf,
        joint_names=arm.robot.joint_names,
        plan=plan,
        frame_times=np.zeros(1),
        color=view.color[None],
        depth=depth[None],
        camera_matrix=camera.matrix,
        base_T_optical=sensor.miscalibrated(pose, rng.uniform(0, 0.005), rng),
        times=times,
        joint_positions=spline.positions(times),
        object_mask=mask,
        object_motion=(poses @ inverse(poses[0]))[:, :loose_count].astype(np.float32),
        source={"true_base_T_optical": pose.tolist(), "depth_faults": faults},
    )


def prop_poses(layout: Layout, episode: Episode, times: Array) -> Array:
    """Return `base_T_prop` [T, K, 4, 4] of all the props, interpolated at `times`."""
    poses = np.tile([prop.base_T_prop for prop in layout.props], (len(times), 1, 1, 1))
    for k, prop in enumerate(layout.loose):
        moved = interpolate_poses(
            episode.times, episode.object_motion[:, k], times, prop.vertices.mean(axis=0)
        )
        poses[:, k] = moved @ prop.base_T_prop
    return poses


def settled_world(arm: Arm, props: Sequence[Prop], start: Array) -> World:
    """Return a world whose props have had a moment to come to rest."""
    world = World(arm.robot, props, start)
    for _ in range(6):
        world.advance(start)
    return world


def execute(world: World, spline: TrajectorySpline) -> tuple[Array, Array, bool]:
    """Run the motion until all is still.

    Returns the times, the prop poses [T, K, 4, 4], and whether crushing or flinging a prop cut the run short.
    """
    times = np.arange(int((spline.duration + _SETTLING_TIME_S) / CONTROL_PERIOD_S)) * CONTROL_PERIOD_S
    poses, aborted = [world.prop_poses()], False
    for time, positions in zip(times[1:], spline.positions(times[1:]), strict=True):
        world.advance(positions)
        poses.append(world.prop_poses())
        aborted = (world.arm_penetration() or 0) > _MAX_PENETRATION_M or world.fastest_prop() > 6
        if aborted or (time > spline.duration + 0.2 and world.fastest_prop() < 0.002):
            break
    return times[: len(poses) : 2], np.array(poses[::2]), aborted


def side_view(layout: Layout, width: int, rng: Generator) -> tuple[Camera, Array]:
    """Sample a camera and its pose, in front of the robot or to its side, never behind the wall."""
    camera = sensor.pinhole(width, rng.uniform(55, 80))
    target = np.mean([prop.base_T_prop[:3, 3] for prop in layout.loose], axis=0)
    target += (*rng.normal(0, 0.04, 2), rng.uniform(0, 0.1))
    bearing, elevation = rng.uniform(-2.0, 2.0), np.radians(rng.uniform(22, 70))
    for wall in layout.fixed[2:3]:
        bearing = -abs(bearing) * np.sign(wall.base_T_prop[1, 3])
    away = np.array([np.cos(bearing), np.sin(bearing), np.tan(elevation)]) * np.cos(elevation)
    return camera, sensor.look_at(target + away * rng.uniform(0.55, 1.2), target)
