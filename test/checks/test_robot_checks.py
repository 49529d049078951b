from dataclasses import replace

import mujoco
import numpy as np
import pytest
from cells import FLAT, TALL, URDF, kinds, observe, path, probe

from kinema4d_ros import CheckContext, Settings, check_plan
from kinema4d_ros.checks.efforts import check_efforts
from kinema4d_ros.checks.self_collision import check_self_collision
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.spline import TrajectorySpline
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.truth import self_collides


def context_of(robot, start, end, seconds=2.0):
    rest = (0.0,) * len(start)
    points = Waypoint(0, tuple(start), rest), Waypoint(seconds, tuple(end), rest)
    plan = Plan((Trajectory(robot.joint_names, points),))
    spline = TrajectorySpline(robot, plan, np.array(start))
    seen = replace(observe(at=(9, 9, 9)), joints=dict(zip(robot.joint_names, start, strict=True)))
    return CheckContext(robot, plan, spline, seen.joints, seen, PlanningScene(), Settings())


def blocked(findings):
    return [finding for finding in findings if finding.blocking]


@pytest.mark.parametrize("name", ["panda", "ur5"])
@pytest.mark.lengthy
def test_self_collision_agrees_with_coal(name):
    arm, rng, answers = load_arm(name), np.random.default_rng(0), []
    limits = np.clip([(joint.lower, joint.upper) for joint in arm.robot.kinematics.joints], -3, 3)
    for goal in rng.uniform(*limits.T, (40, len(limits))):
        context = context_of(arm.robot, arm.home, goal)
        answers.append((bool(blocked(check_self_collision(context))), self_collides(arm, context.spline)))
    ours, theirs = np.array(answers).T
    assert 2 <= theirs.sum() < 30
    # Collision meshes are coarser than the visual ones, so a graze can go either way.
    assert (ours != theirs).sum() <= 2


def test_allowed_pairs_come_from_the_srdf_and_closing_fingers_never_collide():
    arm = load_arm("panda")
    bare, folded = Robot(arm.robot.urdf), arm.home + np.array([0, 0.5, 0, -0.85, 0, -1.5, 0, -0.02])
    found = check_self_collision(context_of(bare, arm.home, folded))
    assert "not_checked" in {finding.kind for finding in found}
    pairs = [finding.message.split()[:4:3] for finding in blocked(found)]
    assert pairs
    assert ["panda_rightfinger", "panda_leftfinger"] not in pairs
    srdf = "".join(f'<disable_collisions link1="{a}" link2="{b}"/>' for a, b in pairs)
    joints = bare.description.joints
    srdf += "".join(f'<disable_collisions link1="{j.parent}" link2="{j.child}"/>' for j in joints)
    allowing = bare.declaring(f"<robot>{srdf}</robot>", {})
    assert not check_self_collision(context_of(allowing, arm.home, folded))


def test_inverse_dynamics_match_mujoco():
    robot = load_arm("xarm7").robot
    bare = "".join(part.split("</visual>")[-1] for part in robot.urdf.split("<visual>"))
    bare = "".join(part.split("</collision>")[-1] for part in bare.split("<collision>"))
    oracle = mujoco.MjModel.from_xml_string(bare)
    state, efforts = mujoco.MjData(oracle), np.zeros(7)
    state.qpos, state.qvel, state.qacc = states = np.random.default_rng(0).normal(size=(3, 7))
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
        stage(oracle, state)
    mujoco.mj_rne(oracle, state, 1, efforts)
    ours = robot.kinematics.efforts(*states[:, None], np.array([0, 0, 1.0]))[0]
    np.testing.assert_allclose(ours, efforts, atol=1e-4)


def test_an_effort_limit_is_mass_times_acceleration_and_gravity():
    mass = '<link name="z"><inertial><mass value="0.5"/><inertia ixx="1" iyy="1" izz="1"/></inertial>'
    robot = Robot(URDF.replace('<link name="z">', mass))
    assert not list(check_efforts(context_of(robot, (0, 0, 0.1), (0, 0, 0.3))))
    (finding,) = check_efforts(context_of(robot, (0, 0, 0.1), (0, 0, 0.3), seconds=0.2))
    assert (finding.kind, finding.joint, finding.limit) == ("effort_limit", "z", 9)
    assert finding.value == pytest.approx(0.5 * (9.81 + 6 * 0.2 / 0.2**2), rel=0.01)
    assert [finding.kind for finding in check_efforts(context_of(probe(), (0, 0, 0.1), (0, 0, 0.3)))] == [
        "not_checked"
    ]


@pytest.mark.parametrize("gap", [0.015, 0.04, 0.07])
def test_clearance_is_the_gap(model, gap):
    verdict = check_plan(
        probe(), observe(TALL), path((-0.15, -0.035 - gap, 0.12), (0.1, -0.035 - gap, 0.12)), model
    ).verdict
    (finding,) = [finding for finding in verdict.findings if finding.kind == "clearance"]
    assert (verdict.status, finding.link) == ("safe", "z")
    assert finding.value == pytest.approx(gap, abs=0.004)


def test_one_object_knocks_into_another(model):
    second = ((0.07, -0.03, 0), (0.12, 0.03, 0.04))
    plan = path((-0.15, 0, 0.015), (0.03, 0, 0.015))
    verdict = check_plan(probe(), observe(FLAT, second), plan, model).verdict
    assert "knock" in kinds(verdict)
    assert next(f for f in verdict.findings if f.kind == "knock").position[0] == pytest.approx(
        0.095, abs=0.01
    )


def test_a_wall_goes_on_above_the_image(model):
    wall = ((-1, 0.2, -0.7), (1, 0.25, 1.5))
    up_and_over = path((-0.15, 0, 0.6), (-0.15, 0.3, 0.6))
    assert check_plan(probe(), observe(), up_and_over, model).verdict.status == "safe"
    assert check_plan(probe(), observe(wall), up_and_over, model).verdict.status == "unknown"
