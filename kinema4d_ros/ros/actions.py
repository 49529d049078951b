"""The predictor's two actions: one checks a plan, and one then has move_group execute it if it is safe."""

from collections.abc import Callable
from functools import partial

from action_msgs.msg import GoalStatus
from moveit_msgs.action import ExecuteTrajectory
from moveit_msgs.msg import MoveItErrorCodes
from rclpy.action import ActionServer
from rclpy.action.server import ServerGoalHandle
from rclpy.node import Node
from std_msgs.msg import String

from kinema4d_ros.ros.frame_publisher import Clip
from kinema4d_ros.ros.jobs import Job, Jobs
from kinema4d_ros.ros.relay import SERVING, Relay, Waits
from kinema4d_ros.ros.topics import CHECK_ACTION, EXECUTE_ACTION
from kinema4d_ros.ros.verdicts import error_code
from kinema4d_ros.safety.findings import Finding
from kinema4d_ros.safety.verdict import Verdict

_MOVE_GROUP_PATIENCE = 2.0  # s


class Actions:
    """`announce` is given each verdict, its clip and its goal's id, and returns the verdict as published."""

    def __init__(self, node: Node, jobs: Jobs, announce: Callable[..., Verdict]) -> None:
        self.open_goals, self.closing = 0, False
        self._jobs, self._announce, self._waits = jobs, announce, Waits(node)
        self._move_group = Relay(
            node, self._waits, ExecuteTrajectory, "execute_trajectory", lambda: _MOVE_GROUP_PATIENCE
        )
        self._events = node.create_publisher(String, "trajectory_execution_event", 1)
        self._servers = [
            ActionServer(*(node, ExecuteTrajectory, name, callback), **SERVING)
            for name, callback in ((CHECK_ACTION, self._on_goal), (EXECUTE_ACTION, self._on_execute))
        ]

    async def _on_execute(self, goal: ServerGoalHandle) -> ExecuteTrajectory.Result:
        return await self._on_goal(goal, execute=True)

    async def _on_goal(self, goal: ServerGoalHandle, execute: bool = False) -> ExecuteTrajectory.Result:
        self.open_goals += 1
        try:
            verdict = await self._check(goal)
            code = error_code(verdict)
            if execute and verdict.status == "safe":
                code = await self._execute(goal, verdict)
            if goal.is_cancel_requested:
                code.val = MoveItErrorCodes.PREEMPTED
                goal.canceled()
            elif code.val == MoveItErrorCodes.SUCCESS:
                goal.succeed()
            else:
                goal.abort()
            return ExecuteTrajectory.Result(error_code=code)
        finally:
            self.open_goals -= 1

    async def _check(self, goal: ServerGoalHandle) -> Verdict:
        answers: list[Verdict] = []
        announce = partial(self._announce, goal_id=bytes(goal.goal_id.uuid).hex())

        def on_stage(stage: str) -> None:
            if not answers:
                goal.publish_feedback(ExecuteTrajectory.Feedback(state=stage))

        def on_answer(verdict: Verdict, clip: Clip | None) -> None:
            answers.append(announce(verdict, clip))
            self._waits.wake()

        on_stage("waiting")
        self._jobs.add(
            Job(goal.request.trajectory, on_answer, announce, on_stage, lambda: goal.is_cancel_requested)
        )
        await self._waits.until(lambda: answers)
        return answers[0]

    async def _execute(self, goal: ServerGoalHandle, verdict: Verdict) -> MoveItErrorCodes:
        def stop() -> bool:
            if not (goal.is_cancel_requested or self.closing):
                return False
            if sent and not stopped:  # cancelling move_group's action does not stop the arm
                stopped.append(True)
                self._events.publish(String(data="stop"))
            return True

        stopped: list[bool] = []
        sent = not (goal.is_cancel_requested or self.closing)
        goal.publish_feedback(ExecuteTrajectory.Feedback(state="executing"))
        reply = await self._move_group.run(goal.request, goal.publish_feedback, stop)
        if reply.problem:
            note = Finding("not_executed", False, f"move_group's {reply.problem}.")
            code = error_code(verdict.with_findings(note))
            code.val = MoveItErrorCodes.COMMUNICATION_FAILURE
            return code
        code, theirs = error_code(verdict), reply.result.error_code.val
        failed = reply.status != GoalStatus.STATUS_SUCCEEDED and theirs == MoveItErrorCodes.SUCCESS
        code.val = MoveItErrorCodes.CONTROL_FAILED if failed else theirs
        return code
