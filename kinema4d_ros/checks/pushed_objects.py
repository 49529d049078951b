"""Where contact is allowed: can a pushed object really give way, and does it stay in view?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from kinema4d_ros.checks.consequences import MIN_PUSH_M, events
from kinema4d_ros.checks.contact import approaches
from kinema4d_ros.checks.swept_volume import Obstacles, SweptVolume
from kinema4d_ros.core.findings import Finding, place
from kinema4d_ros.geometry.transforms import Array, apply, inverse
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.scene import FIXED
from kinema4d_ros.prediction.world_model import Outcome

_AGAINST = 0.012  # m from something fixed
_STILL = 0.005  # m of travel that a clip cannot show
_THROUGH = 0.02  # m of the robot inside a predicted object


def check_pushed_objects(swept: SweptVolume, outcome: Outcome, contacts: Sequence[Finding]) -> list[Finding]:
    """Findings for an object driven into something fixed, off the seen surface, or passed through."""
    touched = {contact.object: contact.link for contact in contacts if contact.object is not None}
    if all(contact.blocking or contact.object is None for contact in contacts):
        return []
    findings = []
    for index, item in enumerate(outcome.objects):
        motions = outcome.motions[:, :, index]
        travel, happened = events(item, motions)
        if index not in touched and travel.max() <= MIN_PUSH_M:
            continue
        centres = apply(item.support.support_T_base @ motions, item.centre[None])[:, :, 0]
        lost = ~item.support.known[item.support.cells(centres)] & (travel > MIN_PUSH_M)
        lost &= ~happened["fall"][:, -1:]
        through = _passed_through(swept, item, outcome) if index in touched else np.zeros_like(lost)
        for kind, when, what in (
            ("contact", _against_fixed(swept, item, motions), "is pushed against something fixed"),
            ("unobserved", lost, "is pushed beyond the surface that the camera saw"),
            ("untrusted_prediction", through, "does not give way to the robot in the prediction"),
        ):
            samples = when.any(axis=1)
            if samples.mean() >= max(swept.settings.risk_threshold, 0.5 * (when is through)):
                time = float(np.median(outcome.times[when[samples].argmax(axis=1)]))
                findings.append(
                    Finding(
                        *(kind, kind == "contact", f"Loose object {index} {what} at {time:.2f} s."),
                        link=touched.get(index),
                        object=index,
                        time=time,
                        position=place(item.centre),
                        frame=swept.scene.robot.base_frame,
                        probability=float(samples.mean()),
                    )
                )
    return findings


def check_unmoved_objects(swept: SweptVolume, outcome: Outcome, found: Sequence[Finding]) -> list[Finding]:
    """A doubt for each object that the robot pushes, and that stands still in a clip's `outcome`.

    A push is a measured contact that goes into the object, or that moves it by what was `found` before.
    """
    findings, threshold = [], swept.settings.risk_threshold
    moved = {
        f.object for f in found if f.kind in ("push", "topple", "fall") and (f.probability or 0) >= threshold
    }
    for contact in found:
        if contact.kind != "contact" or contact.blocking or (index := contact.object) is None:
            continue
        if events(outcome.objects[index], outcome.motions[:, :, index])[0].max() > _STILL:
            continue
        if index in moved or _depth_entered(swept, index) > _STILL:
            message = f"The robot pushes loose object {index}, and the prediction leaves it where it was."
            findings.append(
                replace(contact, kind="untrusted_prediction", message=message, value=None, limit=None)
            )
    return findings


def _depth_entered(swept: SweptVolume, index: int) -> float:
    """How deep (m) the measured points of that loose object get into the robot, if they stay put."""
    points, instance_ids = swept.obstacles[:2]
    own = Obstacles.of(points[instance_ids == index], instance_ids[instance_ids == index])
    passes = (approaches(swept, sdf, own, 0.0) for sdf in swept.sdfs)
    return -min(float(least[when >= 0].min(initial=0)) for when, least in passes)


def _against_fixed(swept: SweptVolume, item: LooseObject, motions: Array) -> Array:
    """[S, T]: whether the object has come up against a wall or a fixture."""
    points, instance_ids = swept.scene.obstacles
    walls = points[(instance_ids == FIXED) & (item.support.plane.height(points) > 0.025)]
    moved = apply(motions, item.outline)
    walls = walls[((walls > moved.min((0, 1, 2)) - 0.02) & (walls < moved.max((0, 1, 2)) + 0.02)).all(1)]
    if not len(walls):
        return np.zeros(motions.shape[:2], dtype=bool)
    gaps = KDTree(walls).query(moved, distance_upper_bound=0.05)[0]
    return np.asarray(((gaps < _AGAINST) & (gaps < gaps[:, :1] - 0.003)).any(axis=2))


def _passed_through(swept: SweptVolume, item: LooseObject, outcome: Outcome) -> Array:
    """[S, T]: whether the robot is well inside the object, which no real push allows."""
    centre, radius = item.centre, item.radius
    allowed = np.clip(-0.8 * item.distance(centre[None])[0], 0.005, _THROUGH)
    back = inverse(outcome.motions[:, :, outcome.objects.index(item)])
    result = np.zeros(back.shape[:2], dtype=bool)
    for step, poses in enumerate(swept.spline.link_poses(outcome.times)):
        surface_points = np.concatenate(
            [apply(poses[s.link], s.surface_points) for s in swept.scene.moving_sdfs]
        )
        centres = apply(inverse(back[:, step]), centre[None])[:, 0]
        surface_points = surface_points[
            ((surface_points > centres.min(0) - radius) & (surface_points < centres.max(0) + radius)).all(
                axis=1
            )
        ]
        inside = item.distance(apply(back[:, step], surface_points).reshape(-1, 3)) < -allowed
        result[:, step] = inside.reshape(len(back), -1).any(axis=1)
    return result
