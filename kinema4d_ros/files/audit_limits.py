"""The audit's limits, model by model, as `kinema4d calibrate-audit` measures them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kinema4d_ros.audit.measures import KINDS
from kinema4d_ros.errors import InputError
from kinema4d_ros.files.atomic import atomic_path
from kinema4d_ros.files.outputs import claim_file
from kinema4d_ros.files.text import blaming, read_documents, read_text

FORMAT = "kinema4d.limits/1"


def read_limits(path: Path) -> dict[str, dict[str, float]]:
    """Each model's limits, by their names in KINDS."""
    with blaming(path):
        fields = read_documents(path)[0]
        if fields["format"] != FORMAT:
            raise InputError(f"It has the format {fields['format']}, not {FORMAT}: upgrade.")
        models = {str(model): dict(limits) for model, limits in fields["models"].items()}
        for name, limit in (entry for limits in models.values() for entry in limits.items()):
            if name not in KINDS:
                raise InputError(f"There is no measure '{name}': use {', '.join(KINDS)}.")
            if isinstance(limit, bool) or not 0 < limit < 1e3:
                raise InputError(f"The limit on {name} must be a number above zero, not {limit}.")
        return models


def limits_for(model: str, path: str) -> dict[str, float]:
    """That model's; none if there is no `path`, or the file does not name the model."""
    return read_limits(Path(path).expanduser()).get(_key(model), {}) if path else {}


def require_limits_for(model: str, path: str) -> None:
    """Refuse a file that is given for the chosen model, and would be passed over."""
    if path and _key(model) not in (models := read_limits(Path(path).expanduser())):
        raise InputError(
            f"{path} has no limits for the model {model}, only for {', '.join(models) or 'none'}: "
            "run calibrate-audit with this model, or leave audit_limits out."
        )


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
        fields = editor.load(read_text(target))
    if _key(model) not in fields["models"]:
        fields["models"][_key(model)] = {}
    entry = fields["models"][_key(model)]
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


def _key(model: str) -> str:
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model != "compact" and folder.is_dir() else model
