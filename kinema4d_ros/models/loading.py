"""Chooses a world model by name or folder."""

from pathlib import Path

from kinema4d_ros.errors import InputError
from kinema4d_ros.models.protocol import WorldModel


def load_model(name: str = "compact", samples: int = 8) -> WorldModel:
    """`compact` is the shipped model; a folder is one written by `kinema4d train`."""
    if name != "compact" and not Path(name).is_dir():
        raise InputError(f"There is no model '{name}': use compact, or a folder from `kinema4d train`.")
    if samples < 1:
        raise InputError(f"The model needs at least one sample, not {samples}.")
    from kinema4d_ros.models.compact.model import SHIPPED, CompactModel  # torch is slow to load

    return CompactModel(SHIPPED if name == "compact" else Path(name), samples)
