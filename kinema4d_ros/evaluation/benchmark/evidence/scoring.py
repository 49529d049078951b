"""Judges one trial of the evidence benchmark in each mode, by the pipeline and by the octree."""

from dataclasses import dataclass

from kinema4d_ros.evaluation.benchmark.evidence.octree import accumulated_octree_collides
from kinema4d_ros.pipeline.pipeline import check_plan
from kinema4d_ros.prediction.world_model import WorldModel
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.evidence.trials import Trial


@dataclass(frozen=True)
class Judgement:
    """Holds what the product and the octree said of one mode's frames, and what those truly showed."""

    status: str
    summary: str
    seconds: float
    octree_collides: bool
    shown: bool
    target_seen: bool


@dataclass(frozen=True)
class Score:
    """Holds a trial's true clearance `gap` (m), its main camera's `profile`, and a judgement by mode."""

    number: int
    kind: str
    arm: str
    profile: str
    gap: float
    modes: dict[str, Judgement]


def score_trial(number: int, trial: Trial, model: WorldModel) -> Score:
    """Check the plan with default settings, once for each mode."""
    robot, modes = load_arm(trial.arm).robot, {}
    spline = TrajectorySpline(robot, trial.plan, robot.positions(trial.plan.start))
    for mode, observation in trial.observations.items():
        verdict = check_plan(robot, observation, trial.plan, model).verdict
        modes[mode] = Judgement(
            status=verdict.status,
            summary=verdict.summary,
            seconds=verdict.timings["total"],
            octree_collides=accumulated_octree_collides(robot, observation, spline),
            shown=trial.shown[mode],
            target_seen=trial.target_seen[mode],
        )
    return Score(number, trial.kind, trial.arm, trial.profile, trial.gap, modes)
