"""Reads text and YAML files, with errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from kinema4d_ros.errors import InputError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_bytes(path: Path) -> bytes:
    """The file's content."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """The file's UTF-8 text, without a byte-order mark."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from error


def read_documents(path: Path) -> list[dict[str, Any]]:
    """The mappings in a YAML or JSON file: at least one. Empty documents are dropped."""
    try:
        documents = [item for item in yaml.load_all(read_bytes(path), _LOADER) if item is not None]
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML or JSON: {' '.join(str(error).split())}") from error
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise InputError(f"{path} must hold `name: value` fields.")
    return documents


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn what goes wrong while interpreting a file into one error that names it."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} lacks the field {error}: add it.") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path} holds a value of the wrong kind or size: {error}.") from error
