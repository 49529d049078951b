"""Warm times from a plan to its verdict, and to its last frame, on simulated Panda episodes at 640x480."""

import argparse
import json
import time

import numpy as np

from kinema4d_ros import check_plan, load_model
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.episodes import simulate_episode


def main() -> None:
    """Print the median seconds per stage as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=40)
    model, robot, timings = load_model(), load_arm("panda").robot, []
    for number in range(parser.parse_args().episodes + 1):  # the first one warms up
        episode = simulate_episode("validation", 0, number, ["panda"], 640)
        result = check_plan(robot, episode.observation(), episode.plan, model)
        began = time.perf_counter()
        sum(1 for _ in result.prediction.frames())
        timings.append({**result.verdict.timings, "frames": time.perf_counter() - began})
    print(json.dumps({stage: np.median([t[stage] for t in timings[1:]]) for stage in timings[0]}, indent=2))


if __name__ == "__main__":
    main()
