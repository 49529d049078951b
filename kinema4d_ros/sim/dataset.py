"""Writes a folder of simulated episodes."""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.formats.bag_writing import bag_recipe, write_episode_bag
from kinema4d_ros.formats.episodes import Episode, episode_recipe, episode_robot, read_episode, write_episode
from kinema4d_ros.formats.manifest import checksum
from kinema4d_ros.formats.outputs import in_the_way, other_recipe, require_same_recipe, require_writable
from kinema4d_ros.sim.episodes import Recipe, simulate_episode

Job = tuple[int, Path]
"""A job is an episode's number, and its file or bag."""

_MIN_MOTION_M_OR_RAD = 0.01  # an object that moved this far shows its friction


def simulate_dataset(
    folder: Path, count: int, recipe: Recipe, workers: int = 0, as_bags: bool = False
) -> None:
    """Write episodes 0 to `count` - 1. Those already there must be of the same recipe, and are kept."""
    suffix = "" if as_bags else ".npz"
    jobs = [
        (number, folder / f"{recipe.split}-{recipe.seed}-{number:06d}{suffix}") for number in range(count)
    ]
    _require_same([job for job in jobs if os.path.lexists(job[1])], recipe)
    if missing := [job for job in jobs if not job[1].exists()]:
        require_writable(folder)
        folder.mkdir(parents=True, exist_ok=True)
        list(process_map(partial(_simulate, recipe), missing, "Simulating", workers))


def _options(recipe: Recipe) -> dict[str, Any]:
    """Return the options that an episode's file name does not record."""
    return {
        "--arms": recipe.arms,
        "--width": recipe.width,
        "--frames": recipe.frames,
        "--friction": recipe.friction,
    }


def _simulate(recipe: Recipe, job: Job) -> None:
    number, path = job
    _write(path, simulate_episode(recipe, number), _options(recipe))


def _write(path: Path, episode: Episode, options: dict[str, Any]) -> None:
    if path.suffix:
        write_episode(path, episode, options)
    else:
        write_episode_bag(path, episode, episode_robot(episode.urdf, path.parent).base_frame, options)


def _require_same(existing: Sequence[Job], recipe: Recipe) -> None:
    unlabelled = []
    for number, path in existing:
        try:
            earlier = episode_recipe(path) if path.suffix else bag_recipe(path)
        except InputError as error:
            raise in_the_way(path, "cannot be read as a simulated episode") from error
        if earlier:
            require_same_recipe(path, earlier, _options(recipe))
        else:
            unlabelled.append((number, path))
    if not unlabelled:
        return
    # These do not say how they were made, so a few are simulated again: the last, one of each arm, and
    # enough to see an object slide.
    friction_shown = _require_repeatable(unlabelled.pop(), recipe)
    for tried, job in enumerate(unlabelled):
        if friction_shown and tried >= len(recipe.arms):
            break
        friction_shown |= _require_repeatable(job, recipe)


def _require_repeatable(job: Job, recipe: Recipe) -> bool:
    """Refuse an episode that the recipe does not reproduce, and return whether an object moves in it."""
    number, path = job
    episode = simulate_episode(recipe, number)
    if path.suffix:
        stored = read_episode(path)
        same = (
            stored.color.shape == episode.color.shape
            and stored.joint_names == episode.joint_names
            and stored.object_motion.shape == episode.object_motion.shape
            and np.allclose(stored.object_motion, episode.object_motion, atol=1e-4)
            and np.allclose(stored.base_T_optical, episode.base_T_optical, atol=1e-4)
        )
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _write(repeated := Path(scratch) / path.name, episode, {})
            stored_file, new_file = (bag / f"{path.name}.mcap" for bag in (path, repeated))
            same = stored_file.is_file() and checksum(stored_file) == checksum(new_file)
    if not same:
        raise other_recipe(path, "--arms, --width, --frames or --friction differ")
    return bool((np.abs(episode.object_motion[-1] - np.eye(4)) > _MIN_MOTION_M_OR_RAD).any())
