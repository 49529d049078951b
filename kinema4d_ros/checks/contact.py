"""Does the robot meet anything that the camera measured?"""

from dataclasses import dataclass

import numpy as np

from kinema4d_ros.checks.allowed_contact import is_allowed_contact
from kinema4d_ros.checks.pressing import MAX_PENETRATION_M
from kinema4d_ros.checks.swept_volume import BLOCK_SIZE_M, MIN_APPROACH_M, Obstacles, SweptVolume, next_block
from kinema4d_ros.core.findings import Finding, place
from kinema4d_ros.geometry.compiled import kernel
from kinema4d_ros.geometry.transforms import Array, apply, inverse, unit
from kinema4d_ros.perception.scene import FIXED
from kinema4d_ros.robot.link_sdf import LinkSDF, posed_distance

_TOUCH = 0.001  # m; the contact is dated when the gap closes to this
_OF_MARGIN, _ON_PLANE = 0.75, 1e-4  # a share, and m
_STENCIL = 0.004 * np.vstack([np.eye(3), -np.eye(3)])  # m
_FLAT = np.cos(np.radians(45))  # friction can lock an object under a face that is flatter


@dataclass(frozen=True)
class _Hit:
    sample: int
    sdf: LinkSDF
    point: Array
    distance: float
    is_allowed_contact: bool


def check_contact(swept: SweptVolume) -> list[Finding]:
    """The first contact with each loose object, and with the fixed scene. One that blocks goes first."""
    points, instance_ids = swept.obstacles[:2]
    hits: dict[int, list[_Hit]] = {}
    for sdf in swept.sdfs:
        when, least = approaches(swept, sdf, swept.obstacles, swept.settings.contact_margin)
        # Part of the margin is for the noise of one reading, which a fitted plane does not have.
        near = np.flatnonzero(
            (when >= 0) & (instance_ids == FIXED) & (least > _OF_MARGIN * swept.settings.contact_margin)
        )
        for support in swept.scene.supports:
            when[near[np.abs(support.plane.height(points[near])) < _ON_PLANE]] = -1
        met = np.flatnonzero(when >= 0)
        met = met[(instance_ids[met] != FIXED) | ~swept.on_allowed_fixture(sdf.link, points[met])]
        meant = is_allowed_contact(swept, sdf, points[met], instance_ids[met])
        for instance_id, is_allowed in np.unique(
            np.column_stack([instance_ids[met], meant]), axis=0
        ).tolist():
            own = met[(instance_ids[met] == instance_id) & (meant == is_allowed)]
            first = own[np.lexsort((least[own], when[own], np.maximum(least[own], _TOUCH)))[0]]
            hit = _Hit(int(when[first]), sdf, points[first], float(least[own].min()), bool(is_allowed))
            hits.setdefault(instance_id, []).append(hit)
    return [_finding(swept, instance_id, found) for instance_id, found in hits.items()]


def approaches(swept: SweptVolume, sdf: LinkSDF, obstacles: Obstacles, margin: float) -> tuple[Array, Array]:
    """Per point: the sample at which it is touched or nearest (-1 beyond `margin`), and its least
    distance."""
    poses = swept.poses[:, sdf.link]
    return _approaches(
        *(sdf.field, sdf.origin, sdf.cell, sdf.bounding_sphere, inverse(poses), poses.copy()),
        *(obstacles.points, obstacles.starts, obstacles.centres, margin),
    )


def _finding(swept: SweptVolume, instance_id: int, hits: list[_Hit]) -> Finding:
    forced = _drives_in if instance_id == FIXED else _presses_down
    forcing = [hit for hit in hits if (hit.is_allowed_contact or instance_id != FIXED) and forced(swept, hit)]
    blocking = forcing or [hit for hit in hits if not hit.is_allowed_contact]
    hit = min(blocking or hits, key=lambda hit: (max(hit.distance, _TOUCH), hit.sample))
    robot, time = swept.scene.robot, float(swept.times[hit.sample])
    verb = "touches" if hit.distance <= _TOUCH else f"comes within {hit.distance * 1000:.0f} mm of"
    if forcing:
        verb = "drives into" if instance_id == FIXED else "presses down on"
    target = "something fixed" if instance_id == FIXED else f"loose object {instance_id}"
    link = robot.link_names[hit.sdf.link]
    return Finding(
        "contact",
        bool(blocking),
        f"{link} {verb} {target} at {time:.2f} s.",
        link=link,
        object=None if instance_id == FIXED else instance_id,
        time=time,
        position=place(hit.point),
        frame=robot.base_frame,
        value=max(hit.distance, 0.0),
        limit=swept.settings.contact_margin,
        probability=1.0,
    )


def _drives_in(swept: SweptVolume, hit: _Hit) -> bool:
    """Whether it goes deep. A thin link holds no point deeply, so its own depth behind a plane counts too."""
    if hit.distance < -MAX_PENETRATION_M:
        return True
    scene, poses = swept.scene, swept.poses[hit.sample :, hit.sdf.link]
    path = apply(poses, hit.sdf.hull).reshape(-1, 3)
    if any(
        support.above(path, -3 * MAX_PENETRATION_M, -MAX_PENETRATION_M, overhang=0).any()
        for support in scene.supports
    ):
        return True
    touched = [wall for wall in scene.walls if abs(wall.height(hit.point)) < MAX_PENETRATION_M]
    return any(wall.height(path).min() < -MAX_PENETRATION_M for wall in touched)


def _presses_down(swept: SweptVolume, hit: _Hit) -> bool:
    """An object cannot give way downwards: that is driving into its surface."""
    poses = swept.poses[hit.sample : hit.sample + 4, hit.sdf.link]
    after = apply(poses[-1] @ inverse(poses[0]), hit.point[None])[0]
    if hit.distance > -3 * _TOUCH or float(unit(after - hit.point) @ swept.scene.up) > -0.7:
        return False
    # A steep side of the link wedges it away instead.
    around = apply(inverse(poses[0]), hit.point + _STENCIL)
    gaps = hit.sdf.distance(around)
    return float(unit(gaps[:3] - gaps[3:]) @ swept.scene.up) < -_FLAT


@kernel
def _approaches(
    field: Array,
    origin: Array,
    cell: float,
    bounding_sphere: Array,
    link_T_base: Array,
    base_T_link: Array,
    points: Array,
    starts: Array,
    centres: Array,
    margin: float,
) -> tuple[Array, Array]:
    """Per point: the sample at which it is touched or nearest (-1 if clear), and its least distance."""
    when, least = np.full(len(points), -1), np.full(len(points), np.nan)
    slack = margin + 0.87 * BLOCK_SIZE_M + 2 * cell
    for sample in range(1, len(link_T_base)):
        back, pose, block = link_T_base[sample], base_T_link[sample], -1
        while True:
            block = next_block(field, origin, cell, bounding_sphere, back, pose, centres, slack, block + 1)
            if block < 0:
                break
            for index in range(starts[block], starts[block + 1]):
                if np.isnan(least[index]):
                    at_start = posed_distance(field, origin, cell, link_T_base[0], points[index])
                    least[index] = min(margin, at_start - MIN_APPROACH_M)
                distance = posed_distance(field, origin, cell, back, points[index])
                if distance < least[index]:
                    if when[index] < 0 or least[index] > _TOUCH:
                        when[index] = sample
                    least[index] = distance
    return when, least
