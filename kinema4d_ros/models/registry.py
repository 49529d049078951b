"""Chooses a world model by name or folder."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from kinema4d_ros.core.errors import InputError, require_extra
from kinema4d_ros.models.options import VideoOptions
from kinema4d_ros.prediction.world_model import WorldModel

if TYPE_CHECKING:
    from kinema4d_ros.models.kinema4d.generator import Generator

_RELEASED = {
    "kinema4d": "Minoday/Kinema4D/kinema4d_pmcond_ckpt",
    "kinema4d-rgb": "Minoday/Kinema4D/kinema4d_ckpt",
}


def is_compact(name: str) -> bool:
    """Whether `name` is the shipped model, or a folder written by `kinema4d train`."""
    return name == "compact" or (Path(name).expanduser() / "compact.safetensors").exists()


def load_model(name: str = "compact", samples: int = 8, options: VideoOptions | None = None) -> WorldModel:
    """The model of that name.

    `compact`, or a folder from `kinema4d train`, draws `samples` outcomes. `kinema4d`, `kinema4d-rgb`,
    or the folder or hub name of a Kinema4D checkpoint, draws one, and takes the `options`.
    """
    if samples < 1:
        raise InputError(f"The model needs at least one sample, not {samples}.")
    if is_compact(name):
        from kinema4d_ros.models.compact.model import CompactModel, folder_of  # torch is slow to load

        return CompactModel(folder_of(name), samples)
    options = options or VideoOptions()
    generator = load_generator(name, options)
    from kinema4d_ros.models.kinema4d.model import VideoModel

    return VideoModel(name, generator, options.clamp_to_workspace)


def compact_beside(model: WorldModel) -> WorldModel:
    """The model itself if it is a compact one, and otherwise the shipped compact model."""
    from kinema4d_ros.models.compact.model import CompactModel

    return model if isinstance(model, CompactModel) else _shipped_model()


@cache
def _shipped_model() -> WorldModel:
    return load_model()


def load_generator(name: str, options: VideoOptions) -> "Generator":
    """The Kinema4D model alone."""
    checkpoint = checkpoint_of(name)
    from kinema4d_ros.models.kinema4d.generator import Generator

    return Generator(checkpoint, options)


def checkpoint_of(name: str) -> str:
    """The local folder of a Kinema4D checkpoint, downloaded if need be. Its base model is not touched."""
    if is_compact(name):
        raise InputError(f"This needs a Kinema4D checkpoint, and {name} is a compact model.")
    if name not in _RELEASED and "/" not in name and not Path(name).is_dir():
        names = ", ".join(["compact", *_RELEASED])
        raise InputError(f"There is no model '{name}': use {names}, a model's folder, or a hub name.")
    require_extra("wan", "diffusers", "transformers", "accelerate")
    from kinema4d_ros.models.kinema4d.sources import find_checkpoint

    return str(find_checkpoint(_RELEASED.get(name, name)))
