"""Answers plans one after another, off the executor's thread."""

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nav_msgs.msg import Path as PathMessage
from rclpy.node import Node

from kinema4d_ros.errors import CancelledError, InputError, Kinema4DError
from kinema4d_ros.files.check_log import Check, log_check
from kinema4d_ros.lookahead import Result, foresee, measure
from kinema4d_ros.models.loading import is_compact, load_model
from kinema4d_ros.models.protocol import Report, WorldModel
from kinema4d_ros.refinement import needs_refining, provisional, refined
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.plan_layout import plan_from_mapping
from kinema4d_ros.robot.planning_scene import PlanningScene
from kinema4d_ros.ros.confirmation import confirmed, moved_joint
from kinema4d_ros.ros.declared import Declared
from kinema4d_ros.ros.frame_publisher import Clip
from kinema4d_ros.ros.inputs import Inputs
from kinema4d_ros.ros.jobs import Job, Jobs
from kinema4d_ros.ros.parameters import Values
from kinema4d_ros.ros.planning_scenes import PlanningScenes
from kinema4d_ros.ros.robot_source import RobotSource
from kinema4d_ros.ros.tool_paths import ToolPaths
from kinema4d_ros.safety.start import check_base
from kinema4d_ros.safety.sweep import Sweep
from kinema4d_ros.safety.verdict import Verdict
from kinema4d_ros.warmup import warm_up
from kinema4d_ros.wire.fields import fields_of
from kinema4d_ros.wire.streams import Snapshot

_PATIENCE = 1.0  # s that a plan waits for its inputs
_FOR_STILLNESS = 0.5  # s that it waits for an image of the arm as it now stands


class Checker:
    """Takes its work from `jobs`. The robot loads once warming up is over."""

    def __init__(self, node: Node, inputs: Inputs, chosen: Declared[Values], model: WorldModel) -> None:
        self._node, self._inputs, self._chosen, self._model = node, inputs, chosen, model
        values = chosen.values
        self.jobs, self.tool_paths = Jobs(), ToolPaths(node, inputs)
        self.source = RobotSource(node, inputs, values.robot_description_semantic)
        self._scenes = PlanningScenes(node, values.planning_scene)
        self._compact = model if is_compact(values.model) else load_model("compact", values.samples)
        self._first = self._compact if values.refine else model
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="checker", daemon=True)
        self._thread.start()

    def snapshot(self) -> tuple[Robot, Snapshot]:
        """The inputs as they are now. Raises InputError, which names all that is missing."""
        values, robot = self._chosen.values, self.source.robot
        if robot is None:
            problems = self._inputs.problems(values.reading.max_input_age)
            loading = self.source.error or "Warming up and loading the robot."
            raise InputError(" ".join(problems + [loading] * bool(self._inputs.description or not problems)))
        snapshot = self._inputs.snapshot(robot, values.reading)
        self._scenes.current()
        return robot, snapshot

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
                job.doubt(f"The check crashed: {error!r}.")

    def _serve(self, job: Job) -> None:
        values, report = self._chosen.values, self._reporter(job, self._first)
        plan = None if isinstance(job.message, PathMessage) else plan_from_mapping(fields_of(job.message))
        job.digest = plan.digest if plan else ""
        report("inputs")
        self._scenes.refresh()
        robot, snapshot = self._settled_snapshot()
        plan = plan or self.tool_paths.plan(job.message, robot, snapshot.current_joints, values.tool_link)
        robot.allowed_pairs, planning = self.source.allowed_pairs(), self._scenes.current()
        observation, joints = snapshot.observation, snapshot.current_joints
        measured = measure(robot, observation, plan, values.settings, planning, joints, report)

        def clip(result: Result) -> Clip | None:
            if result.prediction is None:
                return None
            return Clip(result.prediction, snapshot.stamp, observation.optical_frame, values.cloud_stride)

        result = foresee(measured, self._first, report)
        found, unasked = result.verdict, self._first is not self._model
        live = check_base(snapshot.base_moved)
        if unasked and needs_refining(found):
            job.on_provisional(provisional(found.with_findings(*live), self._model.name), clip(result))
            result, unasked = foresee(measured, self._model, self._reporter(job, self._model)), False
            found = refined(found, result.verdict)
        verdict = found.with_findings(*live)
        if result.sweep and not job.is_preview and (verdict.status == "safe" or verdict.only_unobserved):
            report("confirming")
            verdict = self._confirmed(verdict, result.sweep, snapshot, planning)
        job.answer(verdict, clip(result))
        if values.log_dir:
            live = [finding for finding in verdict.findings if finding not in found.findings]
            check = Check(
                plan.digest, values.settings, values.model, values.samples, values.refine, joints, tuple(live)
            )
            log = Path(values.log_dir).expanduser(), values.log_size_mb
            try:
                log_check(*log, robot, observation, plan, planning, check, verdict)
            except OSError as error:
                self._node.get_logger().error(f"Cannot write to log_dir: {error}")
        if unasked and job.on_frames and result.prediction:
            job.on_frames(clip(foresee(measured, self._model, self._reporter(job, self._model))))

    def _confirmed(
        self, verdict: Verdict, sweep: Sweep, checked: Snapshot, planning: PlanningScene
    ) -> Verdict:
        """Held against a newer image, and the planning scene as it now is."""
        began, later = time.perf_counter(), self._later_snapshot()
        verdict = confirmed(verdict, sweep, checked, later, (planning, self._scenes.current()))
        return _timed(verdict.with_findings(*check_base(later.base_moved)), time.perf_counter() - began)

    def _reporter(self, job: Job, model: WorldModel) -> Report:
        stages, for_frames = [""], job.is_answered

        def report(stage: str) -> None:
            if self._closed or (job.is_answered and not for_frames):
                raise CancelledError("The check was cancelled.")
            if job.is_preview and model is not self._compact and len(self.jobs):
                raise CancelledError("A newer plan arrived before the Kinema4D model had finished.")
            if stage != stages[0]:
                stages[0] = stage
                job.on_stage(stage)

        return report

    def _settled_snapshot(self) -> tuple[Robot, Snapshot]:
        """Images lag, so just after a motion the newest one still shows the arm on its way."""
        until = time.monotonic() + _FOR_STILLNESS

        def is_settled(robot: Robot, snapshot: Snapshot) -> bool:
            moving = moved_joint(robot, snapshot.observation.joints, snapshot.current_joints)
            return not moving or time.monotonic() > until

        return self._snapshot_that(is_settled, _PATIENCE)

    def _later_snapshot(self) -> Snapshot:
        """One whose image was taken after this moment."""
        now, age = self._node.get_clock().now().nanoseconds, self._chosen.values.reading.max_input_age
        # A camera's clock may run ahead, and then its newest stamp says more.
        after, until = max(now, self._inputs.newest_stamp() + 1), time.monotonic() + age + _PATIENCE
        while self._inputs.newest_stamp() < after and time.monotonic() < until and not self._closed:
            time.sleep(0.005)
        return self._snapshot_that(lambda _, snapshot: snapshot.stamp >= after, until - time.monotonic())[1]

    def _snapshot_that(
        self, suits: Callable[[Robot, Snapshot], bool], seconds: float
    ) -> tuple[Robot, Snapshot]:
        until = time.monotonic() + seconds
        while True:
            self.source.load()
            try:
                if suits(*(found := self.snapshot())):
                    return found
                raise InputError("No new depth came to confirm the verdict: check the camera and the clocks.")
            except InputError:
                if time.monotonic() > until or self._closed:
                    raise
            time.sleep(0.02)


def _timed(verdict: Verdict, seconds: float) -> Verdict:
    timings = {**verdict.timings, "confirming": seconds, "total": verdict.timings["total"] + seconds}
    return replace(verdict, timings=timings)
