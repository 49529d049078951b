"""Samples a clip's latents from noise, by integrating the rectified flow."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler, UniPCMultistepScheduler
from torch import Tensor

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.models.kinema4d.adapter import CHANNELS
from kinema4d_ros.models.kinema4d.denoiser import Denoiser
from kinema4d_ros.models.options import VideoOptions

_DISTILLED_SHIFT = 5.0


def new_scheduler(base: Path, options: VideoOptions) -> Any:
    """Return the base model's UniPC solver on the authors' grid, or Euler on that of the 4-step LoRAs."""
    steps = options.sampling[0]
    if options.preset == "distilled":
        euler = FlowMatchEulerDiscreteScheduler(shift=_DISTILLED_SHIFT)
        euler.set_timesteps(sigmas=np.linspace(1, 0, steps + 1)[:-1].tolist())
        return euler
    try:
        scheduler = UniPCMultistepScheduler.from_pretrained(base / "scheduler")
    except OSError as error:
        raise InputError(f"Cannot load {base / 'scheduler'} ({error}): download it again.") from error
    # Later diffusers releases moved the default grid, which changes the result.
    scheduler.set_timesteps(steps, sigmas=np.linspace(0.999, 0, steps + 1)[:-1])
    return scheduler


def denoise(
    denoiser: Denoiser,
    scheduler: Any,
    conditions: Sequence[Tensor],
    context: Tensor,
    guidance: float,
    seed: int,
    on_stage: Callable[[str], None],
) -> Tensor:
    """Return the final canvas, [1, 16, time, row, column].

    `conditions` are the constant channels with the robot added once and, for a guidance other than 1, twice.
    The two passes are combined as in classifier-free guidance, but in the authors' code that is all that sets
    them apart.
    """
    device, dtype = conditions[0].device, conditions[0].dtype
    shape = (1, CHANNELS, *conditions[0].shape[2:])
    canvas = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device)
    for step, timestep in enumerate(scheduler.timesteps):

        def tick(stage: str = f"denoising {step + 1}/{len(scheduler.timesteps)}") -> None:
            on_stage(stage)

        time, noisy = timestep.reshape(1).to(device, torch.float32), canvas.to(dtype)
        once, *twice = (
            denoiser(torch.cat([noisy, given], dim=1), time, context, tick) for given in conditions
        )
        velocity = twice[0] + guidance * (once - twice[0]) if twice else once
        canvas = scheduler.step(velocity, timestep, canvas).prev_sample
    return canvas
