"""Checks for occlusion: whether the robot enters space that the camera has not shown to be free."""

from collections.abc import Sequence

import numpy as np

from kinema4d_ros.checks.allowed_contact import handled_objects
from kinema4d_ros.checks.context import CheckContext
from kinema4d_ros.checks.swept_volume import SweptVolume
from kinema4d_ros.core.findings import Finding, Severity, place
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.perception.calibration import depth_residual
from kinema4d_ros.perception.objects import LooseObject
from kinema4d_ros.perception.occlusion import OcclusionModel, PointVisibility
from kinema4d_ros.perception.scene import Scene
from kinema4d_ros.robot.model import distance_to

_WELL_OUT = 0.15  # m outside the view, and from where the robot stood
_OWN_SPACE = 0.015  # m around where the robot stood
_NUDGE = 0.1  # m around an object that the robot touches
_BEHIND_ARM = 0.2  # m, the height given to an object that the arm seems to hide
_FEWEST = 3


_REASONS = (
    "hidden behind something",
    "in which the camera gets no depth",
    "in which the arm seems to hide an object",
    "well out of the camera's view",
    "where a wall or post goes on out of view",
    "where a partly hidden object may go on",
)


def check_unobserved(context: CheckContext) -> list[Finding]:
    """Return the first entry into unseen space that matters, and the seen share of the swept volume."""
    swept, scene, occlusion = context.swept_volume, context.scene, OcclusionModel(context.scene)
    met = set(context.touched_objects) | handled_objects(swept)
    touched = [scene.objects[index] for index in met]
    entries: list[tuple[int, int, Array, str]] = []
    total = seen = visible = doubtful = 0
    for link, samples, points in swept.surface_points():
        look = occlusion.look(points)
        total, visible, seen = total + len(points), visible + look.in_view.sum(), seen + look.seen.sum()
        unseen = np.flatnonzero(~look.seen)
        doubts = _doubts(
            swept, occlusion, points[unseen], PointVisibility(*(flags[unseen] for flags in look)), touched
        )
        found = np.flatnonzero(doubts.any(axis=0))
        if len(found := found[~swept.on_allowed_fixture(link, points[unseen[found]])]):
            doubtful += len(found)
            first, reason = unseen[found[0]], _REASONS[doubts[:, found[0]].argmax()]
            entries.append((int(samples[first]), link, points[first], reason))

    findings, share = [], float(seen / total) if total else 1.0
    if doubtful >= _FEWEST:
        sample, link, point, reason = min(entries, key=lambda entry: entry[0])
        name, time = scene.robot.link_names[link], float(swept.times[sample])
        findings.append(
            Finding(
                "unobserved",
                Severity.UNKNOWN,
                f"{name} enters space {reason} at {time:.2f} s.",
                link=name,
                time=time,
                position=place(point),
                frame=scene.robot.base_frame,
                probability=1.0,
            )
        )
    elif total and not visible and not _sees_robot(scene):
        message = (
            "None of the motion is in the camera's view: check the camera's pose, and that its frame "
            "is an optical one (z forward), or set camera_axes."
        )
        findings.append(Finding("unobserved", Severity.UNKNOWN, message, value=0.0))
    if share < 1:
        message = f"The camera saw {np.floor(share * 100):.0f}% of the space that the robot sweeps."
        findings.append(Finding("not_checked", Severity.INFO, message, value=share))
    return findings


def _sees_robot(scene: Scene) -> bool:
    """Return whether depth shows some of the robot where it should be, so the camera faces the cell."""
    found = depth_residual(scene.robot, scene.observation, scene.rendered)
    return found is not None and found.confirms


def _doubts(
    swept: SweptVolume,
    occlusion: OcclusionModel,
    points: Array,
    look: PointVisibility,
    touched: Sequence[LooseObject],
) -> Array:
    """Return which of _REASONS holds for which of the unseen points, [reasons, N]."""
    scene, inside = swept.scene, swept.scene.in_workspace(points, swept.settings.workspace)
    doubts = np.zeros((len(_REASONS), len(points)), dtype=bool)
    doubts[0] = inside & look.behind & ~look.blank
    doubts[0, doubts[0]] = ~occlusion.skirts_shadow(points[doubts[0]])
    blank, shadowed = inside & look.blank, inside & look.shadowed & look.occupied
    # A workspace of the user's own may hold things that stand on nothing in view.
    own_box = swept.settings.workspace is not None
    doubts[1, blank] = occlusion.could_stand_unseen(points[blank], np.inf, elsewhere=own_box, blank=True)
    doubts[2, shadowed] = occlusion.could_stand_unseen(
        points[shadowed], _BEHIND_ARM, elsewhere=False, blank=False
    )
    if swept.settings.allow_contact:  # what hides in a loose object's shadow is no larger, and may be grazed
        doubts[0] &= ~occlusion.grazes_shadow(points)
    doubts[5, look.in_view] = occlusion.could_continue(
        points[look.in_view], [o for o in scene.objects if o not in touched]
    )
    doubts[3] = inside & (occlusion.outside_view(points) > _WELL_OUT)
    doubts[4, ~look.in_view] = occlusion.on_continuation(points[~look.in_view])
    doubts[4, look.shadowed] = occlusion.on_wall(points[look.shadowed], swept.settings.contact_margin)

    at = np.flatnonzero(doubts.any(axis=0))
    from_start = distance_to(scene.sdfs, scene.base_T_link, points[at])[0]
    doubts[3, at] &= from_start > _WELL_OUT
    excused = from_start < _OWN_SPACE
    # Every push away from the camera enters the object's own shadow, so a short way into it is excused.
    for item in touched:
        excused |= item.distance(points[at]) < _NUDGE
    doubts[:, at[excused]] = False
    return doubts
