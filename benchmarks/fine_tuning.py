"""Fine-tunes the compact model on bags from a cell with slippery objects, and measures what that gains.

The bags hold only what a real cell records. The held-out episodes hold the simulator's true motion.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path


def run(workers: int, *arguments: object) -> str:
    """What the `kinema4d` command prints."""
    arguments = (*arguments, "--workers", workers)
    return subprocess.check_output([sys.executable, "-m", "kinema4d_ros", *map(str, arguments)], text=True)


def main() -> None:
    """Print the figures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--held-out", type=int, default=300)
    parser.add_argument("--split", default="test", help="tune on validation, never on test")
    parser.add_argument("--friction", default="0.05,0.1")
    parser.add_argument("--width", type=int, default=640)
    parser.add_argument("--steps", type=int, default=0)
    parser.add_argument("--work", type=Path, help="keeps the simulated bags and episodes for another run")
    parser.add_argument("--frames", type=int, default=49)
    parser.add_argument("--workers", type=int, default=0)
    given = parser.parse_args()
    kinema4d = partial(run, given.workers)
    with tempfile.TemporaryDirectory() as name:
        scratch, kept = Path(name), given.work or Path(name)
        simulate = (
            "dataset",
            "simulate",
            "--arms",
            "panda",
            "--friction",
            given.friction,
            "--width",
            given.width,
        )
        kinema4d(
            *simulate,
            "--episodes",
            given.episodes,
            "--frames",
            given.frames,
            "--bags",
            "--out",
            kept / "bags",
        )
        kinema4d(
            *simulate,
            "--episodes",
            given.held_out,
            "--frames",
            1,
            "--split",
            given.split,
            "--out",
            kept / given.split,
        )

        began = time.perf_counter()
        imported = kinema4d(
            "dataset", "import", *sorted((kept / "bags").iterdir()), "--out", scratch / "episodes"
        )
        said = kinema4d(
            "train",
            scratch / "episodes",
            "--model",
            "compact",
            "--steps",
            given.steps,
            "--out",
            scratch / "model",
        )
        minutes = (time.perf_counter() - began) / 60

        before, after = (
            json.loads(kinema4d("evaluate", kept / given.split, "--model", m))
            for m in ("compact", scratch / "model")
        )
    figures = {
        "imported_episodes": int(imported.split()[0]),
        "minutes_to_import_and_train": round(minutes, 1),
        "choice": [line for line in said.splitlines() if "kept-back" in line],
        "moved_objects": before["moved_objects"],
        "static_error_m": before["static_error_m"],
        "error_before_m": before["model_error_m"],
        "error_after_m": after["model_error_m"],
        "lowered_by": 1 - after["model_error_m"]["value"] / before["model_error_m"]["value"],
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
