"""Builds the largest piece at the 14B model's width and 35,100 tokens, and gives the peak host memory."""

import argparse
import json
import tempfile
import threading
import time

import psutil
import torch
from random_weights import RandomWeights

from kinema4d_ros.models.kinema4d.denoiser import Network
from kinema4d_ros.models.kinema4d.engines.backends import find_backend
from kinema4d_ros.models.kinema4d.engines.building import build_engine
from kinema4d_ros.models.kinema4d.engines.cache import EngineCache
from kinema4d_ros.models.kinema4d.subgraphs import BLOCKS_PER_SUBGRAPH


def main() -> None:
    """Print the figures as JSON. The peak is of this process and the builder's together."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heads", type=int, default=40)
    parser.add_argument("--blocks", type=int, default=BLOCKS_PER_SUBGRAPH)
    parser.add_argument("--target", default="sm89")
    given = parser.parse_args()
    network = Network(RandomWeights(given.heads, given.blocks, (13, 4, 6)), torch.bfloat16)
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            try:
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in family))
            except psutil.NoSuchProcess:
                continue

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        cache, began = (
            EngineCache(folder, network, find_backend(given.target, torch.device("cpu"))),
            time.monotonic(),
        )
        build_engine(cache, "blocks00")
        done.set()
        figures = {
            "tokens": network.rotation.shape[1],
            "seconds": round(time.monotonic() - began),
            "engine_gb": round(cache.path("blocks00").stat().st_size / 1e9, 3),
            "peak_memory_gb": round(peak[0] / 1e9, 2),
        }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
