"""Loads the robot of the newest `robot_description`, with its SRDF and MoveIt's joint limits."""

from rclpy.node import Node
from std_msgs.msg import String

from kinema4d_ros.robot.joint_limits import JointLimits
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros.conversion.messages import LATCHED
from kinema4d_ros.ros.predictor.inputs import Inputs


class RobotSource:
    """Holds the `robot`, which is None until a description loads. `error` says why the last did not.

    `loaded` is the text of that description, and `srdf` the text of the newest SRDF, if there is one.
    """

    def __init__(self, node: Node, inputs: Inputs, srdf: str) -> None:
        self.robot: Robot | None = None
        self._declared: Robot | None = None
        self.error = self.loaded = ""
        self._log, self._inputs, self.srdf = node.get_logger(), inputs, srdf
        if not srdf:
            for qos in (LATCHED, 1):
                node.create_subscription(String, "robot_description_semantic", self._on_srdf, qos)

    def load(self) -> None:
        """Load the description if it is new. That takes seconds, so the executor must not call it."""
        if (description := self._inputs.description) == self.loaded:
            return
        self.robot, self.loaded, self.error = None, description, ""
        try:
            robot = Robot(description)
            robot.prepare()
            self._log.info(f"Loaded a robot with {len(robot.sdfs)} drawn links, based at {robot.base_frame}.")
            self.robot = robot
        except Exception as error:  # the node must outlive any description
            self.error = f"Cannot load robot_description: {error}"

    def declaring(self, robot: Robot, srdf: str, limits: JointLimits) -> Robot:
        """Return the robot with this SRDF and these limits, kept for the next plan. Raises InputError."""
        last = self._declared
        if last is None or last.mesh is not robot.mesh or (last.srdf, last.joint_limits) != (srdf, limits):
            last = self._declared = robot.declaring(srdf, limits)
        return last

    def _on_srdf(self, message: String) -> None:
        self.srdf = message.data
