"""Fits the compact model to one cell: first the friction that its hint assumes, then its network.

Motion that was recovered from depth is noisy, and training on it can do harm. So some episodes are kept
back, and the network that predicts those best is saved: the old one, the tuned one, or one that is idle.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from kinema4d_ros.core.atomic import write_text
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.core.settings import Settings
from kinema4d_ros.evaluation.object_errors import episode_scene, object_errors
from kinema4d_ros.formats.episodes import episode_paths, fingerprint, read_episode, readable_episodes
from kinema4d_ros.formats.manifest import checksum
from kinema4d_ros.formats.outputs import Output, other_recipe
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.models.compact.model import CompactModel
from kinema4d_ros.models.compact.network import WEIGHTS_NAME, idle_network, load_network, save_network
from kinema4d_ros.training import loop
from kinema4d_ros.training.compact.examples import require_trainable
from kinema4d_ros.training.compact.training import recipe, train_network
from kinema4d_ros.training.runs import Run

FINE_TUNING_SCHEDULE = loop.Schedule(
    steps=600,
    batch=512,
    learning_rate=2e-4,
    warm_up=50,
    weight_decay=0.0,
    save_every=200,
    betas=(0.9, 0.98),
    decays=True,
    averages=True,
)
MIN_EPISODES = 5
_TYPICAL_FRICTIONS = (0.04, 0.07, 0.12, 0.2, 0.32, 0.5, 0.8)
_FRICTION_FACTORS = (0.7, 1.0, 1.4)
_VALIDATION_STRIDE = 5  # one episode in five is kept back
_MAX_SELECTION_EPISODES = 100
_FRICTION_FILE = "friction.json"
_MAX_OBJECT_ERROR_M = 0.15  # one missed fall must not decide

Candidate = tuple[Path, tuple[float, ...]]
"""A candidate is a model's folder, and the frictions to try it with."""


def fine_tune(
    start: Path,
    episodes: Path,
    out: Path,
    schedule: loop.Schedule,
    copies: int,
    workers: int,
    log: loop.LogFn,
) -> None:
    """Fine-tune the model in the folder `start`.

    `out` gets the result, and all that a stopped run resumes from.
    """
    network, accelerator, paths = load_network(start), loop.new_accelerator(), []
    for path, episode in readable_episodes(episode_paths(episodes), accelerator.on_main_process(log)):
        require_trainable(path, episode)
        paths.append(path)
    if len(paths) < MIN_EPISODES:
        raise InputError(f"{episodes} holds {len(paths)} episodes: give {MIN_EPISODES}, or better 100.")
    idle, tuned = out / "idle", out / "tuned"
    if start.resolve() in (out.resolve(), idle.resolve(), tuned.resolve()):
        raise InputError("--out holds the model that the run starts from: choose another folder.")
    run_recipe = recipe(f"compact {checksum(start / WEIGHTS_NAME)[:12]}", paths, schedule, copies)
    tuning = Run(tuned, run_recipe)
    # Without the checkpoint, a copy of one of these is the user's.
    sources = [folder / WEIGHTS_NAME for folder in (start, idle, tuned)] if tuning.checkpoints() else []
    result = Run(out, run_recipe, sources)
    result.require_only(None)
    kept_back = paths[_VALIDATION_STRIDE - 1 :: _VALIDATION_STRIDE]
    used, original = sorted(set(paths) - set(kept_back)), network.frictions
    with accelerator.main_process_first():
        network.frictions = _best_frictions(idle, tuning, original, used, workers)
    train_network(accelerator, network, used, tuning, schedule, copies, workers, log)
    if not accelerator.is_main_process:
        return
    candidates = {
        "as it was": (start, original),
        f"with a friction near {network.frictions[1]:.2f}": (start, network.frictions),
        "with that friction and the tuned network": (tuned, network.frictions),
        "with that friction and no correction": (idle, network.frictions),
    }
    errors = dict(zip(candidates, _mean_errors(list(candidates.values()), kept_back, workers), strict=True))
    best = min(errors, key=errors.__getitem__)
    for name, error in errors.items():
        suffix = " (saved)" if name == best else ""
        log(f"Error on {len(kept_back)} kept-back episodes, {name}: {error * 1000:.1f} mm{suffix}")
    chosen = load_network(candidates[best][0])
    chosen.frictions = candidates[best][1]
    result.save(partial(save_network, chosen, notes={"episodes": str(len(paths)), "fine_tuned": best}))


def _best_frictions(
    idle: Path, tuning: Run, usual: tuple[float, ...], paths: Sequence[Path], workers: int
) -> tuple[float, ...]:
    """Return the frictions with which the rigid-body step alone predicts these episodes best.

    They are cached in the folder `idle`.
    """
    output, key = (
        Output(idle, "train", _recognise_idle),
        [*usual, *map(fingerprint, paths[:_MAX_SELECTION_EPISODES])],
    )
    output.claim([WEIGHTS_NAME, _FRICTION_FILE])
    if (idle / _FRICTION_FILE).exists():
        cached = json.loads((idle / _FRICTION_FILE).read_bytes())
        if cached["of"] == key and (idle / WEIGHTS_NAME).exists():
            return tuple(cached["frictions"])
        if cached["of"] != key and tuning.checkpoints():
            raise other_recipe(tuning.folder, "its episodes or the model that it began with differ")
    choices = [usual] + [
        tuple(round(typical * share, 4) for share in _FRICTION_FACTORS) for typical in _TYPICAL_FRICTIONS
    ]
    with output.replacing() as scratch:
        save_network(idle_network(), scratch, {})
        errors = _mean_errors([(scratch, choice) for choice in choices], paths, workers)
        best = choices[int(errors.argmin())]
        tried = [{"frictions": one, "error_m": error} for one, error in zip(choices, errors, strict=True)]
        write_text(scratch / _FRICTION_FILE, json.dumps({"frictions": best, "tried": tried, "of": key}))
    return best


def _recognise_idle(idle: Path) -> Iterator[str]:
    """Yield the files of a friction search that has no manifest."""
    with suppress(OSError, ValueError, TypeError):
        if set(json.loads((idle / _FRICTION_FILE).read_bytes())) == {"frictions", "tried", "of"}:
            yield _FRICTION_FILE
    with suppress(InputError):
        if not load_network(idle).heads.weight.any():
            yield WEIGHTS_NAME


def _mean_errors(candidates: Sequence[Candidate], paths: Sequence[Path], workers: int) -> Array:
    sums = sum(process_map(partial(_errors, candidates), paths[:_MAX_SELECTION_EPISODES], "Trying", workers))
    return np.asarray(sums)[1:] / max(np.asarray(sums)[0], 1)


def _errors(candidates: Sequence[Candidate], path: Path) -> Array:
    """Return the number of objects that moved, then each candidate's summed error (m) over them."""
    sums, episode = np.zeros(1 + len(candidates)), read_episode(path)
    scene, spline = episode_scene(episode, path.parent)
    for slot, (folder, frictions) in enumerate(candidates):
        prediction = CompactModel(folder, frictions=frictions).predict(
            scene, spline, Settings(), lambda stage: None
        )
        found = object_errors(episode, scene, prediction.outcome)
        sums[0], sums[1 + slot] = found.moved, min(found.model, _MAX_OBJECT_ERROR_M * found.moved)
    return sums
