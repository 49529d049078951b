"""Writes MCAP bags: a prediction under the predictor's topics, or an episode as a cell would record it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from kinema4d_ros.core.atomic import atomic_folder
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.text import errors_in_file, read_documents
from kinema4d_ros.formats.bags import message_types
from kinema4d_ros.formats.episodes import Episode
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.messages.images import CLOUD_FIELDS, packed_cloud
from kinema4d_ros.prediction.world_model import Frame

BAG_NAME = "prediction_bag"
_RECIPE = "kinema4d_recipe"
_UNSET_DURATION = QosTime(0, 0)
_LATCHED_QOS = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET_DURATION,
    lifespan=_UNSET_DURATION,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET_DURATION,
    avoid_ros_namespace_conventions=False,
)

Write = Callable[[str, int, Any], None]
"""Takes a topic, a stamp (ns) and a message."""


def new(kind: str, *fields: Any, **named_fields: Any) -> Any:
    """Return a message of a type such as `std_msgs/Header`, from its fields in order or by name."""
    return message_types().types[kind.replace("/", "/msg/")](*fields, **named_fields)


@contextmanager
def new_bag(path: Path, recipe: Mapping[str, Any] | None = None) -> Iterator[Write]:
    """Yield a function that writes a message. The bag appears at `path` once the block has succeeded.

    Its metadata keeps the `recipe`.
    """
    connections: dict[str, Any] = {}

    def write(topic: str, stamp: int, message: Any) -> None:
        kind = message.__msgtype__
        qos_profiles = [_LATCHED_QOS] if topic in ("/tf_static", "/robot_description") else []
        if topic not in connections:
            connections[topic] = writer.add_connection(
                topic, kind, typestore=message_types(), offered_qos_profiles=qos_profiles
            )
        writer.write(connections[topic], stamp, message_types().serialize_cdr(message, kind))

    with atomic_folder(path) as scratch:
        writer = Writer(scratch / path.name, version=9, storage_plugin=StoragePlugin.MCAP)
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        if recipe:
            writer.set_custom_data(_RECIPE, json.dumps(recipe))
        with writer:
            yield write
        for file in (scratch / path.name).iterdir():
            file.rename(scratch / file.name)
        (scratch / path.name).rmdir()


@contextmanager
def bag_writer(
    out: Path, observation: Observation, base_frame: str, camera: Camera
) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that appends a frame to the bag in `out`. Clouds keep every other row and column."""
    start = round((observation.stamp or 1.0) * 1e9)

    def append(frame: Frame) -> None:
        stamp = start + round(frame.time * 1e9)
        header = _header(stamp, observation.optical_frame)
        for name, message in (
            ("camera_info", _camera_info(header, camera)),
            ("image", _image(header, frame.rgb, "rgb8")),
            ("points", _cloud(header, frame.points[::2, ::2], frame.rgb[::2, ::2])),
            ("robot_points", _cloud(header, frame.robot_points[::2, ::2], frame.rgb[::2, ::2])),
        ):
            write(f"/kinema4d/prediction/{name}", stamp, message)

    with new_bag(out / BAG_NAME) as write:
        write("/tf_static", start, _camera_pose(_header(start, base_frame), observation))
        yield append


def is_prediction_bag(out: Path) -> bool:
    """Return whether `bag_writer` wrote the bag in `out`. A recording of its topics names a ROS release."""
    try:
        with errors_in_file(out / BAG_NAME):
            metadata = _metadata(out / BAG_NAME)
            topics = {topic["topic_metadata"]["name"] for topic in metadata["topics_with_message_count"]}
            return (
                metadata["ros_distro"] == "rosbags"
                and metadata["relative_file_paths"] == [f"{BAG_NAME}.mcap"]
                and all(name.startswith("/kinema4d/prediction/") for name in topics - {"/tf_static"})
                and "/kinema4d/prediction/robot_points" in topics
            )
    except InputError:
        return False


def bag_recipe(path: Path) -> dict[str, Any]:
    """Return the recipe that the bag was written with, which may be empty."""
    with errors_in_file(path):
        return dict(json.loads((_metadata(path).get("custom_data") or {}).get(_RECIPE, "{}")))


def write_episode_bag(
    path: Path, episode: Episode, base_frame: str, recipe: Mapping[str, Any] | None = None
) -> None:
    """Write the description, the plan, the joints and the camera, and nothing that a real cell lacks."""
    observation = episode.observation()
    start = 1000 * 10**9
    empty = np.zeros(0)
    (trajectory,) = episode.plan.trajectories
    points = [
        new(
            "trajectory_msgs/JointTrajectoryPoint",
            positions=np.array(point.positions),
            velocities=np.array(point.velocities),
            accelerations=np.array(point.accelerations),
            effort=np.array(()),
            time_from_start=new("builtin_interfaces/Duration", *divmod(round(point.time * 1e9), 10**9)),
        )
        for point in trajectory.points
    ]
    plan = new("trajectory_msgs/JointTrajectory", _header(0, ""), list(trajectory.joint_names), points)
    messages = [
        ("/robot_description", start - 10**9, new("std_msgs/String", episode.urdf)),
        ("/tf_static", start - 10**9, _camera_pose(_header(start - 10**9, base_frame), observation)),
        ("/arm_controller/joint_trajectory", start - 2 * 10**8, plan),
    ]
    for time in np.arange(-0.5, episode.frame_times[-1] + 0.05, 0.025):
        stamp = start + round(time * 1e9)
        positions = np.array([np.interp(time, episode.times, joint) for joint in episode.joint_positions.T])
        state = new(
            "sensor_msgs/JointState", _header(stamp, ""), list(episode.joint_names), positions, empty, empty
        )
        messages.append(("/joint_states", stamp, state))
    for time, color, depth in zip(episode.frame_times, episode.color, episode.depth, strict=True):
        stamp = start + round(time * 1e9)
        header = _header(stamp, observation.optical_frame)
        messages += [
            ("/camera/color/camera_info", stamp, _camera_info(header, observation.camera)),
            ("/camera/color/image_raw", stamp, _image(header, color, "rgb8")),
            ("/camera/aligned_depth_to_color/image_raw", stamp, _image(header, depth, "16UC1")),
        ]
    with new_bag(path, recipe) as write:
        for message in sorted(messages, key=lambda message: message[1]):
            write(*message)


def _metadata(bag: Path) -> dict[str, Any]:
    return read_documents(bag / "metadata.yaml")[0]["rosbag2_bagfile_information"]


def _header(stamp: int, frame: str) -> Any:
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def _camera_pose(header: Any, observation: Observation) -> Any:
    pose = observation.base_T_optical
    rotation = new("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
    transform = new("geometry_msgs/Transform", new("geometry_msgs/Vector3", *pose[:3, 3]), rotation)
    return new(
        "tf2_msgs/TFMessage",
        [new("geometry_msgs/TransformStamped", header, observation.optical_frame, transform)],
    )


def _camera_info(header: Any, camera: Camera) -> Any:
    intrinsics = np.zeros(5), camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
    full_roi = new(
        "sensor_msgs/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
    )
    return new("sensor_msgs/CameraInfo", header, *camera.shape, "plumb_bob", *intrinsics, 0, 0, full_roi)


def _image(header: Any, pixels: Array, encoding: str) -> Any:
    data = pixels.ravel().view(np.uint8)
    return new("sensor_msgs/Image", header, *pixels.shape[:2], encoding, 0, pixels[0].nbytes, data)


def _cloud(header: Any, points: Any, rgb: Any) -> Any:
    fields = [new("sensor_msgs/PointField", name, 4 * index, 7, 1) for index, name in enumerate(CLOUD_FIELDS)]
    height, width = points.shape[:2]
    data = packed_cloud(points, rgb).view(np.uint8).ravel()
    return new(
        "sensor_msgs/PointCloud2",
        header,
        height,
        width,
        fields,
        is_bigendian=False,
        point_step=16,
        row_step=16 * width,
        data=data,
        is_dense=False,
    )
