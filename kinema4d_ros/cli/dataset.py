"""`kinema4d dataset`."""

from pathlib import Path
from typing import Annotated

import typer

from kinema4d_ros.cli.common import Seed, Workers, require_simulator

app = typer.Typer(no_args_is_help=True, help="Episodes for training and evaluation.")


@app.command()
def simulate(
    episodes: Annotated[int, typer.Option(min=1, help="How many the folder should hold.")],
    out: Annotated[Path, typer.Option(help="Episodes already here are kept.")],
    split: Annotated[str, typer.Option(help="train, validation or test; they never overlap.")] = "train",
    seed: Seed = 0,
    arms: Annotated[
        str, typer.Option(help="Taken in turn, from panda, probe, ur5, xarm7.")
    ] = "panda,panda,probe",
    width: Annotated[int, typer.Option(min=160, max=1920, help="Of the images, in pixels.")] = 400,
    workers: Workers = 0,
) -> None:
    """Simulate arms pushing things about a table, in MuJoCo."""
    require_simulator()
    from kinema4d_ros.sim.dataset import simulate_dataset

    simulate_dataset(out, episodes, split, seed, arms.split(","), width, workers)
    print(f"{episodes} {split} episodes are in {out}")
