"""The simulated cell as a node: it publishes what a real cell would, and executes trajectories."""

from dataclasses import dataclass

import numpy as np
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.node import Node
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import inverse
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.ros.images import camera_info_message, image_message
from kinema4d_ros.ros.messages import LATCHED, header, nanoseconds, plan_of, transform_message
from kinema4d_ros.ros.topics import CAMERA_INFO, COLOR, DEPTH, DESCRIPTION, JOINTS
from kinema4d_ros.sim.demo_cell import OPTICAL_FRAME, DemoCell
from kinema4d_ros.sim.world import TICK

CONTROLLER_ACTION = "arm_controller/follow_joint_trajectory"
_TICK = round(TICK * 1e9)


@dataclass(frozen=True)
class _Run:
    goal: ServerGoalHandle
    motion: Motion
    began: int
    ended: Future


class SimNode(Node):
    """The demo's cell, running in real time."""

    def __init__(self) -> None:
        super().__init__("kinema4d_sim")
        rate = self.declare_parameter("camera_rate", 8.0).value
        if not rate > 0:
            raise InputError("The parameter camera_rate must be above zero.")
        self._cell = DemoCell()
        self._cell.photograph()  # compiles the rasteriser before the clock starts
        self._run: _Run | None = None
        self._time = self.get_clock().now().nanoseconds
        self._topics = {
            t: self.create_publisher(t.kind, t.name, 5) for t in (JOINTS, COLOR, DEPTH, CAMERA_INFO)
        }
        self._tf = self.create_publisher(TFMessage, "/tf", 100)
        self.create_publisher(TFMessage, "/tf_static", LATCHED).publish(self._transforms(fixed=True))
        self.create_publisher(String, DESCRIPTION.name, LATCHED).publish(String(data=self._cell.robot.urdf))
        self._action = ActionServer(
            *(self, FollowJointTrajectory, CONTROLLER_ACTION, self._execute),
            goal_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        self.create_timer(TICK, self._step)
        self.create_timer(1 / rate, self._photograph)

    def _motion(self, request: FollowJointTrajectory.Goal) -> Motion:
        return Motion(self._cell.robot, plan_of(request.trajectory), self._cell.world.positions)

    def _on_goal(self, request: FollowJointTrajectory.Goal) -> GoalResponse:
        try:
            self._motion(request)
        except InputError as error:
            self.get_logger().error(f"Goal rejected: {error}")
            return GoalResponse.REJECT
        return GoalResponse.ACCEPT

    async def _execute(self, goal: ServerGoalHandle) -> FollowJointTrajectory.Result:
        self._end("A newer goal took over.")
        began = max(self._time, nanoseconds(goal.request.trajectory.header.stamp))
        self._run = run = _Run(goal, self._motion(goal.request), began, Future(executor=self.executor))
        failure = await run.ended
        result = FollowJointTrajectory.Result(error_string=failure)
        if goal.is_cancel_requested:
            goal.canceled()
        elif failure:
            result.error_code = result.INVALID_GOAL
            goal.abort()
        else:
            goal.succeed()
        return result

    def _end(self, failure: str = "") -> None:
        if self._run is not None:
            self._run.ended.set_result(failure)
        self._run = None

    def _step(self) -> None:
        world, now = self._cell.world, self.get_clock().now().nanoseconds
        if self._run is not None and self._run.goal.is_cancel_requested:
            self._end("Cancelled.")
        if not 0 <= now - self._time < 5 * 10**9:
            self._end("The clock jumped.")
            self._time = now
        before = world.positions
        while self._time + _TICK <= now:
            self._time += _TICK
            before = target = world.positions
            if self._run is not None and (elapsed := (self._time - self._run.began) / 1e9) > 0:
                target = self._run.motion.positions(np.array([elapsed]))[0]
                if elapsed >= self._run.motion.duration:
                    self._end()
            world.advance(target)

        kinematics = self._cell.robot.kinematics
        earlier, positions = kinematics.with_mimics(np.array([before, world.positions]))
        state = JointState(header=header(self._time), name=[joint.name for joint in kinematics.moving])
        state.position, state.velocity = positions.tolist(), ((positions - earlier) / TICK).tolist()
        self._topics[JOINTS].publish(state)
        self._tf.publish(self._transforms(fixed=False))
        if self._run is not None:
            names = self._run.goal.request.trajectory.joint_names
            feedback = FollowJointTrajectory.Feedback(header=state.header, joint_names=names)
            feedback.actual.positions = [state.position[state.name.index(name)] for name in names]
            feedback.desired, feedback.error.positions = feedback.actual, [0.0] * len(names)
            self._run.goal.publish_feedback(feedback)

    def _transforms(self, fixed: bool) -> TFMessage:
        robot = self._cell.robot
        poses = dict(zip(robot.link_names, robot.link_poses(self._cell.world.positions), strict=True))
        return TFMessage(
            transforms=[
                transform_message(self._time, j.parent, j.child, inverse(poses[j.parent]) @ poses[j.child])
                for j in robot.description.joints
                if (j.kind == "fixed") == fixed
            ]
        )

    def _photograph(self) -> None:
        stamped = header(self._time, OPTICAL_FRAME)
        color, depth = self._cell.photograph()
        self._topics[CAMERA_INFO].publish(camera_info_message(stamped, self._cell.camera))
        self._topics[COLOR].publish(image_message(stamped, color))
        self._topics[DEPTH].publish(image_message(stamped, depth))
