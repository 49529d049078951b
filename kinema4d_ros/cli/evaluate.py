"""`kinema4d evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from kinema4d_ros.cli.common import Model, Seed, Workers


def evaluate(
    episodes: Annotated[Path, typer.Argument(help="Folder of held-out episodes.")],
    model: Model = "compact",
    seed: Seed = 0,
    workers: Workers = 0,
) -> None:
    """Print, as JSON, how far predicted objects end from the true ones, beside the static baseline."""
    from kinema4d_ros.learning import evaluation

    print(json.dumps(evaluation.evaluate(episodes, model, seed, workers), indent=2))
