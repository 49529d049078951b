"""The road from an observation and a plan to a verdict. Every entry point walks it."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from kinema4d_ros.errors import CancelledError
from kinema4d_ros.models.protocol import Prediction, WorldModel
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.motion import Motion
from kinema4d_ros.robot.trajectory import Plan
from kinema4d_ros.safety.clearance import check_clearance
from kinema4d_ros.safety.consequences import check_consequences
from kinema4d_ros.safety.contact import check_contact
from kinema4d_ros.safety.efforts import check_efforts
from kinema4d_ros.safety.findings import Finding
from kinema4d_ros.safety.inputs import check_inputs
from kinema4d_ros.safety.limits import check_limits
from kinema4d_ros.safety.pushed_objects import check_pushed_objects
from kinema4d_ros.safety.self_collision import check_self_collision
from kinema4d_ros.safety.start import check_start
from kinema4d_ros.safety.sweep import Sweep
from kinema4d_ros.safety.unobserved import check_unobserved
from kinema4d_ros.safety.verdict import Verdict
from kinema4d_ros.scene.observation import Observation
from kinema4d_ros.scene.perception import perceive
from kinema4d_ros.settings import Settings

# BLAS threads wait for each other, so they stall on a machine that also runs a planner and a camera.
_POOLS = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Result:
    """The verdict, and the prediction behind it if the plan got as far as the model."""

    verdict: Verdict
    prediction: Prediction | None


def check_plan(
    robot: Robot,
    observation: Observation,
    plan: Plan,
    model: WorldModel,
    settings: Settings | None = None,
    *,
    current_joints: Mapping[str, float] | None = None,
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Result:
    """Check `plan`. Raises InputError if it does not fit the robot.

    `current_joints` is where the robot is now, if that is newer than the observation. `on_stage` is told
    each stage's name, and may raise CancelledError.
    """
    settings, prediction = settings or Settings(), None
    timings: dict[str, float] = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        on_stage(name)
        began = time.perf_counter()
        with _POOLS.limit(limits=1, user_api="blas"):
            yield
        timings[name] = timings.get(name, 0) + time.perf_counter() - began

    with stage("plan"):
        current = robot.positions(observation.joints if current_joints is None else current_joints)
        motion = Motion(robot, plan, current)
        findings = check_start(plan, motion, current)
    if not findings:
        with stage("scene"):
            scene = perceive(robot, observation, settings.up)
        with stage("geometry"):
            sweep = Sweep.of(scene, motion, settings)
            contacts = check_contact(sweep)
            findings += (contacts or check_clearance(sweep)) + check_unobserved(sweep, contacts)
            findings += check_self_collision(sweep) + check_limits(sweep) + check_efforts(sweep)
            findings += check_inputs(scene, plan)
        try:
            with stage("model"):
                prediction = model.predict(scene, motion, settings, on_stage)
                if not np.isfinite(prediction.outcome.motions).all():
                    raise FloatingPointError("its outcome holds NaN")
            with stage("consequences"):
                findings += prediction.findings
                findings += check_consequences(sweep, prediction.outcome, contacts)
                findings += check_pushed_objects(sweep, prediction.outcome, contacts)
        except CancelledError:
            raise
        except Exception as error:  # whatever the model does, the measured findings stand
            logging.getLogger(__name__).debug("The model failed", exc_info=True)
            prediction = None
            findings.append(Finding("untrusted_prediction", False, f"The model failed: {error!r}."))
    timings["total"] = sum(timings.values())
    verdict = Verdict(tuple(findings), model.name, settings.seed, plan.digest, observation.stamp, timings)
    return Result(verdict, prediction)
