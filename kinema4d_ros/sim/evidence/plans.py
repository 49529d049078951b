"""Generates the arm's motions in a cell. Whether one touches anything is measured afterwards."""

import numpy as np
import trimesh
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.geometry.transforms import Array, shortest_rotation, transform, unit
from kinema4d_ros.robot.ik import solve_ik
from kinema4d_ros.sim.arms import Arm
from kinema4d_ros.sim.evidence.cells import Cell
from kinema4d_ros.sim.strokes import DOWN, hand_points, random_posture, stroke_plan
from kinema4d_ros.sim.trial_plans import UP

_MAX_TRANSIT_RAD = 2.2  # a longer way round is no motion that a cell would run
_TIP_RADIUS_M = (0.25, 0.8)  # from the base's axis
_MAX_AIM_HEIGHT_M = 0.7


def aimed(arm: Arm, cell: Cell, gap: float, rng: Generator) -> Plan | None:
    """Plan straight strokes that stop short of the target, or pass it, about `gap` (m) away.

    A negative gap goes that far into it.
    """
    seed, rotation = _posture(arm, cell, rng)
    point, away = _surface_point(cell, rng)
    hand = hand_points(arm, seed, rotation)
    leading = hand[-hand @ rotation[:, 2] < rng.uniform(0.03, 0.2)]
    nearest = point + away * gap - leading[(leading @ away).argmin()]
    if cell.opening is not None:
        corners = [nearest - cell.opening * rng.uniform(0.15, 0.3) + away * rng.uniform(0, 0.08), nearest]
    elif rng.random() < 0.5:
        corners = [nearest + away * rng.uniform(0.08, 0.16), nearest]
    else:
        along = unit(np.cross(away, rng.normal(size=3) if abs(away[2]) > 0.9 else UP * rng.choice([-1, 1])))
        corners = [nearest - along * rng.uniform(0.1, 0.18), nearest + along * rng.uniform(0.03, 0.12)]
    start = corners[0] + np.array([*rng.normal(0, 0.1, 2), rng.uniform(0, 0.25)])
    corners = [start, *corners] if rng.random() < 0.7 else [start, corners[-1]]
    radii, heights = np.linalg.norm(np.array(corners)[:, :2], axis=1), np.array(corners)[:, 2]
    in_reach = _TIP_RADIUS_M[0] < radii.min() and radii.max() < _TIP_RADIUS_M[1]
    if not in_reach or heights.min() + hand[:, 2].min() < cell.level + 0.01:
        return None
    return stroke_plan(arm, seed, corners, rotation, rng.uniform(0.15, 0.4, len(corners) - 1).tolist())


def transit(arm: Arm, cell: Cell, rng: Generator) -> Plan | None:
    """Plan a straight line in joint space between two poses over the table, as a sampling planner would."""
    start, end = random_pose(arm, cell, rng), random_pose(arm, cell, rng)
    if start is None or end is None or np.abs(end - start).max() > _MAX_TRANSIT_RAD:
        return None
    duration, phases = rng.uniform(1.5, 3), np.linspace(0, 1, 12)
    points = tuple(
        Waypoint(
            round(float(phase * duration), 6),
            tuple((start + (end - start) * (3 - 2 * phase) * phase**2).tolist()),
            tuple(((end - start) * 6 * phase * (1 - phase) / duration).tolist()),
        )
        for phase in phases
    )
    names = arm.robot.joint_names
    return Plan((Trajectory(names, points),), dict(zip(names, points[0].positions, strict=True)))


def random_pose(arm: Arm, cell: Cell, rng: Generator) -> Array | None:
    """Sample joint positions with the hand pointing down, 5 to 50 cm over the table; None if IK fails."""
    seed, rotation = random_posture(arm, rng)
    bearing, radius = rng.uniform(-1.0, 1.0), rng.uniform(0.32, 0.65)
    tip = (radius * np.cos(bearing), radius * np.sin(bearing), cell.level + rng.uniform(0.05, 0.5))
    return solve_ik(arm.robot.kinematics, arm.tip, transform(rotation, tip), seed)


def look_over_table(arm: Arm, cell: Cell, rng: Generator) -> list[Array] | None:
    """Return four joint positions that point the hand at the table's quarters from half a metre above it."""
    path = []
    for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)):
        tip = np.array([0.38 + 0.05 * x, 0.12 * y, cell.level + 0.52]) + rng.normal(0, 0.015, 3)
        aim = np.array([0.42 + 0.15 * x, 0.24 * y, cell.level])
        rotation = shortest_rotation(-UP, unit(aim - tip))[:3, :3] @ DOWN
        positions = solve_ik(arm.robot.kinematics, arm.tip, transform(rotation, tip), arm.home)
        if positions is None:
            return None
        path.append(positions)
    return path


def _posture(arm: Arm, cell: Cell, rng: Generator) -> tuple[Array, Array]:
    """Sample an IK seed and the tip's rotation: near straight down, or tilted into a shelf."""
    seed, rotation = random_posture(arm, rng)
    if cell.opening is not None:
        tilt = Rotation.from_rotvec(np.cross(cell.opening, UP) * rng.uniform(0.8, 1.57))
        rotation = tilt.as_matrix() @ rotation
    return seed, rotation


def _surface_point(cell: Cell, rng: Generator) -> tuple[Array, Array]:
    """Sample a point on the target that an arm might reach, and the normal there."""
    mesh = trimesh.Trimesh(cell.target.vertices, cell.target.triangles[1], process=False)
    points, faces = trimesh.sample.sample_surface(mesh, 50, seed=int(rng.integers(2**31)))[:2]
    is_reachable = (points[:, 2] < _MAX_AIM_HEIGHT_M) & (np.hypot(*points[:, :2].T) < _TIP_RADIUS_M[1])
    chosen = is_reachable.argmax()
    return points[chosen], mesh.face_normals[faces[chosen]]
