"""Capture folders: one RGB-D frame with the robot, its joints and the calibration."""

import io
import warnings
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import cv2
import numpy as np
from PIL import Image

from kinema4d_ros.bounds import require_image_size
from kinema4d_ros.errors import InputError
from kinema4d_ros.files.text import blaming, read_bytes, read_documents, read_text, write_document
from kinema4d_ros.geometry import Array, is_rigid
from kinema4d_ros.robot.description import parse_srdf
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.planning_scene import PlanningScene
from kinema4d_ros.scene.camera import Camera, undistort
from kinema4d_ros.scene.observation import Observation, depth_in_metres, require_same_grid


def read_capture(folder: str | Path, with_depth: bool = True) -> tuple[Robot, Observation]:
    """The robot and the observation in `folder`. What it lacks is looked up in its parent."""
    if not Path(folder).is_dir():
        raise InputError(f"The capture {folder} is not a folder: give the one that holds color.png.")
    folders = [Path(folder).resolve(), Path(folder).resolve().parent]

    def find(*names: str) -> Path:
        for candidate in (place / name for place in folders for name in names):
            if candidate.exists() or candidate.is_symlink():
                return candidate
        raise InputError(f"There is no {' or '.join(names)} in {folders[0]} or its parent: add it.")

    color = read_image(find("color.png", "color.jpg"), cv2.IMREAD_COLOR)[..., ::-1].copy()
    depth = (
        _read_depth(find("depth.png", "depth.npy")) if with_depth else np.zeros(color.shape[:2], np.float32)
    )
    with blaming(path := find("camera.yaml")):
        fields = read_documents(path)[0]
        matrix = np.array(fields["camera_matrix"]["data"], dtype=float).reshape(3, 3)
        camera = Camera.from_matrix(matrix, fields["image_width"], fields["image_height"])
        require_same_grid(color, depth, camera)
        coefficients = fields.get("distortion_coefficients", {"data": []})["data"]
        model = fields.get("distortion_model", "plumb_bob")
        color, depth = undistort(color, depth, camera, model, coefficients)
    with blaming(path := find("robot.urdf")):
        robot = Robot(read_text(path), [path.parent, *folders])
    if any((place / "robot.srdf").exists() for place in folders):
        with blaming(path := find("robot.srdf")):
            robot.allowed_pairs = parse_srdf(read_text(path))
    with blaming(path := find("joints.yaml")):
        joints = _joints(read_documents(path)[0])
        base_T_link = robot.link_poses(robot.positions(joints))
    with blaming(path := find("extrinsics.yaml")):
        fields = read_documents(path)[0]
        link = str(fields.get("base_frame", robot.base_frame))
        if link not in robot.link_names:
            raise InputError(f"base_frame '{link}' is none of the links {', '.join(robot.link_names)}.")
        link_T_optical = np.array(fields["base_T_optical"], dtype=float).reshape(4, 4)
        if not is_rigid(link_T_optical):
            raise InputError("base_T_optical must be a 4x4 rotation and translation, row by row.")
        base_T_optical = base_T_link[robot.link_names.index(link)] @ link_T_optical
        frame = str(fields.get("optical_frame", Observation.optical_frame))
        stamp = float(fields.get("stamp", 0.0))
        if not np.isfinite(stamp):
            raise InputError("stamp must be a number of seconds.")
    return robot, Observation(color, depth, camera, base_T_optical, joints, stamp, frame)


def read_planning_scene(folder: Path) -> PlanningScene:
    """The capture's `planning_scene.yaml`: a PlanningScene, any diffs after it, or the service's reply."""
    scene = PlanningScene()
    paths = [place / "planning_scene.yaml" for place in (folder, folder.resolve().parent)]
    for path in [path for path in paths if path.exists() or path.is_symlink()][:1]:
        with blaming(path):
            for document in read_documents(path):
                if not {"scene", "robot_state", "world", "allowed_collision_matrix"} & set(document):
                    raise InputError("It is no moveit_msgs/PlanningScene: save it with `ros2 topic echo`.")
                scene = scene.updated(document.get("scene", document))
    return scene


def write_capture(folder: Path, robot: Robot, observation: Observation, planning: PlanningScene) -> None:
    """Fill `folder` so that it reads back exactly. The meshes stay where the URDF names them."""
    camera = observation.camera
    (folder / "color.png").write_bytes(cv2.imencode(".png", observation.color[..., ::-1])[1].tobytes())
    millimetres = np.rint(np.nan_to_num(observation.depth) * 1000).astype(np.uint16)
    if np.array_equal(depth_in_metres(millimetres), np.nan_to_num(observation.depth)):
        (folder / "depth.png").write_bytes(cv2.imencode(".png", millimetres)[1].tobytes())
    else:
        np.save(folder / "depth.npy", observation.depth)
    (folder / "robot.urdf").write_text(robot.urdf, encoding="utf-8")
    if robot.allowed_pairs is not None:
        names = sorted((quoteattr(min(pair)), quoteattr(max(pair))) for pair in robot.allowed_pairs)
        pairs = "".join(f"  <disable_collisions link1={one} link2={other}/>\n" for one, other in names)
        (folder / "robot.srdf").write_text(f"<robot>\n{pairs}</robot>\n", encoding="utf-8")
    matrix = {"rows": 3, "cols": 3, "data": camera.matrix.ravel().tolist()}
    documents: dict[str, dict[str, Any]] = {
        "joints": {name: float(position) for name, position in observation.joints.items()},
        "camera": {"image_width": camera.width, "image_height": camera.height, "camera_matrix": matrix},
        "extrinsics": {
            "base_frame": robot.base_frame,
            "optical_frame": observation.optical_frame,
            "stamp": observation.stamp,
            "base_T_optical": observation.base_T_optical.tolist(),
        },
        "planning_scene": planning.to_mapping(),
    }
    for name, fields in documents.items():
        write_document(folder / f"{name}.yaml", fields)


def _joints(fields: dict[str, Any]) -> dict[str, float]:
    """From `name: position` pairs, or from an echoed JointState."""
    if isinstance(fields.get("name"), list):
        fields = dict(zip(fields["name"], fields["position"], strict=True))
    return {str(name): float(position) for name, position in fields.items()}


def read_image(path: Path, flags: int) -> Array:
    """As OpenCV's `flags` say; colours are BGR."""
    encoded, image = read_bytes(path), None
    try:
        with blaming(path), warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            require_image_size(*Image.open(io.BytesIO(encoded)).size)
        image = cv2.imdecode(np.frombuffer(encoded, dtype=np.uint8), flags)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} has far too many pixels, over the limit: use a lower resolution."
        ) from error
    except (OSError, cv2.error):
        pass
    if image is None:
        raise InputError(f"{path} is damaged or is not an image: save it again.")
    return image


def _read_depth(path: Path) -> Array:
    with blaming(path):
        if path.suffix == ".png":
            depth = read_image(path, cv2.IMREAD_UNCHANGED)
        else:
            try:
                depth = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
            except (OSError, EOFError, ValueError) as error:
                raise InputError(f"{path} is damaged or is not a NumPy array: save it again.") from error
        if depth.ndim != 2:
            raise InputError(f"Depth must have one channel, and has the shape {depth.shape}.")
        require_image_size(*depth.shape)
        return depth_in_metres(depth)
