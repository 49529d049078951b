"""Checks the engines: none is used before one pass through them all has agreed with torch."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.core.errors import InputError, SetupError
from kinema4d_ros.models.kinema4d.denoiser import Denoiser, Network
from kinema4d_ros.models.kinema4d.engines.backends import find_backend
from kinema4d_ros.models.kinema4d.engines.building import build_engines
from kinema4d_ros.models.kinema4d.engines.cache import EngineCache
from kinema4d_ros.models.kinema4d.engines.running import engine_denoiser
from kinema4d_ros.models.kinema4d.tensors import read_tensors

_MAX_RELATIVE_ERROR = {torch.float32: 0.01, torch.bfloat16: 0.05}  # fp32 engines multiply in TF32


@dataclass(frozen=True)
class Agreement:
    """Holds one pass's `error` relative to torch's velocity, its `seconds`, and the GPU's bytes in use."""

    error: float
    seconds: float
    memory: int


def checked_denoiser(network: Network, device: torch.device, folder: str, may_build: bool) -> Denoiser:
    """Return the engines for `device`. Raises SetupError, with the reason, if they are missing or wrong."""
    if device.type != "cuda":
        raise SetupError("TensorRT needs a CUDA GPU, and the model is on the CPU.")
    cache = EngineCache(folder, network, find_backend("", device))
    if may_build:
        build_engines(cache)
    else:
        for name in network.names:
            if fault := cache.fault(name):
                raise SetupError(f"The engine {name} in {cache.folder} {fault}: run `kinema4d engine build`.")
    return check_engines(cache, device)[0]


@torch.inference_mode()
def check_engines(cache: EngineCache, device: torch.device) -> tuple[Denoiser, Agreement]:
    """Load the engines, and compare one pass with torch's."""
    inputs = cache.network.trial_inputs(device)
    expected = _torch_velocity(cache, inputs)
    torch.cuda.empty_cache()
    denoiser = engine_denoiser(cache, device)
    denoiser(*inputs).cpu()  # the first pass also picks kernels
    began = time.perf_counter()
    velocity = denoiser(*inputs).cpu()
    seconds, (free, total) = time.perf_counter() - began, torch.cuda.mem_get_info(device)
    error, limit = (
        float((velocity - expected).norm() / expected.norm()),
        _MAX_RELATIVE_ERROR[cache.network.dtype],
    )
    if not error <= limit:
        raise SetupError(
            f"The engines differ from torch by {error:.1%} (limit {limit:.0%}): use the runtime torch."
        )
    return denoiser, Agreement(error, seconds, total - free)


def _torch_velocity(cache: EngineCache, inputs: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """Return torch's velocity, cached beside the engines because computing it reads all of the weights."""
    path, network, device = cache.path("torch", ".safetensors"), cache.network, inputs[0].device
    try:
        return read_tensors(path)["velocity"]
    except (InputError, KeyError):
        pass

    def run(name: str, *arguments: Tensor) -> Any:
        return network.load(name, device)(*arguments)

    denoiser = Denoiser({name: partial(run, name) for name in network.names}, network.rotation.to(device))
    velocity = denoiser(*inputs)
    with atomic_path(path) as scratch:
        save_file({"velocity": velocity.cpu().contiguous()}, scratch)
    return velocity.cpu()
