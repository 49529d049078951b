"""Simulates a trial: a cell, a plan with its true clearance, and three sets of frames to judge it by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from kinema4d_ros.core.plan import Plan
from kinema4d_ros.formats.episodes import SPLITS
from kinema4d_ros.geometry.observation import Observation, View
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import Arm, load_arm
from kinema4d_ros.sim.evidence import cameras, plans, truth
from kinema4d_ros.sim.evidence.cameras import Frame, InstalledCamera
from kinema4d_ros.sim.evidence.cells import Cell, random_cell
from kinema4d_ros.sim.props import Prop
from kinema4d_ros.sim.trial_plans import within_limits
from kinema4d_ros.sim.trials import ARMS
from kinema4d_ros.sim.truth import passes_limit, self_collides

# The wrist camera comes twice, as its trials have a row of their own.
KINDS = (
    "table",
    "shelf",
    "overhang",
    "hanging",
    "black",
    "wrist",
    "clear",
    "near_lens",
    "under_arm",
    "put_in",
    "taken_away",
    "wrist",
)
MODES = ("one_image", "memory", "two_cameras")
MIN_CLEAR_GAP_M = 0.03

_ATTEMPTS = 30  # at each random choice, before the cell is given up
_TRANSIT_SHARE = 0.3
_MIN_OTHER_GAP_M = 0.01  # of a contact plan from all but its target, and of the arm on its way to the start
_MIN_ARRIVAL_M = 0.2  # the hand comes to its start from at least this far away
_ARRIVAL_PHASES = (0.0, 0.4, 0.75)
_FRAME_INTERVAL_S = 1.0
_MIN_CAMERA_ANGLE_RAD = np.radians(60)
_MAX_HIDDEN_M3 = 0.05**3


@dataclass(frozen=True, eq=False)
class Trial:
    """Holds a plan, its true clearance `gap` (m, at most 0.05), and an entry for each of the `MODES`.

    `hidden` is the volume (m^3) that the plan sweeps and no frame showed. `target_seen` is whether the prop
    that a contact plan touches is in any picture.
    """

    kind: str
    arm: str
    profile: str
    props: tuple[Prop, ...]
    plan: Plan
    gap: float
    observations: dict[str, Observation]
    hidden: dict[str, float]
    target_seen: dict[str, bool]

    @property
    def shown(self) -> dict[str, bool]:
        """Return, by mode, whether the frames showed all the swept space but the volume of a 5 cm cube."""
        return {mode: volume < _MAX_HIDDEN_M3 for mode, volume in self.hidden.items()}


@dataclass(frozen=True, eq=False)
class _Setup:
    """Holds the cameras, and the joint positions of the earlier frames, oldest first."""

    main: InstalledCamera
    second: InstalledCamera
    earlier: list[Array]


def simulate_trial(split: str, seed: int, number: int) -> Trial:
    """Simulate the trial that a split, seed and number determine. Arms, contact and kinds take turns."""
    rng = np.random.default_rng([SPLITS.index(split), seed, number, 2])
    arm, is_contact = load_arm(ARMS[number % len(ARMS)]), number % 2 == 0
    kind = KINDS[number // (2 * len(ARMS)) % len(KINDS)]
    while not (trial := _attempt(kind, arm, is_contact, rng)):
        pass
    return trial


def _attempt(kind: str, arm: Arm, is_contact: bool, rng: Generator) -> Trial | None:
    cell = random_cell(kind, rng)
    clearance = truth.Clearance(arm.robot, cell.target, cell.others)
    # A clear plan goes through the place of what was taken away.
    target_is_gone = kind == "taken_away" and not is_contact
    found = _find_plan(arm, cell, clearance, is_contact or target_is_gone, rng)
    if found is None:
        return None
    plan, spline, (target_gap, other_gap) = found
    gap = other_gap if target_is_gone else min(target_gap, other_gap)
    if not is_contact and gap < MIN_CLEAR_GAP_M:
        return None
    if (setup := _set_up(kind, arm, cell, clearance, spline.start, rng)) is None:
        return None
    before, now = cell.props, cell.props
    if kind == "put_in":
        before = cell.others
    elif kind == "taken_away":
        now = cell.others if target_is_gone else (cell.target, *_without_one_object(cell.others))
    elif kind == "near_lens":
        occluder = cameras.lens_occluder(cell, setup.main, rng)
        path = np.concatenate([truth.dense_path(spline), setup.earlier])
        if truth.Clearance(arm.robot, occluder, []).gaps(path)[0] < max(gap, _MIN_OTHER_GAP_M):
            return None
        now = (*now, occluder)
        before = now if rng.random() < 0.5 else before
    frames = _take_frames(arm, setup, spline.start, before, now, rng)
    swept = truth.swept_points(spline)
    return Trial(
        kind,
        arm.name,
        setup.main.profile,
        now,
        plan,
        gap,
        {mode: _observation(mode, frames[mode]) for mode in MODES},
        {mode: truth.hidden_volume(arm.robot, swept, frames[mode]) for mode in MODES},
        {mode: any(cell.target in frame.pictured for frame in frames[mode]) for mode in MODES},
    )


def _find_plan(
    arm: Arm, cell: Cell, clearance: truth.Clearance, hits_target: bool, rng: Generator
) -> tuple[Plan, TrajectorySpline, tuple[float, float]] | None:
    """Return a plan that starts clear and hits only the target, or nothing, with its spline and its gaps."""
    is_transit = rng.random() < _TRANSIT_SHARE
    for _ in range(_ATTEMPTS):
        aim = rng.uniform(-0.04, -0.005) if hits_target else rng.uniform(MIN_CLEAR_GAP_M, 0.08)
        plan = plans.transit(arm, cell, rng) if is_transit else plans.aimed(arm, cell, aim, rng)
        if plan is None:
            continue
        waypoints = np.array([point.positions for point in plan.trajectories[0].points])
        if min(clearance.gaps(waypoints[:1])) < MIN_CLEAR_GAP_M:
            continue
        # The waypoints alone rule most plans out, at a tenth of the cost.
        if not _is_as_wanted(clearance.gaps(waypoints), hits_target):
            continue
        plan = within_limits(arm, plan)
        spline = TrajectorySpline(arm.robot, plan, waypoints[0])
        path = truth.dense_path(spline)
        gaps = clearance.gaps(path)
        if not _is_as_wanted(gaps, hits_target) or self_collides(arm, spline) or passes_limit(spline):
            continue
        if not hits_target or truth.enters(arm.robot, path, cell.target):
            return plan, spline, gaps
    return None


def _is_as_wanted(gaps: tuple[float, float], hits_target: bool) -> bool:
    if hits_target:
        return gaps[0] <= 0 and gaps[1] >= _MIN_OTHER_GAP_M
    return min(gaps) >= MIN_CLEAR_GAP_M


def _set_up(
    kind: str, arm: Arm, cell: Cell, clearance: truth.Clearance, start: Array, rng: Generator
) -> _Setup | None:
    """Install both cameras, and choose where the arm was in the earlier frames."""
    if (main := _main_camera(kind, arm, cell, start, rng)) is None:
        return None
    if (second := _second_camera(cell, main, rng)) is None:
        return None
    for _ in range(_ATTEMPTS):
        corners = plans.look_over_table(arm, cell, rng) if main.on_wrist else _origin(arm, cell, start, rng)
        if corners is None:
            continue
        legs = [np.linspace(a, b, 25) for a, b in zip(corners, [*corners[1:], start], strict=True)]
        if min(clearance.gaps(np.concatenate(legs))) >= _MIN_OTHER_GAP_M:
            arrival = [corners[0] + (start - corners[0]) * phase for phase in _ARRIVAL_PHASES]
            return _Setup(main, second, corners if main.on_wrist else arrival)
    return None


def _main_camera(kind: str, arm: Arm, cell: Cell, start: Array, rng: Generator) -> InstalledCamera | None:
    if kind == "wrist":
        wrist = cameras.wrist_camera(rng)
        optical_T_base = inverse(wrist.base_T_parent(arm, start) @ wrist.pose)
        sees_target = wrist.camera.pixels(apply(optical_T_base, cell.target.vertices.mean(axis=0)[None]))[2]
        return None if sees_target[0] else wrist
    for _ in range(_ATTEMPTS):
        if kind == "under_arm":
            installed = cameras.camera_behind_arm(arm, cell, start, rng)
        else:
            installed = cameras.fixed_camera(cell, rng)
        if installed and cameras.covers_work(cell, installed, with_target=True):
            return installed
    return None


def _second_camera(cell: Cell, main: InstalledCamera, rng: Generator) -> InstalledCamera | None:
    for _ in range(_ATTEMPTS):
        second = cameras.fixed_camera(cell, rng)
        is_apart = second.pose[:3, 2] @ main.pose[:3, 2] < np.cos(_MIN_CAMERA_ANGLE_RAD)
        if (is_apart or main.on_wrist) and cameras.covers_work(cell, second, with_target=False):
            return second
    return None


def _origin(arm: Arm, cell: Cell, start: Array, rng: Generator) -> list[Array] | None:
    """Sample the joint positions from which the arm came to its start, as a path of one corner."""
    if (origin := plans.random_pose(arm, cell, rng)) is None:
        return None
    tips = arm.robot.link_poses(np.array([origin, start]))[:, arm.tip, :3, 3]
    return [origin] if np.linalg.norm(tips[1] - tips[0]) > _MIN_ARRIVAL_M else None


def _without_one_object(props: Sequence[Prop]) -> Sequence[Prop]:
    """Return the props without the first, if that is a loose one."""
    return props if props[0].fixed else props[1:]


def _take_frames(
    arm: Arm, setup: _Setup, start: Array, before: Sequence[Prop], now: Sequence[Prop], rng: Generator
) -> dict[str, list[Frame]]:
    """Return each mode's frames: the present one, then the others, newest first."""
    # The cell changes just before the present frame, or just before the one before that.
    changed = rng.integers(2)
    present = cameras.take_frame(arm, now, start, setup.main, rng)
    earlier = [
        cameras.take_frame(arm, now if index < changed else before, positions, setup.main, rng)
        for index, positions in enumerate(reversed(setup.earlier))
    ]
    second = cameras.take_frame(arm, now, start, setup.second, rng)
    return {"one_image": [present], "memory": [present, *earlier], "two_cameras": [present, second]}


def _observation(mode: str, frames: Sequence[Frame]) -> Observation:
    present, *others = (frame.observation for frame in frames)
    if mode == "two_cameras":
        return replace(
            present, views=(View(replace(others[0], optical_frame="second_optical_frame"), "second"),)
        )
    views = [View(other, age=index * _FRAME_INTERVAL_S) for index, other in enumerate(others, start=1)]
    return replace(present, views=tuple(reversed(views)))
