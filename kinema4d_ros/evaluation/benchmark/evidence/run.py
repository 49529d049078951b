"""Runs the evidence benchmark and writes its results."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

from kinema4d_ros.core.atomic import write_text
from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.evaluation.benchmark.evidence.scoring import Score, score_trial
from kinema4d_ros.evaluation.benchmark.evidence.summary import as_markdown, summarise
from kinema4d_ros.evaluation.benchmark.run import require_held_out
from kinema4d_ros.evaluation.episodes import cached_model
from kinema4d_ros.formats.outputs import Output
from kinema4d_ros.sim.evidence.trials import simulate_trial

FORMAT = "kinema4d.evidence_benchmark/1"


def run_evidence_benchmark(out: Path, count: int, split: str, seed: int, model: str, workers: int) -> str:
    """Score `count` trials, write the figures into `out`, and return the tables."""
    require_held_out(split)
    # Its own manifest lets this result stand beside the other suite's. It has never been without one.
    output = Output(out, "evaluate-evidence", recognise=lambda folder: ())
    output.claim(["evidence.json", "evidence.md"])
    cached_model(model)  # a model that cannot load fails here, before any worker starts
    scores = list(process_map(partial(_score, split, seed, model), range(count), "Trials", workers))
    figures = summarise(scores)
    run = {"format": FORMAT, "split": split, "seed": seed, "model": model}
    with output.replacing() as scratch:
        trials = list(map(asdict, scores))
        write_text(scratch / "evidence.json", json.dumps(run | {"figures": figures, "trials": trials}))
        write_text(scratch / "evidence.md", tables := as_markdown(figures))
    return tables


def _score(split: str, seed: int, model: str, number: int) -> Score:
    return score_trial(number, simulate_trial(split, seed, number), cached_model(model))
