import numpy as np
import pinocchio
import pytest

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.robot.ik import solve_ik
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim.arms import load_arm

BALL = '<visual><geometry><sphere radius="0.01"/></geometry></visual>'


def chain(*joints):
    links = "".join(f'<link name="l{index}">{BALL}</link>' for index in range(len(joints) + 1))
    text = "".join(
        f'<joint name="j{index}" type="{kind}"><parent link="l{index}"/><child link="l{index + 1}"/>'
        f'<origin xyz="1 0 0"/><axis xyz="0 0 1"/>{extra}</joint>'
        for index, (kind, extra) in reversed(list(enumerate(joints)))
    )
    return f'<robot name="r">{text}{links}</robot>'


@pytest.mark.parametrize("name", ["panda", "ur5", "xarm7"])
def test_link_poses_match_urdfdom(name):
    robot = load_arm(name).robot
    oracle = pinocchio.buildModelFromXML(robot.urdf)
    state = oracle.createData()
    for positions in np.random.default_rng(0).uniform(-2, 2, (5, len(robot.joint_names))):
        named = dict(zip(robot.joint_names, positions, strict=True))
        named["panda_finger_joint2"] = named.get("panda_finger_joint1")
        pinocchio.framesForwardKinematics(oracle, state, np.array([named[j] for j in list(oracle.names)[1:]]))
        for link, pose in zip(robot.link_names, robot.link_poses(positions), strict=True):
            frame = oracle.getFrameId(link, pinocchio.FrameType.BODY)
            np.testing.assert_allclose(pose, state.oMf[frame].homogeneous, atol=1e-9)


def test_mimics_of_mimics_on_continuous_joints():
    robot = Robot(
        chain(
            ("continuous", '<mimic joint="j1" multiplier="2" offset="0.1"/>'),
            ("continuous", '<mimic joint="j2" multiplier="-1" offset="0.3"/>'),
            ("continuous", ""),
        )
    )
    assert robot.joint_names == ("j2",)
    first, second = 2 * (0.3 - 7.0) + 0.1, 0.3 - 7.0
    tip = 1 + np.exp(1j * first) + np.exp(1j * (first + second))
    np.testing.assert_allclose(robot.link_poses(np.array([7.0]))[-1, :2, 3], [tip.real, tip.imag])


def test_jacobian_matches_finite_differences():
    arm = load_arm("panda")
    link = arm.robot.link_names.index("panda_rightfinger")
    pose, jacobian = arm.robot.kinematics.pose_and_jacobian(arm.home, link)
    nudged = arm.robot.link_poses(arm.home + 1e-6 * np.eye(8))[:, link, :3, 3]
    np.testing.assert_allclose(jacobian[:3].T, (nudged - pose[:3, 3]) / 1e-6, atol=1e-5)


def test_ik_reaches_a_pose_or_says_that_it_cannot():
    arm = load_arm("ur5")
    goal = arm.robot.link_poses(arm.home + 0.3)[arm.tip]
    found = solve_ik(arm.robot.kinematics, arm.tip, goal, arm.home)
    np.testing.assert_allclose(arm.robot.link_poses(found)[arm.tip], goal, atol=1e-3)
    goal[0, 3] = 3
    assert solve_ik(arm.robot.kinematics, arm.tip, goal, arm.home) is None


def test_the_robot_stays_inside_its_reach():
    robot = load_arm("panda").robot
    centre, radius = robot.reach
    positions = np.random.default_rng(0).uniform(-3, 3, (200, 8)) * ([1] * 7 + [0])
    assert np.linalg.norm(robot.link_poses(positions)[..., :3, 3] - centre, axis=-1).max() < radius < 1.5


@pytest.mark.parametrize(
    ("urdf", "names"),
    [
        ("<robot", "not valid XML"),
        (chain(("floating", "")), "'j0' is floating"),
        (chain(("revolute", '<mimic joint="nobody"/>')), "nobody"),
        (
            chain(("revolute", '<mimic joint="j1"/>'), ("revolute", '<mimic joint="j0"/>')),
            "follows it in turn",
        ),
        (chain(("revolute", "")).replace('xyz="1 0 0"', 'xyz="1,0 0 0"'), "1,0 0 0"),
        (chain(("revolute", "")).replace('<child link="l1"', '<child link="l9"'), "l9"),
        (chain(("revolute", "")).replace('radius="0.01"', 'radius="90"'), "millimetres"),
        (chain(("fixed", "")), "No moving link"),
    ],
)
def test_a_broken_description_is_named(urdf, names):
    with pytest.raises(InputError, match=names):
        Robot(urdf)


def test_two_arms_with_prefixes_under_a_world_root_move_apart_and_can_collide(model):
    from cells import URDF, observe

    from kinema4d_ros import check_plan
    from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint

    body = URDF.removeprefix('<robot name="probe">').removesuffix("</robot>")
    second = body.replace('name="', 'name="b_').replace('link="', 'link="b_')
    mounts = "".join(
        f'<joint name="{name}_mount" type="fixed"><parent link="world"/><child link="{name}"/></joint>'
        for name in ("base", "b_base")
    )
    robot = Robot(f'<robot name="two"><link name="world"/>{body}{second}{mounts}</robot>')
    seen = observe(((0.09, -0.01, 0.12), (0.11, 0.01, 0.2)))
    seen.joints.update(b_x=0.1, b_y=0, b_z=0.12)
    for goal, words in ((0.0, "Nothing blocks"), (-0.2, "runs into")):
        plan = Plan((Trajectory(("b_x",), (Waypoint(1.0, (goal,)),)),))
        assert words in check_plan(robot, seen, plan, model).verdict.summary
