"""Answers plans one after another, off the executor's thread."""

import queue
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rclpy.node import Node

from kinema4d_ros.errors import CancelledError, InputError, Kinema4DError
from kinema4d_ros.lookahead import check_plan
from kinema4d_ros.models.loading import is_compact, load_model
from kinema4d_ros.models.protocol import WorldModel
from kinema4d_ros.refinement import needs_refining, provisional, refined
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.trajectory import Plan
from kinema4d_ros.ros.allowed_pairs import AllowedPairs
from kinema4d_ros.ros.frame_publisher import Clip
from kinema4d_ros.ros.inputs import Inputs, Snapshot
from kinema4d_ros.ros.messages import plan_of
from kinema4d_ros.ros.parameters import Parameters, Values
from kinema4d_ros.safety.findings import Finding
from kinema4d_ros.safety.start import check_base
from kinema4d_ros.safety.verdict import Verdict
from kinema4d_ros.warmup import warm_up

_QUEUE = 32
_PATIENCE = 1.0  # s that a plan waits for its inputs


@dataclass(frozen=True)
class Job:
    """A trajectory message, and what to call: exactly once `on_done`, perhaps after `on_provisional`.

    A preview gives way to a newer plan while the Kinema4D model runs. `on_frames`, if given, asks for
    that model's frames even where the verdict does not need them.
    """

    message: Any
    on_done: Callable[[Verdict, Clip | None], None]
    on_provisional: Callable[[Verdict, Clip | None], None]
    on_stage: Callable[[str], None] = lambda stage: None
    is_cancelled: Callable[[], bool] = lambda: False
    is_preview: bool = False
    on_frames: Callable[[Clip | None], None] | None = None


class Checker:
    """`robot` is the loaded description, if there is one. It loads once warming up is over."""

    def __init__(self, node: Node, inputs: Inputs, parameters: Parameters, model: WorldModel) -> None:
        self.robot: Robot | None = None
        self._log, self._inputs, self._parameters, self._model = node.get_logger(), inputs, parameters, model
        values = parameters.values
        self._compact = model if is_compact(values.model) else load_model("compact", values.samples)
        self._first = self._compact if values.refine else model
        self._loaded, self._load_error = "", ""
        self._pairs = AllowedPairs(node, parameters.values.robot_description_semantic)
        self._jobs: queue.Queue[Job] = queue.Queue(_QUEUE)
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="checker", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        """How many plans are queued."""
        return self._jobs.qsize()

    def submit(self, job: Job) -> None:
        """Queue a plan, or answer `unknown` at once if the queue is full."""
        try:
            self._jobs.put_nowait(job)
        except queue.Full:
            job.on_done(self._unknown(f"{_QUEUE} plans are waiting already: send this one again."), None)

    def snapshot(self) -> tuple[Robot, Snapshot]:
        """The inputs as they are now. Raises InputError, which names all that is missing."""
        values, robot = self._parameters.values, self.robot
        if robot is None:
            problems = self._inputs.problems(values.max_input_age)
            loading = self._load_error or "Warming up and loading the robot."
            raise InputError(" ".join(problems + [loading] * bool(self._inputs.description or not problems)))
        return robot, self._inputs.snapshot(robot, values.max_input_age, values.optical_frame)

    def close(self) -> None:
        """Stop the plan in hand at its next stage, waiting a few seconds at most."""
        self._closed = True
        self._thread.join(timeout=10 if self.robot else 3)

    def _run(self) -> None:
        try:
            warm_up(self._compact)
        except Exception:  # a real plan will meet the same fault, and report it
            self._log.error(f"Warming up failed:\n{traceback.format_exc()}")
        while not self._closed:
            self._load_robot()
            try:
                job = self._jobs.get(timeout=0.1)
            except queue.Empty:
                continue
            try:
                self._serve(job)
            except Exception:  # the thread must live on for the next plan
                self._log.error(traceback.format_exc())

    def _load_robot(self) -> None:
        if (description := self._inputs.description) == self._loaded:
            return
        self.robot, self._loaded, self._load_error = None, description, ""
        try:
            robot = Robot(description)
            self._log.info(
                f"Loaded a robot with {len(robot.solids)} drawn links, based at {robot.base_frame}."
            )
            self.robot = robot
        except Exception as error:  # the thread must outlive any description
            self._load_error = f"Cannot load robot_description: {error}"

    def _serve(self, job: Job) -> None:
        digest, check = "", None
        try:
            plan = plan_of(job.message)
            digest = plan.digest
            job.on_stage("inputs")
            robot, snapshot = self._patient_snapshot()
            robot.allowed_pairs = self._pairs.current()
            check = partial(self._check, job, robot, snapshot, plan, self._parameters.values)
            verdict, clip = check(self._first)
            if self._first is not self._model and needs_refining(verdict):
                job.on_provisional(provisional(verdict, self._model.name), clip)
                first, (verdict, clip), check = verdict, check(self._model), None
                verdict = refined(first, verdict)
        except Kinema4DError as error:
            verdict, clip, check = self._unknown(str(error), digest), None, None
        except Exception as error:  # a plan must never go unanswered
            self._log.error(traceback.format_exc())
            verdict, clip, check = self._unknown(f"The check crashed: {error!r}.", digest), None, None
        if self._closed:
            return
        job.on_done(verdict, clip)
        if check and clip and job.on_frames and self._first is not self._model:
            with suppress(CancelledError):
                job.on_frames(check(self._model)[1])

    def _check(
        self, job: Job, robot: Robot, snapshot: Snapshot, plan: Plan, values: Values, model: WorldModel
    ) -> tuple[Verdict, Clip | None]:
        stages = [""]

        def on_stage(stage: str) -> None:
            if self._closed or job.is_cancelled():
                raise CancelledError("The check was cancelled.")
            if job.is_preview and model is not self._compact and self.waiting:
                raise CancelledError("A newer plan arrived before the Kinema4D model had finished.")
            if stage != stages[-1]:
                stages.append(stage)
                job.on_stage(stage)

        observation = snapshot.observation
        result = check_plan(
            *(robot, observation, plan, model, values.settings),
            current_joints=snapshot.current_joints,
            on_stage=on_stage,
        )
        verdict = replace(
            result.verdict, findings=(*result.verdict.findings, *check_base(snapshot.base_moved))
        )
        if result.prediction is None:
            return verdict, None
        return verdict, Clip(
            result.prediction, snapshot.stamp, observation.optical_frame, values.cloud_stride
        )

    def _patient_snapshot(self) -> tuple[Robot, Snapshot]:
        deadline = time.monotonic() + _PATIENCE
        while True:
            self._load_robot()
            try:
                return self.snapshot()
            except InputError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _unknown(self, reason: str, digest: str = "") -> Verdict:
        seed = self._parameters.values.settings.seed
        return Verdict((Finding("bad_input", False, reason),), self._model.name, seed, digest)
