"""The planning scene's objects as triangles, and the robot that holds some of them."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from kinema4d_ros import bounds
from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import Array, apply, frame_with_z, inverse, transform
from kinema4d_ros.pointmap.mesh import Mesh
from kinema4d_ros.robot.meshes import primitive
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.planning_scene import Body, PlanningScene

_COLOR = np.array([150, 90, 200])
_PLANE = 40.0  # m, the side of the square that stands for a plane
_BOX, _SPHERE, _CYLINDER, _CONE = 1, 2, 3, 4


def pose_from_mapping(pose: Mapping[str, Any] | None) -> Array:
    """From a Pose or a Transform. As in MoveIt, a quaternion of zeros is no rotation."""
    pose = pose or {}
    shift = pose.get("position") or pose.get("translation") or {}
    turn = pose.get("orientation") or pose.get("rotation") or {}
    numbers = np.array([float(shift.get(a, 0)) for a in "xyz"] + [float(turn.get(a, 0)) for a in "xyzw"])
    if not np.isfinite(numbers).all():
        raise ValueError("a pose is not finite")
    return transform(Rotation.from_quat(numbers[3:]).as_matrix() if numbers[3:].any() else None, numbers[:3])


@lru_cache(maxsize=256)
def body_mesh(body: Body) -> Mesh:
    """Its triangles in its frame; none if it came without shapes."""
    fields, pieces = json.loads(body.geometry), []
    try:
        for name, build in (("primitive", _primitive), ("mesh", _mesh), ("plane", _plane)):
            shapes, poses = (
                fields.get("meshes" if name == "mesh" else f"{name}s", ()),
                fields.get(f"{name}_poses", ()),
            )
            for index, shape in enumerate(map(build, shapes)):
                pose = pose_from_mapping(fields.get("pose")) @ pose_from_mapping(
                    [*poses, None][min(index, len(poses))]
                )
                if not (np.isfinite(shape.vertices).all() and shape.area > 0):
                    raise ValueError(f"its {name} has no size")
                pieces.append(Mesh.of(apply(pose, shape.vertices), shape.faces, _COLOR))
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError(
            f"The planning scene's object '{body.name}' cannot be used ({error}): add it again, as boxes, "
            "spheres, cylinders, cones, planes or meshes."
        ) from error
    return Mesh.join(pieces)


def base_T_frame(body: Body, planning: PlanningScene, robot: Robot, base_T_link: Array) -> Array:
    """Where the frame of `body` is, with the links at `base_T_link` [L, 4, 4]."""
    frame = body.frame or body.link or robot.base_frame
    if frame in robot.link_names:
        return np.asarray(base_T_link[robot.link_names.index(frame)])
    if planning.placement and planning.placement[0] == frame:
        return inverse(pose_from_mapping(json.loads(planning.placement[1])))
    raise InputError(
        f"The planning scene's object '{body.name}' is in the frame '{frame}', which is neither a link of "
        "the URDF nor the parent of its virtual joint: give MoveIt and the predictor the same URDF."
    )


def holding(robot: Robot, planning: PlanningScene, positions: Array) -> Robot:
    """The robot with a link for each held object that has a shape."""
    loads = []
    for body in planning.held:
        if body.has_shapes:
            if body.link not in robot.link_names:
                raise InputError(f"'{body.name}' is attached to '{body.link}', which is no link of the URDF.")
            link_T_frame, poses = np.eye(4), robot.link_poses(positions)
            if body.frame not in ("", body.link):
                link = poses[robot.link_names.index(body.link)]
                link_T_frame = inverse(link) @ base_T_frame(body, planning, robot, poses)
            loads.append((body, tuple(link_T_frame.ravel().tolist())))
    return _holding(robot, tuple(loads)) if loads else robot


@lru_cache(maxsize=2)
def _holding(robot: Robot, loads: tuple[tuple[Body, tuple[float, ...]], ...]) -> Robot:
    for body, pose in loads:
        robot = robot.with_held(body, np.reshape(pose, (4, 4)), body_mesh(body))
    return robot


def _primitive(shape: Mapping[str, Any]) -> trimesh.Trimesh:
    kind, size = shape["type"], np.array(shape["dimensions"], dtype=float)
    if not (np.isfinite(size).all() and (size >= 0).all()):
        raise ValueError(f"a primitive has the dimensions {size.tolist()}")
    if kind in (_BOX, _SPHERE):
        return primitive("box" if kind == _BOX else "sphere", size[:3])
    if kind == _CYLINDER:
        return primitive("cylinder", size[[1, 0]])
    if kind == _CONE:
        return trimesh.creation.cone(size[1], size[0]).apply_translation((0, 0, -size[0] / 2))
    raise ValueError(f"it has a primitive of type {kind}")


def _mesh(shape: Mapping[str, Any]) -> trimesh.Trimesh:
    bounds.require_at_most(
        len(shape["triangles"]), bounds.TRIANGLES, "A mesh has {} triangles", "simplify it"
    )
    vertices = [[vertex[axis] for axis in "xyz"] for vertex in shape["vertices"]]
    return trimesh.Trimesh(vertices, [face["vertex_indices"] for face in shape["triangles"]], process=False)


def _plane(shape: Mapping[str, Any]) -> trimesh.Trimesh:
    coefficients = np.array(shape["coef"], dtype=float)
    if not coefficients[:3].any():
        raise ValueError("a plane has no normal")
    *normal, offset = coefficients / np.linalg.norm(coefficients[:3])
    square = _PLANE / 2 * np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
    corners = apply(frame_with_z(np.array(normal), -offset * np.array(normal)), square)
    return trimesh.Trimesh(corners, [(0, 1, 2), (0, 2, 3)], process=False)
