"""Computes every metric of one episode's frames, over all pixels and over the moving ones."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kinema4d_ros.evaluation.metrics import geometry, images, networks
from kinema4d_ros.evaluation.metrics.clips import Clip, FrameScores
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.models.options import VideoOptions

_GREY = np.uint8(128)


class FrameScorer:
    """Scores frames with the networks that load, and reports the others' metrics as unavailable."""

    def __init__(self, model: str, options: VideoOptions, i3d: Path | None) -> None:
        self._networks: dict[str, Any] = {}
        self._unavailable: dict[str, str] = {}
        loaders: dict[str, Callable[[], Any]] = {
            "latent_l2": partial(networks.latents, model, options),
            "lpips": networks.lpips,
            "fid": networks.inception,
            "fvd": partial(networks.i3d, i3d),
        }
        for name, load in loaders.items():
            try:
                self._networks[name] = load()
            except Exception as error:  # no network, no package, or a bad file: each library has its own
                self._unavailable[name] = " ".join(str(error).split())

    @torch.inference_mode()
    def __call__(self, recorded: Clip, predicted: Mapping[str, Clip]) -> FrameScores:
        """Score every predictor on the same pixels: the recording alone says which ones move."""
        scores, moving = FrameScores(unavailable=self._unavailable), recorded.moving()
        regions = {"all": np.ones_like(moving)} | ({"moving": moving} if moving.any() else {})
        for name, clip in predicted.items():
            similarity = images.ssim_map(clip.rgb, recorded.rgb)
            for region, pixels in regions.items():
                scores.values[region, "psnr", name] = images.psnr(clip.rgb, recorded.rgb, pixels)
                scores.values[region, "ssim", name] = _finite_mean(similarity[pixels])
        for region, pixels in regions.items():
            self._add_pretrained(scores, region, pixels, recorded, predicted)
            _add_geometry(scores, region, pixels, recorded, predicted)
        if encode := self._networks.get("latent_l2"):
            recorded_latents = encode(recorded.rgb)
            for name, clip in predicted.items():
                errors = ((encode(clip.rgb) - recorded_latents) ** 2).mean(axis=-1)
                for region, pixels in regions.items():
                    scores.values[region, "latent_l2", name] = _finite_mean(
                        errors[_latent_mask(pixels, errors.shape)]
                    )
        return scores

    def _add_pretrained(
        self, scores: FrameScores, region: str, pixels: Array, recorded: Clip, predicted: Mapping[str, Clip]
    ) -> None:
        """Add LPIPS and the FID and FVD features. They take whole images, so still pixels are made grey."""
        if self._networks.keys() <= {"latent_l2"}:
            return
        recorded_rgb = np.where(pixels[..., None], recorded.rgb, _GREY)
        for name, clip in {"recorded": recorded, **predicted}.items():
            rgb = np.where(pixels[..., None], clip.rgb, _GREY)
            if "lpips" in self._networks and name != "recorded":
                scores.values[region, "lpips", name] = self._networks["lpips"](rgb, recorded_rgb)
            for measure in self._networks.keys() & {"fid", "fvd"}:
                scores.features[region, measure, name] = self._networks[measure](rgb)


frame_scorer = cache(FrameScorer)


def _add_geometry(
    scores: FrameScores, region: str, pixels: Array, recorded: Clip, predicted: Mapping[str, Clip]
) -> None:
    """Add the point cloud metrics, on every other row and column where the recording has depth.

    The frame-to-frame ones compare consecutive frames of one clip.
    """
    pixels = (pixels & np.isfinite(recorded.points[..., 2]))[:, ::2, ::2]
    recorded_clouds: list[Any] = []
    for name, clip in {"recorded": recorded, **predicted}.items():
        clouds = [
            geometry.cloud(points[::2, ::2], mask) for points, mask in zip(clip.points, pixels, strict=True)
        ]
        pairs = {"": list(zip(clouds, recorded_clouds, strict=True))} if recorded_clouds else {}
        for suffix, chosen in (pairs | {"_frame_to_frame": list(pairwise(clouds))}).items():
            values = np.array([geometry.compare_clouds(*pair) for pair in chosen])
            for measure, column in zip(geometry.NAMES, values.T, strict=True):
                scores.values[region, measure + suffix, name] = _finite_mean(column)
        recorded_clouds = recorded_clouds or clouds


def _latent_mask(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Return which of a latent's cells [time, row, column] hold one of the pixels."""
    times, rows, columns = shape
    frames = np.clip(np.arange(-3, 4 * times - 3), 0, len(pixels) - 1)
    return np.asarray(
        pixels[frames, : 8 * rows, : 8 * columns].reshape(times, 4, rows, 8, columns, 8).any(axis=(1, 3, 5))
    )


def _finite_mean(values: Array) -> float:
    return float(values[np.isfinite(values)].mean()) if np.isfinite(values).any() else float("nan")
