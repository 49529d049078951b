"""Runs the training loop of both models, on one CPU or on many GPUs and machines, through accelerate.

A step's examples and noise follow from the seed and the step's number alone. So a resumed run equals an
unbroken one, and any number of processes give the weights of one.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.parallel import with_progress
from kinema4d_ros.training.checkpoints import TrainingState
from kinema4d_ros.training.runs import Run

LogFn = Callable[[str], None]


@dataclass(frozen=True)
class Schedule:
    """Holds a run's hyperparameters.

    `batch` is over all processes. With `decays`, the rate falls linearly to zero over the last two thirds.
    With `averages`, what is saved is an exponential moving average (EMA) of the weights.
    """

    steps: int
    batch: int
    learning_rate: float
    warm_up: int
    weight_decay: float
    save_every: int
    seed: int = 0
    betas: tuple[float, float] = (0.9, 0.999)
    decays: bool = False
    averages: bool = False

    def rate(self, step: int) -> float:
        """Return the learning rate at a step."""
        decay = 1.5 * (1 - step / self.steps) if self.decays else 1
        return self.learning_rate * min((step + 1) / self.warm_up, 1, decay)

    def options(self) -> dict[str, Any]:
        """Return the user's options that change the weights, for a run's recipe."""
        return {
            "--steps": self.steps,
            "--batch": self.batch,
            "--learning-rate": self.learning_rate,
            "--seed": self.seed,
        }


class Task(Protocol):
    """Supplies what is trained. `identity` tells its data and its initial weights from any others."""

    module: nn.Module
    identity: Any

    def inputs(self, step: int, slots: range) -> list[list[Tensor]]:
        """Return these slots of a step's batch, as the arguments of one or more calls of `module`.

        Each call returns named losses. Over the whole batch, they add up to the step's.
        """
        ...

    def save(self, weights: Mapping[str, Tensor], out: Path) -> None:
        """Write the trained parameters as the predictor loads them."""
        ...


def new_accelerator() -> Any:
    """Return the Accelerator that `accelerate launch` or `torchrun` set up.

    Its timeout is long, because processes may wait for each other's data.
    """
    process_group = InitProcessGroupKwargs(timeout=timedelta(hours=12))
    return Accelerator(cpu=not torch.cuda.is_available(), kwargs_handlers=[process_group])


def claim_checkpoint(out: Run, schedule: Schedule, identity: Any) -> Path:
    """Return the file that the run resumes from. A folder with another run's checkpoint is refused."""
    key = json.dumps([asdict(schedule) | {"save_every": 0}, identity])
    checkpoint = out.folder / f"checkpoint-{hashlib.sha256(key.encode()).hexdigest()[:12]}.safetensors"
    out.require_only(checkpoint)
    return checkpoint


def run(accelerator: Any, task: Task, schedule: Schedule, out: Run, log: LogFn) -> None:
    """Train, or resume from the checkpoint that the same run left in `out`."""
    processes, is_main = accelerator.num_processes, accelerator.is_main_process
    if schedule.batch % processes:
        raise InputError(
            f"A batch of {schedule.batch} cannot be shared by {processes} processes: set --batch."
        )
    share = schedule.batch // processes
    slots = range(accelerator.process_index * share, (accelerator.process_index + 1) * share)
    trainable = [parameter for parameter in task.module.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(
        trainable, betas=schedule.betas, weight_decay=schedule.weight_decay, foreach=True
    )
    module, optimizer = accelerator.prepare(task.module, optimizer)
    trained = TrainingState(accelerator.unwrap_model(module), optimizer.optimizer, schedule.averages)

    checkpoint = claim_checkpoint(out, schedule, task.identity)
    done = trained.restore(checkpoint) if checkpoint.exists() else 0
    if done:
        log(f"Resuming after step {done}")
    log_folder = out.folder / "tensorboard" / checkpoint.stem.removeprefix("checkpoint-")
    writer = SummaryWriter(str(log_folder), purge_step=done + 1) if is_main else None
    steps, recent = range(done, schedule.steps), []
    try:
        for step in with_progress(steps, "Training", len(steps)) if is_main else steps:
            optimizer.param_groups[0]["lr"] = schedule.rate(step)
            losses = _step(accelerator, module, optimizer, task.inputs(step, slots))
            if not np.isfinite(sum(losses.values())):
                raise InputError(f"The loss is not finite at step {step + 1}: lower --learning-rate.")
            trained.blend(min(0.998, (1 + step) / (10 + step)))
            recent.append(list(losses.values()))
            if writer:
                for tag, value in (losses | {"learning rate": schedule.rate(step)}).items():
                    writer.add_scalar(tag, value, step + 1)
            if (step + 1) % schedule.save_every == 0 or step + 1 == schedule.steps:
                trained.save(checkpoint, step + 1, is_main)
                _export(task, trained, out, is_main)
                means = (f"{tag} {mean:.3f}" for tag, mean in zip(losses, np.mean(recent, 0), strict=True))
                log(f"step {step + 1}/{schedule.steps}: {', '.join(means)}")
                recent.clear()
    finally:
        if writer:
            writer.close()
    if not steps:
        _export(task, trained, out, is_main)
    accelerator.wait_for_everyone()


def _step(accelerator: Any, module: nn.Module, optimizer: Any, calls: list[list[Tensor]]) -> dict[str, float]:
    optimizer.zero_grad()
    sums = []
    for arguments in calls:
        with nullcontext() if arguments is calls[-1] else accelerator.no_sync(module):
            losses = module(*(tensor.to(accelerator.device) for tensor in arguments))
            terms = torch.stack(list(losses.values()))
            accelerator.backward(terms.sum() * accelerator.num_processes)  # gradients are averaged
        sums.append(terms.detach())
    accelerator.clip_grad_norm_(module.parameters(), 1.0)
    optimizer.step()
    return dict(zip(losses, accelerator.reduce(torch.stack(sums).sum(0), "sum").tolist(), strict=True))


def _export(task: Task, trained: TrainingState, out: Run, is_main: bool) -> None:
    weights = trained.weights()  # every process takes part in gathering them
    if is_main:
        out.save(partial(task.save, weights))
