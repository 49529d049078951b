"""Finds and loads the triangles that a URDF names."""

import os
import sysconfig
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import trimesh

from kinema4d_ros import bounds
from kinema4d_ros.errors import InputError
from kinema4d_ros.geometry import Array, apply
from kinema4d_ros.pointmap.mesh import Mesh
from kinema4d_ros.robot.description import Visual

_GREY = np.array([200, 200, 205])


def package_roots() -> list[Path]:
    """Folders that hold packages: ROS's own, and the one that PyPI's robot descriptions use."""

    def listed(variable: str) -> list[Path]:
        return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]

    roots = [prefix / "share" for prefix in listed("AMENT_PREFIX_PATH")]
    roots += listed("ROS_PACKAGE_PATH")
    return [*roots, Path(sysconfig.get_path("purelib")) / "cmeel.prefix" / "share"]


def resolve(filename: str, folders: Sequence[Path] = ()) -> Path:
    """The file behind a `package://`, `file://` or plain path, looked for in `folders` first."""
    scheme, _, rest = filename.rpartition("://")
    roots = list(folders)
    if scheme == "package":
        roots = [folder / "packages" for folder in folders] + roots + package_roots()
    names = dict.fromkeys([rest, unquote(rest)])
    candidates = list(dict.fromkeys(root / name for root in roots or [Path()] for name in names))
    for candidate in candidates:
        if candidate.is_file():
            return candidate.resolve()
    raise InputError(
        f"Cannot find '{filename}'. Searched: {', '.join(map(str, candidates))}. "
        "Source the workspace that holds it, or put its package in a capture's packages/ folder."
    )


def load_visual(visual: Visual, part: int, folders: Sequence[Path]) -> Mesh:
    """The visual's triangles in its link's frame, in metres."""
    pieces: Sequence[tuple[Array, Array, Array | None]]
    if visual.kind == "mesh":
        path = resolve(visual.filename, folders)
        _require_small(path)
        pieces = [
            (vertices * visual.size, faces, color)
            for vertices, faces, color in _read(path, path.stat().st_mtime_ns)
        ]
    else:
        shape = primitive(visual.kind, visual.size)
        pieces = [(shape.vertices, shape.faces, None)]
    fallback = _GREY if visual.color is None else visual.color
    return Mesh.join(
        [
            Mesh.of(apply(visual.link_T_visual, points), faces, fallback if own is None else own, part)
            for points, faces, own in pieces
        ]
    )


def primitive(kind: str, size: Array) -> trimesh.Trimesh:
    """A centred box, sphere or cylinder along z, sized as in a URDF."""
    if kind == "box":
        return trimesh.creation.box(size)
    if kind == "sphere":
        return trimesh.creation.icosphere(3, size[0])
    return trimesh.creation.cylinder(size[0], size[1], sections=48)


def _require_small(path: Path) -> None:
    size = path.stat().st_size
    bounds.require_at_most(size, bounds.MESH_BYTES, f"The mesh {path} has {{}} bytes", "simplify it")
    if path.suffix.lower() == ".stl":
        with path.open("rb") as file:
            count = int.from_bytes(file.read(84)[80:], "little")
        if size == 84 + 50 * count:  # a binary one states its size
            bounds.require_at_most(
                count, bounds.TRIANGLES, f"The mesh {path} has {{}} triangles", "simplify it"
            )


@lru_cache(maxsize=64)
def _read(path: Path, modified: int) -> list[tuple[Array, Array, Array | None]]:
    """Vertices, faces and colour (if the file gives one) of each piece. `modified` keys the cache."""
    try:
        scene = trimesh.load_scene(path, file_type=path.suffix[1:].lower(), process=False)
        # As in RViz, COLLADA's unit is applied and its up axis is not.
        metres = 1.0
        if path.suffix.lower() == ".dae" and scene.units:
            metres = trimesh.units.unit_conversion(scene.units, "meters")
        pieces = []
        for node in scene.graph.nodes_geometry:
            pose, name = scene.graph[node]
            piece = scene.geometry[name]
            if isinstance(piece, trimesh.Trimesh) and len(piece.faces):
                # Files repeat each vertex for every face, which would triple the posing work.
                vertices, index = np.unique(piece.vertices, axis=0, return_inverse=True)
                faces = index.reshape(-1)[piece.faces]
                pieces.append((apply(pose, vertices) * metres, faces, _color(piece)))
    except Exception as error:  # each format's parser has errors of its own
        raise InputError(f"Cannot read the mesh {path} ({error}): export it again.") from error
    if not pieces or not all(np.isfinite(vertices).all() for vertices, _, _ in pieces):
        raise InputError(f"The mesh {path} holds no usable triangles: export it again.")
    return pieces


def _color(piece: trimesh.Trimesh) -> Array | None:
    look = piece.visual
    if isinstance(look, trimesh.visual.TextureVisuals):
        return np.asarray(look.material.main_color[:3])
    if isinstance(look, trimesh.visual.ColorVisuals) and look.defined:
        return np.asarray(look.face_colors[:, :3])
    return None
