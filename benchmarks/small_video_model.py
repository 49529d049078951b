"""Trains a small Kinema4D model on simulated episodes, and asks whether it has learnt to use the robot.

Its base is a small transformer that is trained first, without the robot. The VAE and CLIP are those of the
small Wan that is given, such as the conformance one; they are random, so the result is no picture.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from small_base import copy_with_statistics, pretrain

from kinema4d_ros.formats.robo4d import sample_names
from kinema4d_ros.models.kinema4d import trainable
from kinema4d_ros.models.options import VideoOptions
from kinema4d_ros.sim.dataset import simulate_dataset
from kinema4d_ros.sim.episodes import Recipe
from kinema4d_ros.training.kinema4d import training
from kinema4d_ros.training.kinema4d.export import export, parse_shape
from kinema4d_ros.training.kinema4d.latents import LatentCache, Sample


@torch.no_grad()
def losses(network: trainable.TrainableNetwork, samples: list[Sample]) -> np.ndarray:
    """Each sample's, over eight draws of noise that are the same for every call."""
    loss, rng = training.FlowLoss(network), np.random.default_rng(0)
    return np.array(
        [
            np.mean([loss(*training.noised(one, rng, softens=False))["flow"] for _ in range(8)])
            for one in samples
        ]
    )


def main() -> None:
    """Print the figures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wan", type=Path)
    parser.add_argument("--episodes", type=int, default=96)
    parser.add_argument("--held-out", type=int, default=24)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--base-steps", type=int, default=1500)
    parser.add_argument("--size", default="9x240x240")
    parser.add_argument("--split", default="test", help="tune on validation, never on test")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--work", type=Path, help="keeps the data and the model")
    given = parser.parse_args()
    shape, quiet = parse_shape(given.size), lambda line: None
    with tempfile.TemporaryDirectory() as name:
        work = given.work or Path(name)
        options = VideoOptions(base=str(base := work / "base"))

        def encoded(split: str) -> list[Sample]:
            cache = LatentCache(root := work / f"{split}_robo4d", base, shape, options, torch.device("cpu"))
            return [cache.read(one, False) for one in cache.fill(sample_names(root), False, quiet)]

        for split, count in (("train", given.episodes), (given.split, given.held_out)):
            simulate_dataset(work / split, count, Recipe(split, width=320, frames=shape[0]), given.workers)
            export(work / split, work / f"{split}_robo4d", shape, given.workers, quiet)
        if not (base / "transformer").exists():
            copy_with_statistics(given.wan, base, sorted((work / "train_robo4d" / "videos").iterdir())[:12])
            pretrain(base, encoded("train"), given.base_steps)
        schedule = replace(
            training.PAPER_SCHEDULE, steps=given.steps, batch=2, learning_rate=3e-3, warm_up=20
        )
        training.train(
            work / "train_robo4d", work / "model", training.Start(), options, schedule, given.workers, quiet
        )

        samples = encoded(given.split)
        others = samples[1:] + samples[:1]
        shuffled = [
            replace(one, mask=other.mask, robot=other.robot)
            for one, other in zip(samples, others, strict=True)
        ]
        trained = trainable.from_checkpoint(base, work / "model", torch.float32)
        before = losses(trainable.from_base(base, shape, False, torch.float32), samples)
        after, wrong = losses(trained, samples), losses(trained, shuffled)
    figures = {"untrained": before, "trained": after, "trained_with_another_clips_robot": wrong}
    worse = {"clips": len(samples), "clips_worse_with_another_robot": int((wrong > after).sum())}
    print(
        json.dumps(
            {name: round(float(values.mean()), 4) for name, values in figures.items()} | worse, indent=2
        )
    )


if __name__ == "__main__":
    main()
