"""The audit's limits, model by model, as `kinema4d calibrate-audit` measures them."""

from collections.abc import Mapping
from pathlib import Path

from kinema4d_ros.audit.measures import KINDS
from kinema4d_ros.errors import InputError
from kinema4d_ros.files.text import blaming, read_documents, write_document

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


def write_limits(path: Path, model: str, limits: Mapping[str, float]) -> None:
    """Set one model's limits, and keep the others'."""
    models = read_limits(path) if path.exists() else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_document(path, {"format": FORMAT, "models": models | {_key(model): dict(limits)}})


def _key(model: str) -> str:
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model != "compact" and folder.is_dir() else model
