"""Writes the audit's limits, model by model, as `kinema4d calibrate-audit` measures them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kinema4d_ros.audit.limits import FORMAT, model_key, read_limits
from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.text import read_bytes, read_documents
from kinema4d_ros.formats.outputs import claim_file


def claim_limits(path: Path) -> Path:
    """Refuse, unless `path` is free or a sound file of limits. Returns where to write."""
    target = claim_file(path, "calibrate-audit", _holds_limits)
    if target.exists():
        read_limits(path)
    return target


def write_limits(path: Path, model: str, limits: Mapping[str, float]) -> None:
    """Set one model's limits. Users edit the file, so the rest of it is kept, with its comments."""
    target, editor = claim_limits(path), YAML()
    fields: dict[str, Any] = {"format": FORMAT, "models": {}}
    if target.exists():
        fields = editor.load(read_bytes(target))
    if model_key(model) not in fields["models"]:
        fields["models"][model_key(model)] = {}
    entry = fields["models"][model_key(model)]
    for name in set(entry) - set(limits):
        del entry[name]
    entry.update({name: float(limit) for name, limit in limits.items()})
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(target) as scratch:
        editor.dump(fields, scratch)


def _holds_limits(path: Path) -> bool:
    try:
        return [document.get("format") for document in read_documents(path)] == [FORMAT]
    except InputError:
        return False
