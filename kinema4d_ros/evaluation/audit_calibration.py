"""Measures how a model's predictions score in the audit on a user's episodes, and sets its limits by that."""

from collections.abc import Callable
from pathlib import Path

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.parallel import with_progress
from kinema4d_ros.formats.audit_limits import write_limits
from kinema4d_ros.formats.episodes import episode_paths, episode_robot, readable_episodes
from kinema4d_ros.pipeline.pipeline import check_plan
from kinema4d_ros.prediction.measures import calibrated_limits
from kinema4d_ros.prediction.world_model import WorldModel, name_of

MIN_EPISODES = 5


def calibrate(folder: Path, model: WorldModel, out: Path, log: Callable[[str], None]) -> None:
    """Write the limits into `out`, beside those of other models that it holds."""
    paths, clips = episode_paths(folder), []
    for path, episode in readable_episodes(with_progress(paths, "Predicting", len(paths)), log):
        result = check_plan(episode_robot(episode.urdf, folder), episode.observation(), episode.plan, model)
        if result.prediction and result.prediction.audit:
            clips.append({name: measure.value for name, measure in result.prediction.audit.measures.items()})
        else:
            log(f"Skipped {path}: {result.verdict.summary}")
    if len(clips) < MIN_EPISODES:
        raise InputError(f"Only {len(clips)} episodes gave a prediction: give {MIN_EPISODES}, or better 100.")
    write_limits(out, name_of(model), limits := calibrated_limits(clips))
    for name, limit in limits.items():
        failures = sum(clip.get(name, 0) > limit for clip in clips)
        log(f"{name:14} limit {limit:6.3f}, which {failures} of {len(clips)} predictions fail")
