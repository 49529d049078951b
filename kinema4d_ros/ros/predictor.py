"""The predictor node: wiring between topics, the action and the road."""

import time
from collections import deque
from collections.abc import Mapping
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from moveit_msgs.action import ExecuteTrajectory
from moveit_msgs.msg import DisplayTrajectory, MoveItErrorCodes
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future
from visualization_msgs.msg import MarkerArray

from kinema4d_ros.errors import InputError
from kinema4d_ros.models.loading import load_model
from kinema4d_ros.ros import verdicts
from kinema4d_ros.ros.checker import Checker, Job
from kinema4d_ros.ros.frame_publisher import Clip, FramePublisher
from kinema4d_ros.ros.inputs import Inputs
from kinema4d_ros.ros.logs import forward_logs
from kinema4d_ros.ros.messages import LATCHED, header
from kinema4d_ros.ros.parameters import Parameters
from kinema4d_ros.safety.verdict import Verdict

_COMPLAIN_EVERY = 5.0  # s


class PredictorNode(Node):
    """Checks each plan that MoveIt displays, and each goal of `kinema4d/check_trajectory`."""

    def __init__(self) -> None:
        super().__init__("kinema4d_predictor")
        self._values = Parameters(self)
        values = self._values.values
        forward_logs(self)
        self._model = load_model(values.model, values.samples, values.video)
        self._inputs = Inputs(self, values.robot_description, values.use_depth)
        self._verdicts = self.create_publisher(DiagnosticArray, "kinema4d/verdict", LATCHED)
        self._markers = self.create_publisher(MarkerArray, "kinema4d/markers", LATCHED)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._frames = FramePublisher(self)
        self._checker = Checker(self, self._inputs, self._values, self._model)
        self._last: Verdict | None = None
        self._ready, self._complained = False, time.monotonic()

        self._answered: deque[tuple[Future, Verdict]] = deque()
        self._answer_ready = self.create_guard_condition(self._resume_goals)
        self.create_subscription(DisplayTrajectory, "display_planned_path", self._on_preview, 10)
        self._action = ActionServer(
            *(self, ExecuteTrajectory, "kinema4d/check_trajectory", self._on_goal),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        # A steady clock keeps the reports coming when simulated time is what is missing.
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.get_logger().info(
            "Warming up. The first start after installing also compiles, for a minute or two."
        )

    def destroy_node(self) -> None:
        """Stop the threads, then the node."""
        self._checker.close()
        self._frames.close()
        super().destroy_node()

    def _on_preview(self, message: DisplayTrajectory) -> None:
        show = self._frames.show if self._frames.is_watched else None
        self._checker.submit(Job(message, self._announce, self._announce, is_preview=True, on_frames=show))

    async def _on_goal(self, goal: ServerGoalHandle) -> ExecuteTrajectory.Result:
        answer = Future(executor=self.executor)

        def on_stage(stage: str) -> None:
            goal.publish_feedback(ExecuteTrajectory.Feedback(state=stage))

        announce = partial(self._announce, goal_id=bytes(goal.goal_id.uuid).hex())

        def on_done(verdict: Verdict, clip: Clip | None) -> None:
            self._answered.append((answer, verdict))
            self._answer_ready.trigger()
            announce(verdict, clip)

        self._checker.submit(
            Job(goal.request.trajectory, on_done, announce, on_stage, lambda: goal.is_cancel_requested)
        )
        verdict = await answer
        code = verdicts.error_code(verdict)
        if goal.is_cancel_requested:
            code.val = MoveItErrorCodes.PREEMPTED
            goal.canceled()
        elif verdict.status == "safe":
            goal.succeed()
        else:
            goal.abort()
        return ExecuteTrajectory.Result(error_code=code)

    def _resume_goals(self) -> None:
        while self._answered:
            answer, verdict = self._answered.popleft()
            answer.set_result(verdict)

    def _announce(self, verdict: Verdict, clip: Clip | None, goal_id: str = "") -> None:
        self._last = verdict
        self._verdicts.publish(verdicts.verdict_message(verdict, goal_id, self._now()))
        self._publish_markers()
        self.get_logger().info(f"{verdict.status}: {verdict.summary}")
        self._frames.show(clip)

    def _publish_markers(self) -> None:
        if self._last is not None and (robot := self._checker.robot) is not None:
            self._markers.publish(verdicts.marker_message(self._last, robot.base_frame, self._now()))

    def _report(self) -> None:
        problem = ""
        try:
            self._checker.snapshot()
        except InputError as error:
            problem = str(error)
        if problem and time.monotonic() - self._complained >= _COMPLAIN_EVERY - 0.5:
            self._complained = time.monotonic()
            self.get_logger().warning(f"Not ready. {problem}")
        elif not problem and not self._ready:
            self.get_logger().info("Ready: waiting for plans.")
        self._ready = not problem

        timings: Mapping[str, float] = self._last.timings if self._last else {}
        values = {"model": self._model.name, "queue": self._checker.waiting}
        values |= {f"age of {name} (s)": round(age, 3) for name, age in self._inputs.ages().items()}
        values |= {f"time for {stage} (s)": round(seconds, 3) for stage, seconds in timings.items()}
        level = DiagnosticStatus.WARN if problem else DiagnosticStatus.OK
        status = verdicts.status_message(self.get_fully_qualified_name(), level, problem or "ready", values)
        self._diagnostics.publish(DiagnosticArray(header=header(self._now()), status=[status]))
        self._publish_markers()

    def _now(self) -> int:
        return int(self.get_clock().now().nanoseconds)
