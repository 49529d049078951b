"""A small image-to-video Wan, made here, for the benchmark that cannot have the released base model."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKLWan, WanTransformer3DModel

from kinema4d_ros.formats.clips import read_video
from kinema4d_ros.training.kinema4d.latents import Sample


@torch.no_grad()
def copy_with_statistics(source: Path, base: Path, videos: Sequence[Path]) -> None:
    """All but the transformer, with the VAE's latents normalised over these videos, as a real one's are."""
    for part in ("vae", "image_encoder", "image_processor", "scheduler"):
        shutil.copytree(source / part, base / part, copy_function=shutil.copyfile, dirs_exist_ok=True)
    vae = AutoencoderKLWan.from_pretrained(base / "vae")
    clips = (torch.from_numpy(read_video(path)).movedim(-1, 0)[None] / 127.5 - 1 for path in videos)
    latents = torch.cat([vae.encode(clip).latent_dist.mode()[0].flatten(1) for clip in clips], dim=1)
    config = json.loads((path := base / "vae" / "config.json").read_text())
    statistics = {"latents_mean": latents.mean(dim=1).tolist(), "latents_std": latents.std(dim=1).tolist()}
    path.write_text(json.dumps(config | statistics))


def pretrain(base: Path, samples: Sequence[Sample], steps: int) -> None:
    """A transformer of width 96 learns to continue a first frame. It is never shown the robot's videos."""
    torch.manual_seed(0)
    sizes = {"num_attention_heads": 2, "attention_head_dim": 48, "added_kv_proj_dim": 96, "ffn_dim": 192}
    model = WanTransformer3DModel(
        in_channels=36, num_layers=2, text_dim=8, image_dim=samples[0].clip.shape[-1], **sizes
    )
    optimizer, rng = torch.optim.AdamW(model.parameters()), np.random.default_rng(0)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 20, 1, 2 * (1 - step / steps))
        sample, half, sigma = samples[rng.integers(len(samples))], step % 2, torch.rand(1)
        video, first = (canvas.chunk(2, dim=-1)[half] for canvas in (sample.canvas, sample.first))
        noise, given = torch.randn_like(video), torch.zeros_like(sample.mask)
        given[:, :, 0] = 0.5 if half else 1
        channels = torch.cat([torch.lerp(video, noise, sigma), given, first], dim=1)
        velocity = model(channels, 1000 * sigma, torch.zeros(1, 512, 8), sample.clip).sample
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(velocity, noise - video).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    model.save_pretrained(base / "transformer")
