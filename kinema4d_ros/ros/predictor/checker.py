"""Answers plans one after another, off the executor's thread."""

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from moveit_msgs.msg import DisplayTrajectory, RobotTrajectory
from nav_msgs.msg import Path as PathMessage
from rclpy.node import Node

from kinema4d_ros.checks.start import check_base
from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.errors import CancelledError, InputError, Kinema4DError
from kinema4d_ros.core.findings import Finding
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.core.plan_layout import plan_from_mapping
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.formats.check_log import log_check
from kinema4d_ros.formats.check_record import CheckRecord
from kinema4d_ros.messages.fields import fields_of, stamp_of
from kinema4d_ros.messages.sensor_buffer import SensorOptions, Snapshot
from kinema4d_ros.models.registry import is_compact, load_model
from kinema4d_ros.pipeline.basis import Basis, check_basis
from kinema4d_ros.pipeline.cascade import needs_refining, provisional
from kinema4d_ros.pipeline.confirmation import check_on_plan, confirmed, continuous_joints, moved_joint
from kinema4d_ros.pipeline.jobs import Job, Jobs, StampedPrediction
from kinema4d_ros.pipeline.pipeline import Result, run_geometric_checks, run_prediction_checks, second_opinion
from kinema4d_ros.pipeline.warmup import warm_up
from kinema4d_ros.prediction.world_model import ProgressCallback, WorldModel
from kinema4d_ros.robot.joint_limits import JointLimits
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros.conversion.messages import require_nothing_unchecked
from kinema4d_ros.ros.conversion.verdicts import crash_verdict
from kinema4d_ros.ros.declared import Declared
from kinema4d_ros.ros.predictor.inputs import Inputs
from kinema4d_ros.ros.predictor.parameters import Values
from kinema4d_ros.ros.predictor.planning_scenes import PlanningScenes
from kinema4d_ros.ros.predictor.robot_source import RobotSource
from kinema4d_ros.ros.predictor.tool_paths import ToolPaths
from kinema4d_ros.ros.servers import Servers
from kinema4d_ros.ros.topics import CHECK_ACTION

Found = TypeVar("Found")

_PATIENCE = 1.0  # s that a plan waits for its inputs
_FOR_STILLNESS = 0.5  # s that it waits for an image of the arm as it now stands


class Checker:
    """Takes its work from `jobs`. The robot loads once warming up is over."""

    def __init__(self, node: Node, inputs: Inputs, chosen: Declared[Values], model: WorldModel) -> None:
        self._node, self._inputs, self._chosen, self._model = node, inputs, chosen, model
        values = chosen.values
        self.jobs, self.tool_paths = Jobs(), ToolPaths(node, inputs)
        self.source = RobotSource(node, inputs, values.robot_description_semantic)
        self._scenes = PlanningScenes(
            node, values.planning_scene, lambda: inputs.positions(chosen.values.sensor_options.max_input_age)
        )
        self._predictors = Servers(node, CHECK_ACTION)
        self._compact = model if is_compact(values.model) else load_model("compact", values.samples)
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="checker", daemon=True)
        self._thread.start()

    def snapshot(self) -> tuple[Robot, Snapshot]:
        """The inputs as they are now. Raises InputError, which names all that is missing."""
        values, robot = self._chosen.values, self.source.robot
        if robot is None:
            problems = self._inputs.problems(values.sensor_options.max_input_age)
            loading = self.source.error or "Warming up and loading the robot."
            raise InputError(" ".join(problems + [loading] * bool(self._inputs.description or not problems)))
        return robot, self._inputs.snapshot(robot, values.sensor_options)

    def require_ready(self) -> None:
        """Raise InputError if MoveIt's scene or limits are not known, or a second predictor answers."""
        self._scenes.current()
        self._joint_limits()
        self._predictors.require_one()

    def close(self) -> None:
        """Stop the plan in hand at its next stage, waiting a few seconds at most."""
        self._closed = True
        self._thread.join(timeout=10 if self.source.robot else 3)

    def _run(self) -> None:
        try:
            warm_up(self._compact)
        except Exception:  # a real plan will meet the same fault, and report it
            self._node.get_logger().error(f"Warming up failed:\n{traceback.format_exc()}")
        while not self._closed:
            self.source.load()
            if (job := self.jobs.take(0.1)) is None or job.is_answered:
                continue
            try:
                self._serve(job)
            except Kinema4DError as error:
                job.doubt(str(error), "deadline" if isinstance(error, CancelledError) else "bad_input")
            except Exception as error:  # a plan must never go unanswered, and the thread must live on
                self._node.get_logger().error(traceback.format_exc())
                job.answer(crash_verdict("The check", error, job.digest))

    def _serve(self, job: Job) -> None:
        values, on_stage = self._chosen.values, self._reporter(job, self._compact)
        plan = None if isinstance(job.message, PathMessage) else _plan_in(job.message)
        job.digest = plan.digest if plan else ""
        on_stage("inputs")
        robot, snapshot = self._settled_snapshot()
        planning, limits = self._scenes.fetch(), self._retried(self._joint_limits, _PATIENCE)
        basis = Basis(self.source.loaded, self.source.srdf, limits, planning, values.deciding)
        self._predictors.require_one()
        robot = self.source.declaring(robot, basis.srdf, limits)
        plan = plan or self.tool_paths.plan(job.message, robot, snapshot.current_joints, values.tool_link)
        job.digest = plan.digest
        observation, joints = snapshot.observation, snapshot.current_joints
        measured = run_geometric_checks(robot, observation, plan, values.settings, planning, joints, on_stage)

        def clip(result: Result) -> StampedPrediction | None:
            if result.prediction is None:
                return None
            return StampedPrediction(
                result.prediction, snapshot.stamp, observation.optical_frame, values.cloud_stride
            )

        result = run_prediction_checks(measured, self._compact, on_stage)
        unasked = self._model is not self._compact
        live = check_base(snapshot.base_moved) + _check_stamps(job.message)
        if unasked and (needs_refining(result.verdict) or not values.refine):
            if values.refine:
                so_far = provisional(result.verdict.with_findings(*live), self._model.name)
                job.answer_provisionally(so_far, clip(result))
            result = second_opinion(measured, result, self._model, self._reporter(job, self._model))
            unasked = False
        found = result.verdict
        verdict = replace(found.with_findings(*live), continuous_joints=continuous_joints(robot))
        if result.swept and (verdict.status == "safe" or verdict.only_unobserved):
            if job.is_preview:
                current = self._inputs.positions(values.sensor_options.max_input_age)
                verdict = verdict.with_findings(*check_on_plan(result.swept, current))
            else:
                on_stage("confirming")
                verdict = self._confirmed(verdict, result.swept, robot, snapshot, values.sensor_options)
        verdict = verdict.with_findings(*self._changes_since(basis))
        job.answer(verdict, clip(result))
        if values.log_dir:
            live = [finding for finding in verdict.findings if finding not in found.findings]
            check = CheckRecord(
                plan.digest, values.settings, values.model, values.samples, values.refine, joints, tuple(live)
            )
            log = Path(values.log_dir).expanduser(), values.log_size_mb
            try:
                log_check(*log, robot, observation, plan, planning, check, verdict)
            except (OSError, InputError) as error:
                self._node.get_logger().error(f"Cannot write to log_dir: {error}")
        if unasked and job.on_frames and result.prediction:
            job.on_frames(
                clip(run_prediction_checks(measured, self._model, self._reporter(job, self._model)))
            )

    def _joint_limits(self) -> JointLimits:
        given = self._chosen.values.joint_limits
        return self._scenes.joint_limits() if given is None else given

    def _confirmed(
        self,
        verdict: Verdict,
        swept: SweptVolume,
        robot: Robot,
        checked: Snapshot,
        sensor_options: SensorOptions,
    ) -> Verdict:
        """The verdict, held against a newer image and newer joints."""
        began = time.perf_counter()
        try:
            later = self._later_snapshot(robot, sensor_options)
        except InputError as error:
            return verdict.with_findings(Finding("bad_input", blocking=False, message=str(error)))
        verdict = confirmed(verdict, swept, checked, later).with_findings(*check_base(later.base_moved))
        return _timed(verdict, time.perf_counter() - began)

    def _changes_since(self, basis: Basis) -> list[Finding]:
        """A doubt for each part of `basis` that is no longer so, or is no longer known."""
        planning, limits, problems = basis.planning, basis.joint_limits, []
        try:
            planning, limits = self._scenes.fetch(), self._joint_limits()
            self._predictors.require_one()
        except InputError as error:
            problems.append(Finding("bad_input", blocking=False, message=str(error)))
        now = Basis(
            self._inputs.description, self.source.srdf, limits, planning, self._chosen.values.deciding
        )
        return check_basis(basis, now) + problems

    def _reporter(self, job: Job, model: WorldModel) -> ProgressCallback:
        stages, for_frames = [""], job.is_answered

        def on_stage(stage: str) -> None:
            if self._closed or (job.is_answered and not for_frames):
                raise CancelledError("The check was cancelled.")
            if job.is_preview and model is not self._compact and len(self.jobs):
                raise CancelledError("A newer plan arrived before the Kinema4D model had finished.")
            if stage != stages[0]:
                stages[0] = stage
                job.on_stage(stage)

        return on_stage

    def _settled_snapshot(self) -> tuple[Robot, Snapshot]:
        """Images lag, so just after a motion the newest one still shows the arm on its way."""
        until = time.monotonic() + _FOR_STILLNESS

        def settled() -> tuple[Robot, Snapshot]:
            self.source.load()
            robot, snapshot = self.snapshot()
            name = moved_joint(robot, snapshot.observation.joints, snapshot.current_joints)
            if name and time.monotonic() < until:
                raise InputError(f"{name} is still moving.")
            return robot, snapshot

        return self._retried(settled, _PATIENCE)

    def _later_snapshot(self, robot: Robot, sensor_options: SensorOptions) -> Snapshot:
        """One whose image was measured after this moment."""
        # A camera's clock may run ahead, and then its newest stamp says more.
        after = max(self._node.get_clock().now().nanoseconds, self._inputs.newest_stamp() + 1)
        until = time.monotonic() + sensor_options.max_input_age + _PATIENCE

        def later() -> Snapshot:
            snapshot = self._inputs.snapshot(robot, sensor_options)
            if snapshot.stamp < after:
                raise InputError("No new depth came to confirm the verdict: check the camera and the clocks.")
            if self._inputs.taken_at(snapshot.stamp) < after:
                raise InputError("The camera only repeats an old depth image: restart its driver.")
            return snapshot

        while self._inputs.newest_stamp() < after and time.monotonic() < until and not self._closed:
            time.sleep(0.005)
        return self._retried(later, until - time.monotonic())

    def _retried(self, attempt: Callable[[], Found], seconds: float) -> Found:
        """What `attempt` gives once it no longer raises InputError, if that is within `seconds`."""
        until = time.monotonic() + seconds
        while True:
            try:
                return attempt()
            except InputError:
                if time.monotonic() > until or self._closed:
                    raise
            time.sleep(0.02)


def _parts(message: DisplayTrajectory | RobotTrajectory) -> list[RobotTrajectory]:
    return list(message.trajectory) if isinstance(message, DisplayTrajectory) else [message]


def _plan_in(message: DisplayTrajectory | RobotTrajectory) -> Plan:
    plan = plan_from_mapping(fields_of(message))
    for part in _parts(message):
        require_nothing_unchecked(part)
    return plan


def _check_stamps(message: DisplayTrajectory | RobotTrajectory | PathMessage) -> list[Finding]:
    """A controller skips the start of a trajectory with a past stamp, and runs a postdated one later."""
    if isinstance(message, PathMessage) or not any(
        stamp_of(part.joint_trajectory) for part in _parts(message)
    ):
        return []
    text = "The trajectory has a header.stamp, and a verdict is for a start now: leave header.stamp at zero."
    return [Finding("bad_input", blocking=False, message=text)]


def _timed(verdict: Verdict, seconds: float) -> Verdict:
    timings = {**verdict.timings, "confirming": seconds, "total": verdict.timings["total"] + seconds}
    return replace(verdict, timings=timings)
