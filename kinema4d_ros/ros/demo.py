"""The demo: starts the cell and the predictor, checks two plans, runs them, and films both."""

import json
from pathlib import Path

from rich.console import Console

from kinema4d_ros.files.atomic import write_text
from kinema4d_ros.files.comparison import Take, save_comparison
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.ros.demo_cell import running_cell
from kinema4d_ros.sim.demo_cell import demo_plans, demo_urdf

_COLORS = {"safe": "green", "unknown": "yellow", "unsafe": "red"}


def run_demo(out: Path) -> None:
    """Write `demo.mp4`, `demo.png`, each plan's verdict and the nodes' logs into `out`."""
    out.mkdir(parents=True, exist_ok=True)
    console, takes = Console(highlight=False, soft_wrap=True), []
    with running_cell(out) as client:
        console.print(
            "Starting the simulated cell and the predictor (the first run compiles for a minute or two)."
        )
        with console.status("Waiting for the nodes"):
            plans = demo_plans(Robot(demo_urdf()))
            client.wait_until_ready()
        for name, plan in plans.items():
            console.print(f"Checking the plan '{name}'.")
            verdict, predicted = client.check(plan), client.predicted_film()
            write_text(out / f"{name}.verdict.json", json.dumps(verdict, indent=2) + "\n")
            console.print(
                f"  {verdict['status'].upper()} in {verdict['timings']['total']:.2f} s: {verdict['summary']}",
                style=_COLORS[verdict["status"]],
                markup=False,
            )
            console.print("  Running it in the simulator, to see what really happens.")
            event = max(
                finding.get("time", 0.0) for finding in verdict["findings"] if finding["kind"] != "unobserved"
            )
            actual = client.execute(plan, predicted[-1][0])
            takes.append(Take(name, verdict["status"], max(event - 0.15, 0), predicted, actual))
    save_comparison(out / "demo.mp4", out / "demo.png", takes)
    console.print(f"Predicted beside actual: {out / 'demo.mp4'}", markup=False)
