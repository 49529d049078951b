"""The demo: starts the cell and the predictor, checks two plans, runs them, and films both."""

import json
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import rclpy
from control_msgs.action import FollowJointTrajectory
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from moveit_msgs.action import ExecuteTrajectory
from rclpy.action import ActionClient
from rclpy.signals import SignalHandlerOptions
from rich.console import Console
from sensor_msgs.msg import Image

from kinema4d_ros.errors import SetupError
from kinema4d_ros.files.atomic import write_text
from kinema4d_ros.files.comparison import Take, save_comparison
from kinema4d_ros.paths import share_file
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.trajectory import Plan
from kinema4d_ros.ros.images import color_of
from kinema4d_ros.ros.messages import header, nanoseconds, trajectory_message
from kinema4d_ros.ros.processes import node_process
from kinema4d_ros.ros.sim_node import CONTROLLER_ACTION
from kinema4d_ros.ros.topics import COLOR
from kinema4d_ros.sim.demo_cell import demo_plans, demo_urdf

_FRAMES = 49
_COLORS = {"safe": "green", "unknown": "yellow", "unsafe": "red"}


def run_demo(out: Path) -> None:
    """Write `demo.mp4`, `demo.png`, each plan's verdict and the nodes' logs into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    # The demo executes motions, so it stays on this machine and out of the user's own ROS domain.
    others = [domain for domain in range(20, 100) if str(domain) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(secrets.choice(others)))
    for variable in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(variable, None)
    namespace = f"/demo_{secrets.token_hex(4)}"
    arguments = ["--params-file", str(share_file("config/kinema4d.yaml")), "-r", f"__ns:={namespace}"]
    console, takes = Console(highlight=False, soft_wrap=True), []
    with ExitStack() as stack:
        logs = {name: out / f"{name}.log" for name in ("sim", "predictor")}
        nodes = {log: stack.enter_context(node_process(name, arguments, log)) for name, log in logs.items()}
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        client = _Client(namespace, nodes)
        stack.callback(client.node.destroy_node)
        console.print("Starting the simulated cell and the predictor (the first run compiles for a minute).")
        with console.status("Waiting for the nodes"):
            plans = demo_plans(Robot(demo_urdf()))
            client.wait_until_ready()
        for name, plan in plans.items():
            console.print(f"Checking the plan '{name}'.")
            verdict, predicted = client.check(plan)
            write_text(out / f"{name}.verdict.json", json.dumps(verdict, indent=2) + "\n")
            console.print(
                f"  {verdict['status'].upper()} in {verdict['timings']['total']:.2f} s: {verdict['summary']}",
                style=_COLORS[verdict["status"]],
                markup=False,
            )
            console.print("  Running it in the simulator, to see what really happens.")
            event = max(finding.get("time", 0.0) for finding in verdict["findings"])
            actual = client.execute(plan, predicted[-1][0])
            takes.append(Take(name, verdict["status"], max(event - 0.15, 0), predicted, actual))
    save_comparison(out / "demo.mp4", out / "demo.png", takes)
    console.print(f"Predicted beside actual: {out / 'demo.mp4'}", markup=False)


class _Client:
    def __init__(self, namespace: str, processes: Mapping[Path, subprocess.Popen[bytes]]) -> None:
        self.node, self._processes = rclpy.create_node("kinema4d_demo", namespace=namespace), processes
        self._predicted: list[Image] = []
        self._actual: list[Image] = []
        self._health = DiagnosticStatus(level=DiagnosticStatus.STALE, message="It has not reported.")
        self._images = self.node.create_subscription(
            Image, "kinema4d/prediction/image", self._predicted.append, _FRAMES
        )
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_health, 5)
        self._checker = ActionClient(self.node, ExecuteTrajectory, "kinema4d/check_trajectory")
        self._controller = ActionClient(self.node, FollowJointTrajectory, CONTROLLER_ACTION)

    def wait_until_ready(self) -> None:
        self._wait(lambda: self._health.level == DiagnosticStatus.OK, "the predictor to be ready", 400)
        self._wait(
            lambda: self._checker.server_is_ready() and self._controller.server_is_ready(), "the actions"
        )

    def check(self, plan: Plan) -> tuple[dict[str, Any], list[tuple[float, Any]]]:
        """The verdict, and the predicted images with their times from the plan's start."""
        self._predicted.clear()
        goal = ExecuteTrajectory.Goal()
        goal.trajectory.joint_trajectory = trajectory_message(plan.trajectories[0])
        verdict = json.loads(self._send(self._checker, goal).error_code.message)
        if "model" not in verdict["timings"]:
            raise SetupError(f"The predictor could not check the plan: {verdict['summary']}")
        self._wait(lambda: len(self._predicted) >= _FRAMES, "the predicted frames")
        return verdict, _timed(self._predicted, nanoseconds(self._predicted[0].header.stamp))

    def execute(self, plan: Plan, duration: float) -> list[tuple[float, Any]]:
        """Run the plan, and return `duration` seconds of the camera's images."""
        self._actual.clear()
        camera = self.node.create_subscription(Image, COLOR.name, self._actual.append, 20)
        self._wait(lambda: bool(self._actual), "the camera")
        goal = FollowJointTrajectory.Goal(trajectory=trajectory_message(plan.trajectories[0]))
        began = self.node.get_clock().now().nanoseconds + 3 * 10**8
        goal.trajectory.header = header(began)
        if (result := self._send(self._controller, goal)).error_code != result.SUCCESSFUL:
            raise SetupError(f"The simulated controller failed: {result.error_string}")
        end = began + (duration + 0.3) * 1e9
        self._wait(lambda: nanoseconds(self._actual[-1].header.stamp) > end, "the camera")
        self.node.destroy_subscription(camera)
        return _timed(self._actual, began)

    def _on_health(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.startswith(self.node.get_namespace()):
                self._health = status

    def _send(self, action: ActionClient, goal: Any) -> Any:
        accepted = action.send_goal_async(goal)
        self._wait(accepted.done, "a goal to be accepted")
        result = accepted.result().get_result_async()
        self._wait(result.done, "a goal's result")
        return result.result().result

    def _wait(self, done: Callable[[], bool], what: str, seconds: float = 90) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            for log, process in self._processes.items():
                if process.poll() is not None:
                    raise SetupError(f"A node stopped: see {log}.")
            if time.monotonic() > deadline:
                raise SetupError(f"Gave up waiting for {what}. The predictor says: {self._health.message}")
            rclpy.spin_once(self.node, timeout_sec=0.1)


def _timed(images: list[Image], origin: int) -> list[tuple[float, Any]]:
    return [((nanoseconds(image.header.stamp) - origin) / 1e9, color_of(image)) for image in images]
