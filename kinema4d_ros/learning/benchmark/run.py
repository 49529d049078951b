"""Runs the benchmark and writes its results."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.atomic import write_text
from kinema4d_ros.learning.benchmark.pictures import draw_cases, draw_reliability, worst_cases
from kinema4d_ros.learning.benchmark.scoring import Score, score_trial
from kinema4d_ros.learning.benchmark.summary import as_markdown, summarise
from kinema4d_ros.learning.evaluation import cached_model
from kinema4d_ros.parallel import process_map
from kinema4d_ros.sim.trials import simulate_trial

FORMAT = "kinema4d.benchmark/1"


def run_benchmark(out: Path, count: int, split: str, seed: int, model: str, workers: int) -> str:
    """Score `count` trials, write the figures and pictures into `out`, and return the table."""
    if split not in ("validation", "test"):
        raise InputError(f"The benchmark's split is validation or test, not '{split}'.")
    loaded = cached_model(model)
    out.mkdir(parents=True, exist_ok=True)
    scores = list(process_map(partial(_score, split, seed, model), range(count), "Trials", workers))
    figures = summarise(scores)
    run = {"format": FORMAT, "split": split, "seed": seed, "model": model}
    write_text(
        out / "benchmark.json", json.dumps(run | {"figures": figures, "trials": list(map(asdict, scores))})
    )
    write_text(out / "benchmark.md", table := as_markdown(figures))
    draw_reliability(out / "reliability.png", scores)
    draw_cases(out / "worst_cases.png", worst_cases(scores), partial(simulate_trial, split, seed), loaded)
    return table


def _score(split: str, seed: int, model: str, number: int) -> Score:
    return score_trial(number, simulate_trial(split, seed, number), cached_model(model))
