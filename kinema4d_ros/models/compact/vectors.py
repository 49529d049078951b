"""3-vectors as tuples, which compiled code keeps in registers instead of allocating."""

import math

from kinema4d_ros.compiled import kernel
from kinema4d_ros.geometry import Array

Vector = tuple[float, float, float]


@kernel
def row(array: Array, index: int) -> Vector:
    """The first three numbers of a row."""
    return array[index, 0], array[index, 1], array[index, 2]


@kernel
def origin(pose: Array) -> Vector:
    """A transform's translation."""
    return pose[0, 3], pose[1, 3], pose[2, 3]


@kernel
def add(a: Vector, b: Vector, scale: float) -> Vector:
    """a + scale * b."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    """The scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def gap(a: Vector, b: Vector) -> float:
    """The distance between two points."""
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@kernel
def turn(pose: Array, a: Vector) -> Vector:
    """A direction mapped by a transform's rotation."""
    return dot(row(pose, 0), a), dot(row(pose, 1), a), dot(row(pose, 2), a)


@kernel
def move(pose: Array, a: Vector) -> Vector:
    """A point mapped by a transform."""
    return add(turn(pose, a), origin(pose), 1.0)


@kernel
def move_back(pose: Array, a: Vector) -> Vector:
    """A point mapped by a transform's inverse."""
    x, y, z = add(a, origin(pose), -1.0)
    return add(add(add((0.0, 0.0, 0.0), row(pose, 0), x), row(pose, 1), y), row(pose, 2), z)
