import numpy as np
import pytest
from cells import CAMERA, POSE, box_depth, observe, probe

from kinema4d_ros.geometry.transforms import apply
from kinema4d_ros.perception.edges import straightened_edge
from kinema4d_ros.perception.scene import perceive


def edges(seen):
    """The raw and the straightened edge, and each cell's x and y in the base frame."""
    scene = perceive(probe(), seen)
    support = scene.supports[0]
    cells = np.moveaxis(np.indices(support.edge.shape), 0, -1) * support.cell
    x, y, _ = np.moveaxis(apply(support.base_T_support, np.insert(cells, 2, 0, axis=2)), -1, 0)
    return support.edge, straightened_edge(scene, support), x, y


def test_a_straight_edge_is_found_to_two_millimetres_and_goes_on_behind_what_hides_it():
    raw, straight, x, y = edges(observe(((0.2, 0.0, 0), (0.34, 0.03, 0.25))))
    strip = (np.abs(x - 0.35) < 0.03) & (y > -0.2) & (y < 0.3)
    assert np.abs(straight - (0.35 - x))[strip].max() < 0.002
    assert np.abs(raw - (0.35 - x))[strip].max() > 0.006


def test_the_edge_that_faces_the_camera_is_found_from_the_side_of_the_table():
    raw, straight, x, y = edges(observe(noise=0.002, table=((-0.35, -0.2, -0.04), (0.35, 0.4, 0))))
    strip = (np.abs(y + 0.2) < 0.03) & (np.abs(x) < 0.25)
    assert np.abs(straight - (y + 0.2))[strip].max() < 0.002
    assert np.abs(raw - (y + 0.2))[strip].max() > 0.004


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_corner_without_depth_is_filled_in_but_not_one_that_is_seen_to_be_missing(is_cut_off):
    seen = observe()
    points = apply(POSE, CAMERA.rays * seen.depth[..., None])
    corner = (np.hypot(points[..., 0] - 0.35, points[..., 1] - 0.4) < 0.06) & (points[..., 2] > -0.1)
    seen.depth[corner] = box_depth((-3, -3, -0.8), (3, 3, -0.75))[corner] if is_cut_off else np.nan
    _, straight, x, y = edges(seen)
    assert (straight.ravel()[np.hypot(x - 0.335, y - 0.385).argmin()] < 0) == is_cut_off
