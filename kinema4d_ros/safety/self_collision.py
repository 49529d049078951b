"""Does the robot run into itself?"""

from itertools import combinations

import numpy as np

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array, apply, inverse
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.solid import Solid, posed_distance
from kinema4d_ros.safety.findings import Finding, place
from kinema4d_ros.safety.sweep import Sweep

_TOUCHING_AT_START = 0.004  # m


def check_self_collision(sweep: Sweep) -> list[Finding]:
    """The first touch of each pair of links that may not touch."""
    robot, findings = sweep.scene.robot, []
    joined = _joined_bodies(robot)
    pairs = robot.allowed_pairs if sweep.planning.allowed is None else sweep.planning.allowed
    if pairs is None:
        message = "There is no SRDF, so links that are adjacent or touch at the start are not tested."
        findings.append(Finding("not_checked", False, message))
    for one, other in combinations(sweep.scene.solids, 2):
        names = robot.link_names[one.link], robot.link_names[other.link]
        bodies = frozenset(robot.kinematics.mount[[one.link, other.link]].tolist())
        if other.link in robot.held:  # held objects come last
            body, name = robot.held[other.link], robot.planning_name(one.link)
            may_touch = name in body.touch_links or sweep.planning.allows(name, body.name)
        else:
            may_touch = bodies in joined or frozenset(names) in (pairs or ())
        if may_touch or len(bodies) == 1:
            continue
        one_T_other = inverse(sweep.poses[:, one.link]) @ sweep.poses[:, other.link]
        # No SRDF speaks for a tool, whose outline takes in some of the wrist.
        lenient = pairs is None or other not in robot.solids or other.link in robot.held
        hits = [
            (hit[0], apply(sweep.poses[hit[0], b.link], b.points[hit[1]][None])[0])
            for a, b, a_T_b in ((one, other, one_T_other), (other, one, inverse(one_T_other)))
            if (hit := _first_touch(a, b, a_T_b, lenient)) is not None
        ]
        if hits and min(sample for sample, _ in hits) > 0:
            sample, point = min(hits, key=lambda hit: hit[0])
            time = float(sweep.times[sample])
            findings.append(
                Finding(
                    *("self_collision", True, f"{names[1]} runs into {names[0]} at {time:.2f} s.", names[1]),
                    time=time,
                    position=place(point),
                    frame=robot.base_frame,
                    probability=1.0,
                )
            )
    return findings


def _joined_bodies(robot: Robot) -> set[frozenset[int]]:
    """Pairs of rigid bodies that a joint connects, across undrawn ones, and the fingers of one hand."""
    mount = dict(zip(robot.link_names, robot.kinematics.mount.tolist(), strict=True))
    drawn = {mount[robot.link_names[link]] for link in robot.link_meshes}
    hands = {mount[robot.link_names[link]] for link in robot.hand_links}
    carrier: dict[int, int] = {}
    palm = {body: body for body in hands}
    for joint in robot.kinematics.moving:
        parent, child = mount[joint.parent], mount[joint.child]
        carrier[child] = parent if parent in drawn else carrier.get(parent, 0)
        if child in hands and carrier[child] in hands:
            palm[child] = palm[carrier[child]]
    fingers = {frozenset(pair) for pair in combinations(hands, 2) if palm[pair[0]] == palm[pair[1]]}
    return fingers | {frozenset(pair) for pair in carrier.items()}


def _first_touch(a: Solid, b: Solid, a_T_b: Array, lenient: bool) -> tuple[int, int] | None:
    """The sample and the point at which b's surface enters a. Sample 0 excuses the pair."""
    steps = np.linalg.norm(np.diff(apply(a_T_b, b.corners), axis=0), axis=2).max(axis=1, initial=0)
    sample, index = _advance(
        a.field, a.origin, a.cell, a_T_b, np.concatenate([[0], np.cumsum(steps)]), b.points, b.ball, lenient
    )
    return None if sample < 0 else (sample, index)


@kernel
def _advance(
    field: Array,
    origin: Array,
    cell: float,
    a_T_b: Array,
    travel: Array,
    points: Array,
    ball: Array,
    lenient: bool,
) -> tuple[int, int]:
    """Conservative advancement: two links a gap apart cannot meet before they have travelled it."""
    sample, deepest = 0, 0.0
    while sample < len(a_T_b):
        gap, nearest = posed_distance(field, origin, cell, a_T_b[sample], ball) - ball[3], -1
        if gap < 0.02:
            gap = np.inf
            for index in range(len(points)):
                distance = posed_distance(field, origin, cell, a_T_b[sample], points[index])
                if distance < gap:
                    gap, nearest = distance, index
        if sample == 0:
            if lenient and gap < _TOUCHING_AT_START:
                return 0, nearest
            # Links that start in contact may part, but not press further.
            deepest = min(0.0, gap - 0.001)
        elif gap < deepest:
            return sample, nearest
        sample = max(sample + 1, np.searchsorted(travel, travel[sample] + max(gap, 0.001)) - 1)
    return -1, -1
