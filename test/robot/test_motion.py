import numpy as np
import pytest
from cells import JOINTS, probe
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BPoly

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.formats.plans import read_plans
from kinema4d_ros.geometry.transforms import apply
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.spline import TrajectorySpline


def spinners(names):
    joints = "".join(
        f'<link name="{name}"><visual><origin xyz="0.5 0 0"/><geometry><box size="0.02 0.02 0.02"/>'
        f'</geometry></visual></link><joint name="{name}" type="continuous"><parent link="base"/>'
        f'<child link="{name}"/><axis xyz="0 0 1"/></joint>'
        for name in names
    )
    return Robot(f'<robot name="r"><link name="base"/>{joints}</robot>')


def motion_of(robot, names, points, start):
    return TrajectorySpline(robot, Plan((Trajectory(names, tuple(points)),)), np.array(start, dtype=float))


@given(st.lists(st.integers(1, 3), min_size=2, max_size=6), st.integers(0, 999))
def test_each_segment_is_the_spline_that_both_its_ends_carry(orders, seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum([0, *rng.uniform(0.05, 2, len(orders) - 1)])
    states = [rng.normal(size=(order, 3)) for order in orders]
    points = [Waypoint(time, *map(tuple, state)) for time, state in zip(times, states, strict=True)]
    spline = motion_of(probe(), JOINTS, points, states[0][0])
    for index in range(len(orders) - 1):
        order, span = min(orders[index : index + 2]), times[index : index + 2]
        oracle = BPoly.from_derivatives(span, [states[index][:order], states[index + 1][:order]])
        at = np.linspace(*span, 7)
        np.testing.assert_allclose(spline.positions(at), oracle(at), atol=1e-8)
    np.testing.assert_allclose(spline.positions(np.array([99.0]))[0], states[-1][0])


def test_a_late_first_point_is_reached_from_the_current_state_and_other_joints_hold():
    spline = motion_of(probe(), ("z", "x"), [Waypoint(2.0, (0.5, 0.3))], [0.1, 0.2, 0.3])
    np.testing.assert_allclose(spline.positions(np.array([1.0]))[0], [0.2, 0.2, 0.4])
    assert not spline.jumps.any()


def test_continuous_joints_wrap_to_the_first_point_only():
    spline = motion_of(spinners("a"), ("a",), [Waypoint(1.0, (-3.0,)), Waypoint(2.0, (3.0,))], [3.0])
    np.testing.assert_allclose(spline.positions(np.array([1.0, 2.0]))[:, 0], np.array([-3, 3]) + 2 * np.pi)


def test_trajectories_of_one_plan_run_in_turn():
    parts = [Trajectory((name,), (Waypoint(0, (0.0,)), Waypoint(1, (0.4,)))) for name in "xy"]
    spline = TrajectorySpline(probe(), Plan(tuple(parts)), np.zeros(3))
    np.testing.assert_allclose(spline.positions(np.array([0.5, 1.5])), [[0.2, 0, 0], [0.4, 0.2, 0]])


def test_the_sweep_is_fine_in_space_even_over_whole_turns():
    robot = spinners("a")
    spline = motion_of(robot, ("a",), [Waypoint(0, (0.0,)), Waypoint(0.1, (16 * np.pi,))], [0])
    _, poses = spline.sample_by_distance(robot.sdfs, 0.005)
    steps = np.linalg.norm(np.diff(apply(poses[:, 1], np.array([[0.5, 0, 0]]))[:, 0], axis=0), axis=1)
    assert steps.max() <= 0.005
    assert steps.sum() == pytest.approx(8 * np.pi, rel=1e-3)


def test_real_moveit_plans_pass_through_their_waypoints(data):
    plans = [plan for file in (data / "moveit_plans").glob("*.yaml") for plan in read_plans(file)]
    assert len(plans) == 17
    for plan in plans:
        (part,) = plan.trajectories
        spline = TrajectorySpline(spinners(part.joint_names), plan, np.array(part.points[0].positions))
        sampled = spline.positions(np.array([point.time for point in part.points]))
        np.testing.assert_allclose(sampled, [point.positions for point in part.points], atol=1e-9)


@pytest.mark.parametrize(
    ("names", "points", "message"),
    [
        (("elbow",), [Waypoint(1, (0,))], "'elbow'.*x, y, z"),
        (("x",), [], "no points"),
        (("x", "x"), [Waypoint(1, (0, 0))], "twice"),
        (("x",), [Waypoint(0, (0,)), Waypoint(0, (1,))], "Point 1"),
        (("x",), [Waypoint(1, (np.nan,))], "Point 0.*not finite"),
        (("x",), [Waypoint(1, (0,), (1, 2))], "2 velocities"),
        (("x",), [Waypoint(1e6, (0,))], "split it"),
    ],
)
def test_a_bad_plan_is_named(names, points, message):
    with pytest.raises(InputError, match=message):
        motion_of(probe(), names, points, [0, 0, 0])
