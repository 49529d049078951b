"""Checks a real move_group's OMPL plans in the simulated demo cell, for which they were planned.

Each plan starts where the last ended, and the camera gives one frame before each.

python benchmarks/moveit_plans.py ../shared/data/move_group
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np

from kinema4d_ros import Workcell, load_model, read_plan
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.text import read_documents
from kinema4d_ros.geometry.observation import Observation, depth_in_metres
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim import sensor
from kinema4d_ros.sim.demo_cell import PROPS, DemoCell, demo_urdf

SCENES = {"a": "scene_true_objects", "b": "scene_true_objects", "c": "scene_padded"}
PAUSE_S = 1.0


def main() -> None:
    """Print how many plans of each set get each status, and why any is not safe."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", default="abc")
    parser.add_argument("--one-image", action="store_true", help="forget all before each plan")
    arguments = parser.parse_args()
    folder, cell, model = arguments.folder, DemoCell(), load_model()
    robot = Robot(demo_urdf(), srdf=(folder / "demo_cell.srdf").read_text())
    stage, props, rng = sensor.Stage(robot, PROPS), cell.world.prop_poses(), np.random.default_rng(0)
    for name in arguments.sets:
        message = read_documents(folder / f"{SCENES[name]}.yaml")[0]
        planning, counts, seconds = PlanningScene().updated(message.get("scene", message)), Counter(), []
        workcell, now = Workcell(robot, model), 0.0
        for path in sorted(folder.glob(f"plans/{name}_*.yaml")):
            plan = read_plan(path)
            first = plan.trajectories[0]
            joints = {"panda_finger_joint1": 0.01, **plan.start}
            joints |= dict(zip(first.joint_names, first.points[0].positions, strict=True))
            view = stage.draw(robot.positions(joints), props, cell.camera, cell.base_T_optical)
            depth = depth_in_metres(sensor.measure(view.depth, cell.camera, rng, noise=0.001, holes=0))
            if arguments.one_image:
                workcell.forget()
            workcell.observe(Observation(view.color, depth, cell.camera, cell.base_T_optical, joints, now))
            began = time.process_time()
            verdict = workcell.check(plan, planning).verdict
            now += first.points[-1].time + PAUSE_S
            seconds.append(time.process_time() - began)
            counts[verdict.status] += 1
            if verdict.status != "safe":
                print(f"  {path.stem} is {verdict.status}: {verdict.summary}", flush=True)
        print(f"{name}: {dict(counts)}; median {np.median(seconds):.2f} s of processor time", flush=True)


if __name__ == "__main__":
    main()
