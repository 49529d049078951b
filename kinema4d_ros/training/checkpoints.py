"""Stores the state of a training run in one safetensors file: only what is trained, and unsharded."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.core.errors import InputError

FORMAT = "kinema4d.training/1"
_MOMENTS = ("exp_avg", "exp_avg_sq")


class TrainingState:
    """Holds a module's trainable parameters, their AdamW state and perhaps their EMA. FSDP may shard them."""

    def __init__(self, module: nn.Module, optimizer: torch.optim.Optimizer, averages: bool) -> None:
        self._parameters = {
            name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad
        }
        self._optimizer = optimizer
        self._average = {
            name: parameter.detach().clone() for name, parameter in self._parameters.items() if averages
        }

    @torch.no_grad()
    def blend(self, kept: float) -> None:
        """Move the exponential moving average (EMA) towards the weights, with the decay `kept`."""
        for name, average in self._average.items():
            average.lerp_(self._parameters[name], 1 - kept)

    def weights(self) -> dict[str, Tensor]:
        """Return the weights that a user gets: the EMA, if there is one."""
        return {
            name: _unsharded(parameter) for name, parameter in (self._average or self._parameters).items()
        }

    def save(self, path: Path, steps: int, writes: bool) -> None:
        """Save the state. Every process must call this, and one `writes`."""
        tensors = {"steps": torch.tensor(steps)}
        for name, parameter in self._parameters.items():
            kinds = {"weights": parameter} | {
                kind: self._optimizer.state[parameter][kind] for kind in _MOMENTS
            }
            if self._average:
                kinds["average"] = self._average[name]
            tensors |= {f"{name}/{kind}": _unsharded(value) for kind, value in kinds.items()}
        if writes:
            with atomic_path(path) as scratch:
                save_file(tensors, scratch, {"format": FORMAT})

    @torch.no_grad()
    def restore(self, path: Path) -> int:
        """Load the state, and return the number of steps that were done."""
        try:
            tensors = load_file(path)
            for name, parameter in self._parameters.items():
                parameter.copy_(_sharded_like(tensors[f"{name}/weights"], parameter))
                state = {kind: _sharded_like(tensors[f"{name}/{kind}"], parameter) for kind in _MOMENTS}
                self._optimizer.state[parameter] = state | {"step": tensors["steps"].float()}
                if self._average:
                    self._average[name] = _sharded_like(tensors[f"{name}/average"], parameter)
        except (SafetensorError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}): delete it, to start the run again.") from error
        return int(tensors["steps"])


def _unsharded(tensor: Tensor) -> Tensor:
    tensor = tensor.detach()
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).cpu().contiguous()


def _sharded_like(full: Tensor, parameter: Tensor) -> Tensor:
    full = full.to(parameter.device, copy=True)
    if isinstance(parameter, DTensor):
        return distribute_tensor(full, parameter.device_mesh, parameter.placements)
    return full
