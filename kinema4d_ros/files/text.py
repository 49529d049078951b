"""Reads text and YAML files, with errors that name the file."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from kinema4d_ros import bounds
from kinema4d_ros.errors import InputError
from kinema4d_ros.files.atomic import write_text


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Also reads 1e-3 as a number, as JSON and YAML 1.2 do, and refuses a key that comes twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        names = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"'{twice[0]}' is given twice after line {node.start_mark.line + 1}: keep one.")
        return super().construct_mapping(node, deep)


_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)


def read_bytes(path: Path, most: int = 2**31) -> bytes:
    """The file's content, if it has at `most` that many bytes."""
    try:
        bounds.require_at_most(
            path.stat().st_size, most, f"{path} has {{}} bytes", "check that it is the right file"
        )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """The file's UTF-8 text, or UTF-16 as PowerShell writes it, without a byte-order mark."""
    content = read_bytes(path, bounds.XML_BYTES)
    try:
        return content.decode("utf-16" if content[:2] in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from error


def read_documents(path: Path) -> list[dict[str, Any]]:
    """The mappings in a YAML or JSON file: at least one. Empty documents are dropped."""
    content = read_bytes(path, bounds.YAML_BYTES)
    try:
        _require_shallow(path, content)
        documents = [item for item in yaml.load_all(content, _Loader) if item is not None]
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not valid YAML or JSON: {' '.join(str(error).split())}") from error
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise InputError(f"{path} must hold `name: value` fields.")
    return documents


def write_document(path: Path, fields: dict[str, Any]) -> None:
    """Write plain values as YAML, atomically and without losing a digit."""
    write_text(path, yaml.dump(fields, Dumper=_Dumper, default_flow_style=None, sort_keys=False, width=200))


def _require_shallow(path: Path, content: bytes) -> None:
    """Count the parser's events, which costs neither stack nor what the aliases expand to."""
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    values = repeats = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = bounds.YAML_REPEATS + 1  # until it ends, an alias to it is a loop
            bounds.require_at_most(
                len(opened), bounds.YAML_DEPTH, f"{path} nests {{}} deep or more", "flatten it"
            )
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            values, repeats = values + sizes.get(event.anchor, 1), repeats + sizes.get(event.anchor, 1)
            what = f"The aliases in {path} repeat {{}} values or more"
            bounds.require_at_most(repeats, bounds.YAML_REPEATS, what, "write the values out")
        values += 1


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
    except (TypeError, ValueError, OverflowError, AttributeError, IndexError) as error:
        raise InputError(f"{path} holds a value of the wrong kind or size: {error}.") from error
