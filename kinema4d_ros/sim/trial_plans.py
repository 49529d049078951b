"""Generates the benchmark's plans other than pushes. What each turns out to be is measured, not assumed."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import Arm
from kinema4d_ros.sim.layouts import Layout
from kinema4d_ros.sim.strokes import DOWN, hand_points, random_posture, stroke_plan

UP = np.array([0.0, 0.0, 1.0])


def passing(arm: Arm, layout: Layout, gap: float, rng: Generator) -> Plan | None:
    """Plan the hand to pass beside or over a loose prop, or to stop short of it, about `gap` (m) away."""
    target = layout.loose[rng.integers(len(layout.loose))].vertices
    seed, rotation = random_posture(arm, rng)
    hand, level, top = hand_points(arm, seed, rotation), layout.table[0, 2], target[:, 2].max()
    angle, style = rng.uniform(0, 2 * np.pi), rng.choice(["beside", "over", "short"])
    ahead = np.array([np.cos(angle), np.sin(angle), 0])
    away = {"beside": np.cross(UP, ahead), "over": UP, "short": -ahead}[style]
    nearest = target.mean(axis=0) * (1, 1, 0)
    if style != "over":
        nearest[2] = rng.uniform(level + 0.035, max(top, level + 0.04)) - hand[:, 2].min()
        hand = hand[hand[:, 2] + nearest[2] < max(top, level + 0.04) + gap]
    nearest += away * ((target @ away).max() - ((hand + nearest) @ away).min() + gap)
    first, last = nearest - ahead * rng.uniform(0.08, 0.16), nearest + ahead * 0.1 * (style != "short")
    above = first + UP * rng.uniform(0.1, 0.25)
    return stroke_plan(arm, seed, [above, first, last], rotation, rng.uniform(0.1, 0.4, 2).tolist())


def into_fixed(arm: Arm, layout: Layout, rng: Generator) -> Plan | None:
    """Plan the hand to go 2 to 40 mm into the table, the wall or the post."""
    seed, rotation = random_posture(arm, rng)
    hand, level = hand_points(arm, seed, rotation), layout.table[0, 2]
    place = np.mean([prop.base_T_prop[:3, 3] for prop in layout.loose], axis=0) + rng.normal(0, 0.1, 3)
    place[:2] = np.clip(place[:2], layout.table[0, :2] + 0.05, layout.table[1, :2] - 0.05)
    place[2], inward = level, -UP
    if len(layout.fixed) > 2 and rng.random() < 0.8:
        corners = layout.fixed[-1].vertices
        place[2] = level + rng.uniform(0.05, 0.2)
        hit = np.clip(place, corners.min(axis=0), corners.max(axis=0))
        inward, place = (hit - place) / max(np.linalg.norm(hit - place), 1e-9), hit
    end = place - hand[(hand @ inward).argmax()] + inward * rng.uniform(0.002, 0.04)
    start = end - inward * rng.uniform(0.12, 0.25) + UP * rng.uniform(0, 0.15)
    return stroke_plan(arm, seed, [start, end], rotation, [rng.uniform(0.08, 0.4)])


def pregrasp(arm: Arm, layout: Layout, rng: Generator) -> Plan | None:
    """Plan a move from high above the table to 8 to 12 cm over a loose prop."""
    target = layout.loose[rng.integers(len(layout.loose))].vertices
    goal = target.mean(axis=0) * (1, 1, 0) + UP * (target[:, 2].max() + rng.uniform(0.08, 0.12))
    home = np.array([0.45, 0, layout.table[0, 2] + 0.5]) + rng.normal(0, 0.02, 3)
    return stroke_plan(arm, arm.home, [home, goal], DOWN, [rng.uniform(0.1, 0.3)])


def within_limits(arm: Arm, plan: Plan) -> Plan:
    """Slow the plan, as time parameterisation would, to 80% of the speed limits and 5 rad/s^2."""
    spline = TrajectorySpline(arm.robot, plan, arm.robot.positions(plan.start))
    times = np.linspace(0, spline.duration, 400)
    limits = np.array([joint.velocity for joint in arm.robot.kinematics.joints])
    speed_ratio = (np.abs(spline.velocities(times)) / (0.8 * limits)).max()
    time_scale = float(max(1, speed_ratio, np.sqrt(np.abs(spline.accelerations(times)).max() / 5)))
    (trajectory,) = plan.trajectories
    points = tuple(
        Waypoint(
            round(point.time * time_scale, 6),
            point.positions,
            tuple(v / time_scale for v in point.velocities),
        )
        for point in trajectory.points
    )
    return replace(plan, trajectories=(Trajectory(trajectory.joint_names, points),))
