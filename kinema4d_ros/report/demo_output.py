"""Identifies the files of a folder that are a result of `kinema4d demo`."""

import re
from collections.abc import Iterator
from pathlib import Path

from kinema4d_ros.core import verdict
from kinema4d_ros.formats.outputs import Output
from kinema4d_ros.formats.signatures import json_fields, png_header, video_shape

LOGS = ("sim.log", "predictor.log")
_VERDICTS = ("clear.verdict.json", "knock_over.verdict.json")
_NAMESPACE = re.compile(rb"\[demo_[0-9a-f]{8}\.")


def start_demo_output(folder: Path) -> Output:
    """Claim the folder for a new run, and remove the earlier one's result."""
    output = Output(folder, "demo", _recognise)
    output.claim([*LOGS, *_VERDICTS, "demo.mp4", "demo.png"])
    output.clear()
    return output


def _recognise(folder: Path) -> Iterator[str]:
    """Yield the files of a result that has no manifest. The predictor's log names the demo's namespace."""
    sim, predictor = (folder / name for name in LOGS)
    if not (predictor.is_file() and _NAMESPACE.search(predictor.read_bytes())):
        return
    yield predictor.name
    if sim.is_file() and (not sim.stat().st_size or _NAMESPACE.search(sim.read_bytes())):
        yield sim.name
    yield from (name for name in _VERDICTS if json_fields(folder / name, verdict.FORMAT))
    # Two of the cell's 640x480 images side by side; and three by two of them at half their size.
    picture = png_header(folder / "demo.png")
    if video_shape(folder / "demo.mp4")[1:] == (480, 1280) and picture == {"width": 960, "height": 480}:
        yield from ("demo.mp4", "demo.png")
