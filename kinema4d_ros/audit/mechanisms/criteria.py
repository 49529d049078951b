"""Measures the six criteria on tracks of points, as they were predicted and once they are projected."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from kinema4d_ros.audit.mechanisms import scores
from kinema4d_ros.audit.mechanisms.derivatives import fit_smoothing_spline
from kinema4d_ros.audit.mechanisms.mechanism import Mechanism
from kinema4d_ros.audit.mechanisms.projection import project, project_near, shown_joints
from kinema4d_ros.audit.mechanisms.scores import SHARED_TARGETS, Criterion
from kinema4d_ros.audit.mechanisms.tracks import Tracks
from kinema4d_ros.geometry.transforms import Array

FORMAT = "kinema4d.audit/1"
_END_SAMPLES = 2  # left out at each end, where derivatives are poorly known


@dataclass(frozen=True, eq=False)
class Audit:
    """Holds the criteria by letter, for the points as predicted and as projected.

    `correction` (m) is the RMS distance from the points to the `projected` ones. `replay` is the reference,
    measured in the same way: the floor of the measurement.
    """

    times: Array
    native: dict[str, Criterion]
    reconstructed: dict[str, Criterion]
    correction: float
    projected: Array
    replay: dict[str, Criterion] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what `kinema4d audit --json` prints."""
        return {
            "format": FORMAT,
            "native": scores.summary(self.native),
            "reconstructed": scores.summary(self.reconstructed) | {"correction_mm": 1000 * self.correction},
            "reference_replay": self.replay and scores.summary(self.replay),
        }


def audit(
    mechanism: Mechanism, tracks: Tracks, with_replay: bool = True, planned: Array | None = None
) -> Audit:
    """Project the tracks on to the mechanism, and measure the six criteria before and after.

    Joints that the points leave open stay at the `planned` positions [T, J], if there are any. Raises
    InputError if the tracks name a link or a joint that the mechanism lacks.
    """
    markers = mechanism.markers(tracks.links, tracks.local_points)
    path = (
        project(mechanism, markers, tracks.points)
        if planned is None
        else project_near(mechanism, markers, tracks.points, planned)
    )
    projected = mechanism.place(path, markers)
    dynamics = _dynamics_criteria(
        mechanism, tracks, path, shown_joints(mechanism, markers, path[len(path) // 2])
    )
    # A point's distance from the mechanism holds every constraint: rigid links, joints and loops.
    gaps = np.subtract(*(mechanism.place(path, end) for end in mechanism.ends))

    def measured(points: Array) -> dict[str, Criterion]:
        criteria = _geometry_criteria(tracks.times, np.concatenate([points - projected, gaps], axis=1))
        invalid = Criterion(why_not="the geometry is not valid")
        criteria |= dynamics if (criteria["G"].ratio() or 0) <= 1 else {"F": invalid, "E": invalid}
        return criteria | {"P": _point_error(points, tracks.reference)}

    replay = None
    if with_replay and tracks.reference is not None:
        replay = audit(mechanism, tracks.of_reference(), with_replay=False).reconstructed
    correction = float(np.sqrt(((tracks.points - projected) ** 2).sum(axis=2).mean()))
    return Audit(tracks.times, measured(tracks.points), measured(projected), correction, projected, replay)


def _geometry_criteria(times: Array, violations: Array) -> dict[str, Criterion]:
    """Return G, V and A by finite differences, since smoothing would hide the jitter that V and A show."""
    criteria = {}
    for name in "GVA":
        curve = np.linalg.norm(violations, axis=2).max(axis=1)
        criteria[name] = Criterion(float(curve.max()), SHARED_TARGETS[name], curve)
        violations = np.gradient(violations, times, axis=0)
    return criteria


def _point_error(points: Array, reference: Array | None) -> Criterion:
    if reference is None:
        return Criterion(why_not="there is no reference")
    errors = (points - reference).reshape(len(points), -1)
    by_channel = np.sqrt((errors**2).mean(axis=0))
    return Criterion(float(by_channel.max()), SHARED_TARGETS["P"], np.abs(errors[:, by_channel.argmax()]))


def _dynamics_criteria(
    mechanism: Mechanism, tracks: Tracks, path: Array, observable: Array
) -> dict[str, Criterion]:
    """Return F, the inverse-dynamics residual, and E, the error in the work-energy balance."""
    if tracks.effort is None:
        return dict.fromkeys("FE", Criterion(why_not="no applied effort was recorded"))
    given = mechanism.joints_named(tracks.joint_names).tolist()
    compared = [slot for slot, joint in enumerate(mechanism.actuated) if joint in given and observable[joint]]
    if not compared:
        return dict.fromkeys(
            "FE", Criterion(why_not="the points show no actuated joint whose effort is given")
        )
    joints, times = mechanism.actuated[compared], tracks.times
    curve = fit_smoothing_spline(times, path)
    positions, velocities, accelerations = (curve(times, order) for order in range(3))
    applied = tracks.effort[:, [given.index(joint) for joint in joints]]
    inner = np.s_[_END_SAMPLES:-_END_SAMPLES]
    fixed_targets = scores.PLANAR_TARGETS.get(mechanism.targets)

    residuals = (mechanism.needed_efforts(positions, velocities, accelerations)[:, compared] - applied)[inner]
    rated = np.array([mechanism.kinematics.joints[joint].effort for joint in joints])
    targets = np.full(len(joints), fixed_targets["F"]) if fixed_targets else scores.OF_RATED_EFFORT * rated
    rms = np.sqrt((residuals**2).mean(axis=0))
    worst = int((rms / targets).argmax())
    effort = Criterion(float(rms[worst]), float(targets[worst]), _padded(np.abs(residuals[:, worst])))
    if np.isinf(targets).any():
        effort = Criterion(why_not="the URDF gives no rated effort")

    if len(compared) < observable[mechanism.actuated].sum():
        return {"F": effort, "E": Criterion(why_not="some actuator's effort is not given")}
    actuator_power = applied * velocities[:, joints]
    power = actuator_power.sum(axis=1) - (mechanism.friction(velocities) * velocities).sum(axis=1)
    net_work = CubicSpline(times, power).antiderivative()(times)
    balance = (net_work - mechanism.energies(positions, velocities))[inner]
    imbalance = np.abs(balance - balance[0])
    work = float(CubicSpline(times, np.abs(actuator_power).sum(axis=1)).integrate(times[0], times[-1]))
    energy = Criterion(
        float(imbalance.max()),
        fixed_targets["E"] if fixed_targets else scores.OF_WORK * work,
        _padded(imbalance),
    )
    return {
        "F": effort,
        "E": energy if fixed_targets or work > 1e-9 else Criterion(why_not="no work was done"),
    }


def _padded(curve: Array) -> Array:
    return np.pad(curve, _END_SAMPLES, constant_values=np.nan)
