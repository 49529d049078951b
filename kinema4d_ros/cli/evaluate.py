"""`kinema4d evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from kinema4d_ros.cli.common import Model, Seed, Workers, require_simulator


def evaluate(
    folder: Annotated[
        Path | None, typer.Argument(help="Episodes to measure the model on, in place of the benchmark.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Folder for the benchmark's figures and pictures.")] = Path(
        "kinema4d_benchmark"
    ),
    episodes: Annotated[int, typer.Option(min=1, help="How many trials the benchmark simulates.")] = 1056,
    split: Annotated[str, typer.Option(help="test, or validation for tuning.")] = "test",
    model: Model = "compact",
    seed: Seed = 0,
    workers: Workers = 0,
) -> None:
    """Measure the verdict and the model on held-out episodes, beside the baselines."""
    if folder is not None:
        from kinema4d_ros.learning import evaluation

        print(json.dumps(evaluation.evaluate(folder, model, seed, workers), indent=2))
        return
    require_simulator()
    from kinema4d_ros.learning.benchmark.run import run_benchmark

    print(run_benchmark(out, episodes, split, seed, model, workers))
    print(f"Figures and pictures: {out}")
