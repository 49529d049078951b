"""Many plans through the predictor and the gate, beside three cameras and a stalled subscriber."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kinema4d_ros.ros.portable.build import ensure_ros

ROUTINE = ("not_checked", "clearance")


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """A process's memory."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def processor_seconds(pid: int) -> float:
    """The time that a process has computed for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def further_cameras(namespace: str) -> Iterator[None]:
    """Play the cameras `side` and `wrist` for the length of the block."""
    command = [sys.executable, str(Path(__file__).with_name("further_cameras.py")), "--ros-args"]
    with subprocess.Popen([*command, "-r", f"__ns:={namespace}", "-r", "/tf_static:=tf_static"]) as process:
        try:
            yield
        finally:
            process.terminate()


def main() -> None:
    """Rounds of one burst to the check action, then a quarter as many goals, one by one, to the gate."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plans", type=int, default=1000)
    parser.add_argument("--burst", type=int, default=50)
    arguments = parser.parse_args()
    ensure_ros()
    import rclpy
    from control_msgs.action import FollowJointTrajectory
    from diagnostic_msgs.msg import DiagnosticArray
    from moveit_msgs.action import ExecuteTrajectory
    from rclpy.action import ActionClient
    from sensor_msgs.msg import PointCloud2

    from kinema4d_ros.core.plan import Trajectory, Waypoint
    from kinema4d_ros.robot.model import Robot
    from kinema4d_ros.ros.conversion.messages import trajectory_message
    from kinema4d_ros.ros.demo.cell import running_cell
    from kinema4d_ros.ros.relay import DEEP_QUEUES
    from kinema4d_ros.ros.topics import CHECK_ACTION, GATE_ACTION
    from kinema4d_ros.sim.demo_cell import HOME, demo_urdf

    names, rng = Robot(demo_urdf()).joint_names, np.random.default_rng(0)

    def there_and_back(reach: float, seconds: float) -> Any:
        away = HOME + reach * rng.uniform(-1, 1, 8) * (1, 1, 0, 0, 0, 0, 1, 0)
        points = [
            Waypoint(index * seconds, tuple(at.tolist())) for index, at in enumerate((HOME, away, HOME))
        ]
        return trajectory_message(Trajectory(names, tuple(points)))

    with (
        tempfile.TemporaryDirectory() as logs,
        running_cell(Path(logs), ("sim", "predictor", "gate"), cameras=("main", "side", "wrist")) as cell,
        further_cameras(cell.node.get_namespace()),
    ):
        node, announced, statuses = cell.node, Counter[str](), Counter[str]()

        def on_verdict(message: DiagnosticArray) -> None:
            announced[next(pair.value for pair in message.status[0].values if pair.key == "goal_id")] += 1

        node.create_subscription(DiagnosticArray, "kinema4d/verdict", on_verdict, 200)
        cell.stop_listening()
        # This node is never spun, so its reliable subscription reads nothing.
        stalled = rclpy.create_node("stalled", namespace=node.get_namespace())
        stalled.create_subscription(PointCloud2, "kinema4d/prediction/points", lambda _: None, 2)
        check = ActionClient(node, ExecuteTrajectory, CHECK_ACTION, **DEEP_QUEUES)
        gate = ActionClient(node, FollowJointTrajectory, GATE_ACTION)
        cell.wait_until_ready()
        cell.wait(lambda: check.server_is_ready() and gate.server_is_ready(), "the actions")

        predictor, began = cell.processes["predictor"].pid, time.monotonic()
        computed = processor_seconds(predictor)
        cell.wait(lambda: time.monotonic() > began + 10, "the predictor to idle")
        idle_cores = (processor_seconds(predictor) - computed) / (time.monotonic() - began)

        def results(sent: list[Any]) -> list[Any]:
            ends = []
            for accepted in sent:
                cell.wait(accepted.done, "a goal to be accepted")
                ends.append(accepted.result().get_result_async())
            cell.wait(lambda: all(end.done() for end in ends), "the results", 120)
            return [end.result().result for end in ends]

        memory: dict[str, list[float]] = {"predictor": [], "gate": []}
        goals, kinds = 0, Counter[str]()
        while goals < arguments.plans:
            sent = []
            for _ in range(arguments.burst):
                goal = ExecuteTrajectory.Goal()
                goal.trajectory.joint_trajectory = there_and_back(0.5, 1.0)
                sent.append(check.send_goal_async(goal))
            for verdict in (json.loads(result.error_code.message) for result in results(sent)):
                statuses[verdict["status"]] += 1
                kinds.update({one["kind"] for one in verdict["findings"] if one["kind"] not in ROUTINE})
            goals += len(sent)
            for _ in range(arguments.burst // 4 + 1):
                goal = FollowJointTrajectory.Goal(trajectory=there_and_back(0.03, 0.05))
                (result,), goals = results([gate.send_goal_async(goal)]), goals + 1
                statuses["forwarded" if result.error_code == result.SUCCESSFUL else "refused"] += 1
            for name, sizes in memory.items():
                sizes.append(round(megabytes(cell.processes[name].pid), 1))
        given = re.findall(r"\]: (?:safe|unsafe|unknown): ", (Path(logs) / "predictor.log").read_text())
        added = re.findall(r"the gate added ([\d.]+) ms", (Path(logs) / "gate.log").read_text())
        peak = megabytes(cell.processes["gate"].pid, "VmHWM")
        predictor_peak = megabytes(predictor, "VmHWM")
        stalled.destroy_node()
    warm = {name: sizes[min(2, len(sizes) - 1) :] for name, sizes in memory.items()}
    figures = {
        "goals": goals,
        "results": statuses.total(),
        "verdicts_given": len(given),
        "goals_announced_twice": sum(count > 1 for count in announced.values()),
        "answers": statuses,
        "checks_with_finding": kinds,
        "memory_mb_per_round": memory,
        "largest_over_first_warm_round": {name: max(sizes) / sizes[0] for name, sizes in warm.items()},
        "gate_adds_ms": {
            name: np.percentile(np.array(added, float), percent) if added else None
            for name, percent in (("median", 50), ("95%", 95), ("most", 100))
        },
        "gate_peak_mb": peak,
        "predictor_peak_mb": predictor_peak,
        "idle_predictor_cores": idle_cores,
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
