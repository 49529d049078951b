"""The gate node: stands between MoveIt and a trajectory controller, and passes on only what is safe."""

import math
import time
from dataclasses import dataclass
from typing import Any, TypeAlias

from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from moveit_msgs.action import ExecuteTrajectory
from rclpy.action import ActionServer
from rclpy.action.server import ServerGoalHandle
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from kinema4d_ros.errors import InputError
from kinema4d_ros.robot.trajectory import Plan
from kinema4d_ros.ros.declared import Declared, require_one_of, require_positive
from kinema4d_ros.ros.messages import header, trajectory_of
from kinema4d_ros.ros.relay import SERVING, Relay, Reply, Waits
from kinema4d_ros.ros.topics import CHECK_ACTION, CONTROLLER_ACTION, GATE_ACTION, JOINTS, Listener
from kinema4d_ros.ros.verdicts import status_message, verdict_of
from kinema4d_ros.safety import admission
from kinema4d_ros.safety.verdict import Verdict
from kinema4d_ros.wire.fields import stamp_of
from kinema4d_ros.wire.joint_history import JointHistory

Result: TypeAlias = FollowJointTrajectory.Result

_OVERRIDE_LASTS = 60.0  # s
_DECLARED = {
    "controller_action": (CONTROLLER_ACTION, "The controller's FollowJointTrajectory action."),
    "mode": ("enforce", "enforce forwards only safe goals; shadow forwards at once, and logs the verdict."),
    "check_timeout": (5.0, "A goal without a verdict after this long (s) is refused."),
    "controller_timeout": (2.0, "A controller that is silent for this long (s) is given up."),
    "max_input_age": (1.0, "Older joint states and verdicts (s) refuse the goal."),
    "allow_unobserved": (False, "Also forward a plan whose only doubt is unseen space."),
}


@dataclass(frozen=True)
class _Values:
    controller_action: str
    mode: str
    check_timeout: float
    controller_timeout: float
    max_input_age: float
    allow_unobserved: bool


def _values(fields: dict[str, Any]) -> _Values:
    require_one_of(fields, "mode", "enforce", "shadow")
    require_positive(fields, "check_timeout", "controller_timeout", "max_input_age")
    return _Values(**fields)


class GateNode(Node):
    """Accepts at once, since MoveIt cannot stop while it waits for that. A newer goal ends an older one."""

    def __init__(self) -> None:
        super().__init__("kinema4d_gate")
        self._chosen = chosen = Declared(self, _DECLARED, ["controller_action"], _values)
        self._waits, self._joints = Waits(self), JointHistory()
        try:
            self._controller = Relay(
                *(self, self._waits, FollowJointTrajectory, chosen.values.controller_action),
                lambda: chosen.values.controller_timeout,
            )
        except (RuntimeError, ValueError) as error:
            raise InputError(f"The parameter controller_action is not a valid name: {error}") from error
        if self._controller.name == self.resolve_topic_name(GATE_ACTION):
            raise InputError("The parameter controller_action names the gate itself: name the controller.")
        self._predictor = Relay(self, self._waits, ExecuteTrajectory, CHECK_ACTION, lambda: math.inf)
        self._goals: list[ServerGoalHandle] = []
        self._closing, self._last, self._refused, self._override = False, "", "", ("", 0.0)
        Listener(self, JOINTS, self._on_joints, depth=50)
        self._action = ActionServer(*(self, FollowJointTrajectory, GATE_ACTION, self._on_goal), **SERVING)
        self.create_service(Trigger, "kinema4d_gate/allow_once", self._on_override)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.get_logger().info(f"In {chosen.values.mode} mode, in front of {self._controller.name}.")

    def wind_down(self) -> bool:
        """Stop the arm and end every goal. Returns whether that is done."""
        self._closing = True
        return not self._goals

    async def _on_goal(self, goal: ServerGoalHandle) -> Result:
        self._goals.append(goal)
        try:
            if self._chosen.values.mode == "shadow" and self.executor:
                self.executor.create_task(self._shadow, goal.request)
            elif refusal := await self._refusal(goal):
                return self._end(goal, Reply(problem=refusal))
            return self._end(goal, await self._forward(goal))
        finally:
            self._goals.remove(goal)

    def _stopped(self, goal: ServerGoalHandle) -> str:
        """Why the goal is no longer wanted, if it is not."""
        if goal.is_cancel_requested:
            return "The goal was cancelled."
        if self._closing:
            return "The gate is shutting down."
        return "" if goal is self._goals[-1] else "A newer goal took over."

    async def _refusal(self, goal: ServerGoalHandle) -> str:
        values, request = self._chosen.values, goal.request
        deadline = time.monotonic() + values.check_timeout
        # An older goal must have stopped moving the arm.
        await self._waits.until(lambda: goal is self._goals[0] or self._stopped(goal), values.check_timeout)
        before, digest, checking = self._positions(values), "", 0.0
        try:
            plan = Plan((trajectory_of(request.trajectory),))
            digest, (allowed, until) = plan.digest, self._override
            if digest == allowed and time.monotonic() < until:
                self._override = "", 0.0
                self.get_logger().warning(f"Overridden: forwarding the refused plan {digest[:12]} unchecked.")
            else:
                verdict = await self._passing_verdict(goal, digest, values, deadline)
                before, checking = dict(verdict.joints) or before, verdict.timings.get("in_predictor", 0.0)
            stamp = stamp_of(request.trajectory)
            late_by = (self._now() - stamp) / 1e9 if stamp else 0.0
            admission.require_at_start(plan.trajectories[0], before, self._positions(values), late_by)
        except InputError as error:
            self._refused = self._refused if self._stopped(goal) else digest
            return self._stopped(goal) or f"Refused. {error}"
        added = time.monotonic() - deadline + values.check_timeout - checking
        self.get_logger().info(
            f"Passed after a check of {checking:.2f} s; the gate added {added * 1000:.1f} ms."
        )
        return self._stopped(goal)

    async def _passing_verdict(
        self, goal: ServerGoalHandle, digest: str, values: _Values, deadline: float
    ) -> Verdict:
        """The predictor's, if it comes by the monotonic `deadline` and passes the goal. Else InputError."""
        reply, stage = await self._check(
            goal.request, lambda: self._stopped(goal) or time.monotonic() > deadline
        )
        if reply.problem:
            if time.monotonic() > deadline:
                raise InputError(f"No verdict within {values.check_timeout:g} s ({stage}).")
            raise InputError(f"No verdict: {reply.problem}.")
        verdict = verdict_of(reply.result.error_code)
        admission.require_pass(verdict, digest, values.allow_unobserved)
        admission.require_fresh(verdict, self._now() / 1e9, values.max_input_age)
        return verdict

    async def _check(self, request: FollowJointTrajectory.Goal, stop: Any) -> tuple[Reply, str]:
        check, stage = ExecuteTrajectory.Goal(), ["the predictor is silent"]
        check.trajectory.joint_trajectory = request.trajectory
        check.trajectory.multi_dof_joint_trajectory = request.multi_dof_trajectory

        def on_feedback(feedback: ExecuteTrajectory.Feedback) -> None:
            stage[0] = f"the predictor's stage was '{feedback.state}'"

        return await self._predictor.run(check, on_feedback, stop, linger=False), stage[0]

    async def _shadow(self, request: FollowJointTrajectory.Goal) -> None:
        deadline = time.monotonic() + self._chosen.values.check_timeout
        reply, _ = await self._check(request, lambda: self._closing or time.monotonic() > deadline)
        try:
            verdict = None if reply.problem else verdict_of(reply.result.error_code)
            said = (
                f"no verdict: {reply.problem}." if verdict is None else f"{verdict.status}: {verdict.summary}"
            )
        except InputError as error:
            said = str(error)
        self.get_logger().warning(f"Shadow mode, forwarded regardless. {said}")

    async def _forward(self, goal: ServerGoalHandle) -> Reply:
        heard, timeout = [math.inf], self._chosen.values.controller_timeout

        def on_feedback(feedback: FollowJointTrajectory.Feedback) -> None:
            heard[0] = self._now()
            goal.publish_feedback(feedback)

        def is_silent() -> bool:
            """A killed controller lingers in the graph, but its feedback stops at once."""
            return self._now() - heard[0] > timeout * 1e9

        def stop() -> bool:
            if self._chosen.values.mode == "shadow" and goal is not self._goals[-1]:
                return goal.is_cancel_requested or self._closing  # the controller sees to a newer goal
            return bool(self._stopped(goal)) or is_silent()

        reply = await self._controller.run(goal.request, on_feedback, stop)
        if reply.problem or (reply.status == GoalStatus.STATUS_CANCELED and not goal.is_cancel_requested):
            what = reply.problem or f"{self._controller.name} stopped the motion"
            return Reply(problem=f"{self._stopped(goal)} The controller {what}.".strip())
        return reply

    def _end(self, goal: ServerGoalHandle, reply: Reply) -> Result:
        """MoveIt logs the reason of an abort only, and takes any other end with SUCCESSFUL for success."""
        result = reply.result or Result(
            error_code=Result.INVALID_GOAL, error_string=f"kinema4d: {reply.problem}"
        )
        self._last = reply.problem or "Forwarded."
        if reply.problem:
            self.get_logger().warning(reply.problem)
        if reply.status == GoalStatus.STATUS_SUCCEEDED:
            goal.succeed()
        elif goal.is_cancel_requested:
            goal.canceled()
        else:
            goal.abort()
        return result

    def _on_override(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = bool(self._refused), "No plan has been refused."
        if self._refused:
            self._override, self._refused = (self._refused, time.monotonic() + _OVERRIDE_LASTS), ""
            response.message = (
                f"The refused plan {self._override[0][:12]} will pass once, unchecked, if it is sent again "
                f"within {_OVERRIDE_LASTS:.0f} s."
            )
        self.get_logger().warning(f"Override asked for. {response.message}")
        return response

    def _on_joints(self, message: JointState) -> None:
        self._joints.add(stamp_of(message), message.name, message.position)

    def _positions(self, values: _Values) -> dict[str, float]:
        """Of the joints whose state is fresh."""
        now, latest = self._now(), self._joints.latest().items()
        return {name: at for name, (stamp, at) in latest if abs(now - stamp) < values.max_input_age * 1e9}

    def _report(self) -> None:
        values = self._chosen.values
        problems = [
            f"{relay.name} is not running."
            for relay in (self._predictor, self._controller)
            if not relay.is_up
        ]
        problems += ["No joint state is fresh."] * (not self._positions(values))
        problems += ["Shadow mode stops nothing."] * (values.mode == "shadow")
        status = status_message(
            self.get_fully_qualified_name(),
            DiagnosticStatus.WARN if problems else DiagnosticStatus.OK,
            " ".join(problems) or "enforcing",
            {"mode": values.mode, "goals": len(self._goals), "last goal": self._last},
        )
        self._diagnostics.publish(DiagnosticArray(header=header(self._now()), status=[status]))

    def _now(self) -> int:
        return int(self.get_clock().now().nanoseconds)
