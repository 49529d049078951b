"""Listens to a live cell as the predictor would, and says what arrives."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import rclpy
from rclpy.node import Node

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.messages.sensor_buffer import SensorOptions
from kinema4d_ros.report.diagnosis import Line
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros.predictor.inputs import Inputs
from kinema4d_ros.ros.predictor.planning_scenes import PlanningScenes
from kinema4d_ros.ros.predictor.robot_source import RobotSource
from kinema4d_ros.ros.topics import BY_ROLE, DESCRIPTION, explain_silence

_DISCOVERY_TIMEOUT_S = 6.0  # that the topics get to turn up before their rates are measured
_NO_SCENE = "No planning scene was found. In a cell without MoveIt, set planning_scene to ignore."


@dataclass
class LiveReport:
    """Holds the lines to print, and the view of the cell if all of its inputs arrived."""

    lines: list[Line] = field(default_factory=list)
    view: tuple[Robot, Observation, PlanningScene] | None = None


def listen(
    arguments: list[str],
    topics: Mapping[str, str],
    sensor_options: SensorOptions,
    seconds: float,
    robot: Robot | None,
) -> LiveReport:
    """Listen for `seconds`. `topics` replaces some roles' names, and `robot` the published description."""
    remaps = [
        word
        for role, topic in BY_ROLE.items()
        if role in topics
        for word in ("-r", f"{topic.name}:={topics[role]}")
    ]
    try:
        rclpy.init(args=["--ros-args", *remaps, "--", *arguments])
    except RuntimeError as error:
        raise InputError(f"ROS did not start: {error}") from error
    node = rclpy.create_node("kinema4d_doctor")
    try:
        return _listen(node, sensor_options, seconds, robot)
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


def _listen(node: Node, sensor_options: SensorOptions, seconds: float, given: Robot | None) -> LiveReport:
    inputs, report = Inputs(node, given.urdf if given else ""), LiveReport()
    scenes = PlanningScenes(node, "auto", lambda: inputs.positions(sensor_options.max_input_age))
    source = RobotSource(node, inputs, "")

    def spin(span: float, until_all: bool = False) -> None:
        end = time.monotonic() + span
        while time.monotonic() < end and not (until_all and not inputs.problems(1e12)):
            rclpy.spin_once(node, timeout_sec=0.05)

    spin(_DISCOVERY_TIMEOUT_S, until_all=True)
    if given is None:
        source.load()
    spin(0.3)  # what queued up while the robot loaded is no measure of a rate
    inputs.counts.clear()
    spin(seconds)
    for role, listener in inputs.listeners.items():
        if (age := inputs.ages().get(role)) is None:
            report.lines.append(Line("FAIL", role, explain_silence(node, inputs.topics[role])))
            continue
        text = (
            f"{listener.name}: {inputs.counts[role] / seconds:.1f} Hz, {age:.2f} s old, "
            f"{_describe_qos(node, listener.name)}."
        )
        is_stale = role != "camera_info" and abs(age) > sensor_options.max_input_age
        report.lines.append(Line("FAIL" if is_stale else "ok", role, text))
    rate = f"{inputs.counts['tf'] / seconds:.1f} Hz, {_describe_qos(node, '/tf')}"
    report.lines.append(Line("note", "tf", f"/tf: {rate}. /tf_static: {_describe_qos(node, '/tf_static')}."))
    name, robot = node.resolve_topic_name(DESCRIPTION.name), given or source.robot
    if robot is None:
        report.lines.append(Line("FAIL", "description", source.error or explain_silence(node, DESCRIPTION)))
    elif given is None:
        report.lines.append(Line("ok", "description", f"{name}: {_describe_qos(node, name)}."))
    if robot is not None and len(inputs.ages()) == len(inputs.topics):
        subject = "inputs"
        try:
            observation = inputs.snapshot(robot, sensor_options).observation
            report.lines.append(
                Line("ok", "tf", f"{observation.optical_frame} is placed in {robot.base_frame}.")
            )
            subject, report.view = "moveit", (robot, observation, PlanningScene())
            planning = scenes.current()
            robot = robot.declaring(source.srdf or robot.srdf, robot.joint_limits or scenes.joint_limits())
            report.view = robot, observation, planning
            world, attached = len(planning.world), len(planning.attached)
            text = f"The planning scene has {world} objects, and {attached} are held."
            report.lines.append(
                Line("ok", subject, text) if planning != PlanningScene() else Line("note", subject, _NO_SCENE)
            )
        except InputError as error:
            report.lines.append(Line("FAIL", "tf" if str(error).startswith("TF") else subject, str(error)))
    return report


def _describe_qos(node: Node, topic: str) -> str:
    profiles = [one.qos_profile for one in node.get_publishers_info_by_topic(topic)]
    kinds = {
        f"{one.reliability.name} and {one.durability.name}".lower().replace("_", " ") for one in profiles
    }
    return "; ".join(sorted(kinds)) or "no publisher now"
