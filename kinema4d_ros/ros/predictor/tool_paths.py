"""Turns end-effector paths from their topics into joint motion."""

import time
from collections import deque
from collections.abc import Mapping

from nav_msgs.msg import Path
from rclpy.node import Node
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.messages.fields import fields_of
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.tool_path import plan_from_tool_path, tool_path_from_mapping
from kinema4d_ros.ros.conversion.messages import LATCHED, trajectory_message
from kinema4d_ros.ros.predictor.inputs import Inputs

_OPENINGS_DELAY_S = 0.1  # by which openings that were sent first may arrive after their path


class ToolPaths:
    """Solves tool paths. A Path has no room for the gripper, so openings come apart, with the same stamp."""

    def __init__(self, node: Node, inputs: Inputs) -> None:
        self._inputs = inputs
        self._openings: deque[JointState] = deque(maxlen=10)
        node.create_subscription(
            JointState, "kinema4d/tool_openings", lambda one: self._openings.append(one), 10
        )
        self._solved = node.create_publisher(JointTrajectory, "kinema4d/tool_trajectory", LATCHED)

    def plan(self, message: Path, robot: Robot, joints: Mapping[str, float], link: str) -> Plan:
        """Return the joint motion from `joints`, and publish it, since the verdict holds for it alone."""
        fields = fields_of(message) | {"link": link}
        time.sleep(_OPENINGS_DELAY_S)
        if matching := [one for one in list(self._openings) if one.header.stamp == message.header.stamp]:
            self._openings.clear()
            if len(matching[-1].position) != len(message.poses):
                raise InputError(
                    f"There are {len(matching[-1].position)} openings for {len(message.poses)} poses: "
                    "give one each."
                )
            if any(matching[-1].velocity) or any(matching[-1].effort):
                raise InputError(
                    "The openings have a velocity or an effort, which the motion would not follow: give "
                    "only position."
                )
            for pose, opening in zip(fields["poses"], matching[-1].position, strict=True):
                pose["gripper"] = opening
        path, start = tool_path_from_mapping(fields), robot.positions(joints)
        plan = plan_from_tool_path(
            robot, path, self._inputs.pose_of(path.frame or robot.base_frame, robot, start), start
        )
        self._solved.publish(trajectory_message(plan.trajectories[0]))
        return plan
