"""Runs the benchmark and writes its results."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from kinema4d_ros.core.atomic import write_text
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.evaluation.benchmark.pictures import draw_cases, draw_reliability, worst_cases
from kinema4d_ros.evaluation.benchmark.scoring import Score, score_trial
from kinema4d_ros.evaluation.benchmark.summary import as_markdown, summarise
from kinema4d_ros.evaluation.episodes import cached_model
from kinema4d_ros.formats.outputs import Output
from kinema4d_ros.formats.signatures import json_fields, png_header
from kinema4d_ros.sim.trials import simulate_trial

FORMAT = "kinema4d.benchmark/1"
_PICTURE_WIDTHS = {"reliability.png": 450, "worst_cases.png": 1080}


def run_benchmark(out: Path, count: int, split: str, seed: int, model: str, workers: int) -> str:
    """Score `count` trials, write the figures and pictures into `out`, and return the table."""
    require_held_out(split)
    output = Output(out, "evaluate", _recognise)
    output.claim(["benchmark.json", "benchmark.md", *_PICTURE_WIDTHS])
    loaded = cached_model(model)
    scores = list(process_map(partial(_score, split, seed, model), range(count), "Trials", workers))
    figures = summarise(scores)
    run = {"format": FORMAT, "split": split, "seed": seed, "model": model}
    with output.replacing() as scratch:
        trials = list(map(asdict, scores))
        write_text(scratch / "benchmark.json", json.dumps(run | {"figures": figures, "trials": trials}))
        write_text(scratch / "benchmark.md", table := as_markdown(figures))
        draw_reliability(scratch / "reliability.png", scores)
        trial_of = partial(simulate_trial, split, seed)
        draw_cases(scratch / "worst_cases.png", worst_cases(scores), trial_of, loaded)
    return table


def require_held_out(split: str) -> None:
    """Refuse a split that no benchmark has."""
    if split not in ("validation", "test"):
        raise InputError(f"The benchmark's split is validation or test, not '{split}'.")


def _recognise(folder: Path) -> Iterator[str]:
    """Yield the files of a result that has no manifest. The table must be the one that the figures give."""
    figures, table = json_fields(folder / "benchmark.json", FORMAT).get("figures"), folder / "benchmark.md"
    if not (figures and table.is_file() and table.read_bytes() == as_markdown(figures).encode()):
        return
    yield from ("benchmark.json", table.name)
    for name, width in _PICTURE_WIDTHS.items():
        header = png_header(folder / name)
        if header.get("width") == width and header.get("Software", "").startswith("Matplotlib"):
            yield name


def _score(split: str, seed: int, model: str, number: int) -> Score:
    return score_trial(number, simulate_trial(split, seed, number), cached_model(model))
