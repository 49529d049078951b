"""Reads a capture or a bag as one or more cases, for `kinema4d predict` and `doctor`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kinema4d_ros.checks.start import check_base
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.findings import Finding, Severity
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.settings import Settings
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.formats.bags import RecordedPlan, bag_robot, is_bag, recorded_plans
from kinema4d_ros.formats.captures import read_capture
from kinema4d_ros.formats.check_record import CheckRecord, read_check
from kinema4d_ros.formats.planning_scenes import read_planning_scene
from kinema4d_ros.formats.plans import read_motion
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.messages.sensor_buffer import SensorOptions
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.spline import TrajectorySpline


@dataclass(frozen=True)
class BagOptions:
    """Holds what a bag may not record: the URDF, the topics' roles and the camera's conventions."""

    urdf: Path | None = None
    topics: Mapping[str, str] = field(default_factory=dict)
    sensor_options: SensorOptions = field(default_factory=SensorOptions)


@dataclass(frozen=True, eq=False)
class Case:
    """Holds one plan to check, with its robot, observation, planning scene and settings."""

    robot: Robot
    observation: Observation
    planning: PlanningScene
    plan: Plan
    check: CheckRecord


def read_view(
    source: Path, options: BagOptions, with_depth: bool = True, planning: PlanningScene | None = None
) -> tuple[Robot, Observation, PlanningScene]:
    """Read the cell in a capture, or at the end of a bag. `planning` replaces a capture's planning scene."""
    if not is_bag(source):
        if options != BagOptions():
            raise InputError(
                f"--urdf, --topic and the camera's options are for bags: edit the files in {source}."
            )
        robot, observation = read_capture(source, with_depth)
        own = observation.planning_scene
        if planning is None:
            # A scene with problems is read again, so that an unreadable file raises its error.
            planning = own if own is not None and not own.problems else read_planning_scene(source)
        return robot, observation, planning
    robot = bag_robot(source, options.urdf)
    (moment,) = recorded_plans(
        source, robot, options.sensor_options, options.topics, with_depth, plans=False, planning=planning
    )
    if moment.snapshot is None:
        raise InputError(f"{source}: {moment.problem}")
    return robot, moment.snapshot.observation, moment.planning


def read_cases(
    source: Path,
    trajectory: Path | None,
    options: BagOptions,
    with_depth: bool,
    scene_file: Path | None = None,
) -> Iterator[Case | Verdict]:
    """Yield the plan in `trajectory`, or else the source's own; likewise the scene in `scene_file`.

    A bag's plan that cannot be checked is yielded as its verdict.
    """
    if scene_file is not None and scene_file.is_dir():
        raise InputError(f"--planning-scene takes a YAML or .scene file, and {scene_file} is a folder.")
    given_scene = read_planning_scene(scene_file) if scene_file else None
    if trajectory is None and is_bag(source):
        robot = bag_robot(source, options.urdf)
        for moment in recorded_plans(
            source, robot, options.sensor_options, options.topics, with_depth, planning=given_scene
        ):
            yield _recorded_case(robot, moment)
        return
    robot, observation, planning = read_view(source, options, with_depth, given_scene)
    if trajectory is None and not (source / "plan.yaml").exists():
        raise InputError(f"There is no plan.yaml in {source}: give the plan with --trajectory.")
    plan = read_motion(trajectory or source / "plan.yaml", robot, observation)
    yield Case(robot, observation, planning, plan, read_check(source, plan))


def _recorded_case(robot: Robot, moment: RecordedPlan) -> Case | Verdict:
    plan, snapshot, problem = moment.plan, moment.snapshot, moment.problem
    if plan is not None and snapshot is not None:
        try:
            # One plan that does not fit the robot must not hide the verdicts on the others.
            TrajectorySpline(robot, plan, robot.positions(snapshot.current_joints))
        except InputError as error:
            problem = str(error)
        else:
            problems = tuple(check_base(snapshot.base_moved))
            check = CheckRecord(
                plan.digest, Settings(), current_joints=snapshot.current_joints, live_findings=problems
            )
            return Case(robot, snapshot.observation, moment.planning, plan, check)
    return Verdict(
        (Finding("bad_input", Severity.UNKNOWN, problem),), trajectory_hash=plan.digest if plan else ""
    )
