"""A bag's cameras are all found and used, and its frames before a plan are remembered."""

import json

import numpy as np
import pytest
from bags import write_bag
from cameras import (
    ACROSS,
    CLEAR,
    OPPOSITE,
    SCREEN,
    SECOND,
    cloud,
    description,
    image,
    info,
    joints,
    points_of,
    trajectory,
    transforms,
)
from cells import POSE, SMALL_CAMERA, TALL, observe

from kinema4d_ros import InputError, Pipeline, Settings, read_capture
from kinema4d_ros.cli.common import bag_options
from kinema4d_ros.formats.bag_inputs import BagInputs
from kinema4d_ros.formats.bag_memory import MAX_FRAMES
from kinema4d_ros.formats.bags import opened
from kinema4d_ros.formats.cases import Case, read_cases
from kinema4d_ros.perception.mapper import SceneMapper

REALSENSE = (
    "color/image_raw color/image_raw/compressed color/camera_info infra1/image_rect_raw infra1/camera_info "
    "depth/image_rect_raw depth/camera_info depth/color/points "
    "aligned_depth_to_color/image_raw aligned_depth_to_color/camera_info"
)
ZED = (
    "rgb/color/rect/image rgb/color/rect/camera_info left/color/rect/image depth/depth_registered "
    "depth/camera_info confidence/confidence_map point_cloud/cloud_registered"
)


def options(*params, cameras="", topics=()):
    return bag_options(None, list(topics), "", "optical", cameras, list(params))


def record(path, *moments):
    """Each moment is (seconds, the boxes that main sees, those that side sees, a plan); None leaves one out.

    Main gives depth alone, and side a cloud.
    """
    static = transforms(0, eye=("base", POSE), side=("base", OPPOSITE))
    messages = [(SECOND, "/robot_description", description()), (SECOND, "/tf_static", static)]
    for seconds, main, side, plan in moments:
        now = round((100 + seconds) * SECOND)
        if main is not None:
            messages.append((now, "/camera/depth/camera_info", info(now, "eye", SMALL_CAMERA)))
            depth = observe(*main, camera=SMALL_CAMERA).depth
            messages.append((now, "/camera/depth/image_raw", image(now, "eye", depth)))
        if side is not None:
            seen = observe(*side, camera=SMALL_CAMERA, pose=OPPOSITE)
            messages.append((now, "/side/points", cloud(now, "side", points_of(seen), seen.color)))
        messages.append((now + 1, "/joint_states", joints(now)))
        if plan is not None:
            messages.append((now + 2, "/plan", trajectory(plan)))
    return write_bag(path / "bag", messages)


@pytest.fixture
def verdicts(model):
    def check(bag, *params, cameras="", **settings):
        found = []
        for case in read_cases(
            bag, None, options(*params, cameras=cameras), True, None, Settings(**settings)
        ):
            if isinstance(case, Case):
                result = Pipeline(model).check(case.robot, case.observation, case.plan, case.check.settings)
                found.append(result.verdict.with_findings(*case.check.live_findings))
            else:
                found.append(case)
        return found

    return check


def statuses(verdicts):
    return [verdict.status for verdict in verdicts]


def test_every_camera_is_evidence_until_it_stops_and_then_is_named(tmp_path, verdicts):
    both = [SCREEN], [SCREEN]
    bag = record(tmp_path, (0, [SCREEN], [SCREEN, TALL], ACROSS), (1, *both, None), (2, *both, ACROSS))
    assert statuses(verdicts(bag)) == ["unsafe", "safe"]
    assert statuses(verdicts(bag, cameras="main")) == ["unknown", "unknown"]

    (tmp_path / "other").mkdir()
    bag = record(tmp_path / "other", (0, [], [], None), (3, None, [], CLEAR), (6, None, None, CLEAR))
    without_main, without_any = verdicts(bag)
    assert without_main.status == "safe"
    assert any("main" in one.message and "3.0 s old" in one.message for one in without_main.findings)
    assert without_any.status == "unknown" and "Camera 'side': The newest /side/points" in without_any.summary


@pytest.mark.parametrize(
    ("before", "memory", "status"), [([TALL], 30, "unsafe"), ([], 30, "safe"), ([], 2, "unknown")]
)
def test_what_was_seen_before_a_plan_is_remembered(tmp_path, command, before, memory, status):
    bag = record(tmp_path, (0, before, None, None), (5, [*before, SCREEN], None, ACROSS))
    said = command("predict", bag, "--memory", memory, "--out", tmp_path / "out")[1]
    assert json.loads((tmp_path / "out/verdict.json").read_text())["status"] == status, said


def test_a_long_bag_costs_a_bounded_number_of_frames_spread_over_memory(tmp_path, monkeypatch):
    stamps, integrate = [], SceneMapper.observe

    def counting(mapper, robot, observation, *others):
        stamps.append(observation.stamp - 100)
        integrate(mapper, robot, observation, *others)

    monkeypatch.setattr(SceneMapper, "observe", counting)
    bag = record(tmp_path, *((step / 4, [], None, None) for step in range(80)), (20, [], None, CLEAR))
    list(read_cases(bag, None, options(), True, None, Settings(memory=15)))
    assert len(stamps) <= MAX_FRAMES + 1 and 5 <= stamps[0] < 6.5 and stamps[-1] == 20
    assert np.diff(stamps).min() > 0 and np.diff(stamps).max() < 1.5


def test_one_shot_stands_only_if_the_camera_is_declared_triggered_and_memory_lasts(tmp_path, verdicts):
    bag = record(
        tmp_path,
        (-0.1, None, None, None),
        (0, [], None, None),
        (8, None, None, CLEAR),
        (40, None, None, CLEAR),
    )
    assert statuses(verdicts(bag)) == ["unknown", "unknown"]
    standing, expired = verdicts(bag, "main.triggered=true")
    assert (standing.status, expired.status, "trigger the camera" in expired.summary) == (
        "safe",
        "unknown",
        True,
    )


def test_doctor_examines_each_camera_saves_them_all_and_fails_one_that_stopped(tmp_path, command):
    overlay, saved = ("--overlay", tmp_path / "overlay.png"), tmp_path / "saved"
    status, said = command("doctor", record(tmp_path, (0, [], [], None)), "--save", saved, *overlay)
    assert (status, said.count("depth residual is")) == (0, 2), said
    (view,) = read_capture(saved)[1].views
    assert view.camera == "side" and np.allclose(view.observation.base_T_optical, OPPOSITE)
    status, said = command("doctor", saved, *overlay)
    assert (status, said.count("depth residual is"), "Camera 'side'" in said) == (0, 2, True), said

    (tmp_path / "other").mkdir()
    status, said = command(
        "doctor", record(tmp_path / "other", (0, [], [], None), (3, [], None, None)), *overlay
    )
    assert (status, "/side/points is stamped 3.0 s old" in said) == (1, True), said


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """Finds the cameras among the topics of real drivers, of a lidar and of MoveIt."""
    names = [f"/camera/{name}/{topic}" for name in ("camera", "wrist") for topic in REALSENSE.split()]
    names += [f"/zed/zed_node/{topic}" for topic in ZED.split()]
    names += ["/zivid/points/xyzrgba", "/lidar/points", "/move_group/model_depth/image"]

    def message(name):
        if name.endswith("info"):
            return info(0, "", SMALL_CAMERA)
        if "point" in name:
            return cloud(0, "", np.ones((1 if "lidar" in name else 4, 4, 3)))
        if name.endswith("compressed"):
            return "sensor_msgs/msg/CompressedImage", {"format": "rgb8; jpeg"}
        is_float = "depth" in name or "confidence" in name
        return image(0, "", np.ones((4, 4), np.float32) if is_float else np.ones((4, 4, 3), np.uint8))

    messages = [(1, "/joint_states", joints(0)), *((1, name, message(name)) for name in names)]
    bag = write_bag(tmp_path_factory.mktemp("drivers") / "bag", messages)

    def find(given):
        with opened(bag) as reader:
            return BagInputs(reader, given, [], with_depth=True).cameras

    return find


def test_each_driver_counts_once_with_its_own_topics(found):
    cameras = found(options())
    assert {name: topics["depth"] for name, topics in cameras.items()} == {
        "main": "/camera/camera/aligned_depth_to_color/image_raw",
        "camera_wrist": "/camera/wrist/aligned_depth_to_color/image_raw",
        "zed_zed_node": "/zed/zed_node/depth/depth_registered",
        "zivid": "/zivid/points/xyzrgba",
    }
    assert cameras["camera_wrist"]["color"] == "/camera/wrist/color/image_raw"
    assert cameras["zed_zed_node"]["camera_info"] == "/zed/zed_node/rgb/color/rect/camera_info"


def test_cameras_are_picked_by_name_or_by_topic(found):
    cameras = found(options(cameras="main,wrist", topics=["depth=/camera/camera/depth/image_rect_raw"]))
    assert list(cameras) == ["main", "wrist"]
    assert cameras["main"]["depth_info"] == "/camera/camera/depth/camera_info"
    assert cameras["main"]["camera_info"] == "/camera/camera/color/camera_info"
    assert found(options("main.namespace=/zivid"))["main"] == {"depth": "/zivid/points/xyzrgba"}
    with pytest.raises(InputError, match=r"give --camera-param top\.depth_topic"):
        found(options(cameras="main,top"))
