"""Defines the user's options for the Kinema4D model. Importing this loads no heavy library."""

import math
from dataclasses import dataclass

from kinema4d_ros.core.errors import InputError

PRESETS = {"reference": (50, 5.0), "fast": (8, 1.0), "distilled": (4, 1.0)}
"""Each preset gives the steps and the guidance. A guidance other than 1 takes two passes a step."""

VIDEO_HELP = {
    "base": "Wan's folder or hub name; by default `base` beside the checkpoint, or else the hub's.",
    "preset": "reference (the authors' sampling), fast (8 passes, not 100), or distilled (4, with a LoRA).",
    "steps": "Overrides the preset's steps, unless 0.",
    "guidance": "Overrides the preset's guidance, unless 0. 1 takes one pass a step.",
    "lora": "A further LoRA to merge: a file, or owner/repo/file.",
    "dtype": "float32 or bfloat16; auto is bfloat16 for a GPU.",
    "device": "cpu, cuda or cuda:N; auto is a GPU if there is one.",
    "offload": "Keep the weights in host memory, and move each block to the GPU as it runs.",
    "tiling": "Run the VAE in tiles, which needs less memory.",
    "runtime": "torch or tensorrt; auto takes engines that are built and agree with torch.",
    "engines": "The folder from `kinema4d engine build`; by default the user's cache.",
    "clamp_to_workspace": "Spend the pointmaps' 256 levels on the workspace, not on the whole room.",
}


@dataclass(frozen=True)
class VideoOptions:
    """Holds the options that VIDEO_HELP describes. The compact model ignores them."""

    base: str = ""
    preset: str = "reference"
    steps: int = 0
    guidance: float = 0.0
    lora: str = ""
    dtype: str = "auto"
    device: str = "auto"
    offload: bool = False
    tiling: bool = False
    runtime: str = "auto"
    engines: str = ""
    clamp_to_workspace: bool = False

    def __post_init__(self) -> None:
        for name, choices in (
            ("preset", tuple(PRESETS)),
            ("dtype", ("auto", "float32", "bfloat16")),
            ("runtime", ("auto", "torch", "tensorrt")),
        ):
            if (given := getattr(self, name)) not in choices:
                raise InputError(f"The {name} '{given}' is not one of: {', '.join(choices)}.")
        if not (0 <= self.steps <= 1000 and 0 <= self.guidance < math.inf):
            raise InputError("steps must be from 1 to 1000 and guidance above zero; 0 takes the preset's.")
        if self.preset == "distilled" and not self.lora:
            raise InputError(
                "The preset distilled needs a 4-step LoRA: give it as lora, or use the preset fast."
            )
        if self.offload and self.runtime == "tensorrt":
            raise InputError("TensorRT engines cannot be offloaded: drop offload, or use the runtime torch.")

    @property
    def sampling(self) -> tuple[int, float]:
        """The steps and the guidance to use."""
        steps, guidance = PRESETS[self.preset]
        return self.steps or steps, self.guidance or guidance
