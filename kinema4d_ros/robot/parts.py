"""Represents one shape of a link or of a collision object as triangles, and pads it as MoveIt does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import trimesh

from kinema4d_ros.geometry.mesh import Mesh
from kinema4d_ros.geometry.transforms import Array, apply


@dataclass(frozen=True, eq=False)
class Part:
    """Holds vertices [V, 3] (m) and faces [F, 3] in a frame that is at `pose` in its link or object.

    `kind` and `size` are those of `primitive`, or else `kind` is `mesh` or `plane`. `color` is one RGB
    triple, or one per face.
    """

    kind: str
    size: Array
    vertices: Array
    faces: Array
    pose: Array
    color: Array

    def moved(self, frame_T_parent: Array) -> "Part":
        """Return the same part in another frame."""
        return replace(self, pose=frame_T_parent @ self.pose)

    def padded(self, scale: float, padding: float) -> "Part":
        """Return the part enlarged as by `scaleAndPadd` in MoveIt's geometric_shapes. `padding` is in m."""
        if self.kind == "plane":
            return self
        if self.kind == "mesh":
            centre = self.vertices.mean(axis=0)
            normals = trimesh.Trimesh(self.vertices, self.faces, process=False).vertex_normals
            return replace(self, vertices=centre + (self.vertices - centre) * scale + normals * padding)
        # A radius grows by the padding, and a length by that much at either end.
        growth = {"box": (2, 2, 2), "sphere": (1,), "capsule": (1, 0)}.get(self.kind, (1, 2))
        size = np.maximum(self.size * scale + np.array(growth) * padding, 1e-4)
        surface = primitive(self.kind, size)
        return replace(self, size=size, vertices=np.array(surface.vertices), faces=np.array(surface.faces))


def primitive(kind: str, size: Array) -> trimesh.Trimesh:
    """Return the mesh of a centred primitive.

    Each `kind` has its `size`: `box` (sides), `sphere` (radius), or `cylinder`, `capsule` or `cone` (radius,
    length along z). A capsule's length leaves out its two caps.
    """
    if kind == "box":
        return trimesh.creation.box(size)
    if kind == "sphere":
        return trimesh.creation.icosphere(3, size[0])
    if kind == "capsule":
        return trimesh.creation.capsule(height=size[1], radius=size[0], count=(24, 24))
    if kind == "cone":
        return trimesh.creation.cone(size[0], size[1]).apply_translation((0, 0, -size[1] / 2))
    return trimesh.creation.cylinder(size[0], size[1], sections=48)


def mesh_of(parts: Sequence[Part], link: int = 0) -> Mesh:
    """Join the parts, in their link's or object's frame, as one mesh that moves with link number `link`."""
    return Mesh.join(
        [Mesh.of(apply(part.pose, part.vertices), part.faces, part.color, link) for part in parts]
    )
