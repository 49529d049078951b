"""The predictor's two actions end every goal, and hand move_group only what the gate would pass."""

import json
import time

import pytest
from cells import path
from moveit_parts import Server
from ros_cell import SECOND, faults_in, running_cell, values

from kinema4d_ros import Verdict
from kinema4d_ros.core.findings import Finding, Severity
from kinema4d_ros.messages.fields import fields_of

pytestmark = pytest.mark.lengthy

CLEAR = path((-0.15, -0.2, 0.12))


@pytest.fixture(scope="module")
def running(ros, tmp_path_factory):
    from moveit_msgs.action import ExecuteTrajectory
    from rclpy.action import ActionClient
    from std_msgs.msg import String

    folder = tmp_path_factory.mktemp("goals")
    with faults_in(folder), running_cell(folder / "log") as cell:
        cell.move_group = Server(
            cell.node, ExecuteTrajectory, "execute_trajectory", ExecuteTrajectory.Feedback()
        )
        cell.events = cell.listen(String, "trajectory_execution_event")
        cell.execute = ActionClient(cell.node, ExecuteTrajectory, "kinema4d/execute_trajectory")
        cell.wait(cell.execute.server_is_ready)
        yield cell
        cell.log.write_text("")  # it holds the traceback of the fault that a test asked for


@pytest.fixture
def cell(running):
    running.settle()
    running.move_group.reset()
    running.move_group.result.error_code.val = 1
    running.events.clear()
    return running


def goal_for(plan, stamp=0):
    from moveit_msgs.action import ExecuteTrajectory

    from kinema4d_ros.ros.conversion.messages import header, trajectory_message

    goal = ExecuteTrajectory.Goal()
    goal.trajectory.joint_trajectory = trajectory_message(plan.trajectories[0])
    goal.trajectory.joint_trajectory.header = header(stamp)
    return goal


def send(cell, action, goal, on_stage=lambda stage: None):
    cell.wait((sent := action.send_goal_async(goal, lambda one: on_stage(one.feedback.state))).done)
    return sent.result()


def outcome(cell, sent):
    """The error code, and the verdict."""
    cell.wait((ended := sent.get_result_async()).done, 30)
    code = ended.result().result.error_code
    return code.val, json.loads(code.message)


def test_execute_holds_a_postdated_goal_and_refuses_one_whose_stamp_has_passed(cell):
    _, verdict = outcome(cell, send(cell, cell.execute, goal_for(CLEAR, cell.now() - SECOND)))
    assert (verdict["status"], "header.stamp" in verdict["summary"]) == ("unknown", True)
    assert not cell.move_group.goals
    stamp = cell.now() + 2 * SECOND
    code, verdict = outcome(cell, send(cell, cell.execute, goal_for(CLEAR, stamp)))
    assert (code, verdict["confirmed_stamp"] > stamp / SECOND) == (1, True)
    assert fields_of(cell.move_group.goals) == fields_of([goal_for(CLEAR)])


def test_execute_refuses_a_verdict_that_has_grown_old(cell):
    (cell.log.parent / "linger").touch()
    _, verdict = outcome(cell, send(cell, cell.execute, goal_for(CLEAR)))
    assert (verdict["status"], "s old" in verdict["summary"], cell.move_group.goals) == ("unknown", True, [])
    cell.wait(lambda: values(cell.verdicts[-1].status[0])["status"] == "unknown", 30)


def test_execute_checks_a_second_goal_only_once_the_first_has_ended(cell):
    succeeded, cell.move_group.result, stages = cell.move_group.result, None, []
    first, second = (
        send(cell, cell.execute, goal_for(CLEAR)),
        send(cell, cell.execute, goal_for(CLEAR), stages.append),
    )
    cell.wait(lambda: cell.move_group.running, 30)
    cell.pause(1)
    assert (stages, len(cell.move_group.goals)) == ([], 1)
    cell.move_group.result = succeeded
    assert [outcome(cell, goal)[0] for goal in (first, second)] == [1, 1]


def test_a_goal_that_move_group_takes_late_is_stopped_until_it_ends(cell):
    from rclpy.action import CancelResponse, GoalResponse

    server = cell.move_group.server
    server.register_goal_callback(lambda _: time.sleep(2.5) or GoalResponse.ACCEPT)
    server.register_cancel_callback(lambda _: CancelResponse.REJECT)
    succeeded, cell.move_group.result = cell.move_group.result, None
    try:
        code, _ = outcome(cell, send(cell, cell.execute, goal_for(CLEAR)))
        assert code == succeeded.error_code.COMMUNICATION_FAILURE
        # The first may come before the motion has begun, and then it stops nothing.
        cell.wait(lambda: [event.data for event in cell.events[:3]] == ["stop"] * 3, 15)
    finally:
        server.register_goal_callback(lambda _: GoalResponse.ACCEPT)
        server.register_cancel_callback(lambda _: CancelResponse.ACCEPT)
        cell.move_group.result = succeeded
    cell.pause(1.5)
    cell.events.clear()
    cell.pause(0.5)
    assert not cell.events


def test_a_check_names_the_fields_that_it_cannot_follow(cell):
    pushes = goal_for(CLEAR)
    pushes.trajectory.joint_trajectory.points[1].effort = [0.0, 50.0, 0.0]
    for goal, field in ((pushes, "effort"), (goal_for(CLEAR, cell.now()), "header.stamp")):
        _, verdict = outcome(cell, send(cell, cell.action, goal))
        assert (verdict["status"], field in verdict["summary"]) == ("unknown", True)


def test_a_fault_while_answering_ends_the_goal_as_unknown(cell):
    (fault := cell.log.parent / "unwritable").touch()
    try:
        _, verdict = outcome(cell, send(cell, cell.action, goal_for(CLEAR)))
    finally:
        fault.unlink()
    assert (verdict["status"], "a fault in the answer" in verdict["summary"]) == ("unknown", True)
    cell.wait(lambda: "a fault in the answer" in cell.verdicts[-1].status[0].message, 30)
    assert cell.check(CLEAR)["status"] == "safe"


def test_a_provisional_verdict_is_unknown_and_never_follows_the_answer(ros):
    from kinema4d_ros.pipeline.jobs import Job

    first, said = Verdict((Finding("provisional", Severity.UNKNOWN, "Its verdict follows."),)), []
    assert first.status == "unknown"
    job = Job(None, lambda verdict, _: said.append(verdict), lambda verdict, _: said.append(verdict))
    job.answer_provisionally(first, None)
    job.answer_unknown("deadline", "The check was cancelled.")
    job.answer_provisionally(first, None)
    assert [verdict.findings[0].kind for verdict in said] == ["provisional", "deadline"]
