"""`kinema4d doctor` and the predictor, against a cell that is set up in other ways."""

import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from cells import CAMERA, POSE, TALL, observe, path
from ros_cell import SECOND, millimetres, running_cell

from kinema4d_ros import read_capture
from kinema4d_ros.geometry.transforms import transform

pytestmark = pytest.mark.lengthy

CLEAR = path((-0.1, -0.1, 0.12))


@pytest.fixture(scope="module")
def running(ros, tmp_path_factory):
    with running_cell(tmp_path_factory.mktemp("live") / "log") as cell:
        yield cell


@pytest.fixture
def cell(running):
    running.settle()
    return running


@pytest.fixture
def doctor(cell, tmp_path):
    """Runs as a process: between two contexts of one process, a reliable topic sometimes never arrives."""

    def run(*arguments):
        command = [sys.executable, "-m", "kinema4d_ros", "doctor", "--seconds", "2", *arguments]
        command += ["--ros-args", "-r", "__ns:=/cell"]
        ended = cell.in_thread(lambda: subprocess.run(command, cwd=tmp_path, capture_output=True, text=True))
        return ended.returncode, ended.stdout + ended.stderr

    return run


def test_doctor_lists_the_inputs_and_saves_a_capture(cell, doctor, tmp_path):
    status, text = doctor("--save", "saved")
    lines = {line.split()[1]: line for line in text.splitlines() if line.startswith("  ")}
    assert (status, "FAIL" in text) == (0, False), text
    assert 3 < float(lines["depth"].split(": ")[1].split()[0]) < 14
    assert ("reliable and volatile" in lines["depth"], "best effort" in lines["camera_info"]) == (True, True)
    assert "transient local" in lines["description"] and "s old" in lines["joints"]
    _, saved = read_capture(tmp_path / "saved")
    assert np.array_equal(saved.color, cell.seen.color) and np.allclose(saved.base_T_optical, POSE)
    assert cv2.imread(str(tmp_path / "kinema4d_doctor.png")).shape == (*CAMERA.shape, 3)


def test_doctor_suggests_a_topic(doctor):
    status, text = doctor("--camera", "realsense")
    assert (status, "Likely matches: /cell/camera/aligned_depth_to_color/image_raw" in text) == (1, True)


def test_doctor_names_a_broken_chain(cell, doctor):
    from tf2_msgs.msg import TFMessage

    from kinema4d_ros.ros.conversion.messages import LATCHED
    from kinema4d_ros.ros.conversion.transforms import transform_message

    edges = [transform_message(0, "camera_link", "lens", np.eye(4))]
    cell.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=edges))
    cell.frame = "lens"
    status, text = doctor()
    assert (status, "the chain lens <- camera_link ends before it meets 'base'" in text) == (1, True)


def test_a_knocked_camera_makes_plans_unknown_until_it_is_put_back(cell):
    cell.seen = replace(cell.seen, depth=cell.seen.depth + 0.06)
    cell.await_health("out of calibration")
    verdict = cell.check(CLEAR)
    assert (verdict["status"], "out of calibration" in verdict["summary"]) == ("unknown", True)
    cell.reset()
    cell.await_health("ready")
    assert cell.check(CLEAR)["status"] == "safe"


def test_an_x_forward_frame_is_named_and_can_be_declared(cell):
    from tf2_msgs.msg import TFMessage

    from kinema4d_ros.ros.conversion.messages import LATCHED
    from kinema4d_ros.ros.conversion.transforms import transform_message

    edges = [transform_message(0, "eye", "body", transform([[0, -1, 0], [0, 0, -1], [1, 0, 0]]))]
    cell.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=edges))
    cell.frame = "body"
    cell.pause(0.7)
    assert "set camera_axes to x_forward" in cell.check(CLEAR)["summary"]
    with cell.setting("camera_axes", "x_forward", "optical"):
        assert cell.check(CLEAR)["status"] == "safe"


def test_a_camera_on_the_wrist_is_said_to_be_and_its_mount_is_saved(cell, doctor, tmp_path):
    from tf2_msgs.msg import TFMessage

    from kinema4d_ros.ros.conversion.messages import LATCHED
    from kinema4d_ros.ros.conversion.transforms import transform_message

    inside = transform(translation=(0, 0.015, 0))
    mount = transform(translation=np.negative(cell.at)) @ POSE @ np.linalg.inv(inside)
    edges = [
        transform_message(0, "z", "wrist_camera", mount),
        transform_message(0, "wrist_camera", "wrist_eye", inside),
    ]
    cell.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=edges))
    cell.frame = "wrist_eye"
    cell.pause(0.7)
    verdict = cell.check(CLEAR)
    assert (verdict["status"], "moving_camera" in {one["kind"] for one in verdict["findings"]}) == (
        "safe",
        True,
    )
    status, text = doctor("--save", "saved", "--refine")
    assert status == 2, text  # the probe is too small to fit to
    saved = read_capture(tmp_path / "saved")[1].mount
    assert (saved.link, saved.child, np.allclose(saved.child_T_optical, inside)) == (
        "z",
        "wrist_camera",
        True,
    )


def test_simulated_time_is_named_then_followed_through_a_jump_back(cell):
    from rosgraph_msgs.msg import Clock

    from kinema4d_ros.ros.conversion.messages import header

    began = time.monotonic_ns()
    cell.now = lambda: 500 * SECOND + time.monotonic_ns() - began
    clock = cell.node.create_publisher(Clock, "/clock", 1)
    timer = cell.node.create_timer(0.02, lambda: clock.publish(Clock(clock=header(cell.now()).stamp)))
    cell.await_health("use_sim_time")
    assert cell.set("use_sim_time", True).successful
    for jump in (0, 400, 3):
        began += jump * SECOND
        cell.pause(0.8)
        cell.await_health("ready")
        verdict = cell.check(CLEAR)
        assert (verdict["status"], verdict["observation_stamp"]) == (
            "safe",
            pytest.approx(cell.now() / 1e9, abs=5),
        )
    del cell.now
    cell.node.destroy_timer(timer)
    cell.node.destroy_publisher(clock)
    assert cell.set("use_sim_time", False).successful
    cell.pause(0.8)
    cell.await_health("ready")


def test_a_camera_that_publishes_only_compressed_images_is_heard(cell):
    from types import SimpleNamespace

    from sensor_msgs.msg import CompressedImage, Image

    names, compressed = [raw.topic_name for raw in cell.camera[:2]], []

    def compressing(raw, suffix, start, pixels):
        publisher = cell.node.create_publisher(CompressedImage, f"{raw.topic_name}/{suffix}", 2)
        compressed.append(publisher)
        cell.node.destroy_publisher(raw)
        data = start + cv2.imencode(".png", pixels)[1].tobytes()
        return SimpleNamespace(
            publish=lambda raw: publisher.publish(
                CompressedImage(header=raw.header, format=f"{raw.encoding}; {suffix}", data=data)
            )
        )

    seen = observe(TALL, ((-0.13, -0.08, 0), (-0.1, -0.05, 0.15)))
    cell.camera[0] = compressing(cell.camera[0], "compressed", b"", seen.color)
    cell.camera[1] = compressing(cell.camera[1], "compressedDepth", bytes(12), millimetres(seen.depth))
    cell.pause(1.5)
    cell.await_health("ready")
    verdict = cell.check(CLEAR)
    for publisher in compressed:
        cell.node.destroy_publisher(publisher)
    cell.camera[:2] = [cell.node.create_publisher(Image, name, 2) for name in names]
    cell.pause(1.5)
    cell.await_health("ready")
    assert (verdict["status"], cell.check(CLEAR)["status"]) == ("unsafe", "safe")
