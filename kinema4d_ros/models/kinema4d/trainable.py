"""Builds the Kinema4D network as one module, with its LoRA unmerged, so that it can be trained."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from diffusers import WanTransformer3DModel
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.models.kinema4d.adapter import Adapter, load_adapter
from kinema4d_ros.models.kinema4d.attention import CLIP_TOKENS, CrossAttention, SelfAttention, keys_and_values
from kinema4d_ros.models.kinema4d.codec import load_pretrained
from kinema4d_ros.models.kinema4d.sources import ADDED, LORA
from kinema4d_ros.models.kinema4d.subgraphs import Head, Stem, from_patches, rotation
from kinema4d_ros.models.kinema4d.tensors import read_tensors, require_shapes
from kinema4d_ros.models.kinema4d.weights import ADAPTED, LORA_SCALE, read_config

RANK = 64


class _SelfContainedCrossAttention(CrossAttention):
    """Makes its own keys and values, so that a block holds all that it needs, and can be sharded."""

    def __call__(
        self, attention: Any, tokens: Tensor, context: Tensor, _mask: None, _rotation: None
    ) -> Tensor:
        keys_values = keys_and_values(attention, context[:, :CLIP_TOKENS], context[:, CLIP_TOKENS:])
        return super().__call__(attention, tokens, keys_values, None, None)


class TrainableNetwork(nn.Module):
    """Trains only the LoRA and the `adapter`, which stay in fp32 whatever the base's `dtype`."""

    rotation: Tensor

    def __init__(self, base: Path, adapter: Adapter, rank: int, dtype: torch.dtype) -> None:
        super().__init__()
        transformer = load_pretrained(WanTransformer3DModel, base / "transformer", torch_dtype=dtype)
        self.register_buffer("rotation", rotation(transformer, adapter.latent_shape), persistent=False)
        self.stem = Stem(transformer, torch.zeros_like(adapter.learnable_domain_embeddings))
        self.image_embedder, self.head = transformer.condition_embedder.image_embedder, Head(transformer)
        lora = LoraConfig(r=rank, lora_alpha=LORA_SCALE * rank, target_modules=list(ADAPTED))
        self.blocks = inject_adapter_in_model(lora, transformer).blocks
        for block in self.blocks:
            block.attn1.set_processor(SelfAttention())
            block.attn2.set_processor(_SelfContainedCrossAttention())
        self.adapter, self._dtype = adapter.requires_grad_(True), dtype
        for parameter in self.parameters():
            parameter.data = parameter.data.float() if parameter.requires_grad else parameter.data
        self.checkpointing = True

    def forward(
        self, noisy: Tensor, timestep: Tensor, first: Tensor, mask: Tensor, robot: Tensor, clip: Tensor
    ) -> Tensor:
        """Return the velocity at the `noisy` canvas, for conditions as `Encoded` has them."""
        with torch.autocast(noisy.device.type, self._dtype, enabled=self._dtype != torch.float32):
            channels = torch.cat([noisy, self.adapter.channels(first, mask, robot, 1)], dim=1)
            tokens, modulation, time = self.stem(channels.to(self._dtype), timestep)
            by_half = tokens.unflatten(1, (-1, 2, noisy.shape[-1] // 4))
            domains = self.adapter.learnable_domain_embeddings[:, None].type_as(tokens)
            tokens = (by_half + domains).flatten(1, 3)
            embeddings = self.image_embedder(clip.to(self._dtype)), self.adapter.tokens(mask, robot)
            context = torch.cat([part.type_as(tokens) for part in embeddings], dim=1)
            for block in self.blocks:
                arguments = tokens, context, modulation, self.rotation
                tokens = (
                    checkpoint(block, *arguments, use_reentrant=False)
                    if self.checkpointing
                    else block(*arguments)
                )
            return from_patches(self.head(tokens, time), noisy.shape)


def from_base(
    base: Path, clip_shape: tuple[int, ...], sees_rgb: bool, dtype: torch.dtype
) -> TrainableNetwork:
    """Return a new network that ignores the robot until it is trained."""
    config, (frames, rows, columns) = read_config(base), clip_shape
    head_width = config["attention_head_dim"]
    adapter = Adapter(
        config["num_attention_heads"] * head_width,
        head_width,
        ((frames + 3) // 4, rows // 120, columns // 120),
        sees_rgb,
    )
    for parameter in (*adapter.arm_cond_proj.parameters(), *adapter.arm_patch_proj.parameters()):
        nn.init.zeros_(parameter)
    return TrainableNetwork(base, adapter, RANK, dtype)


def from_checkpoint(base: Path, folder: Path, dtype: torch.dtype) -> TrainableNetwork:
    """Return a network with the weights of a released checkpoint, or of one that `save_checkpoint` wrote."""
    lora, adapter = read_tensors(folder / LORA), load_adapter(folder / ADDED, read_config(base))
    rank = next((len(tensor) for name, tensor in lora.items() if "lora_A" in name), RANK)
    network = TrainableNetwork(base, adapter, rank, dtype)
    parameters = {
        _released_name(name): parameter for name, parameter in network.named_parameters() if "lora_" in name
    }
    found = {name: tensor.shape for name, tensor in lora.items()}
    expected = {name: parameter.shape for name, parameter in parameters.items()}
    require_shapes(folder / LORA, found, expected)
    for name, parameter in parameters.items():
        parameter.data.copy_(lora[name])
    return network


def save_checkpoint(weights: Mapping[str, Tensor], folder: Path) -> None:
    """Write a TrainableNetwork's trained parameters, in the two files of the released layout."""
    added = {
        name.removeprefix("adapter."): tensor
        for name, tensor in weights.items()
        if name.startswith("adapter.")
    }
    lora = {_released_name(name): tensor for name, tensor in weights.items() if "lora_" in name}
    with atomic_path(folder / ADDED) as first, atomic_path(folder / LORA) as second:
        save_file(added, first)
        save_file(lora, second)


def _released_name(name: str) -> str:
    return f"transformer.{name.replace('.default.', '.')}"
