"""Defines the weights that Kinema4D adds to Wan, which turn the robot's latents into channels and tokens."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.models.kinema4d.tensors import read_tensors, require_shapes

CHANNELS, MASK_CHANNELS = 16, 4
_PATCH_CELLS = 15  # latent cells across a robot token


class Adapter(nn.Module):
    """Conditions Wan on the robot.

    Its attributes are named as in the released file. Latents are [B, channel, time, row, column]. `grid` is
    the robot tokens' (time, rows, columns) for one half of the canvas, and fixes the clip's size. Variant A
    sees the robot's colour (`sees_rgb`) as well as its points; variant B only its points.
    """

    def __init__(self, width: int, token_width: int, grid: tuple[int, ...], sees_rgb: bool) -> None:
        super().__init__()
        self.sees_rgb, patch = sees_rgb, (1, _PATCH_CELLS, _PATCH_CELLS)
        self.latent_shape = (grid[0], grid[1] * _PATCH_CELLS, grid[2] * _PATCH_CELLS)
        self.learnable_domain_embeddings = nn.Parameter(torch.zeros(2, width))
        self.arm_cond_proj = nn.Linear(CHANNELS, CHANNELS)
        self.patch_embedding_arm = nn.Conv3d(MASK_CHANNELS + CHANNELS, token_width, patch, patch)
        self.arm_ln = nn.LayerNorm(token_width)
        self.arm_pos_emb = nn.Parameter(torch.zeros(1, token_width, *grid))
        if sees_rgb:
            self.arm_domain_emb = nn.Parameter(torch.zeros(2, token_width))
        self.arm_patch_proj = nn.Linear(token_width, width)

    @property
    def clip_shape(self) -> tuple[int, int, int]:
        """Return the frames, rows and columns of one modality's video."""
        frames, rows, columns = self.latent_shape
        return 4 * frames - 3, 8 * rows, 8 * columns

    @property
    def token_count(self) -> int:
        """Return the number of robot tokens."""
        return self.arm_pos_emb[0, 0].numel() * (1 + self.sees_rgb)

    def tokens(self, mask: Tensor, robot: Tensor) -> Tensor:
        """Embed one half's mask and the robot's latents (A: RGB beside XYZ) as [B, tokens, width]."""
        halves = 1 + self.sees_rgb
        cells = self.patch_embedding_arm(torch.cat([mask.tile(halves), robot], dim=1))
        position_embedding = self.arm_pos_emb.tile(halves).movedim(1, -1)
        if self.sees_rgb:
            position_embedding = position_embedding + self.arm_domain_emb.repeat_interleave(
                self.arm_pos_emb.shape[-1], dim=0
            )
        tokens: Tensor = self.arm_patch_proj(
            functional.gelu(self.arm_ln(cells.movedim(1, -1))) + position_embedding
        )
        return tokens.flatten(1, 3)

    def channels(self, first: Tensor, mask: Tensor, robot: Tensor, strength: float) -> Tensor:
        """Return the 20 constant input channels, with `strength` times the robot added to `first`.

        `first` is the latent of the first frame.
        """
        added = strength * self.arm_cond_proj(robot.movedim(1, -1)).movedim(-1, 1)
        left, right = mask.clone(), mask.clone()
        if self.sees_rgb:
            added[:, :, 0], right[:, :, 0] = 0, 0.5
        else:
            added = torch.cat([torch.zeros_like(added), added], dim=-1)
            left.zero_()
        left[:, :, 0] = 1
        return torch.cat([torch.cat([left, right], dim=-1), first + added], dim=1)


def load_adapter(path: Path, config: Mapping[str, Any]) -> Adapter:
    """Load `added_weights.safetensors`, which determines the variant, for a transformer with `config`."""
    tensors = {name: tensor for name, tensor in read_tensors(path).items() if "action_encoder" not in name}
    grid = tuple(tensors["arm_pos_emb"].shape[2:]) if "arm_pos_emb" in tensors else ()
    if len(grid) != 3 or grid[1] % 2 or grid[2] % 2:
        raise InputError(f"{path} has no arm_pos_emb of even rows and columns: give a Kinema4D checkpoint.")
    head_width = config["attention_head_dim"]
    adapter = Adapter(
        config["num_attention_heads"] * head_width, head_width, grid, "arm_domain_emb" in tensors
    )
    found = {name: tensor.shape for name, tensor in tensors.items()}
    expected = {name: tensor.shape for name, tensor in adapter.state_dict().items()}
    require_shapes(path, found, expected)
    adapter.load_state_dict(tensors)
    return adapter.eval().requires_grad_(False)
