"""Builds the shapes of the planning scene's collision objects, and attaches objects to the robot."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import coal
import numpy as np
import trimesh

from kinema4d_ros.core import bounds
from kinema4d_ros.core.collision_objects import CollisionObject
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.geometry.transforms import Array, frame_with_z
from kinema4d_ros.robot.model import Robot
from kinema4d_ros.robot.parts import Part, primitive
from kinema4d_ros.robot.penetration import Collider
from kinema4d_ros.robot.placing import matrix_of

_OBJECT_COLOR = np.array([150, 90, 200])
_PLANE_SIDE_M = 40.0  # the side of the square that stands for a plane
_PRIMITIVES = {1: ("box", 3), 2: ("sphere", 1), 3: ("cylinder", 2), 4: ("cone", 2)}
_COAL_SHAPES = {"box": coal.Box, "sphere": coal.Sphere, "cylinder": coal.Cylinder, "cone": coal.Cone}


def object_parts(obj: CollisionObject) -> list[Part]:
    """Return a collision object's shapes, posed in the frame that it stands in."""
    try:
        parts = [_part(shape.kind, shape.definition) for shape in obj.shapes]
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError(
            f"The planning scene's object '{obj.name}' cannot be used ({error}): add it again, as boxes, "
            "spheres, cylinders, cones, planes or meshes."
        ) from error
    poses = [matrix_of(obj.pose) @ matrix_of(shape.pose) for shape in obj.shapes]
    return [part.moved(pose) for part, pose in zip(parts, poses, strict=True)]


def object_colliders(obj: CollisionObject) -> list[tuple[Collider, Array]]:
    """Return a collider for each of an object's shapes, posed in the frame that the object stands in."""
    return [
        (_collider(shape.kind, shape.definition), part.pose)
        for shape, part in zip(obj.shapes, object_parts(obj), strict=True)
    ]


def with_attached_objects(robot: Robot, planning: PlanningScene) -> Robot:
    """Return the robot with a link for each attached object that has a shape.

    The planning scene must have been `placed`.
    """
    attached = tuple(obj for obj in planning.attached if obj.shapes)
    return _with_attached(robot, attached) if attached else robot


@lru_cache(maxsize=2)
def _with_attached(robot: Robot, attached: tuple[CollisionObject, ...]) -> Robot:
    for obj in attached:
        robot = robot.with_attached(obj, object_parts(obj))
    return robot


@lru_cache(maxsize=1024)
def _collider(kind: str, definition: str) -> Collider:
    part = _part(kind, definition)
    # A coal primitive has an interior and is exactly round, unlike its triangles.
    is_primitive = part.kind in _COAL_SHAPES and part.size.all()
    return Collider(part.vertices, part.faces, _COAL_SHAPES[part.kind](*part.size) if is_primitive else None)


@lru_cache(maxsize=1024)
def _part(kind: str, definition: str) -> Part:
    build = {"primitives": _primitive_part, "meshes": _mesh_part, "planes": _plane_part}[kind]
    part = build(json.loads(definition))
    surface = trimesh.Trimesh(part.vertices, part.faces, process=False)
    if not (np.isfinite(part.vertices).all() and surface.area > 0):
        raise ValueError(f"one of its {kind} has no size")
    return part


def _primitive_part(shape: Mapping[str, Any]) -> Part:
    if shape["type"] not in _PRIMITIVES:
        raise ValueError(f"it has a primitive of type {shape['type']}")
    (kind, count), size = _PRIMITIVES[shape["type"]], np.array(shape["dimensions"], dtype=float)
    if len(size) < count or not (np.isfinite(size).all() and (size >= 0).all()):
        raise ValueError(f"a {kind} has the dimensions {size.tolist()}")
    # The message gives a height before a radius.
    size = size[[1, 0]] if count == 2 else size[:count]
    surface = primitive(kind, size)
    return Part(kind, size, np.array(surface.vertices), np.array(surface.faces), np.eye(4), _OBJECT_COLOR)


def _mesh_part(shape: Mapping[str, Any]) -> Part:
    bounds.require_at_most(
        len(shape["triangles"]), bounds.TRIANGLES, "A mesh has {} triangles", "simplify it"
    )
    vertices = np.array([[vertex[axis] for axis in "xyz"] for vertex in shape["vertices"]], dtype=float)
    faces = np.array([face["vertex_indices"] for face in shape["triangles"]], dtype=np.int64)
    if faces.shape[1:] != (3,) or not 0 <= faces.min() <= faces.max() < len(vertices):
        raise ValueError("a mesh's triangles do not each name three of its vertices")
    return Part("mesh", np.ones(3), vertices, faces, np.eye(4), _OBJECT_COLOR)


def _plane_part(shape: Mapping[str, Any]) -> Part:
    coefficients = np.array(shape["coef"], dtype=float)
    if coefficients.shape != (4,) or not coefficients[:3].any():
        raise ValueError("a plane has no normal")
    coefficients /= np.linalg.norm(coefficients[:3])
    pose = frame_with_z(coefficients[:3], -coefficients[3] * coefficients[:3])
    square = _PLANE_SIDE_M / 2 * np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
    return Part("plane", np.ones(3), square, np.array([(0, 1, 2), (0, 2, 3)]), pose, _OBJECT_COLOR)
