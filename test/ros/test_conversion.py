import importlib.util
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import transform
from kinema4d_ros.ros.joint_history import JointHistory

pytestmark = pytest.mark.usefixtures("ros")
SECOND = 10**9


def image(encoding, row, padding=0, big=False):
    from sensor_msgs.msg import Image

    line = bytes(row) + b"\xff" * padding
    return Image(height=2, width=2, encoding=encoding, step=len(line), is_bigendian=big, data=line * 2)


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "pixel"),
    [("rgb8", [9, 8, 7]), ("bgr8", [7, 8, 9]), ("rgba8", [9, 8, 7, 0]), ("bgra8", [7, 8, 9, 0])],
)
def test_colour_encodings(encoding, pixel, padding):
    from kinema4d_ros.ros.images import color_of

    assert color_of(image(encoding, pixel * 2, padding)).tolist() == [[[9, 8, 7]] * 2] * 2


@pytest.mark.parametrize(
    ("encoding", "layout"), [("16UC1", "<2H"), ("16UC1", ">2H"), ("32FC1", "<2f"), ("32FC1", ">2f")]
)
def test_depth_encodings(encoding, layout):
    from kinema4d_ros.ros.images import depth_of

    row = struct.pack(layout, *((1500, 250) if encoding == "16UC1" else (1.5, 0.25)))
    assert depth_of(image(encoding, row, 1, layout[0] == ">")).tolist() == [[1.5, 0.25]] * 2


def test_unknown_and_short_images_are_refused():
    from kinema4d_ros.ros.images import color_of, depth_of

    with pytest.raises(InputError, match="8UC1"):
        depth_of(image("8UC1", [1, 2]))
    with pytest.raises(InputError, match="step 4"):
        color_of(image("rgb8", [1, 2, 3, 4]))


@pytest.mark.parametrize("maker", ["installed", "numpy"])
def test_cloud_layout(maker, monkeypatch):
    from kinema4d_ros.ros import clouds
    from kinema4d_ros.ros.messages import header

    if maker == "numpy":
        monkeypatch.setattr(clouds, "create_cloud", clouds._numpy_cloud)
    elif not importlib.util.find_spec("sensor_msgs_py"):
        pytest.skip("sensor_msgs_py needs a full ROS install")
    points = np.arange(18, dtype=np.float32).reshape(2, 3, 3)
    cloud = clouds.cloud_message(header(5, "eye"), points, points.astype(np.uint8))
    assert (cloud.height, cloud.width, cloud.row_step, cloud.point_step) == (2, 3, 48, 16)
    assert [(field.name, field.offset) for field in cloud.fields] == [
        ("x", 0),
        ("y", 4),
        ("z", 8),
        ("rgb", 12),
    ]
    assert struct.unpack_from("<3fI", cloud.data, 48 + 16) == (12, 13, 14, 0x0C0D0E)


@pytest.mark.parametrize("kind", ["NumpyTransforms", "Tf2Transforms"])
def test_tf_interpolates_a_moving_base_and_never_extrapolates(kind):
    from kinema4d_ros.ros import transforms
    from kinema4d_ros.ros.transforms import transform_message

    if kind == "Tf2Transforms" and not importlib.util.find_spec("tf2_ros"):
        pytest.skip("tf2_ros needs a full ROS install")
    tree = getattr(transforms, kind)()
    tree.add(transform_message(0, "map", "eye", transform(translation=(1, 1, 2))), True)
    for at in (3, 1):
        turn = Rotation.from_euler("z", 45 * at, degrees=True).as_matrix()
        tree.add(transform_message(at * SECOND, "map", "base", transform(turn, (at, 0, 0))), False)
    # At 2 s the base is at x = 2 and faces +y, so the camera is 1 m ahead and 1 m to its left.
    np.testing.assert_allclose(tree.lookup("base", "eye", 2 * SECOND)[:3, 3], (1, 1, 2), atol=1e-9)
    np.testing.assert_allclose(tree.lookup("map", "base", 0)[:3, 3], (3, 0, 0))
    for frames, stamp in ((("base", "eye"), 4 * SECOND), (("base", "moon"), 2 * SECOND)):
        with pytest.raises(LookupError):
            tree.lookup(*frames, stamp)


def test_joint_states_merge_by_name_and_interpolate():
    history = JointHistory()
    history.add(10 * SECOND, ["a", "wheel"], [0.0, 3.1])
    history.add(12 * SECOND, ["wheel", "a"], [-3.1, 1.0])
    history.add(11 * SECOND, ["finger"], [0.04])
    history.add(13 * SECOND, ["a", "wheel"], [9.0])
    history.add(13 * SECOND, ["a"], [np.nan])
    assert history.at(11 * SECOND, {"wheel"}) == pytest.approx({"a": 0.5, "wheel": np.pi, "finger": 0.04})
    assert history.latest()["a"] == (12 * SECOND, 1.0)
    history.add(SECOND, ["a"], [0.2])
    assert history.latest()["a"] == (SECOND, 0.2)
