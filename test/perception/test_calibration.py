from dataclasses import replace

import numpy as np
import pytest

from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.transforms import transform
from kinema4d_ros.perception.calibration import estimate_depth_offset, render_robot
from kinema4d_ros.sim import sensor
from kinema4d_ros.sim.arms import load_arm


@pytest.mark.parametrize(
    ("error", "expected"),
    [((0, 0, 0), (0, 0, 0)), ((0.003, -0.002, 0.003), (0.003, -0.002, 0.003)), ((0.03, 0, 0), (0, 0, 0))],
)
def test_a_small_error_of_calibration_is_read_off_the_robot_and_a_large_one_is_left(error, expected):
    arm, camera = load_arm("panda"), sensor.pinhole(320, 60)
    pose = sensor.look_at(np.array([1.1, 0.5, 0.8]), np.array([0.3, 0, 0.4]))
    view = sensor.Stage(arm.robot, []).draw(arm.home, np.zeros((0, 4, 4)), camera, pose)
    depth = sensor.measure(view.depth, camera, np.random.default_rng(0), 0.001, 0.02) / 1000
    seen = Observation(
        view.color, depth, camera, pose, dict(zip(arm.robot.joint_names, arm.home, strict=True))
    )
    seen = replace(seen, base_T_optical=transform(translation=error) @ pose)
    np.testing.assert_allclose(
        estimate_depth_offset(render_robot(arm.robot, seen), seen), expected, atol=0.001
    )
