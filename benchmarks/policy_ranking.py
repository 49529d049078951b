"""Predicted against actual success, for three scripted policies that push an object on to a goal.

They differ in how well they judge where the object stands. Actual success is read from MuJoCo's true poses.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.evaluation.episodes import Evaluation
from kinema4d_ros.evaluation.policies import evaluate_policy, into_box
from kinema4d_ros.formats.episodes import SPLITS, write_episode
from kinema4d_ros.geometry.transforms import apply
from kinema4d_ros.sim import truth
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.episodes import record, side_view
from kinema4d_ros.sim.layouts import random_layout
from kinema4d_ros.sim.props import Prop, block
from kinema4d_ros.sim.strokes import DOWN, hand_points, stroke_plan

POLICIES = {"skilled": 0.012, "fair": 0.03, "clumsy": 0.06}
"""The deviation (m) of each one's idea of the object's place."""
GOAL = np.array([0.47, -0.03, -1, 0.53, 0.03, 1])


def roll_out(folder: Path, split: str, seed: int, job: tuple[str, int]) -> None:
    """Write one rollout: a box or a can, 9 to 15 cm from the goal, is pushed with the closed fingers."""
    name, number = job
    rng, arm = (
        np.random.default_rng([SPLITS.index(split), seed, list(POLICIES).index(name), number]),
        load_arm("panda"),
    )
    goal, posture = np.array([*(GOAL[:2] + GOAL[3:5]) / 2, 0]), np.append(arm.home[:-1], 0)
    while True:
        layout, bearing = random_layout(rng), rng.uniform(-1.2, 1.2)
        ahead, level = np.array([np.cos(bearing), np.sin(bearing), 0]), layout.table[0, 2]
        place, width = goal - ahead * rng.uniform(0.09, 0.15), rng.uniform(0.05, 0.08)
        shape = block(rng.choice(["box", "box", "cylinder"]), width, width, rng.uniform(0.04, 0.1))
        prop = Prop(shape, color=tuple(rng.integers(40, 240, 3)), friction=rng.uniform(0.25, 0.8))
        layout = replace(layout, loose=(prop.placed(*place[:2], level, bearing + rng.normal(0, 0.1)),))

        rotation = Rotation.from_rotvec((0, 0, bearing)).as_matrix() @ DOWN
        hand = hand_points(arm, posture, rotation)
        fingers = hand[hand[:, 2] < hand[:, 2].min() + 0.02]
        behind = -ahead * (width / 2 + (fingers @ ahead).max()) + (0, 0, level + 0.012 - hand[:, 2].min())
        behind[:2] += rng.normal(0, POLICIES[name], 2)
        ready = place + behind - 0.08 * ahead
        plan = stroke_plan(arm, posture, [ready + (0, 0, 0.15), ready, goal + behind], rotation, [0.3, 0.1])
        if plan and (episode := record(arm, layout, plan, partial(side_view, layout, 640, rng), rng)):
            end = apply(episode.object_motion[-1, 0], layout.loose[0].vertices).mean(axis=0)
            upset = np.any(truth.harm(layout, episode)[:2])
            episode.source["success"] = bool((end > GOAL[:3]).all() and (end < GOAL[3:]).all() and not upset)
            return write_episode(folder / name / f"{number:03d}.npz", episode)


def main() -> None:
    """Print the figures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=50)
    parser.add_argument("--split", default="test", help="tune on validation, never on test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=0)
    given, figures = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for name in POLICIES:
            (Path(folder) / name).mkdir()
        jobs = [(name, number) for name in POLICIES for number in range(given.rollouts)]
        list(
            process_map(
                partial(roll_out, Path(folder), given.split, given.seed), jobs, "Rollouts", given.workers
            )
        )
        for name in POLICIES:
            figures[name] = evaluate_policy(
                Path(folder) / name, partial(into_box, GOAL), Evaluation(), given.workers
            )
            del figures[name]["each"]
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
