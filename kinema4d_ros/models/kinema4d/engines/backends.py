"""Finds the TensorRT that suits a GPU. NVIDIA's two editions have nearly the same API."""

import importlib
from dataclasses import dataclass
from typing import Any

import torch

from kinema4d_ros.core.errors import InputError, SetupError

RTX_TARGETS = ("sm75", "sm80", "sm86", "sm89", "sm120", "sm121")
_INSTALL_RTX = "pip install tensorrt-rtx-cu13-libs tensorrt-rtx-cu13-bindings"
_INSTALL = "pip install tensorrt-cu13"


@dataclass(frozen=True)
class TensorRTBackend:
    """The `module` to import, its `version`, a `target` such as sm89, and any `gpu` that engines need."""

    module: str
    version: str
    target: str
    gpu: str

    @property
    def api(self) -> Any:
        """The imported module."""
        return importlib.import_module(self.module)

    @property
    def is_rtx(self) -> bool:
        """TensorRT-RTX builds for a target without having that GPU."""
        return "rtx" in self.module


def local_target(device: torch.device) -> str:
    """Such as sm90; empty for a CPU."""
    return "sm{}{}".format(*torch.cuda.get_device_capability(device)) if device.type == "cuda" else ""


def find_backend(target: str, device: torch.device) -> TensorRTBackend:
    """For `target`, or if that is empty for `device`. Raises an error that names the install command."""
    here = local_target(device)
    target = target.lower().replace("_", "") or here
    if not target:
        raise SetupError(
            f"TensorRT needs a CUDA GPU. To build without one, give --target: {', '.join(RTX_TARGETS)}."
        )
    if not (target.startswith("sm") and target[2:].isdigit()):
        raise InputError(f"The target '{target}' is no compute capability, such as sm89.")
    modules = ["tensorrt_rtx_bindings", "tensorrt_rtx"] * (target in RTX_TARGETS) + ["tensorrt"] * (
        target == here
    )
    for name in modules:
        try:
            version = importlib.import_module(name).__version__
        except ImportError:
            continue
        return TensorRTBackend(
            name, version, target, "" if "rtx" in name else torch.cuda.get_device_name(device)
        )
    if target in RTX_TARGETS:
        raise SetupError(f"TensorRT is not installed: run `{_INSTALL_RTX}`.")
    where = "" if target == here else ", and build on that GPU"
    raise SetupError(f"TensorRT-RTX does not support {target} (an H100 is sm90): run `{_INSTALL}`{where}.")
