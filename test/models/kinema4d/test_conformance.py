"""The Kinema4D model's conditioning, against the numbers of the authors' code.

The VAE is causal, so the first five frames give the first two latent frames of the whole clip. The
transformer needs the whole clip: benchmarks/conformance.py covers it, among the slow tests.
"""

import importlib
from pathlib import Path

import numpy as np
import pytest
import torch

from kinema4d_ros import VideoOptions
from kinema4d_ros.formats.clips import read_clip
from kinema4d_ros.models.kinema4d.generator import latent_mask
from kinema4d_ros.models.kinema4d.sampling import new_scheduler
from kinema4d_ros.models.registry import load_generator

OPTIONS = VideoOptions(steps=3, runtime="torch", device="cpu")
FRAMES, LATENT_FRAMES = 5, 2


def test_the_schedule_is_the_authors(data):
    expected = np.load(data / "conformance/expected.npz")
    scheduler = new_scheduler(data / "conformance/base", OPTIONS)
    np.testing.assert_array_equal(scheduler.timesteps, expected["timesteps"])
    np.testing.assert_allclose(scheduler.sigmas, expected["sigmas"], rtol=0, atol=1e-6)


@pytest.mark.lengthy
@torch.inference_mode()
def test_both_variants_condition_the_first_frames_as_the_authors_code_does(data, quick_vae, monkeypatch):
    def require(key, ours, part=np.s_[:]):
        np.testing.assert_allclose(ours, expected[key][part], rtol=0, atol=1e-4, err_msg=key)

    def require_latent(key, latent):
        require(key, latent[0, :, :LATENT_FRAMES, ::7, ::7], np.s_[:, :LATENT_FRAMES])

    def padded(latent):
        return torch.nn.functional.pad(latent, (0, 0, 0, 0, 0, mask.shape[2] - LATENT_FRAMES))

    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    folder = data / "conformance"
    expected, inputs = np.load(folder / "expected.npz"), read_clip(folder / "inputs.npz")
    a, b = (load_generator(str(folder / name), OPTIONS) for name in ("kinema4d_ckpt", "kinema4d_pmcond_ckpt"))
    mask = latent_mask(inputs.robot_rgb)
    require("mask", mask[0])
    require("clip_tokens", a.codec.clip_tokens(inputs.first_frame)[0])

    with importlib.import_module("running_sum").running_sum_attention():
        first = a.codec.first_frame(inputs.first_frame, FRAMES, lambda: None)
        rgb = a.codec.encode(inputs.robot_rgb[:FRAMES], False, lambda: None)
        xyz = a.codec.encode(inputs.robot_xyz[:FRAMES], True, lambda: None)
    for key, latent in (("first_frame_latent", first), ("robot_rgb_latent", rgb), ("robot_xyz_latent", xyz)):
        require_latent(key, latent)

    for variant, adapter, robot in (("a", a.adapter, torch.cat([rgb, xyz], dim=-1)), ("b", b.adapter, xyz)):
        channels = adapter.channels(padded(first), mask, padded(robot), 1)
        require_latent(f"{variant}_condition_channels", channels)
        early = np.s_[: adapter.token_count // mask.shape[2] * LATENT_FRAMES]
        require(f"{variant}_robot_tokens", adapter.tokens(mask, padded(robot))[0, early], early)
