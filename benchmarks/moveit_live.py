"""Plays a real move_group's recorded messages to the live predictor, in the simulated demo cell.

python benchmarks/moveit_live.py ../shared/data/move_group

One plan is checked after each of its scene diffs, and again with the whole scene that move_group gave at
that step. It exits with 1 if any two of those verdicts differ. Then come its displayed plans.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kinema4d_ros import read_plan
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.ros.portable.build import ensure_ros

if TYPE_CHECKING:
    from kinema4d_ros.ros.demo.cell import CellClient


class MoveGroup:
    """Publishes as move_group does. It offers no service, so the predictor must follow the diffs."""

    def __init__(self, client: "CellClient") -> None:
        from diagnostic_msgs.msg import DiagnosticArray
        from moveit_msgs.msg import DisplayTrajectory, PlanningScene

        from kinema4d_ros.ros.conversion.messages import LATCHED

        self._client, node = client, client.node
        self._verdicts: list[DiagnosticArray] = []
        self._scenes = node.create_publisher(PlanningScene, "monitored_planning_scene", 100)
        self._plans = node.create_publisher(DisplayTrajectory, "display_planned_path", 10)
        node.create_subscription(DiagnosticArray, "kinema4d/verdict", self._verdicts.append, LATCHED)
        for publisher in (self._scenes, self._plans):
            client.wait(publisher.get_subscription_count, "the predictor", 400)
        self._pause(1.0)

    def publish_scene(self, path: Path) -> None:
        """Publish a serialised scene or diff."""
        self._scenes.publish(path.read_bytes())
        self._pause(0.3)

    def display(self, path: Path) -> dict[str, Any]:
        """Publish a serialised plan. Returns the verdict's fields."""
        self._verdicts.clear()
        self._plans.publish(path.read_bytes())
        self._client.wait(lambda: bool(self._verdicts), "a verdict")
        return {pair.key: pair.value for pair in self._verdicts[0].status[0].values} | {
            "summary": self._verdicts[0].status[0].message
        }

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self._client.wait(lambda: time.monotonic() > until, "a pause")


def move_to_start(client: "CellClient", plan: Plan) -> None:
    """Drive the simulated arm straight to where the plan starts."""
    (part,) = plan.trajectories
    client.execute(Plan((Trajectory(part.joint_names, (Waypoint(3.0, part.points[0].positions),)),)), 3.5)


def main() -> int:
    """Print each verdict."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, differing = parser.parse_args().folder, 0
    ensure_ros()
    from kinema4d_ros.ros.demo.cell import running_cell

    plan = folder / "display_ompl_pose_goal.cdr"
    with tempfile.TemporaryDirectory() as logs, running_cell(Path(logs), planning_scene="required") as client:
        client.stop_listening()
        move_group = MoveGroup(client)
        move_group.publish_scene(folder / "scene_empty.cdr")
        client.wait_until_ready()
        steps, by_diffs = sorted(folder.glob("diffs/*_fetched.cdr")), []
        move_group.publish_scene(steps[0])
        for whole in steps:
            for diff in sorted(whole.parent.glob(f"{whole.name[:3]}*_[0-9].cdr")):
                move_group.publish_scene(diff)
            by_diffs.append(move_group.display(plan))
        for whole, followed in zip(steps, by_diffs, strict=True):
            move_group.publish_scene(whole)
            fetched = move_group.display(plan)
            is_same = all(fetched[key] == followed[key] for key in ("status", "summary"))
            differing += not is_same
            scene = json.loads(followed["inputs"])["planning_scene"].partition(" ")[2]
            print(
                f"{whole.stem.removesuffix('_fetched')} {scene}: {followed['status']}. {followed['summary']}"
            )
            if not is_same:
                print(f"  But with the whole scene: {fetched['status']}. {fetched['summary']}")
        for name in ("ompl_pose_goal", "cartesian", "through_bottle", "holding_box"):
            move_group.publish_scene(folder / f"scene_{name if 'box' in name else 'empty'}.cdr")
            move_to_start(client, read_plan(folder / f"display_{name}.yaml"))
            verdict = move_group.display(folder / f"display_{name}.cdr")
            print(f"display_{name}: {verdict['status']}. {verdict['summary']}", flush=True)
    return int(bool(differing))


if __name__ == "__main__":
    raise SystemExit(main())
