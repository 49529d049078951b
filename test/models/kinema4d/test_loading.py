import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from kinema4d_ros import InputError, VideoOptions, load_model
from kinema4d_ros.core.errors import SetupError
from kinema4d_ros.models.kinema4d import memory, sources
from kinema4d_ros.models.kinema4d.sampling import new_scheduler
from kinema4d_ros.models.kinema4d.sources import ADDED, LORA, find_sources
from kinema4d_ros.models.kinema4d.weights import Weights

QUERY = "blocks.1.attn1.to_q"
RELEASED = {
    "num_attention_heads": 40,
    "attention_head_dim": 128,
    "num_layers": 40,
    "ffn_dim": 13824,
    "image_dim": 1280,
}


def weights_of(checkpoint, **options):
    return Weights(find_sources(str(checkpoint), VideoOptions(**options)))


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        (ADDED, {"arm_ln.bias": None}, "arm_ln.bias is missing"),
        (ADDED, {"extra": torch.zeros(1)}, "extra is unknown"),
        (ADDED, {"arm_patch_proj.bias": torch.zeros(5120)}, r"\[5120\], not \[40\]"),
        (ADDED, {"arm_ln.bias": torch.full((20,), torch.nan)}, "NaN"),
        (LORA, {f"transformer.{QUERY}.lora_A.weight": None}, "to_q.lora_A.weight is missing"),
        (LORA, {"transformer.blocks.2.attn1.to_q.lora_A.weight": torch.zeros(64, 40)}, "blocks.2.*unknown"),
        (LORA, None, "download or copy it again"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_named(tiny, tmp_path, file, change, named):
    shutil.copytree(tiny / "b", tmp_path / "b", copy_function=shutil.copyfile)
    if change is None:
        (tmp_path / "b" / file).write_bytes((tiny / "b" / file).read_bytes()[:9000])
    else:
        tensors = load_file(tiny / "b" / file) | change
        save_file(
            {name: tensor for name, tensor in tensors.items() if tensor is not None}, tmp_path / "b" / file
        )
    with pytest.raises(InputError, match=named):
        weights_of(tmp_path / "b", base=str(tiny / "base"))


def test_a_further_lora_in_lightx2vs_naming_is_stacked_on_the_checkpoints(tiny, tmp_path):
    up, down, bias = torch.randn(40, 4), torch.randn(4, 40), torch.randn(40)
    stem = "diffusion_model.blocks.1.self_attn.q"
    tensors = {f"{stem}.lora_up.weight": up, f"{stem}.lora_down.weight": down, f"{stem}.diff_b": bias}
    save_file(tensors, tmp_path / "four.safetensors")
    plain, stacked = weights_of(tiny / "b"), weights_of(tiny / "b", lora=str(tmp_path / "four.safetensors"))
    for name, added in ((f"{QUERY}.weight", up @ down), (f"{QUERY}.bias", bias)):
        torch.testing.assert_close(stacked.tensor(name), plain.tensor(name) + added)
    assert stacked.digest != plain.digest != weights_of(tiny / "a").digest

    timesteps = new_scheduler(tiny / "base", VideoOptions(preset="distilled", lora="four")).timesteps
    assert timesteps.tolist() == pytest.approx([1000, 937.5, 833.33, 625], abs=0.01)
    save_file({"unet.down.lora_A.weight": down}, tmp_path / "four.safetensors")
    with pytest.raises(InputError, match="Wan"):
        weights_of(tiny / "b", lora=str(tmp_path / "four.safetensors"))


def test_hub_names_fetch_no_text_encoder_and_no_weights_that_will_not_fit(tiny, tmp_path, monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    repos = {"Minoday/Kinema4D": tmp_path / "checkpoints", sources.BASE: tiny / "base"}
    shutil.copytree(tiny / "b", tmp_path / "checkpoints/kinema4d_pmcond_ckpt")
    listing = ["text_encoder/model.safetensors", "vae/config.json", "vae/model.safetensors", "vae/model.bin"]
    fetched = set()

    def download(repo, revision, allow_patterns):
        fetched.update(filter_repo_objects(listing, allow_patterns=allow_patterns))
        return repos[repo]

    monkeypatch.setattr(sources, "snapshot_download", download)
    with monkeypatch.context() as patch, pytest.raises(SetupError, match="of host memory"):
        patch.setattr(memory, "free_host_memory", lambda: 1e6)
        load_model("kinema4d", options=VideoOptions(device="cpu"))
    assert fetched == {"vae/config.json"}
    assert not load_model("kinema4d").source.adapter.sees_rgb
    assert fetched == {"vae/config.json", "vae/model.safetensors"}
    with pytest.raises(InputError, match="cannot be had from the hub"):
        load_model("someone/else")


@pytest.mark.parametrize(
    ("free", "options", "advice"),
    [
        (79, {}, None),
        (39, {}, "offload and tiling"),
        (47, {"tiling": True}, None),
        (23, {"offload": True, "tiling": True}, None),
    ],
)
def test_which_cards_the_released_model_fits(monkeypatch, free, options, advice):
    chosen = VideoOptions(**options)
    weights, work = memory.needed(RELEASED, 96, (49, 480, 720), 2, chosen.tiling)
    assert weights == pytest.approx(2 * 16.4e9 + 4 * 0.63e9, rel=0.03)
    monkeypatch.setattr(memory, "free_host_memory", lambda: 64e9)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free * 1e9, 0))
    if advice is None:
        memory.require_memory(weights, work, torch.device("cuda"), chosen)
    else:
        with pytest.raises(SetupError, match=advice):
            memory.require_memory(weights, work, torch.device("cuda"), chosen)


def test_tensorrt_when_asked_for_never_falls_back_and_auto_says_why(tiny, caplog):
    with pytest.raises(SetupError, match="needs a CUDA GPU"):
        load_model(str(tiny / "b"), options=VideoOptions(runtime="tensorrt", device="cpu"))
    assert load_model(str(tiny / "b"), options=VideoOptions(device="cpu")).source.runtime == "torch"
    assert "needs a CUDA GPU" in caplog.text


@pytest.mark.parametrize(
    "bad", [{"preset": "quick"}, {"preset": "distilled"}, {"steps": -1}, {"runtime": "onnx"}]
)
def test_bad_options_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        VideoOptions(**bad)
