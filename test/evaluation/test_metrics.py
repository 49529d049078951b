import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, ndimage
from scipy.spatial.distance import cdist
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from kinema4d_ros.evaluation.metrics import geometry, images, networks
from kinema4d_ros.evaluation.metrics.clips import Clip, frechet_distance, summarise_frames
from kinema4d_ros.evaluation.metrics.scoring import FrameScorer
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.models.options import VideoOptions
from kinema4d_ros.sim.dataset import simulate_dataset
from kinema4d_ros.sim.episodes import Recipe


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    for name in ("LearnedPerceptualImagePatchSimilarity", "FrechetInceptionDistance"):
        monkeypatch.delattr(f"torchmetrics.image.{name}", raising=False)


def sliding_square(speed):
    rgb, depth = np.full((5, 48, 64, 3), 60, np.uint8), np.ones((5, 48, 64, 1), np.float32)
    for at in range(5):
        (
            rgb[at, 16:28, 10 + speed * at : 22 + speed * at],
            depth[at, 16:28, 10 + speed * at : 22 + speed * at],
        ) = 220, 0.9
    return Clip(rgb, Camera(64, 48, 300, 300, 32, 24).rays * depth)


@given(st.integers(0, 10**6))
def test_psnr_and_ssim_are_scikit_images(seed):
    rng = np.random.default_rng(seed)
    one = ndimage.uniform_filter(rng.integers(256, size=(2, 24, 30, 3), dtype=np.uint8), (1, 3, 3, 1))
    other = (one + rng.normal(0, rng.uniform(2, 40), one.shape)).clip(0, 255).astype(np.uint8)
    pixels = rng.random(one.shape[:3]) < rng.choice([0.2, 1])
    assert images.psnr(other, one, pixels) == pytest.approx(
        peak_signal_noise_ratio(one[pixels], other[pixels]), abs=1e-3
    )
    wanted = structural_similarity(
        one[1], other[1], channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert np.nanmean(images.ssim_map(other, one)[1]) == pytest.approx(wanted, abs=1e-4)


@given(st.integers(0, 10**6))
def test_chamfer_the_f_score_and_the_frechet_distance_are_scipys(seed):
    rng = np.random.default_rng(seed)
    one, other = rng.normal(0, 0.02, (2, 10, 20, 3))
    chosen = rng.random((2, 10, 20)) < 0.8
    gaps = cdist(one[chosen[0]], other[chosen[1]])
    there, back = gaps.min(axis=1), gaps.min(axis=0)
    f_score = 2 / (1 / (there < 0.01).mean() + 1 / (back < 0.01).mean())
    wanted = (there.mean() + back.mean()) / 2, ((there**2).mean() + (back**2).mean()) / 2, f_score
    assert geometry.compare_clouds(*map(geometry.cloud, (one, other), chosen)) == pytest.approx(wanted)

    one, other = (rng.normal(size=(40, 6)) @ rng.normal(size=(6, 6)) + rng.normal(size=6) for _ in range(2))
    a, b = np.cov(one.T), np.cov(other.T)
    wanted = ((one.mean(0) - other.mean(0)) ** 2).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert frechet_distance(one, other) == pytest.approx(wanted, rel=1e-5)


def test_a_still_background_flatters_only_over_all_pixels_and_missing_networks_are_named():
    recorded = sliding_square(4)
    scores = FrameScorer("compact", VideoOptions(), None)(
        recorded, {"right": recorded, "static": sliding_square(0)}
    )
    figures = summarise_frames([scores])
    assert figures["moving"]["psnr"]["static"] == pytest.approx(20 * np.log10(255 / 160), abs=1e-3)
    assert figures["all"]["f_score"]["static"] > 0.9 and figures["moving"]["f_score"]["static"] < 0.1
    assert (
        figures["moving"]["chamfer_l1"]["right"] == figures["all"]["chamfer_l2_frame_to_frame"]["static"] == 0
    )
    assert figures["all"]["chamfer_l1_frame_to_frame"]["recorded"] > 0
    assert set(figures["unavailable"]) == {"latent_l2", "lpips", "fid", "fvd"}
    assert not set(figures["unavailable"]) & {*figures["all"], *figures["moving"]}


@pytest.mark.lengthy
def test_the_network_that_is_given_for_fvd_gets_its_clips_channels_first_from_minus_one_to_one(tmp_path):
    torch.onnx.export(
        torch.nn.AdaptiveAvgPool3d(1).eval(), (torch.zeros(1, 3, 16, 224, 224),), tmp_path / "mean.onnx"
    )
    clip = np.broadcast_to(np.array([0, 51, 255], np.uint8), (5, 20, 30, 3))
    assert networks.i3d(tmp_path / "mean.onnx")(clip)[0] == pytest.approx([-1, -0.6, 1], abs=0.01)
    scorer = FrameScorer("compact", VideoOptions(), tmp_path / "mean.onnx")
    scores = [
        scorer(clip, {"right": clip, "dark": Clip(clip.rgb // 2, clip.points)})
        for clip in map(sliding_square, (2, 6))
    ]
    assert "two episodes" in summarise_frames(scores[:1])["unavailable"]["fvd"]
    distances = summarise_frames(scores)["moving"]["fvd"]
    assert distances["right"] < 1e-12 and distances["dark"] > 1e-3


@pytest.mark.lengthy
def test_either_model_is_evaluated_beside_the_baselines_and_a_damaged_episode_is_skipped(
    tiny, tmp_path, command
):
    simulate_dataset(tmp_path, 2, Recipe("validation", 5, width=240, frames=5), workers=1)
    (tmp_path / "cut.npz").write_bytes(b"PK")
    found = {}
    for model in ("compact", tiny / "b"):
        status, said = command(
            "evaluate", tmp_path, "--model", model, "--base", tiny / "base", "--steps", 1, "--workers", 1
        )
        found[model] = figures = json.JSONDecoder().raw_decode(said)[0]
        assert (status, figures["episodes"], figures["skipped"]) == (0, 2, 1) and "cut.npz" in said
    compact, random = (one["frames"]["moving"] for one in found.values())
    assert (
        compact["psnr"]["model"] > compact["psnr"]["static"] + 2
        and compact["psnr"]["model"] > random["psnr"]["model"]
    )
    assert compact["chamfer_l1"]["model"] < compact["chamfer_l1"]["static"]
    assert compact["latent_l2"]["model"] < compact["latent_l2"]["static"]
    assert [one["audit"]["passed"] for one in found.values()] == [1, 0]
