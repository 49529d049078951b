"""A prediction as an MCAP bag, under the predictor's own topics, for RViz or Foxglove."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from kinema4d_ros.files.atomic import atomic_folder
from kinema4d_ros.files.bags import message_types
from kinema4d_ros.models.protocol import Frame
from kinema4d_ros.scene.camera import Camera
from kinema4d_ros.scene.observation import Observation
from kinema4d_ros.wire.images import CLOUD_FIELDS, packed_cloud

BAG_NAME = "prediction_bag"
_NEVER = QosTime(0, 0)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


def new(kind: str, *fields: Any) -> Any:
    """A message of a type such as `std_msgs/Header`, from its fields in order."""
    return message_types().types[kind.replace("/", "/msg/")](*fields)


@contextmanager
def bag_writer(
    out: Path, observation: Observation, base_frame: str, camera: Camera
) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that appends a frame to the bag in `out`. Clouds keep every other row and column."""
    start, connections = round((observation.stamp or 1.0) * 1e9), dict[str, Any]()

    def header(stamp: int, frame: str) -> Any:
        return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)

    def write(topic: str, stamp: int, message: Any) -> None:
        kind, quality = message.__msgtype__, [_LATCHED] * (topic == "/tf_static")
        if topic not in connections:
            connections[topic] = writer.add_connection(
                topic, kind, typestore=message_types(), offered_qos_profiles=quality
            )
        writer.write(connections[topic], stamp, message_types().serialize_cdr(message, kind))

    def append(frame: Frame) -> None:
        stamp = start + round(frame.time * 1e9)
        stamped, size = header(stamp, observation.optical_frame), camera.shape
        lens = np.zeros(5), camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
        whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        for name, message in (
            ("camera_info", new("sensor_msgs/CameraInfo", stamped, *size, "plumb_bob", *lens, 0, 0, whole)),
            ("image", new("sensor_msgs/Image", stamped, *size, "rgb8", 0, 3 * size[1], frame.rgb.ravel())),
            ("points", _cloud(stamped, frame.points[::2, ::2], frame.rgb[::2, ::2])),
            ("robot_points", _cloud(stamped, frame.robot_points[::2, ::2], frame.rgb[::2, ::2])),
        ):
            write(f"/kinema4d/prediction/{name}", stamp, message)

    with atomic_folder(out / BAG_NAME) as scratch:
        with Writer(scratch / BAG_NAME, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
            pose = observation.base_T_optical
            turn = new("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
            placed = new("geometry_msgs/Transform", new("geometry_msgs/Vector3", *pose[:3, 3]), turn)
            edge = new(
                "geometry_msgs/TransformStamped", header(start, base_frame), observation.optical_frame, placed
            )
            write("/tf_static", start, new("tf2_msgs/TFMessage", [edge]))
            yield append
        for file in (scratch / BAG_NAME).iterdir():
            file.rename(scratch / file.name)
        (scratch / BAG_NAME).rmdir()


def _cloud(stamped: Any, points: Any, rgb: Any) -> Any:
    fields = [new("sensor_msgs/PointField", name, 4 * at, 7, 1) for at, name in enumerate(CLOUD_FIELDS)]
    height, width = points.shape[:2]
    data = packed_cloud(points, rgb).view(np.uint8).ravel()
    return new("sensor_msgs/PointCloud2", stamped, height, width, fields, False, 16, 16 * width, data, False)
