"""Trains the compact model's network on a folder of episodes."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.formats.episodes import episode_paths, fingerprint
from kinema4d_ros.models.compact.features import Features
from kinema4d_ros.models.compact.network import StepNetwork, save_network
from kinema4d_ros.training import loop
from kinema4d_ros.training.compact.shards import Shards
from kinema4d_ros.training.runs import Run, data_summary

FROM_SCRATCH_SCHEDULE = loop.Schedule(
    steps=14000,
    batch=512,
    learning_rate=2e-3,
    warm_up=200,
    weight_decay=0.05,
    save_every=1000,
    betas=(0.9, 0.98),
    decays=True,
    averages=True,
)


class _Losses(nn.Module):
    def __init__(self, network: StepNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, counts: Tensor, *batch: Tensor) -> dict[str, Tensor]:
        """Divide each loss by its count in the whole batch: all rows for the gate, else those that move."""
        sums = self.network.losses(list(batch[:4]), *batch[4:])
        return {name: value / counts[int(name != "gate")] for name, value in sums.items()}


class _Task:
    def __init__(self, network: StepNetwork, shards: Shards, rows: int, schedule: loop.Schedule) -> None:
        self._saved, self._shards, self._rows, self._schedule = deepcopy(network), shards, rows, schedule
        self.module: nn.Module = _Losses(network.train())
        self.identity: Any = _identity(network, shards)
        self.notes: dict[str, str] = {}

    def inputs(self, step: int, slots: range) -> list[list[Tensor]]:
        rng, size = np.random.default_rng([self._schedule.seed, step]), self._schedule.batch
        rows = self._shards.read(rng.integers(self._rows, size=size))
        random_inputs = rng.standard_normal((size, 6), np.float32), rng.random((size, 1), np.float32)
        fields = [rows[name] for name in (*Features._fields, "twist", "moves")] + list(random_inputs)
        tensors = [torch.from_numpy(field[slots.start : slots.stop].copy()).float() for field in fields]
        return [[torch.tensor([size, max(np.count_nonzero(rows["moves"]), 1)]), *tensors]]

    def save(self, weights: Mapping[str, Tensor], out: Path) -> None:
        self._saved.load_state_dict(
            {name.removeprefix("network."): tensor for name, tensor in weights.items()}
        )
        save_network(self._saved, out, self.notes)


def _identity(network: StepNetwork, shards: Shards) -> list[Any]:
    start = [float(weights.detach().double().sum()) for weights in network.parameters()]
    return [np.round(start, 4).tolist(), [file.name for file in shards.files]]


def recipe(start: str, paths: Sequence[Path], schedule: loop.Schedule, copies: int) -> dict[str, Any]:
    """Return all that a run's weights depend on. `start` names the model that it begins with."""
    return {
        "the model to start from": start,
        "the number of episodes": data_summary(map(fingerprint, paths)),
        "--copies": copies,
        **schedule.options(),
    }


def train(
    episodes: Path, out: Path, schedule: loop.Schedule, copies: int, workers: int, log: loop.LogFn
) -> None:
    """Train from random weights. `out` gets the model, and all that a stopped run resumes from."""
    paths = episode_paths(episodes)
    run = Run(out, recipe("a new compact one", paths, schedule, copies))
    torch.manual_seed(schedule.seed)
    train_network(loop.new_accelerator(), StepNetwork(), paths, run, schedule, copies, workers, log)


def train_network(
    accelerator: Any,
    network: StepNetwork,
    paths: Sequence[Path],
    out: Run,
    schedule: loop.Schedule,
    copies: int,
    workers: int,
    log: loop.LogFn,
) -> None:
    """Train from the weights, and with the frictions, that `network` has."""
    log = accelerator.on_main_process(log)
    shards = Shards(out.folder / "examples", paths, copies, network.frictions)
    loop.claim_checkpoint(out, schedule, _identity(network, shards))  # before the examples are made
    shards.make(workers, slice(accelerator.process_index, None, accelerator.num_processes))
    accelerator.wait_for_everyone()
    if not (rows := shards.open(log)):
        raise InputError(f"No loose object with known motion was found in the episodes of {paths[0].parent}.")
    log(f"{rows} steps of objects from {len(paths)} episodes")
    task = _Task(network, shards, rows, schedule)
    notes = {"episodes": len(paths), "steps": schedule.steps, "seed": schedule.seed, "copies": copies}
    task.notes = {name: str(value) for name, value in notes.items()}
    loop.run(accelerator, task, schedule, out, log)
