"""The road from an observation and a plan to a verdict. Every entry point walks it."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from kinema4d_ros.audit.limits import limits_for, require_limits_for
from kinema4d_ros.audit.objects import measure_objects
from kinema4d_ros.checks.allowed_contact import require_known_links
from kinema4d_ros.checks.clearance import check_clearance
from kinema4d_ros.checks.consequences import check_consequences
from kinema4d_ros.checks.contact import check_contact
from kinema4d_ros.checks.declarations import check_declarations, list_inputs
from kinema4d_ros.checks.declared_contact import check_fixtures, check_world_objects
from kinema4d_ros.checks.efforts import check_efforts
from kinema4d_ros.checks.inputs import check_calibration, check_inputs
from kinema4d_ros.checks.limits import check_limits
from kinema4d_ros.checks.pushed_objects import check_pushed_objects, check_unmoved_objects
from kinema4d_ros.checks.self_collision import check_self_collision
from kinema4d_ros.checks.start import check_start
from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.checks.unobserved import check_unobserved
from kinema4d_ros.core.errors import CancelledError
from kinema4d_ros.core.findings import Finding
from kinema4d_ros.core.plan import Plan
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.settings import Settings
from kinema4d_ros.core.verdict import Verdict
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.models.registry import compact_beside
from kinema4d_ros.perception.scene import perceive
from kinema4d_ros.pipeline.cascade import refined
from kinema4d_ros.prediction.audit_result import AuditResult
from kinema4d_ros.prediction.world_model import Prediction, ProgressCallback, WorldModel
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.object_shapes import with_attached_objects
from kinema4d_ros.robot.placing import placed
from kinema4d_ros.robot.spline import TrajectorySpline

# BLAS threads wait for each other, so they stall on a machine that also runs a planner and a camera.
_POOLS = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Result:
    """The verdict; the prediction behind it, and the sweep, if the plan got as far as those."""

    verdict: Verdict
    prediction: Prediction | None
    swept: SweptVolume | None = None


def check_plan(
    robot: Robot,
    observation: Observation,
    plan: Plan,
    model: WorldModel,
    settings: Settings | None = None,
    *,
    planning_scene: PlanningScene | None = None,
    current_joints: Mapping[str, float] | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Result:
    """Check `plan`. Raises InputError if it does not fit the robot.

    The compact model always runs. Any other `model` gives the prediction, and can only add doubts.
    `planning_scene` replaces the observation's own. `current_joints` is where the robot is now, if that is
    newer than the observation. `on_stage` is told each stage's name, and may raise CancelledError.
    """
    settings = settings or Settings()
    require_limits_for(model.name, settings.audit_limits)
    measured = run_geometric_checks(
        robot, observation, plan, settings, planning_scene, current_joints, on_stage
    )
    compact = compact_beside(model)
    first = run_prediction_checks(measured, compact, on_stage)
    return first if compact is model else second_opinion(measured, first, model, on_stage)


def run_geometric_checks(
    robot: Robot,
    observation: Observation,
    plan: Plan,
    settings: Settings,
    planning: PlanningScene | None,
    current_joints: Mapping[str, float] | None,
    on_stage: ProgressCallback,
) -> Result:
    """The first half of the road: what depth and the plan alone tell. No model can erase it."""
    timings: dict[str, float] = {}
    swept = None
    with _stage("plan", on_stage, timings):
        joints = observation.joints if current_joints is None else current_joints
        current = robot.positions(joints)
        planning = planning or observation.planning_scene or PlanningScene()
        planning = placed(planning.also_attaching(plan.attached_objects), robot, current)
        inputs = list_inputs(robot, observation, plan, settings, planning, joints)
        robot = with_attached_objects(robot, planning)
        spline = TrajectorySpline(robot, plan, current)
        findings = check_start(plan, spline, current)
    if not findings:
        with _stage("scene", on_stage, timings):
            scene = perceive(robot, observation, settings.up)
        with _stage("geometry", on_stage, timings):
            swept = SweptVolume.of(scene, spline, settings, planning)
            require_known_links(swept)
            findings += check_self_collision(swept) + check_limits(swept) + check_efforts(swept)
            # Through a camera that has been knocked, the arm itself would look like an obstacle.
            if problems := check_calibration(scene):
                findings, swept = findings + problems, None
            else:
                contacts = check_contact(swept)
                # A fixture's own points have usually told already.
                if not any(contact.blocking and contact.object is None for contact in contacts):
                    contacts += check_fixtures(swept)
                contacts += check_world_objects(swept)
                findings += (contacts or check_clearance(swept)) + check_unobserved(swept, contacts)
                findings += check_inputs(swept, plan)
    findings += check_declarations(robot, planning, joints)
    verdict = Verdict(
        tuple(findings), "", settings.seed, plan.digest, observation.stamp, timings, inputs=inputs
    )
    return Result(verdict, None, swept)


def run_prediction_checks(measured: Result, model: WorldModel, on_stage: ProgressCallback) -> Result:
    """The second half: how `model` expects the scene to respond, whether to believe it, and what follows."""
    swept, prediction = measured.swept, None
    findings, timings = list(measured.verdict.findings), dict(measured.verdict.timings)
    contacts = [finding for finding in findings if finding.kind == "contact"]
    limits = limits_for(model.name, swept.settings.audit_limits) if swept else {}
    try:
        if swept is not None:
            with _stage("model", on_stage, timings):
                prediction = model.predict(swept.scene, swept.spline, swept.settings, on_stage)
                if not np.isfinite(prediction.outcome.motions).all():
                    raise FloatingPointError("its outcome holds NaN")
            with _stage("audit", on_stage, timings):
                outcome, frame_measures = prediction.outcome, prediction.frame_measures
                seen = frame_measures.objects if frame_measures else None
                found = measure_objects(swept.scene, swept.spline, outcome.times, outcome.motions, seen)
                review = AuditResult(found, frame_measures, limits, prediction.findings)
                prediction, findings = replace(prediction, audit=review), findings + review.findings
            with _stage("consequences", on_stage, timings):
                findings += check_consequences(swept, outcome, contacts)
                findings += check_pushed_objects(swept, outcome, contacts)
    except CancelledError:
        raise
    except Exception as error:  # whatever the model does, the measured findings stand
        logging.getLogger(__name__).debug("The model failed", exc_info=True)
        prediction = None
        findings.append(Finding("untrusted_prediction", False, f"The model failed: {error!r}."))
    timings["total"] = sum(timings.values())
    audit = prediction.audit.to_dict() if prediction and prediction.audit else None
    verdict = replace(
        measured.verdict, findings=tuple(findings), model=model.name, timings=timings, audit=audit
    )
    return Result(verdict, prediction, swept)


def second_opinion(measured: Result, first: Result, model: WorldModel, on_stage: ProgressCallback) -> Result:
    """A video `model`'s result, with all that the `first` result had against the plan.

    One clip is one sample, and may leave out what matters, so it never clears a plan.
    """
    second = run_prediction_checks(measured, model, on_stage)
    verdict = refined(first.verdict, second.verdict)
    if second.swept is not None and second.prediction is not None:
        unmoved = check_unmoved_objects(second.swept, second.prediction.outcome, first.verdict.findings)
        verdict = verdict.with_findings(*unmoved)
    spent = first.verdict.timings["total"] - sum(measured.verdict.timings.values())
    timings = {**verdict.timings, "compact_model": spent, "total": verdict.timings["total"] + spent}
    return replace(second, verdict=replace(verdict, timings=timings))


@contextmanager
def _stage(name: str, on_stage: ProgressCallback, timings: dict[str, float]) -> Iterator[None]:
    on_stage(name)
    began = time.perf_counter()
    with _POOLS.limit(limits=1, user_api="blas"):
        yield
    timings[name] = time.perf_counter() - began
