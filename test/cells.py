"""A probe over a table of boxes, ray-cast analytically, so that no product code makes the depth."""

from functools import cache

import cv2
import numpy as np
import yaml

from kinema4d_ros.core.plan import Plan, Trajectory, Waypoint
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.observation import Observation
from kinema4d_ros.robot.model import Robot

JOINTS = ("x", "y", "z")
URDF = (
    '<robot name="probe"><link name="base"/><link name="x"/><link name="y"/><link name="z"><visual>'
    '<origin xyz="0 0 0.04"/><geometry><box size="0.02 0.02 0.08"/></geometry></visual></link>'
    + "".join(
        f'<joint name="{child}" type="prismatic"><parent link="{parent}"/><child link="{child}"/>'
        f'<axis xyz="{axis}"/><limit lower="-1" upper="1" velocity="20" effort="9"/></joint>'
        for parent, child, axis in (("base", "x", "1 0 0"), ("x", "y", "0 1 0"), ("y", "z", "0 0 1"))
    )
    + "</robot>"
)
CAMERA = Camera(480, 360, 420.0, 420.0, 239.5, 179.5)
SMALL_CAMERA = Camera(240, 180, 210.0, 210.0, 119.5, 89.5)  # the same view, where frames are written to disk
# At (0, -0.65, 0.55), looking along +y and 36.87 degrees down.
POSE = np.array([[1, 0, 0, 0], [0, -0.6, 0.8, -0.65], [0, -0.8, -0.6, 0.55], [0, 0, 0, 1.0]])
TABLE = ((-0.35, -0.3, -0.03), (0.35, 0.4, 0))
FLOOR = ((-3, -3, -0.8), (3, 3, -0.75))
TALL = ((-0.025, -0.025, 0), (0.025, 0.025, 0.18))
FLAT = ((-0.04, -0.04, 0), (0.04, 0.04, 0.04))
START = (-0.15, 0.0, 0.12)


@cache
def probe():
    return Robot(URDF)


def box_depth(low, high, camera=CAMERA, pose=POSE):
    """z of the first hit on an axis-aligned box by each pixel's ray; infinity for a miss."""
    across = (np.arange(camera.width) - camera.cx) / camera.fx
    down = (np.arange(camera.height)[:, None] - camera.cy) / camera.fy
    enter, leave = -np.inf, np.inf
    for (x, y, z, eye), near, far in zip(pose[:3], low, high, strict=True):
        ray = x * across + (y * down + z + 1e-12)
        first, second = (near - eye) / ray, (far - eye) / ray
        enter = np.maximum(enter, np.minimum(first, second))
        leave = np.minimum(leave, np.maximum(first, second))
    return np.where((enter < leave) & (enter > 0), enter, np.inf)


def probe_box(at):
    """The low and the high corner of the probe."""
    return np.subtract(at, (0.01, 0.01, 0)), np.add(at, (0.01, 0.01, 0.08))


def true_gap(box, end, start=START):
    """The probe's least distance from a box on a straight path, or minus the depth to which they overlap."""
    low, high = probe_box(np.linspace(start, end, 2000))
    gaps = np.maximum(box[0] - high, low - box[1])
    return (np.linalg.norm(gaps.clip(0), axis=1) + gaps.max(axis=1).clip(None, 0)).min()


def observe(*boxes, at=START, noise=0.0005, table=TABLE, camera=CAMERA, pose=POSE):
    depths = np.array([box_depth(*box, camera, pose) for box in (probe_box(at), table, FLOOR, *boxes)])
    palette = np.random.default_rng(1).integers(30, 255, (len(depths), 3), dtype=np.uint8)
    depth = depths.min(axis=0) + np.random.default_rng(0).normal(0, noise, camera.shape)
    return Observation(
        palette[depths.argmin(axis=0)], depth, camera, pose, dict(zip(JOINTS, at, strict=True))
    )


def path(*places, seconds=2.0, start=START):
    points = [Waypoint(index * seconds, tuple(map(float, at))) for index, at in enumerate((start, *places))]
    return Plan((Trajectory(JOINTS, tuple(points)),))


def kinds(verdict, status=None):
    found = {finding.kind for finding in verdict.findings if status in (None, finding.status)}
    return found - {"not_checked", "clearance"}


def write_capture(folder, observation):
    folder.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / "color.png"), observation.color[..., ::-1])
    cv2.imwrite(str(folder / "depth.png"), np.rint(np.nan_to_num(observation.depth) * 1000).astype(np.uint16))
    (folder / "robot.urdf").write_text(URDF)
    camera = observation.camera
    matrix = {"rows": 3, "cols": 3, "data": camera.matrix.ravel().tolist()}
    for name, fields in {
        "joints": dict(observation.joints),
        "camera": {"image_width": camera.width, "image_height": camera.height, "camera_matrix": matrix},
        "extrinsics": {"base_frame": "base", "base_T_optical": POSE.tolist()},
    }.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(fields))
    return folder
