import numpy as np
import pinocchio
import pytest
from cells import URDF

from kinema4d_ros import InputError
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.robot.description import parse_srdf
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.spline import TrajectorySpline

LIMIT = '<limit lower="-1" upper="1" velocity="20" effort="9"/>'
BOX = '<origin xyz="0 0 0.04"/><geometry><box size="0.02 0.02 0.08"/></geometry>'


def x_joint(limit=LIMIT, joint_limits=None):
    joint = Robot(URDF.replace(LIMIT, limit, 1), joint_limits=joint_limits).kinematics.joints[0]
    return joint.lower, joint.upper, joint.velocity


def test_a_quaternion_turns_a_capsule_whose_length_leaves_out_its_caps():
    shape = '<origin quat_xyzw="0 2 0 2"/><geometry><capsule radius="0.01" length="0.1"/></geometry>'
    robot = Robot(URDF.replace(BOX, shape).replace("<robot", '<robot version="1.1"'))
    corners = [robot.mesh.vertices.min(axis=0), robot.mesh.vertices.max(axis=0)]
    np.testing.assert_allclose(corners, np.outer((-1, 1), (0.06, 0.01, 0.01)), atol=2e-4)


def test_limits_are_narrowed_and_never_widened():
    soft = '<safety_controller k_velocity="1" soft_lower_limit="-2" soft_upper_limit="0.3"/>'
    assert x_joint(LIMIT + soft) == (-1, 0.3, 20)
    assert x_joint(LIMIT + '<safety_controller k_velocity="1"/>') == (-1, 1, 20)
    locked = '<limit lower="0.3" upper="0.3" velocity="1" effort="1"/>'
    theirs = pinocchio.buildModelFromXML(URDF.replace(LIMIT, locked, 1))
    assert x_joint(locked)[:2] == (theirs.lowerPositionLimit[0], theirs.upperPositionLimit[0])
    entry = {"min_position": -0.5, "max_position": 7, "has_velocity_limits": True, "max_velocity": 2}
    assert x_joint(joint_limits={"x": entry}) == (-0.5, 1, 2)
    assert x_joint(joint_limits={"x": {"has_velocity_limits": False, "max_velocity": 0}}) == (-1, 1, 20)
    assert x_joint(joint_limits={name: {} for name in ("x", "y", "z", "finger")}) == (-1, 1, 20)
    with pytest.raises(InputError, match="names 'X'"):
        x_joint(joint_limits={"X": entry, "y": {}, "z": {}})


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('lower="-1"', 'lower="2"', "lower limit 2 above"),
        ('<link name="x"/>', '<link name="x"/><link name="z"/>', "2 links named 'z'"),
        ('<origin xyz="0 0 0.04"', '<origin rpy="0 0 1" quat_xyzw="0 0 0 1"', "both rpy and quat_xyzw"),
        ("<robot", '<robot version="2.0"', "version 2.0"),
        ("</visual>", "</visual><collision><geometry><cone/></geometry></collision>", "holds cone"),
    ],
)
def test_what_cannot_be_read_is_refused(old, new, said):
    with pytest.raises(InputError, match=said):
        Robot(URDF.replace(old, new, 1))


def test_an_srdf_gives_moveits_matrix():
    matrix = parse_srdf(
        '<robot><disable_default_collisions link="a"/><enable_collisions link1="b" link2="a"/>'
        '<enable_collisions link1="a" link2="c"/><disable_collisions link1="c" link2="a"/></robot>'
    )
    assert [matrix.rule(*pair) for pair in ("ab", "ac", "ad", "bd")] == [False, True, True, None]
    with pytest.raises(InputError, match="xacro"):
        parse_srdf('<robot xmlns:xacro="http://ros.org/wiki/xacro"><xacro:arm/></robot>')


def test_a_plan_may_give_a_mimic_joint_only_the_positions_that_it_follows_to():
    robot = Robot(URDF.replace('<axis xyz="0 1 0"/>', '<axis xyz="0 1 0"/><mimic joint="x" multiplier="2"/>'))

    def spline(*end):
        points = Waypoint(0, (0, 0), (0, 0)), Waypoint(2, *end)
        return TrajectorySpline(robot, Plan((Trajectory(("x", "y"), points),)), np.zeros(2))

    assert spline((0.1, 0.2), (0, 0)).link_poses(np.array([2.0]))[0, -1, 1, 3] == pytest.approx(0.2)
    for end in (((0.1, 0.25), (0, 0)), ((0.1, 0.2), (0, 0.5))):
        with pytest.raises(InputError, match="from where it mimics 'x'"):
            spline(*end)
