"""Computes PSNR and SSIM over any subset of a clip's pixels."""

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from kinema4d_ros.geometry.transforms import Array

_SSIM_BORDER_PX = 5  # pixels that SSIM's window leaves out
_MAX_PSNR_DB = 100.0  # for identical clips


def as_tensor(rgb: Array) -> Tensor:
    """Convert 8-bit frames [T, H, W, 3] to floats from 0 to 1, [T, 3, H, W]."""
    return torch.from_numpy(rgb).movedim(-1, 1).float().contiguous() / 255


def psnr(predicted: Array, recorded: Array, pixels: Array) -> float:
    """Return the PSNR (dB), from the mean squared error over the `pixels` [T, H, W] of a whole clip."""
    sides = (torch.from_numpy(clip[pixels]).float() for clip in (predicted, recorded))
    return min(float(peak_signal_noise_ratio(*sides, data_range=255.0)), _MAX_PSNR_DB)


def ssim_map(predicted: Array, recorded: Array) -> Array:
    """Return the SSIM [T, H, W] in the usual 11-pixel Gaussian window; NaN where that leaves the image."""
    maps = np.full(predicted.shape[:3], np.nan, np.float32)
    inner = np.s_[_SSIM_BORDER_PX:-_SSIM_BORDER_PX, _SSIM_BORDER_PX:-_SSIM_BORDER_PX]
    for index in range(len(maps)):
        one, other = (as_tensor(clip[index : index + 1]) for clip in (predicted, recorded))
        similarity = structural_similarity_index_measure(one, other, data_range=1.0, return_full_image=True)[
            1
        ]
        maps[index][inner] = similarity[0].mean(dim=0).numpy()[inner]
    return maps
