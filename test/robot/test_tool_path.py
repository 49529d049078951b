import numpy as np
import pinocchio
import pytest
from scipy.spatial.transform import Rotation

from kinema4d_ros import InputError
from kinema4d_ros.robot.tool_path import plan_from_tool_path, tool_path_from_mapping
from kinema4d_ros.sim.arms import load_arm

DOWN = {"x": 1.0, "y": 0.0, "z": 0.0, "w": 0.0}


def pose(x, y, z, **more):
    return {"pose": {"position": {"x": x, "y": y, "z": z}, "orientation": DOWN}, **more}


def solve(*poses, name="panda"):
    arm = load_arm(name)
    return plan_from_tool_path(arm.robot, tool_path_from_mapping({"poses": poses}), np.eye(4), arm.home)


def test_the_pandas_tool_goes_straight_through_the_poses_on_time_and_opens_its_fingers():
    plan = solve(
        pose(0.5, 0.1, 0.3, gripper=1, header={"stamp": {"sec": 70}}),
        pose(0.4, -0.2, 0.1, gripper=0.25, header={"stamp": {"sec": 72, "nanosec": 500_000_000}}),
    )
    model = pinocchio.buildModelFromXML(load_arm("panda").robot.urdf)
    state, places = model.createData(), []
    points = plan.trajectories[0].points
    last_leg = [point for point in points if point.time > points[-1].time - 2.5 - 1e-6]
    for point in last_leg:
        pinocchio.framesForwardKinematics(model, state, np.array([*point.positions, 0]))
        tool = state.oMf[model.getFrameId("panda_hand_tcp")]
        places.append(tool.translation.copy())
        assert Rotation.from_matrix(tool.rotation @ np.diag([1, -1, -1])).magnitude() < 1e-3
    assert np.allclose(places, np.linspace((0.5, 0.1, 0.3), (0.4, -0.2, 0.1), len(places)), atol=5e-4)
    assert (last_leg[0].positions[7], last_leg[-1].positions[7], plan.notes) == (
        0.04,
        pytest.approx(0.01),
        (),
    )


def test_bad_paths_name_their_pose_and_missing_times_are_told():
    assert "no times" in solve(pose(0.45, 0, 0.3)).notes[0]
    for poses, words in (
        ([pose(0.5, 0, 0.3), pose(1.5, 0, 0.3)], "cannot reach pose 1 of the tool path, at 1.500"),
        ([pose(0.5, 0, 0.3, gripper=40)], "Pose 0 .* opening 40"),
        ([pose(0.5, 0, 0.3, header={"stamp": time}) for time in (1, 2, 2)], "Pose 2 .* not later"),
        ([pose(float("nan"), 0, 0.3)], "not finite"),
        ([], "no poses"),
    ):
        with pytest.raises(InputError, match=words):
            solve(*poses)
    with pytest.raises(InputError, match="no limited finger joint is at tool0"):
        solve(pose(0.45, 0, 0.3, gripper=1), name="ur5")
