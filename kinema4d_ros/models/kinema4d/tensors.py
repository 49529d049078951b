"""Reads safetensors files, and checks their tensors' names and shapes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from kinema4d_ros.core.errors import InputError

Shapes = Mapping[str, Sequence[int]]


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Open a safetensors file, from which tensors are read one at a time."""
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read {path} ({error}): download or copy it again.") from error


def read_shapes(path: Path) -> dict[str, list[int]]:
    """Return the tensors' shapes, from the file's header alone."""
    with opened(path) as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read all the tensors of a small file. Each must be finite."""
    with opened(path) as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if bad := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
        raise InputError(f"{bad[0]} in {path} holds NaN or infinity: download or train it again.")
    return tensors


def require_shapes(where: Path, found: Shapes, expected: Shapes) -> None:
    """Raise an error that names what is missing, unknown or of another shape."""
    faults = [f"{name} is missing" for name in expected if name not in found]
    faults += [f"{name} is unknown" for name in found if name not in expected]
    faults += [
        f"{name} is {list(found[name])}, not {list(shape)}"
        for name, shape in expected.items()
        if name in found and list(found[name]) != list(shape)
    ]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(
            f"{where} does not fit the base model: {'; '.join(faults[:3])}{more}. Check both names."
        )
