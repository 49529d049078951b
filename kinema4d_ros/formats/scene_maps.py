"""Reads and writes the scene map of a logged check, as a compressed NumPy archive without pickles.

The keys are spelt out here, so that renaming a class or a field cannot change the stored format.
"""

import json
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from kinema4d_ros.core.bounds import MAP_BYTES, require_at_most
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.text import errors_in_file
from kinema4d_ros.geometry.camera import Camera
from kinema4d_ros.geometry.free_space import BLOCK, FreeSpace
from kinema4d_ros.geometry.noise import DepthNoise
from kinema4d_ros.geometry.plane import Plane
from kinema4d_ros.geometry.scene_map import Companion, Occupied, SceneMap
from kinema4d_ros.geometry.sight import Sight
from kinema4d_ros.geometry.transforms import Array

FORMAT = "kinema4d.map/1"
SCENE_MAP_FILE = "scene_map.npz"


def write_scene_map(path: Path, scene_map: SceneMap) -> None:
    """Write the map so that it reads back exactly. A JSON `header` names each array by its key."""
    arrays: dict[str, Any] = {}

    def stored(array: Array) -> str:
        arrays[key := f"array{len(arrays)}"] = array
        return key

    free, occupied = scene_map.free_space, scene_map.occupied
    # Few times occur, so a table of them is far smaller and faster to compress.
    times, which = np.unique(free.stamps, return_inverse=True)
    header = {
        "format": FORMAT,
        "now": scene_map.now,
        "viewpoint": scene_map.viewpoint,
        "cameras": scene_map.cameras,
        "faults": dict(scene_map.faults),
        "free": [
            *map(stored, (free.keys, times, which.astype(np.min_scalar_type(len(times))), free.sources))
        ],
        "occupied": [*map(stored, (occupied.points, occupied.stamps, occupied.sources, occupied.lasting))],
        "sights": {
            name: {
                "intrinsics": sight.camera.intrinsics.tolist(),
                "base_T_optical": sight.base_T_optical.tolist(),
                "stamp": sight.stamp,
                "noise": [sight.noise.focal, sight.noise.axial, sight.noise.outline, sight.noise.bias],
                "depth": stored(sight.depth),
                "cover": stored(sight.cover),
            }
            for name, sight in scene_map.sights.items()
        },
        "planes": [
            {"normal": plane.normal.tolist(), "offset": plane.offset, "samples": stored(plane.samples)}
            for plane in scene_map.planes
        ],
        "companions": [
            {
                "link": item.link,
                "hull": stored(item.hull),
                "points": stored(item.points),
                "stamp": item.stamp,
                "first_hull": stored(item.first_hull),
                "first_place": stored(item.first_place),
                "is_carried": item.is_carried,
            }
            for item in scene_map.companions
        ],
    }
    np.savez_compressed(path, header=np.array(json.dumps(header)), **arrays)


def read_scene_map(path: Path) -> SceneMap:
    """Invert `write_scene_map`. Raises InputError."""
    with errors_in_file(path):
        try:
            with ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            require_at_most(size, MAP_BYTES, "The map has {} bytes", "remove it, to check the image alone")
            with np.load(path, allow_pickle=False) as arrays:
                return _scene_map(json.loads(str(arrays["header"])), arrays)
        except (BadZipFile, EOFError, zlib.error, KeyError, IndexError, ValueError, TypeError) as error:
            raise InputError(
                "It is damaged: copy it again, or remove it to check the image alone."
            ) from error


def _scene_map(header: dict[str, Any], arrays: Any) -> SceneMap:
    if header["format"] != FORMAT:
        raise InputError(f"It has the format {header['format']}, not {FORMAT}: upgrade.")
    keys, times, which, sources = (arrays[key] for key in header["free"])
    blocks, sights = (len(keys), BLOCK**3), {}
    for name, fields in header["sights"].items():
        depth = arrays[fields["depth"]]
        height, width = depth.shape
        sights[name] = Sight(
            Camera(width, height, *fields["intrinsics"]),
            np.array(fields["base_T_optical"]).reshape(4, 4),
            fields["stamp"],
            DepthNoise(*fields["noise"]),
            depth,
            arrays[fields["cover"]].reshape(depth.shape),
        )
    points, *others = (arrays[key] for key in header["occupied"])
    return SceneMap(
        now=header["now"],
        viewpoint=header["viewpoint"],
        cameras=tuple(header["cameras"]),
        sights=sights,
        faults=header["faults"],
        free_space=FreeSpace(keys, times[which].reshape(blocks), sources.reshape(blocks)),
        occupied=Occupied(
            points.reshape(len(points), 3), *(values.reshape(len(points)) for values in others)
        ),
        planes=tuple(
            Plane(np.array(item["normal"]), item["offset"], arrays[item["samples"]])
            for item in header["planes"]
        ),
        companions=tuple(
            Companion(
                link=item["link"],
                hull=arrays[item["hull"]],
                points=arrays[item["points"]],
                stamp=item["stamp"],
                first_hull=arrays[item["first_hull"]],
                first_place=arrays[item["first_place"]],
                is_carried=item["is_carried"],
            )
            for item in header["companions"]
        ),
    )
