"""Writes samples.tar.xz: the stored formats of which ../shared/data/released_fc97d84 has no sample.

Run it with commit fc97d84 first on PYTHONPATH, and the conformance models' base as its argument.
"""

import subprocess
import sys
import tarfile
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

COMMANDS = (
    "dataset simulate --episodes 5 --width 160 --frames 2 --seed 7 --workers 1 --out episodes",
    "train episodes --model start --steps 2 --batch 8 --copies 1 --workers 1 --out cell",
    "dataset export one --format robo4d --size 5x240x240 --workers 1 --out robo4d",
    "train robo4d --base base --size 5x240x240 --steps 1 --batch 1 --out video",
    "generate inputs.npz --model video --base base --steps 1 --out clip.npz",
    "evaluate --episodes 1 --split validation --workers 1 --out benchmark",
)
KEPT = (
    "episodes/*",
    "start/*",
    "cell/*.safetensors",
    "cell/idle/friction.json",
    "cell/tuned/*.safetensors",
    "robo4d/*.txt",
    "robo4d/*/*",
    "video/*.safetensors",
    "clip.npz",
    "benchmark/benchmark.*",
    "engines/*",
)


def released(module):
    return import_module(f"kinema4d_ros.{module}")


def write_start(folder):
    """A model of zeros, so that it, its tuned copy and their checkpoint compress to almost nothing."""
    module = released("models.compact.network")
    network = module.idle_network()
    for name, weights in network.named_parameters():
        if name != "heads.bias":
            torch.nn.init.zeros_(weights)
    folder.mkdir()
    module.save_network(network, folder, {})


def write_engine_record(folder):
    """The record of a stand-in for an engine, whose real bytes only TensorRT reads."""
    backend = released("models.wan.engines.library").Edition("tensorrt_rtx", "1.7", "sm89", "")
    network = SimpleNamespace(weights=SimpleNamespace(digest="0"), names=["stem"], input_shapes=len)
    cache = released("models.wan.engines.cache").EngineCache(str(folder), network, backend)
    folder.mkdir()
    cache.path("stem").write_bytes(b"engine")
    cache.vouch_for("stem")


def pack(folder):
    """The clip's videos are noise, which does not compress, so only a corner of them is kept."""
    with np.load(folder / "clip.npz") as clip:
        arrays = {
            name: one if name in ("format", "latents") else one[:, :8, :8] for name, one in clip.items()
        }
    np.savez(folder / "clip.npz", **arrays)
    with tarfile.open(Path(__file__).with_name("samples.tar.xz"), "w:xz") as archive:
        for path in sorted(path for pattern in KEPT for path in folder.glob(pattern)):
            archive.add(path, path.relative_to(folder))


def main(base):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_start(folder / "start")
        write_engine_record(folder / "engines")
        (folder / "base").symlink_to(base)  # a checkpoint's name depends on --base as it is typed
        (folder / "one").mkdir()
        (folder / "one/sample.npz").symlink_to(folder / "episodes/train-7-000000.npz")
        video = np.zeros((5, 240, 240, 3), np.uint8)
        np.savez(folder / "inputs.npz", first_frame=video[0], robot_xyz=video)
        for command in COMMANDS:
            subprocess.run([sys.executable, "-m", "kinema4d_ros", *command.split()], cwd=folder, check=True)
        pack(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
