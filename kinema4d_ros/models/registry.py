"""The registry of world models: it says how each family is named, how it loads, and how slow it is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from kinema4d_ros.core.errors import InputError, require_extra
from kinema4d_ros.core.plugins import is_plugin_name
from kinema4d_ros.models.options import VideoOptions
from kinema4d_ros.models.user_model import UserModel
from kinema4d_ros.prediction.world_model import WorldModel

if TYPE_CHECKING:
    from kinema4d_ros.models.kinema4d.generator import Generator

_RELEASED = {
    "kinema4d": "Minoday/Kinema4D/kinema4d_pmcond_ckpt",
    "kinema4d-rgb": "Minoday/Kinema4D/kinema4d_ckpt",
}


@dataclass(frozen=True)
class ModelFamily:
    """Describes one kind of world model.

    `load` takes a name, the number of samples and the options. A slow model takes minutes and much
    memory: it gives way to a newer plan, and is loaded only once it is asked, after `locate` has refused
    a wrong name.
    """

    matches: Callable[[str], bool]
    load: Callable[[str, int, VideoOptions], WorldModel]
    is_slow: bool = False
    locate: Callable[[str], object] = str

    @property
    def deadline(self) -> float:
        """The time (s) that a node allows for a verdict, by default."""
        return 3600.0 if self.is_slow else 120.0


def load_model(name: str = "compact", samples: int = 8, options: VideoOptions | None = None) -> WorldModel:
    """Load the model of that name.

    `compact`, or a folder from `kinema4d train`, draws `samples` outcomes. `kinema4d`, `kinema4d-rgb`,
    or the folder or hub name of a Kinema4D checkpoint, draws one, and takes the `options`.
    `package.module:name` is a model of your own, or a class or function that makes one without arguments.
    """
    if samples < 1:
        raise InputError(f"The model needs at least one sample, not {samples}.")
    return family_of(name).load(name, samples, options or VideoOptions())


def family_of(name: str) -> ModelFamily:
    """Return the first of the FAMILIES that takes this name."""
    return next(family for family in FAMILIES if family.matches(name))


def is_compact(name: str) -> bool:
    """Return whether `name` is the shipped model, or a folder written by `kinema4d train`."""
    return name == "compact" or (Path(name).expanduser() / "compact.safetensors").exists()


def is_user_model(name: str) -> bool:
    """Return whether `name` names code, and not a folder that happens to have a colon."""
    return is_plugin_name(name) and not Path(name).expanduser().is_dir()


def compact_beside(model: WorldModel) -> WorldModel:
    """Return the model itself if it is a compact one, and otherwise the shipped compact model."""
    from kinema4d_ros.models.compact.model import CompactModel

    return model if isinstance(model, CompactModel) else _shipped_model()


def load_generator(name: str, options: VideoOptions) -> "Generator":
    """Load the Kinema4D network alone."""
    checkpoint = checkpoint_of(name)
    from kinema4d_ros.models.kinema4d.generator import Generator

    return Generator(checkpoint, options)


def checkpoint_of(name: str) -> str:
    """Return the folder of a Kinema4D checkpoint, downloaded if need be. Its base model is not touched."""
    if family_of(name) is not KINEMA4D:
        kind = "a compact model" if is_compact(name) else "a model of your own"
        raise InputError(f"This needs a Kinema4D checkpoint, and {name} is {kind}.")
    if name not in _RELEASED and "/" not in name and not Path(name).is_dir():
        names = ", ".join(["compact", *_RELEASED])
        raise InputError(
            f"There is no model '{name}': use {names}, a model's folder, a hub name, or package.module:name."
        )
    require_extra("wan", "diffusers", "transformers", "accelerate")
    from kinema4d_ros.models.kinema4d.sources import find_checkpoint

    return str(find_checkpoint(_RELEASED.get(name, name)))


@cache
def _shipped_model() -> WorldModel:
    return load_model()


def _load_compact(name: str, samples: int, options: VideoOptions) -> WorldModel:
    from kinema4d_ros.models.compact.model import CompactModel, folder_of  # torch is slow to load

    return CompactModel(folder_of(name), samples)


def _load_kinema4d(name: str, samples: int, options: VideoOptions) -> WorldModel:
    generator = load_generator(name, options)
    from kinema4d_ros.models.kinema4d.model import VideoModel

    return VideoModel(name, generator, options.clamp_to_workspace)


COMPACT = ModelFamily(is_compact, _load_compact)
USER = ModelFamily(is_user_model, lambda name, samples, options: UserModel(name))
KINEMA4D = ModelFamily(lambda name: True, _load_kinema4d, is_slow=True, locate=checkpoint_of)
FAMILIES = (COMPACT, USER, KINEMA4D)
