"""Finds the backend that suits a GPU. TensorRT and TensorRT-RTX have nearly the same API."""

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
    """Names the `module` to import, its `version`, a `target` such as sm89, and any `gpu` engines need."""

    module: str
    version: str
    target: str
    gpu: str

    @property
    def api(self) -> Any:
        """Return the imported module."""
        return importlib.import_module(self.module)

    @property
    def is_rtx(self) -> bool:
        """Return whether this is TensorRT-RTX, which builds for a target without having that GPU."""
        return "rtx" in self.module


def local_target(device: torch.device) -> str:
    """Return the device's compute capability, such as sm90, or an empty string for a CPU."""
    return "sm{}{}".format(*torch.cuda.get_device_capability(device)) if device.type == "cuda" else ""


def find_backend(target: str, device: torch.device) -> TensorRTBackend:
    """Find the backend for `target` or, if that is empty, for `device`.

    If none is installed, the error names the install command.
    """
    local = local_target(device)
    target = target.lower().replace("_", "") or local
    if not target:
        raise SetupError(
            f"TensorRT needs a CUDA GPU. To build without one, give --target: {', '.join(RTX_TARGETS)}."
        )
    if not (target.startswith("sm") and target[2:].isdigit()):
        raise InputError(f"The target '{target}' is no compute capability, such as sm89.")
    modules = []
    if target in RTX_TARGETS:
        modules += ["tensorrt_rtx_bindings", "tensorrt_rtx"]
    if target == local:
        modules.append("tensorrt")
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
    where = "" if target == local else ", and build on that GPU"
    raise SetupError(f"TensorRT-RTX does not support {target} (an H100 is sm90): run `{_INSTALL}`{where}.")
