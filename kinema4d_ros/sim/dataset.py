"""Writes a folder of simulated episodes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.episodes import write_episode
from kinema4d_ros.parallel import process_map
from kinema4d_ros.sim.arms import NAMES
from kinema4d_ros.sim.episodes import SPLITS, simulate_episode


def simulate_dataset(
    folder: Path, count: int, split: str, seed: int, arms: Sequence[str], width: int, workers: int = 0
) -> None:
    """Write episodes 0 to `count` - 1. Those already there are kept, so a stopped run resumes."""
    for given, choices in ((split, SPLITS), *((arm, NAMES) for arm in arms)):
        if given not in choices:
            raise InputError(f"'{given}' is not one of: {', '.join(choices)}.")
    folder.mkdir(parents=True, exist_ok=True)
    missing = [number for number in range(count) if not _path(folder, split, seed, number).exists()]
    work = partial(_write, folder, split, seed, tuple(arms), width)
    list(process_map(work, missing, "Simulating", workers))


def _path(folder: Path, split: str, seed: int, number: int) -> Path:
    return folder / f"{split}-{seed}-{number:06d}.npz"


def _write(folder: Path, split: str, seed: int, arms: Sequence[str], width: int, number: int) -> None:
    write_episode(_path(folder, split, seed, number), simulate_episode(split, seed, number, arms, width))
