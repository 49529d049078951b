"""Provides the live pipeline's view of the cell, from topics, MoveIt's services and the parameters."""

from rclpy.node import Node

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.messages.sensor_buffer import Snapshot
from kinema4d_ros.pipeline.basis import Basis
from kinema4d_ros.robot.joint_limits import JointLimits
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros.declared import Declared
from kinema4d_ros.ros.predictor.inputs import Inputs
from kinema4d_ros.ros.predictor.parameters import Values
from kinema4d_ros.ros.predictor.planning_scenes import PlanningScenes
from kinema4d_ros.ros.predictor.robot_source import RobotSource
from kinema4d_ros.ros.servers import Servers
from kinema4d_ros.ros.topics import CHECK_ACTION


class RosCell:
    """Implements `LiveCell`. Its methods block or decode images, so the executor must not call them."""

    def __init__(self, node: Node, inputs: Inputs, parameters: Declared[Values]) -> None:
        self._node, self._inputs, self._parameters = node, inputs, parameters
        self.source = RobotSource(node, inputs, parameters.values.robot_description_semantic)
        self._scenes = PlanningScenes(node, parameters.values.planning_scene, self.positions)
        self._predictors = Servers(node, CHECK_ACTION)
        self.load_robot = self.source.load
        self.newest_stamp, self.taken_at = inputs.newest_stamp, inputs.taken_at

    def snapshot(self) -> tuple[Robot, Snapshot]:
        """Return the robot and the newest frame. Raises InputError, which names all that is missing."""
        options = self._parameters.values.sensor_options
        if (robot := self.source.robot) is None:
            problems = self._inputs.problems(options.max_input_age)
            if self._inputs.description or not problems:
                problems.append(self.source.error or "Warming up and loading the robot.")
            raise InputError(" ".join(problems))
        return robot, self._inputs.snapshot(robot, options)

    def basis(self) -> Basis:
        """Fetch what a check is told rather than measures. Raises InputError if a part is not known."""
        planning = self._scenes.fetch()
        self._predictors.require_one()
        values = self._parameters.values
        return Basis(
            description=self._inputs.description,
            srdf=self.source.srdf,
            joint_limits=self._joint_limits(),
            planning=planning,
            settings=values.settings,
            max_input_age=values.sensor_options.max_input_age,
            parameters=values.deciding,
        )

    def require_ready(self) -> None:
        """Raise InputError if `basis` would, by the messages received so far."""
        self._scenes.current()
        self._joint_limits()
        self._predictors.require_one()

    def declared(self, robot: Robot, basis: Basis) -> Robot:
        """Return the robot with the basis' SRDF and joint limits."""
        return self.source.declaring(robot, basis.srdf, basis.joint_limits)

    def positions(self) -> dict[str, float]:
        """Return the positions (rad or m) of the joints whose state is fresh."""
        return self._inputs.positions(self._parameters.values.sensor_options.max_input_age)

    def sensor_time(self) -> int:
        """Return the node's time (ns), which is the simulator's under `use_sim_time`."""
        return int(self._node.get_clock().now().nanoseconds)

    def _joint_limits(self) -> JointLimits:
        given = self._parameters.values.joint_limits
        return self._scenes.joint_limits() if given is None else given
