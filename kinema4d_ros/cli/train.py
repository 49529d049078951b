"""`kinema4d train`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kinema4d_ros.cli.common import Seed, Workers


def train(
    episodes: Annotated[Path, typer.Argument(help="Folder of episodes.")],
    out: Annotated[Path, typer.Option(help="Gets the weights; the same command resumes from it.")],
    steps: Annotated[int, typer.Option(min=1, help="Optimiser steps.")] = 24000,
    seed: Seed = 0,
    copies: Annotated[int, typer.Option(min=1, help="Noisy copies made of each episode.")] = 3,
    workers: Workers = 0,
) -> None:
    """Train the compact model from nothing."""
    from kinema4d_ros.learning import training

    training.train(episodes, out, steps, seed, copies, workers, partial(print, flush=True))
    print(f"Use it with --model {out}")
