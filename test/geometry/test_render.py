import cv2
import numpy as np
import pytest
import trimesh
from cells import CAMERA, POSE, box_depth
from hypothesis import given
from hypothesis import strategies as st

from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.render import render, render_sequence
from kinema4d_ros.geometry.transforms import inverse, transform


def box(low, high, part=0, color=(200, 100, 0)):
    shape = trimesh.creation.box(bounds=np.array([low, high], dtype=float))
    return Mesh.of(shape.vertices, shape.faces, np.array(color), part)


def assert_same_depth(rendered, exact):
    assert (rendered.mask != np.isfinite(exact)).sum() <= 3
    both = rendered.mask & np.isfinite(exact)
    np.testing.assert_allclose(rendered.depth[both], exact[both], rtol=1e-5)


@given(st.integers(0, 10**6))
def test_depth_matches_ray_casting(seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(-0.5, 0.1, 3)
    high = low + rng.uniform(0.01, 0.4, 3)
    assert_same_depth(render(box(low, high), inverse(POSE)[None], CAMERA), box_depth(low, high))


def test_a_floor_that_runs_behind_the_camera_is_clipped_not_dropped():
    low, high = (-5, -5, -0.1), (5, 5, 0)
    rendered = render(box(low, high), inverse(POSE)[None], CAMERA)
    assert rendered.mask.all()
    assert_same_depth(rendered, box_depth(low, high))


def test_points_parts_and_shading_of_each_frame_in_order():
    mesh = Mesh.join([box((-0.1,) * 3, (0.1,) * 3), box((-0.02,) * 3, (0.02,) * 3, 1, (0, 0, 250))])
    distances = np.linspace(0.4, 0.8, 9)
    poses = np.array(
        [[transform(translation=(0, 0, 1)), transform(translation=(0, 0, z))] for z in distances]
    )
    for z, frame in zip(distances, render_sequence(mesh, poses, CAMERA), strict=True):
        np.testing.assert_allclose(
            frame.points[180, 240], np.array([0.5, 0.5, 420]) / 420 * (z - 0.02), rtol=1e-5
        )
        assert [frame.part[180, column] for column in (240, 280, 400)] == [1, 0, -1]
        assert frame.color[180, 240, :2].tolist() == [0, 0]
        assert 100 < frame.color[180, 240, 2] < 250
        assert np.isnan(frame.points[~frame.mask]).all()


@pytest.mark.parametrize(("pose", "published"), list(enumerate([0.946, 0.945, 0.935, 0.967, 0.871])))
def test_kuka_silhouette(data, kuka, pose, published):
    robot, observation = kuka[0], kuka[1][pose]
    poses = inverse(observation.base_T_optical) @ robot.link_poses(robot.positions(observation.joints))
    rendered = render(robot.mesh, poses, observation.camera).mask
    mask = cv2.imread(str(data / f"kuka_med7_zed2i/0{pose}/mask.png"), cv2.IMREAD_GRAYSCALE) > 0
    assert (rendered & mask).sum() / (rendered | mask).sum() == pytest.approx(published, abs=0.02)
