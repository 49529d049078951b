"""Counts the triangles in mesh files without loading them, which takes minutes and gigabytes at the limit.

A count is never too high, and is zero for a file that is damaged or of another format. The loader then
reports the damage, and counts what it has loaded.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from kinema4d_ros.core import bounds

_CHUNK_BYTES = 2**22
_OBJ_FACE = re.compile(rb"\n[ \t]*f[ \t]+([^#\\\n]*)")
_PLY_FACES = re.compile(rb"\nelement\s+face\s+(\d+)")
_GLTF_TRIANGLES = 4  # a primitive's mode


def require_small_meshes(paths: Iterable[Path]) -> None:
    """Refuse a robot's meshes before any is loaded. A file that is used twice is listed twice."""
    total = 0
    for path in paths:
        status = path.stat()
        bounds.require_at_most(
            status.st_size, bounds.MESH_BYTES, f"The mesh {path} has {{}} bytes", "simplify it"
        )
        count = _cached_count(path, status.st_mtime_ns)
        bounds.require_at_most(
            count, bounds.TRIANGLES, f"The mesh {path} has {{}} triangles or more", "simplify it"
        )
        total += count
        bounds.require_at_most(
            total, bounds.TRIANGLES, "The robot has {} triangles or more", "simplify its meshes"
        )


def count_triangles(path: Path) -> int:
    """Return how many triangles the file holds at least. Counting may stop once it is over the limit."""
    counters = {
        ".stl": _count_stl,
        ".obj": _count_obj,
        ".dae": _count_collada,
        ".ply": _count_ply,
        ".glb": _count_gltf,
        ".gltf": _count_gltf,
    }
    if (count := counters.get(path.suffix.lower())) is None:
        return 0
    try:
        return count(path)
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return 0


@lru_cache(maxsize=1024)
def _cached_count(path: Path, modified: int) -> int:
    return count_triangles(path)


def _chunks(path: Path) -> Iterator[bytes]:
    """Yield the file in pieces that end with a line."""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk + file.readline(_CHUNK_BYTES)


def _count_stl(path: Path) -> int:
    with path.open("rb") as file:
        stated = int.from_bytes(file.read(84)[80:], "little")
    if path.stat().st_size == 84 + 50 * stated:
        return stated
    return sum(chunk.lower().count(b"vertex") for chunk in _chunks(path)) // 3


def _count_obj(path: Path) -> int:
    count = 0
    for chunk in _chunks(path):
        faces = _OBJ_FACE.findall(b"\n" + chunk)
        count += len(b" ".join(faces).split()) - 2 * len(faces)
        if count > bounds.TRIANGLES:
            break
    return max(count, 0)


def _count_ply(path: Path) -> int:
    faces = _PLY_FACES.search(next(_chunks(path), b"").partition(b"end_header")[0])
    return int(faces[1]) if faces else 0


def _count_collada(path: Path) -> int:
    """Count each geometry as often as the scene places it."""
    root = ElementTree.parse(path).getroot()
    by_url = {f"#{element.get('id')}": element for element in root.iter() if "id" in element.attrib}

    @cache
    def count(element: ElementTree.Element) -> int:
        tag = element.tag.rpartition("}")[2]
        if tag in ("instance_visual_scene", "instance_node", "instance_geometry"):
            target = by_url.get(element.get("url", ""))
            return 0 if target is None else count(target)
        if tag == "polylist" and (corners := element.findtext("{*}vcount", "").strip()):
            return int((np.array(corners.split(), dtype=np.int64) - 2).clip(0).sum())
        if tag in ("triangles", "polygons", "trifans", "tristrips"):
            return int(element.get("count", 0))
        return sum(map(count, element))

    return sum(map(count, root.findall("{*}scene")))


def _count_gltf(path: Path) -> int:
    """Count each mesh as often as the scene places it."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".glb":
            size = int.from_bytes(file.read(20)[12:16], "little")
            document = json.loads(file.read(min(size, path.stat().st_size)))
        else:
            document = json.load(file)

    def triangles(primitive: dict[str, Any]) -> int:
        if primitive.get("mode", _GLTF_TRIANGLES) != _GLTF_TRIANGLES:
            return 0
        accessor = primitive["indices"] if "indices" in primitive else primitive["attributes"]["POSITION"]
        return document["accessors"][accessor]["count"] // 3

    @cache
    def count(index: int) -> int:
        node = document["nodes"][index]
        primitives = document["meshes"][node["mesh"]]["primitives"] if "mesh" in node else []
        return sum(map(triangles, primitives)) + sum(map(count, node.get("children", [])))

    return sum(map(count, document["scenes"][document.get("scene", 0)]["nodes"]))
