"""Further cameras on the analytic cell, and their messages as nested fields, for a bag or for DDS."""

import numpy as np
from cells import JOINTS, POSE, START, URDF, path
from scipy.spatial.transform import Rotation

from kinema4d_ros.geometry.transforms import transform

SECOND = 10**9
OPPOSITE = np.diag([-1.0, -1, 1, 1]) @ POSE
# From POSE, the screen hides the middle of the table, but not the probe at its start. It hangs far
# from there, since something new is taken to fill the first 30 cm of its shadow.
SCREEN = ((-0.04, -0.42, 0.2), (0.08, -0.4, 0.47))
ACROSS = path((0.04, 0, 0.12))
CLEAR = path((-0.2, -0.1, 0.12))
BODY_T_OPTICAL = transform([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def header(stamp, frame=""):
    return {"stamp": dict(zip(("sec", "nanosec"), divmod(stamp, SECOND), strict=True)), "frame_id": frame}


def image(stamp, frame, pixels):
    """Colour is rgb8, and depth 32FC1."""
    return "sensor_msgs/msg/Image", {
        "header": header(stamp, frame),
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": "rgb8" if pixels.ndim == 3 else "32FC1",
        "step": pixels[0].nbytes,
        "data": pixels.tobytes(),
    }


def info(stamp, frame, camera):
    return "sensor_msgs/msg/CameraInfo", {
        "header": header(stamp, frame),
        "height": camera.height,
        "width": camera.width,
        "k": camera.matrix.ravel().tolist(),
        "r": np.eye(3).ravel().tolist(),
        "p": [0.0] * 12,
    }


def points_of(seen):
    rows, columns = np.indices(seen.depth.shape)
    camera = seen.camera
    slopes = [(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(rows.shape)]
    return np.stack(slopes, axis=-1) * seen.depth[..., None]


def cloud(stamp, frame, points, color=None):
    """Laid out as PCL does it: x, y, z, four bytes of padding, then blue, green and red."""
    packed = np.zeros((*points.shape[:2], 8), "<f4")
    packed[..., :3] = points
    offsets = {"x": 0, "y": 4, "z": 8}
    if color is not None:
        packed.view(np.uint8)[..., 16:19], offsets["rgb"] = color[..., ::-1], 16
    return "sensor_msgs/msg/PointCloud2", {
        "header": header(stamp, frame),
        "height": points.shape[0],
        "width": points.shape[1],
        "fields": [{"name": name, "offset": at, "datatype": 7, "count": 1} for name, at in offsets.items()],
        "point_step": 32,
        "row_step": packed[0].nbytes,
        "data": packed.tobytes(),
    }


def joints(stamp, at=START):
    return "sensor_msgs/msg/JointState", {"header": header(stamp), "name": JOINTS, "position": list(at)}


def transforms(stamp, **edges):
    """Each keyword is a child frame, with its parent and `parent_T_child`."""

    def edge(child, parent, pose):
        rotation = dict(zip("xyzw", Rotation.from_matrix(pose[:3, :3]).as_quat(), strict=True))
        fields = {"translation": dict(zip("xyz", pose[:3, 3], strict=True)), "rotation": rotation}
        return {"header": header(stamp, parent), "child_frame_id": child, "transform": fields}

    return "tf2_msgs/msg/TFMessage", {"transforms": [edge(child, *rest) for child, rest in edges.items()]}


def trajectory(plan):
    points = [
        {"positions": point.positions, "time_from_start": header(round(point.time * SECOND))["stamp"]}
        for point in plan.trajectories[0].points
    ]
    return "trajectory_msgs/msg/JointTrajectory", {"joint_names": JOINTS, "points": points}


def description():
    return "std_msgs/msg/String", {"data": URDF}
