"""Checks whether the model will fit in memory, before anything is downloaded or loaded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import torch

from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.models.options import VideoOptions

_BYTES_PER_GB = 1e9
_CGROUP_LIMIT_FILE = Path("/sys/fs/cgroup/memory.max")


def needed(
    config: Mapping[str, Any], vae_width: int, clip: tuple[int, ...], item_size: int, tiling: bool
) -> tuple[float, float]:
    """Estimate the bytes for the weights, and for the work on a `clip` (frames, rows, columns)."""
    width, (frames, rows, columns) = config["num_attention_heads"] * config["attention_head_dim"], clip
    weights = (config["num_layers"] * (10 * width + 2 * config["ffn_dim"]) + 9 * width) * width * item_size
    clip_encoder = 1540 * config["image_dim"] ** 2  # 32 layers in fp32
    tokens = (frames + 3) // 4 * rows * 2 * columns // 256
    denoising = tokens * (6 * width * 4 + 2 * config["ffn_dim"] * item_size)
    pixels = 256 * 256 if tiling else rows * 2 * columns
    coding = (48 * vae_width * pixels + 9 * frames * rows * 2 * columns) * item_size
    return weights + clip_encoder, max(denoising, coding)


def require_memory(weights: float, work: float, device: torch.device, options: VideoOptions) -> None:
    """Raise an error that names what is short, and the options that help."""
    on_gpu = device.type == "cuda"
    host_weights = weights if options.offload or not on_gpu else 0
    host = host_weights if on_gpu else host_weights + work
    if host > (free := free_host_memory()):
        fix = "drop offload, or add memory" if on_gpu else "use a CUDA GPU of 24 GB or more"
        raise SetupError(_shortage_message("host", host, free, fix))
    gpu = work + weights * (0.1 if options.offload else 1)
    if on_gpu and gpu > (free := torch.cuda.mem_get_info(device)[0]):
        unused = [name for name in ("offload", "tiling") if not getattr(options, name)]
        raise SetupError(
            _shortage_message("GPU", gpu, free, f"set {' and '.join(unused)}" if unused else "free the GPU")
        )


def free_host_memory() -> float:
    """Return the free bytes, within a container's limit if there is one."""
    limit = _CGROUP_LIMIT_FILE.read_text().strip() if _CGROUP_LIMIT_FILE.exists() else "max"
    return float(min(psutil.virtual_memory().available, int(limit) if limit.isdigit() else float("inf")))


def _shortage_message(kind: str, wanted: float, free: float, fix: str) -> str:
    need = f"The Kinema4D model needs about {wanted / _BYTES_PER_GB:.1f} GB of {kind} memory"
    return f"{need}, and {free / _BYTES_PER_GB:.1f} GB is free: {fix}."
