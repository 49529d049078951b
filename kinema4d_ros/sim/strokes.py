"""Plans straight strokes of a simulated arm's tip, timed as MoveIt would time them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.geometry.transforms import Array, apply, transform, unit
from kinema4d_ros.robot.ik import solve_ik
from kinema4d_ros.sim.arms import Arm
from kinema4d_ros.sim.layouts import Layout

DOWN = np.diag([1.0, -1.0, -1.0])


def stroke_plan(
    arm: Arm, seed: Array, corners: Sequence[Array], rotation: Array, speeds: Sequence[float]
) -> Plan | None:
    """Plan the tip from corner to corner at the mean `speeds` (m/s), stopping at each.

    Returns None where it cannot reach. The plan's `start` is its first point.
    """
    times, tip_positions, stops = [0.0], [corners[0]], [0]
    for (start, end), speed in zip(pairwise(corners), speeds, strict=True):
        duration = max(float(np.linalg.norm(end - start)) / speed, 0.25)
        phases = np.linspace(0, 1, max(int(duration / 0.12), 4) + 1)[1:]
        times += list(times[-1] + duration * phases)
        tip_positions += [start + (end - start) * (3 - 2 * phase) * phase**2 for phase in phases]
        stops.append(len(times) - 1)
    path: list[Array] = []
    for tip_position in tip_positions:
        positions = solve_ik(arm.robot.kinematics, arm.tip, transform(rotation, tip_position), seed)
        if positions is None or (path and np.abs(positions - seed).max() > 0.6):
            return None
        path.append(seed := positions)
    velocities = np.gradient(np.array(path), times, axis=0)
    velocities[stops] = 0
    points = tuple(
        Waypoint(round(float(time), 6), tuple(position.tolist()), tuple(velocity.tolist()))
        for time, position, velocity in zip(times, path, velocities, strict=True)
    )
    names = arm.robot.joint_names
    return Plan((Trajectory(names, points),), dict(zip(names, points[0].positions, strict=True)))


def random_push(arm: Arm, layout: Layout, rng: Generator) -> Plan | None:
    """Sample a stroke at one of the loose props, which may miss, graze, push, topple or sweep it off."""
    level = layout.table[0, 2]
    target = layout.loose[rng.integers(len(layout.loose))].vertices
    middle, top = (target.min(axis=0) + target.max(axis=0)) / 2, target[:, 2].max()
    angle, beyond = rng.uniform(0, 2 * np.pi), rng.uniform(0, 0.2) * rng.choice([0.3, 1, 1])
    if rng.random() < 0.22:
        to_edges = np.array([*(layout.table[1, :2] - middle[:2]), middle[1] - layout.table[0, 1]])
        angle = (0, np.pi / 2, -np.pi / 2)[to_edges.argmin()] + rng.normal(0, 0.3)
        beyond = to_edges.min() + rng.uniform(-0.03, 0.1)
    ahead = np.array([np.cos(angle), np.sin(angle), 0])
    aside = np.cross((0, 0, 1), ahead)

    seed, rotation = random_posture(arm, rng)
    hand = hand_points(arm, seed, rotation)
    lift = -hand[:, 2].min()
    height = level + 0.008 + (top - level - 0.012) * rng.random() ** 1.4
    hand = hand[hand[:, 2] + lift + height < top + 0.01]
    # The stroke is laid out for the part of the hand that is low enough to hit.
    offset = rng.uniform(-1, 1) * (np.ptp(target @ aside) + np.ptp(hand @ aside)) / 2 * rng.choice([0.4, 1.2])
    touch = middle * (1, 1, 0) + aside * (offset - (hand @ aside).mean()) + (0, 0, height + lift)
    touch -= ahead * (np.ptp(target @ ahead) / 2 + (hand @ ahead).max())
    ready, end = touch - ahead * rng.uniform(0.03, 0.12), touch + ahead * beyond
    end[2] += rng.uniform(0, 0.06) * (rng.random() < 0.2)
    above = ready + np.array([*rng.normal(0, 0.03, 2), rng.uniform(0.1, 0.3)])
    corners = [above, ready, end] if rng.random() < 0.8 else [ready, end]
    speeds = [rng.uniform(0.25, 0.5)] * (len(corners) - 2) + [np.exp(rng.uniform(np.log(0.04), np.log(0.5)))]
    if rng.random() < 0.3:
        corners.append(end + unit(rng.normal(size=3) * (1, 1, 0) + (0, 0, rng.choice([0, 3]))) * 0.1)
        speeds.append(rng.uniform(0.1, 0.3))
    return stroke_plan(arm, seed, corners, rotation, speeds)


def random_posture(arm: Arm, rng: Generator) -> tuple[Array, Array]:
    """Sample an IK seed with the fingers, if any, opened at random, and a tip rotation near straight down."""
    seed = arm.home.copy()
    for index, joint in enumerate(arm.robot.kinematics.joints):
        if "finger" in joint.name:
            seed[index] = joint.upper * rng.choice([0, 1, rng.random()])
    lean = rng.normal(size=3) * (1, 1, 0) * rng.choice([0.0, 0.15, 0.45])
    turn = Rotation.from_rotvec(lean) * Rotation.from_rotvec((0, 0, rng.uniform(-1.6, 1.6)))
    return seed, turn.as_matrix() @ DOWN


def hand_points(arm: Arm, positions: Array, rotation: Array) -> Array:
    """Return the surface points [N, 3] within 25 cm of the tip, relative to it, when it has `rotation`."""
    poses = arm.robot.link_poses(positions)
    points = np.concatenate([apply(poses[sdf.link], sdf.surface_points) for sdf in arm.robot.visible_sdfs])
    local = (points - poses[arm.tip, :3, 3]) @ poses[arm.tip, :3, :3]
    return local[np.linalg.norm(local, axis=1) < 0.25] @ rotation.T
