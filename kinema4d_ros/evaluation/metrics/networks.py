"""The measures that need a pretrained network. Each loader raises where its own network cannot be had."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.evaluation.metrics.images import as_tensor
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.models.options import VideoOptions
from kinema4d_ros.models.registry import checkpoint_of, is_compact

_I3D_FRAMES, _I3D_SIDE = 16, 224


def lpips() -> Callable[[Array, Array], float]:
    """AlexNet's, as the mean over two clips' frames."""
    metric = _from_torchmetrics("LearnedPerceptualImagePatchSimilarity", net_type="alex", normalize=True)

    def distance(one: Array, other: Array) -> float:
        metric.reset()
        for at in range(len(one)):
            metric.update(as_tensor(one[at : at + 1]), as_tensor(other[at : at + 1]))
        return float(metric.compute())

    return distance


def inception() -> Callable[[Array], Array]:
    """FID's features [T, 2048] of a clip's frames."""
    network = _from_torchmetrics("FrechetInceptionDistance").inception
    return lambda rgb: np.concatenate(
        [network(torch.from_numpy(frame).movedim(-1, 0)[None]).numpy() for frame in rgb]
    )


def i3d(path: Path | None) -> Callable[[Array], Array]:
    """FVD's features [1, D] of a clip. The network takes [1, 3, 16, 224, 224], from -1 to 1."""
    if path is None:
        raise SetupError("give the Kinetics-400 I3D network, as ONNX, with --i3d")
    import onnxruntime

    session = onnxruntime.InferenceSession(str(path))

    def features(rgb: Array) -> Array:
        frames = rgb[np.linspace(0, len(rgb) - 1, _I3D_FRAMES).round().astype(int)]
        video = (
            np.array([cv2.resize(frame, (_I3D_SIDE, _I3D_SIDE)) for frame in frames], np.float32) / 127.5 - 1
        )
        return np.asarray(
            session.run(None, {session.get_inputs()[0].name: np.moveaxis(video, -1, 0)[None]})[0]
        ).reshape(1, -1)

    features(np.zeros((1, 8, 8, 3), np.uint8))
    return features


def latents(model: str, options: VideoOptions) -> Callable[[Array], Array]:
    """A clip's normalised latents [time, row, column, 16], by the VAE of the base model."""
    if is_compact(model) and not options.base:
        raise SetupError("give Wan's folder or hub name, for its VAE, with --base")
    from kinema4d_ros.models.kinema4d.codec import Codec
    from kinema4d_ros.models.kinema4d.generator import choose_device, choose_dtype
    from kinema4d_ros.models.kinema4d.sources import find_base

    base = find_base(options.base, None if is_compact(model) else Path(checkpoint_of(model)))
    device = choose_device(options.device)
    codec = Codec(base, choose_dtype(options.dtype, device.type == "cuda"), device, True, options.tiling)

    def encode(rgb: Array) -> Array:
        rows, columns = (side // 8 * 8 for side in rgb.shape[1:3])
        whole = rgb[np.minimum(np.arange((len(rgb) + 2) // 4 * 4 + 1), len(rgb) - 1), :rows, :columns]
        return codec.encode(whole, False, lambda: None)[0].movedim(0, -1).cpu().numpy()

    return encode


def _from_torchmetrics(name: str, **arguments: Any) -> Any:
    import torchmetrics.image

    if not hasattr(torchmetrics.image, name):
        raise SetupError("install torchmetrics[image], with a torchvision that fits your torch")
    # The weights come as pickles, which must hold tensors only.
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    return getattr(torchmetrics.image, name)(**arguments)
