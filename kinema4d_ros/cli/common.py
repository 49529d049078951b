"""What several commands share."""

import importlib.util
from typing import Annotated

import typer

from kinema4d_ros.errors import SetupError

Model = Annotated[str, typer.Option(help="`compact`, `kinema4d`, or either model's folder or hub name.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Workers = Annotated[int, typer.Option(min=0, help="Processes to use; 0 is one per core.")]


def require_simulator() -> None:
    """Stop with the way to install MuJoCo, if it is missing."""
    if importlib.util.find_spec("mujoco") is None:
        raise SetupError("The simulator is not installed: install this package with its [sim] extra.")
