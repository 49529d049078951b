"""Records the analytic cell into bags of each kind."""

import cv2
import numpy as np
from cells import CAMERA, JOINTS, POSE, START, URDF
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from kinema4d_ros.formats.bags import message_types

SECOND = 10**9


def message_of(store, kind, fields):
    """A message with these nested fields, and nothing in the others."""

    def value(form, detail, given):
        if form.name == "NAME":
            return message_of(store, detail, given or {})
        if form.name == "BASE":
            return given or ("" if detail[0] == "string" else 0)
        if isinstance(given, bytes):
            return np.frombuffer(given, np.uint8)
        items = [value(*detail[0], item) for item in given or ()]
        is_numbers = detail[0][0].name == "BASE" and detail[0][1][0] != "string"
        return np.array(items, dtype=detail[0][1][0]) if is_numbers else items

    return store.types[kind](
        **{name: value(*form, fields.get(name)) for name, form in store.fielddefs[kind][1]}
    )


def write_bag(path, messages):
    """Each message is (time in ns, topic, (type, fields))."""
    store, connections = message_types(), {}
    with rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        for now, topic, (kind, fields) in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], now, store.serialize_cdr(message_of(store, kind, fields), kind))
    return path


def record(path, storage, scenes, compressed=False, description=True, extras=()):
    """`scenes` are (observation, plan) pairs, three seconds apart.

    Without an observation the camera is off. `extras` are (topic, type, fields), written at the start.
    """
    ros1 = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC) if ros1 else message_types()
    if ros1:
        store.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
        )
    plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
    connections, none = {}, np.zeros(0)

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(frame=""):
        return new(
            "std_msgs/Header", *[0] * ros1, new("builtin_interfaces/Time", *divmod(now, SECOND)), frame
        )

    def write(topic, message):
        kind = message.__msgtype__
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=store)
        late = SECOND // 10 * ("traj" in topic)
        writer.write(
            connections[topic],
            now + late,
            (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind),
        )

    def image(topic, pixels, encoding):
        if not compressed:
            size, data = pixels.shape[:2], np.frombuffer(pixels.tobytes(), np.uint8)
            return write(
                topic, new("sensor_msgs/Image", header("eye"), *size, encoding, 0, pixels[0].nbytes, data)
            )
        suffix = "compressedDepth" if pixels.ndim == 2 else "compressed"
        data = np.concatenate(
            [np.zeros(12 * (pixels.ndim == 2), np.uint8), cv2.imencode(".png", pixels)[1].ravel()]
        )
        write(
            f"{topic}/{suffix}",
            new("sensor_msgs/CompressedImage", header("eye"), f"{encoding}; {suffix} png", data),
        )

    now = 1000 * SECOND
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        turn = new("geometry_msgs/Quaternion", *Rotation.from_matrix(POSE[:3, :3]).as_quat())
        pose = new("geometry_msgs/Transform", new("geometry_msgs/Vector3", *POSE[:3, 3]), turn)
        write(
            "/tf_static",
            new("tf2_msgs/TFMessage", [new("geometry_msgs/TransformStamped", header("base"), "eye", pose)]),
        )
        if description:
            write("/robot_description", new("std_msgs/String", URDF))
        for topic, kind, fields in extras:
            write(topic, message_of(store, kind, fields))
        for seen, plan in scenes:
            now += 3 * SECOND
            write(
                "/joint_states",
                new("sensor_msgs/JointState", header(), list(JOINTS), np.array(START), none, none),
            )
            if seen is not None:
                intrinsics = np.zeros(5), CAMERA.matrix.ravel(), np.eye(3).ravel(), np.zeros(12)
                whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
                write(
                    "/cam/info",
                    new(
                        "sensor_msgs/CameraInfo",
                        header("eye"),
                        *CAMERA.shape,
                        "plumb_bob",
                        *intrinsics,
                        0,
                        0,
                        whole,
                    ),
                )
                image("/cam/picture", seen.color[..., ::-1].copy(), "bgr8")
                image("/cam/range", np.rint(np.nan_to_num(seen.depth) * 1000).astype(np.uint16), "16UC1")
            points = [
                new(
                    "trajectory_msgs/JointTrajectoryPoint",
                    *(np.array(point.positions), none, none, none),
                    new("builtin_interfaces/Duration", *divmod(round(point.time * SECOND), SECOND)),
                )
                for point in plan.trajectories[0].points
            ]
            write("/arm/trajectory", new("trajectory_msgs/JointTrajectory", header(), list(JOINTS), points))
    return path
