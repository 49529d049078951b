"""Writes a folder of simulated episodes."""

from functools import partial
from pathlib import Path

from kinema4d_ros.files.bag_writing import write_episode_bag
from kinema4d_ros.files.episodes import episode_robot, write_episode
from kinema4d_ros.parallel import process_map
from kinema4d_ros.sim.episodes import Recipe, simulate_episode


def simulate_dataset(
    folder: Path, count: int, recipe: Recipe, workers: int = 0, as_bags: bool = False
) -> None:
    """Write episodes 0 to `count` - 1. Those already there are kept, so a stopped run resumes."""
    folder.mkdir(parents=True, exist_ok=True)
    names = (
        f"{recipe.split}-{recipe.seed}-{number:06d}{'' if as_bags else '.npz'}" for number in range(count)
    )
    missing = [(number, folder / name) for number, name in enumerate(names) if not (folder / name).exists()]
    list(process_map(partial(_write, recipe), missing, "Simulating", workers))


def _write(recipe: Recipe, job: tuple[int, Path]) -> None:
    episode, path = simulate_episode(recipe, job[0]), job[1]
    if path.suffix:
        write_episode(path, episode)
    else:
        write_episode_bag(path, episode, episode_robot(episode.urdf, path.parent).base_frame)
