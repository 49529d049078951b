"""Cuts the transformer into subgraphs that take and return plain tensors, so that any runtime can run one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kinema4d_ros.models.kinema4d.attention import CrossAttention, SelfAttention, keys_and_values

BLOCKS_PER_SUBGRAPH = 3  # TensorRT's builder needs about three times a subgraph's weights
_CONTEXT_LAYERS = ("to_k", "to_v", "norm_k", "add_k_proj", "add_v_proj", "norm_added_k")


class Context(nn.Module):
    """Computes every block's cross-attention keys and values [blocks, 2, B, tokens, width], once a clip."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.image_embedder = transformer.condition_embedder.image_embedder
        self.layers = nn.ModuleList(
            nn.ModuleDict({name: getattr(block.attn2, name) for name in _CONTEXT_LAYERS})
            for block in transformer.blocks
        )

    def forward(self, clip: Tensor, robot: Tensor) -> Tensor:
        """Return the keys and values of CLIP's hidden state and of the robot's tokens."""
        image = self.image_embedder(clip)
        return torch.stack([keys_and_values(layer, image, robot) for layer in self.layers])


class Stem(nn.Module):
    """Turns the input channels and the timestep into the tokens, the blocks' modulation, and the head's."""

    inputs, outputs = ("channels", "timestep"), ("tokens", "modulation", "time")
    domains: Tensor

    def __init__(self, transformer: Any, domains: Tensor) -> None:
        super().__init__()
        embedder = transformer.condition_embedder
        self.patches, self.frequencies = transformer.patch_embedding, embedder.timesteps_proj
        self.time_embedder, self.time_proj = embedder.time_embedder, embedder.time_proj
        self.register_buffer("domains", domains.detach().clone())

    def forward(self, channels: Tensor, timestep: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Embed `channels` [B, 36, time, row, column] and `timestep` [B], which goes from 1000 to 0."""
        tokens = self.patches(channels).movedim(1, -1).unflatten(3, (2, -1))
        tokens = (tokens + self.domains[:, None].type_as(tokens)).flatten(1, 4)
        time = self.time_embedder(self.frequencies(timestep)).type_as(tokens)
        return tokens, self.time_proj(nn.functional.silu(time)).unflatten(1, (6, -1)), time


class Blocks(nn.Module):
    """Runs consecutive stock blocks, less the layers that `Context` has."""

    inputs, outputs = ("tokens", "modulation", "rotation", "context"), ("next_tokens",)

    def __init__(self, blocks: nn.ModuleList) -> None:
        super().__init__()
        self.blocks = blocks
        for block in blocks:
            attention: Any = block.attn2
            block.get_submodule("attn1").set_processor(SelfAttention())  # type: ignore[operator]
            attention.set_processor(CrossAttention())
            for name in _CONTEXT_LAYERS:
                delattr(attention, name)

    def forward(self, tokens: Tensor, modulation: Tensor, rotation: Tensor, context: Tensor) -> Tensor:
        """Return the next tokens. `context` has a row for each of these blocks."""
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, context[index], modulation, rotation)
        return tokens


class Head(nn.Module):
    """Turns the tokens into each patch's velocity."""

    inputs, outputs = ("tokens", "time"), ("patches",)

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.norm, self.proj_out = transformer.norm_out, transformer.proj_out
        self.scale_shift_table = transformer.scale_shift_table

    def forward(self, tokens: Tensor, time: Tensor) -> Tensor:
        """Return the patches [B, tokens, 4 * channels]."""
        shift, scale = (self.scale_shift_table + time[:, None]).chunk(2, dim=1)
        patches: Tensor = self.proj_out((self.norm(tokens.float()) * (1 + scale) + shift).type_as(tokens))
        return patches


def from_patches(patches: Tensor, canvas_shape: Sequence[int]) -> Tensor:
    """Unpatchify the head's output into an fp32 canvas [B, 16, time, row, column]."""
    batch, _, frames, rows, columns = canvas_shape
    cells = patches.reshape(batch, frames, rows // 2, columns // 2, 2, 2, -1)
    return cells.permute(0, 6, 1, 2, 4, 3, 5).reshape(batch, -1, frames, rows, columns).float()


def cut(transformer: Any, domains: Tensor) -> dict[str, nn.Module]:
    """Take `transformer` apart into `context`, then the subgraphs in the order in which a pass runs them."""
    subgraphs: dict[str, nn.Module] = {"context": Context(transformer), "stem": Stem(transformer, domains)}
    for first in range(0, len(transformer.blocks), BLOCKS_PER_SUBGRAPH):
        subgraphs[f"blocks{first:02d}"] = Blocks(transformer.blocks[first : first + BLOCKS_PER_SUBGRAPH])
    return subgraphs | {"head": Head(transformer)}


def rotation(transformer: Any, latent_shape: tuple[int, ...]) -> Tensor:
    """Return RoPE's cosines and sines [2, tokens, head size / 2]. The canvas's halves share positions."""
    frames, rows, columns = latent_shape
    one_half = torch.stack(transformer.rope(torch.empty(1, 0, frames, rows, columns)))[..., 0::2]
    return one_half.reshape(2, frames * rows // 2, columns // 2, -1).tile(2, 1).flatten(1, 2).float()
