from dataclasses import replace

import cv2
import numpy as np
import pytest
from cells import CAMERA, FLAT, POSE, START, TALL, URDF, observe, probe
from scipy.spatial.transform import Rotation

from kinema4d_ros import read_capture
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.camera import undistort
from kinema4d_ros.geometry.noise import DepthNoise
from kinema4d_ros.geometry.transforms import apply, transform
from kinema4d_ros.perception.depth import without_flying_pixels
from kinema4d_ros.perception.scene import perceive
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.sim.arms import load_arm
from kinema4d_ros.sim.trials import simulate_trial


def test_the_table_its_edge_and_its_objects_are_found_but_a_wall_is_no_object():
    wall, beside = ((-1, 0.4, -0.7), (1, 0.45, 1)), ((0.1, -0.1, 0), (0.2, -0.04, 0.03))
    scene = perceive(probe(), observe(TALL, beside, wall))
    centres = sorted(item.centre.tolist() for item in scene.objects)
    np.testing.assert_allclose(centres, [(0, 0, 0.09), (0.15, -0.07, 0.015)], atol=0.004)
    table = scene.supports[0]
    local = apply(table.support_T_base, np.array([[0.3, 0.1, 0], [0.4, 0.1, 0], [0, 0.15, 0]]))
    np.testing.assert_allclose(table.edge[table.cells(local)], [0.05, -0.05, 0.15], atol=0.012)
    assert not scene.in_doubt


def test_up_is_found_under_a_tilted_base():
    tilt = Rotation.from_euler("y", 35, degrees=True).as_matrix()
    seen = replace(observe(FLAT, at=(0, -0.9, 0.9)), base_T_optical=transform(tilt) @ POSE)
    scene = perceive(probe(), seen)
    np.testing.assert_allclose(scene.up, tilt[:, 2], atol=0.005)
    assert len(scene.objects) == 1


def test_the_robot_goes_and_an_object_a_centimetre_from_it_stays_whole():
    scene = perceive(probe(), observe(TALL, at=(-0.045, 0, 0.05)))
    assert not (scene.is_scene & scene.rendered.mask).any()
    assert not scene.in_doubt
    (item,) = scene.objects
    assert scene.points.reshape(-1, 3)[item.pixels, 0].min() == pytest.approx(-0.025, abs=0.003)


def test_what_hangs_from_the_hand_may_be_a_tool():
    x, y, z = START
    scene = perceive(probe(), observe(((x - 0.015, y - 0.015, z - 0.07), (x + 0.015, y + 0.015, z))))
    (tool,) = scene.in_doubt
    assert tool.length(probe()) == pytest.approx(0.07, abs=0.015)  # its far side is guessed
    assert not scene.objects


def test_an_object_that_the_hand_touches_is_no_tool():
    scene = perceive(probe(), observe(TALL, at=(-0.035, 0, 0.08)))
    assert (len(scene.in_doubt), len(scene.objects)) == (0, 1)


def test_a_post_that_the_urdf_holds_is_fixed():
    post = (
        '<link name="post"><visual><origin xyz="0.3 0.1 0.09"/><geometry>'
        '<box size="0.04 0.04 0.18"/></geometry></visual></link><joint name="post" type="fixed">'
        '<parent link="base"/><child link="post"/></joint></robot>'
    )
    seen = observe(((0.28, 0.08, 0), (0.32, 0.12, 0.18)))
    assert len(perceive(probe(), seen).objects) == 1
    assert not perceive(Robot(URDF.replace("</robot>", post)), seen).objects


def test_the_real_table_has_its_six_objects(data):
    scene = perceive(*read_capture(data / "probe_bottles"))
    heights = sorted(item.seen[:, 2].max() for item in scene.objects)
    assert len(heights) == 6
    np.testing.assert_allclose(heights[3:], 0.165, atol=0.012)


@pytest.mark.parametrize(
    ("model", "count"), [("plumb_bob", 5), ("rational_polynomial", 8), ("equidistant", 4)]
)
def test_undistortion_puts_a_point_where_the_pinhole_would(model, count):
    point = np.array([[[0.3, -0.2, 1.0]]])
    coefficients = np.array([-0.2, 0.05, 0.002, 0.001, 0.01, 0.3, 0.02, 0.01][:count])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    column, row = np.rint(
        project(point, np.zeros(3), np.zeros(3), CAMERA.matrix, coefficients)[0].ravel()
    ).astype(int)
    depth = np.zeros(CAMERA.shape, np.float32)
    depth[row - 1 : row + 2, column - 1 : column + 2] = 1
    _, straight = undistort(np.zeros((*CAMERA.shape, 3), np.uint8), depth, CAMERA, model, coefficients)
    np.testing.assert_allclose(np.argwhere(straight).mean(axis=0), (179.5 - 84, 239.5 + 126), atol=1)


def test_inconsistent_observations_are_refused():
    seen = observe()
    with pytest.raises(InputError, match="depth image is 240x180"):
        replace(seen, depth=seen.depth[::2, ::2])
    with pytest.raises(InputError, match="rotation"):
        replace(seen, base_T_optical=POSE.T)
    with pytest.raises(InputError, match="not calibrated"):
        replace(CAMERA, fx=0)
    with pytest.raises(InputError, match="mystery"):
        undistort(seen.color, seen.depth, CAMERA, "mystery", [0.1] * 5)


@pytest.mark.parametrize(
    ("name", "walls", "fewest"),
    [("bottles_lying", 0, 2), ("bottles_upright", 1, 6), ("mug_apple_cups", 1, 5), ("small_items", 1, 5)],
)
def test_real_frames_have_one_table_their_wall_and_their_objects(data, name, walls, fewest):
    robot, seen = read_capture(data / "probe_bottles")
    folder = data / "tabletop" / name
    color, depth = cv2.imread(str(folder / "color.jpg")), cv2.imread(str(folder / "depth.png"), -1) / 1000
    scene = perceive(robot, replace(seen, color=color, depth=depth, joints=dict.fromkeys(seen.joints, 0.9)))
    assert (len(scene.supports), len(scene.walls)) == (1, walls)
    assert fewest <= len(scene.objects) <= 9


def test_a_flying_pixel_is_dropped_on_the_border_too():
    depth = np.where(np.arange(CAMERA.width) < 100, 0.5, 1.0) * np.ones((CAMERA.height, 1), np.float32)
    depth[:, 100] = 0.75
    assert (np.isnan(without_flying_pixels(depth, DepthNoise(CAMERA.fx, 0))) == (depth == 0.75)).all()


@pytest.mark.parametrize(("seed", "number"), [(0, 441), (11, 3995)])
@pytest.mark.lengthy
def test_a_blob_of_noise_on_the_arm_is_the_arm(seed, number):
    trial = simulate_trial("validation", seed, number)
    scene = perceive(load_arm(trial.arm).robot, trial.episode.observation())
    inner = cv2.erode(scene.rendered.mask.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    on_arm = inner & (np.abs(scene.observation.depth - scene.rendered.depth) < 0.02)
    on_arm &= scene.points[..., 2] > 0.05
    assert on_arm.sum() > 5000 and not (on_arm & scene.is_scene).any()
