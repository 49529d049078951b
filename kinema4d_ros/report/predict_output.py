"""Identifies the files of a folder that are a result of `kinema4d predict`.

It loads nothing heavy, so that an earlier `safe` is gone before a user can interrupt the run.
"""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path

from kinema4d_ros.formats.outputs import VERDICT_FILES, Output

_FILES = ("checked_plan.yaml", "prediction.npz", "preview.mp4", *VERDICT_FILES)
_BAG_FILES = ("prediction_bag/metadata.yaml", "prediction_bag/prediction_bag.mcap")


def predict_output(folder: Path, inputs: Iterable[Path]) -> Output:
    """Return the output of a run that reads the files and bags in `inputs`.

    A verdict never counts as an input, so an earlier one is always removed.
    """
    files = []
    for path in inputs:
        if path.name in VERDICT_FILES:
            continue
        files.append(path)
        files.extend(path / Path(name).name for name in _BAG_FILES)
    return Output(folder, "predict", _recognise, files)


def plan_folder(number: int) -> str:
    """Return the name of the sub-folder for one of several plans."""
    return f"plan_{number:03d}"


def result_names(folder: Path, several_plans: bool, with_bag: bool) -> list[str]:
    """Return the paths in `folder` that a run may write, or that would be read as part of its result."""
    names = [*_FILES, *_BAG_FILES] if with_bag else list(_FILES)
    if not several_plans:
        return names
    plans = sorted(path.name for path in folder.glob("plan_[0-9][0-9][0-9]"))
    return [*_FILES, *(f"{plan}/{name}" for plan in plans for name in names)]


def _recognise(folder: Path) -> Iterator[str]:
    from kinema4d_ros.report.predict_recognition import recognise_result

    plans = takewhile(Path.is_dir, (folder / plan_folder(number) for number in count()))
    return recognise_result(folder, list(plans))
