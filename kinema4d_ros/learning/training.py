"""Trains the compact model, resumably."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.atomic import atomic_path
from kinema4d_ros.files.episodes import episode_paths
from kinema4d_ros.learning.examples import FIELDS, training_examples
from kinema4d_ros.models.compact.network import StepNetwork, save_network
from kinema4d_ros.parallel import process_map

BATCH = 512
_LEARNING_RATE = 2e-3
_SAVE_EVERY = 1000
_EPISODES_PER_SHARD = 250


def train(
    episodes: Path, out: Path, steps: int, seed: int, copies: int, workers: int, report: Callable[[str], None]
) -> None:
    """Train on a folder of episodes. `out` gets the weights, and all that a stopped run resumes from."""
    paths = episode_paths(episodes)
    (out / "examples").mkdir(parents=True, exist_ok=True)
    groups = [paths[at : at + _EPISODES_PER_SHARD] for at in range(0, len(paths), _EPISODES_PER_SHARD)]
    shards = list(process_map(partial(_shard, out / "examples", copies), groups, "Segmenting", workers))
    loaded = [shard for shard in map(load_file, shards) if shard]
    if not loaded:
        raise InputError(f"No loose object with known motion was found in the episodes of {episodes}.")
    data = [torch.cat([shard.pop(name) for shard in loaded]) for name in FIELDS]
    report(f"{len(data[0])} steps of objects from {len(paths)} episodes")

    torch.manual_seed(seed)
    network, average = StepNetwork(), StepNetwork()
    average.load_state_dict(network.state_dict())
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    notes = {"episodes": str(len(paths)), "steps": str(steps), "seed": str(seed), "copies": str(copies)}
    run = hashlib.sha256(json.dumps([notes, [shard.name for shard in shards]]).encode()).hexdigest()
    checkpoint = out / f"checkpoint-{run[:12]}.safetensors"
    done = _restore(checkpoint, network, average, optimizer) if checkpoint.exists() else 0
    recent = []
    for step in range(done, steps):
        # Seeding each step makes a resumed run equal an unbroken one.
        torch.manual_seed(seed * 1_000_003 + step)
        rows = torch.randint(len(data[0]), (BATCH,))
        *features, twist, moves = (field[rows].float() for field in data)
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / 200, 1, 1.5 * (1 - step / steps))
        losses = network.losses(features, twist, moves > 0)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        blend = get_ema_multi_avg_fn(min(0.998, (1 + step) / (10 + step)))
        blend(list(average.parameters()), list(network.parameters()), step)
        recent.append([loss.item() for loss in losses.values()])
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            save_network(average, out, notes)
            _save(checkpoint, step + 1, network, average, optimizer)
            means = (f"{name} {mean:.3f}" for name, mean in zip(losses, np.mean(recent, 0), strict=True))
            report(f"step {step + 1}/{steps}: {', '.join(means)}")
            recent.clear()
    save_network(average, out, notes)


def _shard(folder: Path, copies: int, paths: list[Path]) -> Path:
    """The cached examples of some episodes, made if need be."""
    key = [copies, *((path.name, path.stat().st_size) for path in paths)]
    shard = folder / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]}.safetensors"
    if not shard.exists():
        found = [examples for path in paths if (examples := training_examples(path, copies))]
        arrays = {name: np.concatenate([one[name] for one in found]) for name in FIELDS if found}
        with atomic_path(shard) as scratch:
            save_file({name: torch.from_numpy(array) for name, array in arrays.items()}, scratch)
    return shard


def _save(
    path: Path, step: int, network: StepNetwork, average: StepNetwork, optimizer: torch.optim.Optimizer
) -> None:
    tensors: dict[str, Tensor] = {"step": torch.tensor(step)}
    for (name, weights), averaged in zip(network.named_parameters(), average.parameters(), strict=True):
        state = {"weights": weights.detach(), "average": averaged.detach(), **optimizer.state[weights]}
        tensors |= {f"{name}/{kind}": value for kind, value in state.items()}
    with atomic_path(path) as scratch:
        save_file(tensors, scratch)


def _restore(path: Path, network: StepNetwork, average: StepNetwork, optimizer: torch.optim.Optimizer) -> int:
    tensors = load_file(path)
    for module, kind in ((network, "weights"), (average, "average")):
        module.load_state_dict({name: tensors[f"{name}/{kind}"] for name in module.state_dict()})
    for name, weights in network.named_parameters():
        kinds = ("step", "exp_avg", "exp_avg_sq")
        optimizer.state[weights] = {kind: tensors[f"{name}/{kind}"].clone() for kind in kinds}
    return int(tensors["step"])
