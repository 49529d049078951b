"""PSNR and SSIM, over any of a clip's pixels."""

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from kinema4d_ros.geometry.transforms import Array

_BORDER = 5  # pixels that SSIM's window leaves out
_PERFECT = 100.0  # dB, for clips that are the same


def as_tensor(rgb: Array) -> Tensor:
    """8-bit [T, H, W, 3] as floats from 0 to 1, [T, 3, H, W]."""
    return torch.from_numpy(rgb).movedim(-1, 1).float().contiguous() / 255


def psnr(predicted: Array, recorded: Array, pixels: Array) -> float:
    """In dB, from the mean squared error over the `pixels` [T, H, W] of a whole clip."""
    sides = (torch.from_numpy(clip[pixels]).float() for clip in (predicted, recorded))
    return min(float(peak_signal_noise_ratio(*sides, data_range=255.0)), _PERFECT)


def ssim_map(predicted: Array, recorded: Array) -> Array:
    """[T, H, W], with the usual Gaussian window of 11 pixels; NaN where that leaves the image."""
    maps = np.full(predicted.shape[:3], np.nan, np.float32)
    inner = np.s_[_BORDER:-_BORDER, _BORDER:-_BORDER]
    for at in range(len(maps)):
        one, other = (as_tensor(clip[at : at + 1]) for clip in (predicted, recorded))
        found = structural_similarity_index_measure(one, other, data_range=1.0, return_full_image=True)[1]
        maps[at][inner] = found[0].mean(dim=0).numpy()[inner]
    return maps
