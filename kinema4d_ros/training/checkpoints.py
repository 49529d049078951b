"""The state of a training run, in one safetensors file. It holds only what is trained, and whole."""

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


class Trained:
    """A module's trainable parameters, their AdamW state and perhaps their average. FSDP may shard them."""

    def __init__(self, module: nn.Module, optimizer: torch.optim.Optimizer, averages: bool) -> None:
        self._own = {name: one for name, one in module.named_parameters() if one.requires_grad}
        self._optimizer = optimizer
        self._average = {name: one.detach().clone() for name, one in self._own.items() if averages}

    @torch.no_grad()
    def blend(self, kept: float) -> None:
        """Move the average towards the weights, keeping that share of it."""
        for name, average in self._average.items():
            average.lerp_(self._own[name], 1 - kept)

    def weights(self) -> dict[str, Tensor]:
        """What a user gets: the average, if there is one."""
        return {name: _whole(one) for name, one in (self._average or self._own).items()}

    def save(self, path: Path, steps: int, writes: bool) -> None:
        """Every process must call this, and one `writes`."""
        tensors = {"steps": torch.tensor(steps)}
        for name, one in self._own.items():
            kinds = {"weights": one} | {kind: self._optimizer.state[one][kind] for kind in _MOMENTS}
            kinds |= {"average": self._average[name]} if self._average else {}
            tensors |= {f"{name}/{kind}": _whole(value) for kind, value in kinds.items()}
        if writes:
            with atomic_path(path) as scratch:
                save_file(tensors, scratch, {"format": FORMAT})

    @torch.no_grad()
    def restore(self, path: Path) -> int:
        """Returns the number of steps that were done."""
        try:
            tensors = load_file(path)
            for name, one in self._own.items():
                one.copy_(_like(tensors[f"{name}/weights"], one))
                state = {kind: _like(tensors[f"{name}/{kind}"], one) for kind in _MOMENTS}
                self._optimizer.state[one] = state | {"step": tensors["steps"].float()}
                if self._average:
                    self._average[name] = _like(tensors[f"{name}/average"], one)
        except (SafetensorError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}): delete it, to start the run again.") from error
        return int(tensors["steps"])


def _whole(tensor: Tensor) -> Tensor:
    tensor = tensor.detach()
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).cpu().contiguous()


def _like(whole: Tensor, parameter: Tensor) -> Tensor:
    whole = whole.to(parameter.device, copy=True)
    if isinstance(parameter, DTensor):
        return distribute_tensor(whole, parameter.device_mesh, parameter.placements)
    return whole
