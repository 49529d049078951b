"""Defines a mesh of coloured triangles, grouped into rigid parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinema4d_ros.geometry.transforms import Array


@dataclass(frozen=True, eq=False)
class Mesh:
    """Holds vertices [V, 3] (m, each in its part's frame), faces [F, 3] and RGB per face [F, 3].

    `parts` [V] names the pose that moves each vertex. `shaded` [F] is false for faces whose colour
    comes from a photograph and so holds its lighting already.
    """

    vertices: Array
    faces: Array
    colors: Array
    parts: Array
    shaded: Array

    @classmethod
    def of(cls, vertices: Array, faces: Array, colors: Array, part: int = 0, shaded: bool = True) -> "Mesh":
        """Build a mesh of one rigid part. `colors` is one RGB triple, or one per face."""
        return cls(
            np.array(vertices, dtype=np.float64, order="C").reshape(-1, 3),
            np.array(faces, dtype=np.int32, order="C").reshape(-1, 3),
            np.array(np.broadcast_to(colors, (len(faces), 3)), dtype=np.uint8, order="C"),
            np.full(len(vertices), part, dtype=np.int16),
            np.full(len(faces), shaded),
        )

    @classmethod
    def join(cls, meshes: Sequence["Mesh"]) -> "Mesh":
        """Concatenate the meshes, each keeping its parts."""
        meshes = [cls.of(np.empty((0, 3)), np.empty((0, 3)), np.zeros(3)), *meshes]
        starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]]).tolist()
        return cls(
            np.concatenate([mesh.vertices for mesh in meshes]),
            np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
            np.concatenate([mesh.colors for mesh in meshes]),
            np.concatenate([mesh.parts for mesh in meshes]),
            np.concatenate([mesh.shaded for mesh in meshes]),
        )
