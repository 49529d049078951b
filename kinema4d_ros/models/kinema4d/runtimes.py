"""Chooses what runs the denoiser: TensorRT's engines, or torch."""

import logging

import torch

from kinema4d_ros.core.errors import Kinema4DError, SetupError
from kinema4d_ros.core.parallel import with_progress
from kinema4d_ros.models.kinema4d.denoiser import Denoiser, Network
from kinema4d_ros.models.kinema4d.engines.checking import checked_denoiser
from kinema4d_ros.models.options import VideoOptions


def choose_denoiser(network: Network, device: torch.device, options: VideoOptions) -> tuple[str, Denoiser]:
    """Return the runtime's name, and the denoiser. Only `auto` may fall back on torch, and it says why."""
    if options.runtime != "torch":
        try:
            if options.offload:
                raise SetupError("Engines cannot be offloaded.")
            return "tensorrt", checked_denoiser(
                network, device, options.engines, may_build=options.runtime == "tensorrt"
            )
        except (Kinema4DError, torch.OutOfMemoryError) as error:
            if options.runtime == "tensorrt":
                raise
            logging.getLogger(__name__).warning("Using torch, not TensorRT. %s", str(error))
        torch.cuda.empty_cache()
    return "torch", torch_denoiser(network, device, options.offload)


def torch_denoiser(network: Network, device: torch.device, offload: bool) -> Denoiser:
    """Load the subgraphs in torch. On CUDA the blocks are compiled; being alike, they compile once."""
    names = with_progress(network.names, "Loading", len(network.names))
    subgraphs = {name: network.load(name, device, offload) for name in names}
    if device.type == "cuda" and not offload:
        for name in network.names[1:-1]:
            for block in subgraphs[name].get_submodule("blocks").children():
                block.compile(dynamic=False)
    return Denoiser(subgraphs, network.rotation.to(device))
