"""An old depth image under a fresh stamp is not news, unless it comes from a noiseless simulator."""

import cv2
import numpy as np
import pytest
from cells import CAMERA, TALL, observe, path
from ros_cell import running_cell

CLEAR = path((-0.1, -0.1, 0.12))


def taken_at(depths):
    """Of each image of a stream that is stamped 1, 2, 3 and so on."""
    from kinema4d_ros.messages.repeats import DepthRepeats
    from kinema4d_ros.ros.conversion.images import image_message
    from kinema4d_ros.ros.conversion.messages import header

    repeats, stamps = DepthRepeats(), range(1, len(depths) + 1)
    for stamp, depth in zip(stamps, depths, strict=True):
        repeats.add(image_message(header(stamp), np.rint(np.nan_to_num(depth) * 1000).astype(np.uint16)))
    return [repeats.taken_at(stamp) for stamp in stamps]


@pytest.mark.usefixtures("ros")
@pytest.mark.parametrize(
    "capture", ["kuka_med7_zed2i/00", "xarm7_realsense/00", "tote_frames/empty_1", "tabletop/small_items"]
)
def test_a_real_image_is_known_for_a_repeat_even_if_no_other_was_ever_seen(data, capture):
    depth = cv2.imread(str(data / capture / "depth.png"), cv2.IMREAD_UNCHANGED) / 1000
    assert taken_at([depth] * 3) == [1, 1, 1]


@pytest.mark.usefixtures("ros")
def test_faint_noise_is_known_by_its_flicker_and_a_ring_of_old_images_is_no_news():
    rng, exact = np.random.default_rng(0), observe(TALL, noise=0).depth
    first, second, third = (exact + rng.normal(0, 0.0005, CAMERA.shape) for _ in range(3))
    assert taken_at([first, second, third, first, second, second]) == [1, 2, 3, 1, 2, 2]


@pytest.mark.usefixtures("ros")
def test_a_noiseless_simulator_may_repeat_itself_after_its_camera_has_moved_to_and_fro():
    exact = observe(TALL, noise=0).depth
    tilted = exact + np.linspace(-0.004, 0.004, CAMERA.width)
    assert taken_at([exact, tilted, exact, exact]) == [1, 2, 3, 4]


@pytest.mark.lengthy
def test_a_frozen_driver_confirms_nothing_and_a_noiseless_camera_does(ros, tmp_path):
    rng = np.random.default_rng(0)
    with running_cell(tmp_path / "log", "-p", "max_input_age:=3.0") as cell:
        cell.seen = observe(TALL, noise=0)
        cell.pause(0.5)
        assert cell.check(CLEAR)["status"] == "safe"
        cell.noise = lambda: rng.normal(0, 0.001, CAMERA.shape)
        cell.pause(0.5)
        assert cell.check(CLEAR)["status"] == "safe"
        last = cell.noise()
        cell.noise = lambda: last
        cell.pause(0.3)
        verdict = cell.check(CLEAR)
        assert (verdict["status"], "repeat" in verdict["summary"]) == ("unknown", True)
        cell.await_health("has repeated one image")
