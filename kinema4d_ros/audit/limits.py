"""Reads the audit's limits, model by model, as `kinema4d calibrate-audit` measured them."""

from pathlib import Path

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.text import errors_in_file, read_documents
from kinema4d_ros.prediction.measures import KINDS

FORMAT = "kinema4d.limits/1"


def read_limits(path: Path) -> dict[str, dict[str, float]]:
    """Return each model's limits, by their names in KINDS."""
    with errors_in_file(path):
        fields = read_documents(path)[0]
        if fields["format"] != FORMAT:
            raise InputError(f"It has the format {fields['format']}, not {FORMAT}: upgrade.")
        models = {str(model): dict(limits) for model, limits in fields["models"].items()}
        for name, limit in (entry for limits in models.values() for entry in limits.items()):
            if name not in KINDS:
                raise InputError(f"There is no measure '{name}': use {', '.join(KINDS)}.")
            if isinstance(limit, bool) or not 0 < float(limit) < 1e3:
                raise InputError(f"The limit on {name} must be a number above zero, not {limit}.")
        return {model: {name: float(limit) for name, limit in own.items()} for model, own in models.items()}


def limits_for(model: str, path: str) -> dict[str, float]:
    """Return that model's limits, which are empty if there is no `path` or the file lacks the model."""
    return read_limits(Path(path).expanduser()).get(model_key(model), {}) if path else {}


def require_limits_for(model: str, path: str) -> None:
    """Refuse a limits file that lacks the chosen model, and so would be ignored."""
    if path and model_key(model) not in (models := read_limits(Path(path).expanduser())):
        raise InputError(
            f"{path} has no limits for the model {model}, only for {', '.join(models) or 'none'}: "
            "run calibrate-audit with this model, or leave audit_limits out."
        )


def model_key(model: str) -> str:
    """Return the name under which the file keeps a model: a folder's is its full path."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model != "compact" and folder.is_dir() else model
