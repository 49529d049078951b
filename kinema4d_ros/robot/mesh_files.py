"""Reads every triangle of a mesh file, where RViz would show it. A part that cannot be read is an error."""

import io
import json
import re
import xml.etree.ElementTree as ElementTree
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import collada
import numpy as np
import trimesh

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.geometry.transforms import Array, apply, transform

_Z_UP_T_Y_UP = transform([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_COLLADA_APPEARANCE_TAGS = re.compile(
    r"bind_material|(library|instance)_(materials|effects|images|lights?|cameras?)"
)
_GLTF_TRIANGLE_FAN = 6
_GLTF_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression")


class Piece(NamedTuple):
    """Holds vertices [V, 3] (m), faces [F, 3], and RGB for all or for each face, if the file gives it."""

    vertices: Array
    faces: Array
    color: Array | None


def read_mesh(path: Path) -> list[Piece]:
    """Return the file's pieces, each with its node's transform applied."""
    return _read(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=64)
def _read(path: Path, modified: int) -> list[Piece]:
    """Load the file's pieces. `modified` only keys the cache."""
    load = {".dae": _load_collada, ".obj": _load_obj, ".glb": _load_gltf, ".gltf": _load_gltf}.get(
        path.suffix.lower(), _load_with_trimesh
    )
    try:
        scene, pieces = load(path), []
        for node in scene.graph.nodes_geometry:
            pose, name = scene.graph[node]
            piece = scene.geometry[name]
            if isinstance(piece, trimesh.Trimesh) and len(piece.faces):
                # Files repeat each vertex for every face, which would triple the posing work.
                corners = piece.vertices[piece.faces.reshape(-1)]
                vertices, index = np.unique(corners, axis=0, return_inverse=True)
                pieces.append(Piece(apply(pose, vertices), index.reshape(-1, 3), _color(piece)))
    except Exception as error:  # each format's parser has errors of its own
        raise InputError(f"Cannot read the mesh {path} ({error}): export it again.") from error
    if not pieces or not all(np.isfinite(piece.vertices).all() for piece in pieces):
        raise InputError(f"The mesh {path} holds no usable triangles: export it again.")
    return pieces


def _load_with_trimesh(path: Path) -> trimesh.Scene:
    return trimesh.load_scene(path, file_type=path.suffix[1:].lower(), process=False)


def _load_collada(path: Path) -> trimesh.Scene:
    """Load a COLLADA file. As in RViz, the unit is applied and the up axis is not."""
    content = path.read_bytes()
    if b"instance_controller" in content:
        raise ValueError("it has a skinned part; apply the armature")

    def load(text: bytes) -> trimesh.Scene:
        # Left to pass over what is broken, the parser drops a whole part for a fault in its material.
        resolver = trimesh.resolvers.FilePathResolver(str(path))
        return trimesh.load_scene(io.BytesIO(text), "dae", resolver, process=False, ignore_broken=False)

    try:
        scene = load(content)
    except (collada.DaeError, AttributeError, ValueError, TypeError):
        root = ElementTree.fromstring(content)
        for parent in list(root.iter()):
            parent[:] = [
                child
                for child in parent
                if not _COLLADA_APPEARANCE_TAGS.fullmatch(child.tag.rpartition("}")[2])
            ]
        scene = load(ElementTree.tostring(root))
    metres_per_unit = trimesh.units.unit_conversion(scene.units, "meters") if scene.units else 1.0
    return scene.apply_transform(np.diag([metres_per_unit, metres_per_unit, metres_per_unit, 1.0]))


def _load_obj(path: Path) -> trimesh.Scene:
    """Load an OBJ file, after rewriting its faces as plain triangles.

    trimesh counts a negative index back from the file's last vertex, not from the last one so far. It also
    misreads files that mix the forms of a face.
    """
    lines, vertex_count = [], 0
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", " ")
    for line in text.splitlines():
        keyword, *values = line.partition("#")[0].split() or [""]
        if keyword == "f":
            given = [int(value.partition("/")[0]) for value in values]
            corners = [index if index > 0 else vertex_count + 1 + index for index in given]
            if 0 in given or min(corners) < 1:
                raise ValueError(f"the face '{line.strip()}' names a vertex before the first")
            lines += [f"f {corners[0]} {corners[at - 1]} {corners[at]}" for at in range(2, len(corners))]
        elif keyword == "v":
            vertex_count += 1
            lines.append(" ".join(["v", *values[: 6 if len(values) >= 6 else 3]]))
        elif keyword in ("mtllib", "usemtl"):
            lines.append(" ".join([keyword, *values]))
        elif keyword == "surf":
            raise ValueError("it has a free-form surface; export polygons")
    plain = io.BytesIO("\n".join([*lines, ""]).encode())
    return trimesh.load_scene(plain, "obj", trimesh.resolvers.FilePathResolver(str(path)), process=False)


def _load_gltf(path: Path) -> trimesh.Scene:
    """Load a glTF file, turned from Y-up to Z-up as RViz turns it."""
    content = path.read_bytes()
    if path.suffix.lower() == ".glb":
        content = content[20 : 20 + int.from_bytes(content[12:16], "little")]
    header = json.loads(content)
    # trimesh would leave these parts out.
    if any(name in header.get("extensionsRequired", ()) for name in _GLTF_COMPRESSIONS):
        raise ValueError("it is compressed; turn compression off")
    modes = {part.get("mode") for mesh in header.get("meshes", ()) for part in mesh["primitives"]}
    if _GLTF_TRIANGLE_FAN in modes or "EXT_mesh_gpu_instancing" in header.get("extensionsUsed", ()):
        raise ValueError("it has triangle fans or GPU instances; export plain triangles")
    return _load_with_trimesh(path).apply_transform(_Z_UP_T_Y_UP)


def _color(piece: trimesh.Trimesh) -> Array | None:
    visual = piece.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        return np.asarray(visual.material.main_color[:3])
    if isinstance(visual, trimesh.visual.ColorVisuals) and visual.defined:
        return np.asarray(visual.face_colors[:, :3])
    return None
