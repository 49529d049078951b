"""The predictor as a process, beside the simulated cell: warm times over DDS, and its memory."""

import argparse
import json
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from kinema4d_ros.core.plan import Plan
from kinema4d_ros.ros.portable.build import ensure_ros


def repeated(plan: Plan, times: int) -> Plan:
    """The plan there and back again, to `times` its length."""
    (part,) = plan.trajectories
    span, points = part.points[-1].time, list(part.points)
    for lap in range(1, times):
        for point in part.points[-2::-1] if lap % 2 else part.points[1:]:
            time_in_lap, sign = (span - point.time, -1) if lap % 2 else (point.time, 1)
            velocities = tuple(sign * velocity for velocity in point.velocities)
            points.append(replace(point, time=lap * span + time_in_lap, velocities=velocities))
    return Plan((replace(part, points=tuple(points)),))


def main() -> None:
    """Print the medians as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    repeats = parser.parse_args().repeats
    ensure_ros()
    from sensor_msgs.msg import PointCloud2

    from kinema4d_ros.robot.model import Robot
    from kinema4d_ros.ros.demo.cell import running_cell
    from kinema4d_ros.sim.demo_cell import demo_plans, demo_urdf

    plans = demo_plans(Robot(demo_urdf()))
    with tempfile.TemporaryDirectory() as logs, running_cell(Path(logs)) as cell:
        clouds: list[float] = []
        cell.node.create_subscription(
            PointCloud2, "kinema4d/prediction/points", lambda _: clouds.append(time.perf_counter()), 241
        )
        cell.wait_until_ready()
        cell.execute(plans["clear"], 3)
        figures = {}
        for name, plan in (
            ("plan", plans["knock_over"]),
            ("ten_times_as_long", repeated(plans["knock_over"], 10)),
        ):
            verdicts, frames = [], []
            for _ in range(repeats + 1):  # the first one warms up
                clouds.clear()
                began = time.perf_counter()
                cell.check(plan)
                verdicts.append(time.perf_counter() - began)
                cell.wait(lambda: len(clouds) >= 49 and time.perf_counter() > clouds[-1] + 1, "the frames")
                frames.append(clouds[-1] - began)
            status = Path(f"/proc/{cell.processes['predictor'].pid}/status").read_text()
            figures[name] = {
                "seconds_of_motion": plan.trajectories[0].points[-1].time,
                "to_verdict_s": np.median(verdicts[1:]),
                "frames": len(clouds),
                "to_last_frame_s": np.median(frames[1:]),
                "peak_memory_mb": int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024,
            }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
