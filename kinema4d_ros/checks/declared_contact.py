"""Does the robot meet what the planning scene or the URDF declares, whether or not the camera sees it?"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import trimesh

from kinema4d_ros.checks.allowed_contact import is_meant
from kinema4d_ros.checks.contact import approaches
from kinema4d_ros.checks.pressing import DEEPEST_MEANT, PLAY, first_press
from kinema4d_ros.checks.swept_volume import SPACING, Obstacles, Sweep
from kinema4d_ros.core.findings import Finding, place
from kinema4d_ros.geometry.transforms import Array, apply
from kinema4d_ros.perception.scene import FIXED
from kinema4d_ros.perception.world_objects import MISPLACED, KnownObject
from kinema4d_ros.robot.link_sdf import Solid
from kinema4d_ros.robot.octomap import occupied_cells
from kinema4d_ros.robot.penetration import Collider, Contact, contacts
from kinema4d_ros.robot.placing import matrix_of

_OCTOMAP = "<octomap>"  # its name in the allowed-collision matrix


class _Hit(NamedTuple):
    contact: Contact
    link: int
    verb: str


class _SweptShape(NamedTuple):
    solid: Solid
    collider: Collider
    box: Array


def check_known_objects(sweep: Sweep) -> list[Finding]:
    """The first touch of each of the planning scene's objects, and of its octomap.

    There is no margin but the links' padding, since MoveIt plans right up to them.
    """
    findings = []
    swept = [
        _SweptShape(solid, own, _box_around(apply(sweep.poses[:, solid.link], own.corners)))
        for solid in (sweep.solids if sweep.known_objects else ())
        for own in _link_colliders(sweep, solid)
    ]
    for known in sweep.known_objects:
        findings += _first(
            sweep, list(_object_hits(sweep, swept, known)), f"the planning scene's '{known.name}'"
        )
    return findings + _first(sweep, list(_octomap_hits(sweep)), "the planning scene's octomap")


def check_fixtures(sweep: Sweep) -> list[Finding]:
    """The first touch of each of the URDF's fixtures. A link that may touch one may not be driven into it."""
    robot, findings = sweep.scene.robot, []
    for fixture, collider in robot.fixture_colliders.items():
        hits = []
        for solid in sweep.solids:
            pose = sweep.poses[0, fixture]
            if not sweep.may_touch(solid.link, fixture):
                hits += _hits(sweep, solid, solid.collider, collider, pose)
            elif not _rides_on(sweep, solid.link, fixture):
                found = contacts(solid.collider, sweep.poses[:, solid.link], collider, pose)
                if contact := first_press(found, lambda _: DEEPEST_MEANT, beyond_start=DEEPEST_MEANT):
                    hits.append(_Hit(contact, solid.link, "drives into"))
        findings += _first(sweep, hits, f"the URDF's '{robot.link_names[fixture]}'")
    return findings


def _rides_on(sweep: Sweep, link: int, fixture: int) -> bool:
    """Whether the link is jointed to the fixture, or is a carriage that slides on the static links."""
    robot = sweep.scene.robot
    joint = robot.kinematics.moving[robot.kinematics.mount[link] - 1]
    parent = robot.link_names.index(joint.parent)
    return parent == fixture or (joint.kind == "prismatic" and not robot.kinematics.mount[parent])


def _object_hits(sweep: Sweep, swept: Sequence[_SweptShape], known: KnownObject) -> Iterator[_Hit]:
    for collider, pose in known.colliders:
        low, high = _box_around(apply(pose, collider.corners))
        for solid, own, box in swept:
            is_near = (box[0] < high).all() and (box[1] > low).all()
            if is_near and not sweep.planning.allows(sweep.scene.robot.planning_name(solid.link), known.name):
                yield from _hits(sweep, solid, own, collider, pose, known.loose)


def _box_around(points: Array) -> Array:
    """The low and high corners [2, 3] of a box that holds points [..., 3], with room to spare."""
    points = points.reshape(-1, 3)
    return np.array([points.min(axis=0) - SPACING, points.max(axis=0) + SPACING])


def _link_colliders(sweep: Sweep, solid: Solid) -> list[Collider]:
    """What the link occupies, and its padded shape if it has one. What it holds is padded like it."""
    robot, planning = sweep.scene.robot, sweep.planning
    name = robot.held[solid.link].link if solid.link in robot.held else robot.link_names[solid.link]
    if solid not in robot.solids or (name not in planning.padding and name not in planning.scale):
        return [solid.collider]
    scale, padding = planning.scale.get(name, 1.0), planning.padding.get(name, 0.0)
    return [solid.collider, robot.padded_collider(solid.link, scale, padding)]


def _hits(
    sweep: Sweep, solid: Solid, own: Collider, other: Collider, base_T_other: Array, loose: int | None = None
) -> list[_Hit]:
    """The first contact that blocks, if there is one. `loose` indexes the seen object that `other` may be."""
    is_padded, met = own is not solid.collider, []

    def is_meant_at(point: Array, owner: int) -> bool:
        return bool(is_meant(sweep, solid, point[None], np.array([owner]))[0])

    def is_pushed_at(point: Array) -> bool:
        if loose is None:
            return False
        return sweep.scene.objects[loose].distance(point[None])[0] < MISPLACED and is_meant_at(point, loose)

    def until_pushed() -> Iterator[Contact]:
        for contact in contacts(own, sweep.poses[:, solid.link], other, base_T_other):
            # From here on the object gives way, and the model says what becomes of it.
            if is_pushed_at(contact.point):
                return
            met.append(contact)
            yield contact

    def allowed_depth(contact: Contact) -> float:
        if is_meant_at(contact.point, FIXED):
            return math.inf if is_padded else DEEPEST_MEANT
        return 0.0

    if contact := first_press(until_pushed(), allowed_depth):
        verb = "drives into" if contact.depth > DEEPEST_MEANT else "touches"
        return [_Hit(contact, solid.link, "comes within its padding of" if is_padded else verb)]
    # Sliding along deep inside something is not parting from it.
    starts_deep = met and met[0].sample == 0 and met[0].depth > max(DEEPEST_MEANT, allowed_depth(met[0]))
    if starts_deep and all(contact.depth > met[0].depth - PLAY for contact in met):
        return [_Hit(met[0], solid.link, "moves within its padding of" if is_padded else "moves inside")]
    return []


def _octomap_hits(sweep: Sweep) -> Iterator[_Hit]:
    """Each link is tested against the cubes that it comes near, but for those of objects that it may push."""
    if (tree := sweep.planning.octomap) is None:
        return
    robot, base_T_tree = sweep.scene.robot, matrix_of(tree.origin)
    cells = occupied_cells(tree.data, tree.binary).astype(np.float64) * tree.resolution
    centres, cube = apply(base_T_tree, cells[:, :3]), trimesh.creation.box()
    for solid in sweep.solids:
        if sweep.planning.allows(robot.planning_name(solid.link), _OCTOMAP):
            continue
        colliders = _link_colliders(sweep, solid)
        growth = np.linalg.norm(np.abs(colliders[-1].bounds - solid.bounds).max(axis=0)) * (
            len(colliders) - 1
        )
        near = np.flatnonzero(_come_near(sweep, solid, centres, 0.87 * cells[:, 3] + growth + SPACING))
        for index, item in enumerate(sweep.scene.objects):
            on_it = item.distance(centres[near]) < MISPLACED + cells[near, 3]
            near = near[~(on_it & is_meant(sweep, solid, centres[near], np.full(len(near), index)))]
        if len(near):
            vertices = cells[near, None, :3] + cells[near, None, 3:] * cube.vertices
            faces = cube.faces + len(cube.vertices) * np.arange(len(near))[:, None, None]
            cubes = Collider(vertices.reshape(-1, 3), faces.reshape(-1, 3))
            for own in colliders:
                yield from _hits(sweep, solid, own, cubes, base_T_tree)


def _come_near(sweep: Sweep, solid: Solid, points: Array, reach: Array) -> Array:
    """Which base-frame points [N, 3] are ever within their `reach` [N] (m) of the solid."""
    low, high = sweep.box
    inside = np.flatnonzero(((points > low - reach[:, None]) & (points < high + reach[:, None])).all(axis=1))
    near = np.zeros(len(points), dtype=bool)
    if len(inside):
        obstacles = Obstacles.of(points[inside], inside)
        # The least distance of a point that was never near is NaN.
        least = approaches(sweep, solid, obstacles, float(reach[inside].max()) + 1e-6)[1]
        near[obstacles.owners] = least <= reach[obstacles.owners]
    return near


def _first(sweep: Sweep, hits: Sequence[_Hit], target: str) -> list[Finding]:
    if not hits:
        return []
    # A touch says more than the padding that was entered before it.
    hit = min(hits, key=lambda hit: ("padding" in hit.verb, hit.contact.sample))
    robot, time = sweep.scene.robot, float(sweep.times[hit.contact.sample])
    name = robot.link_names[hit.link]
    finding = Finding(
        "contact",
        blocking=True,
        message=f"{name} {hit.verb} {target} at {time:.2f} s.",
        link=name,
        time=time,
        position=place(hit.contact.point),
        frame=robot.base_frame,
        probability=1.0,
    )
    return [finding]
