"""Defines attention processors for the stock blocks that take precomputed constants, and export well."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

CLIP_TOKENS = 257


def _split_heads(attention: Any, tokens: Tensor) -> Tensor:
    return tokens.unflatten(2, (attention.heads, -1)).transpose(1, 2)


def _project_out(attention: Any, heads: Tensor) -> Tensor:
    tokens: Tensor = attention.to_out[0](heads.transpose(1, 2).flatten(2))
    return tokens


class SelfAttention:
    """Attends as the stock processor does, but without writes to slices, which ONNX makes huge scatters."""

    def __call__(
        self, attention: Any, tokens: Tensor, _context: None, _mask: None, rotation: Tensor
    ) -> Tensor:
        """Attend with RoPE, whose cosines and sines are `rotation` [2, tokens, head size / 2]."""
        cos, sin = rotation[0], rotation[1]

        def rotated(values: Tensor) -> Tensor:
            x, y = _split_heads(attention, values).float().unflatten(-1, (-1, 2)).unbind(-1)
            return torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1).flatten(-2).type_as(values)

        query, key = attention.norm_q(attention.to_q(tokens)), attention.norm_k(attention.to_k(tokens))
        value = _split_heads(attention, attention.to_v(tokens))
        return _project_out(
            attention, functional.scaled_dot_product_attention(rotated(query), rotated(key), value)
        )


class CrossAttention:
    """Attends to the CLIP tokens and to the robot's, each with its own softmax."""

    def __call__(
        self, attention: Any, tokens: Tensor, context: Tensor, _mask: None, _rotation: None
    ) -> Tensor:
        """Attend to `context` [2, B, CLIP and robot tokens, width], this block's `keys_and_values`."""
        query = _split_heads(attention, attention.norm_q(attention.to_q(tokens)))
        parts = context[:, :, :CLIP_TOKENS], context[:, :, CLIP_TOKENS:]
        image, robot = (
            _attend(query, _split_heads(attention, part[0]), _split_heads(attention, part[1]))
            for part in parts
        )
        return _project_out(attention, image + robot)


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if torch.compiler.is_exporting():  # TensorRT-RTX crashes on two Attention nodes that share a query
        return (query @ (key * query.shape[-1] ** -0.5).transpose(2, 3)).softmax(dim=-1) @ value
    return functional.scaled_dot_product_attention(query, key, value)


def keys_and_values(attention: Any, image: Tensor, robot: Tensor) -> Tensor:
    """Return one block's cross-attention keys and values, [2, B, tokens, width]."""
    keys = attention.norm_added_k(attention.add_k_proj(image)), attention.norm_k(attention.to_k(robot))
    values = attention.add_v_proj(image), attention.to_v(robot)
    return torch.stack([torch.cat(keys, dim=1), torch.cat(values, dim=1)])
