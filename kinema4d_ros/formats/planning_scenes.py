"""Planning scenes from files: echoed messages as YAML or JSON, or the `.scene` text that RViz exports."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from kinema4d_ros.core import bounds
from kinema4d_ros.core.collision_objects import SHAPE_FIELDS, Pose
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.planning_scene import PlanningScene
from kinema4d_ros.core.text import errors_in_file, read_bytes, read_documents

_PATTERNS = ("planning_scene.yaml", "planning_scene.yml", "planning_scene.json", "*.scene")
# Each shape's type in a SolidPrimitive, and which of its numbers are that message's dimensions.
_PRIMITIVES = {"box": (1, [0, 1, 2]), "sphere": (2, [0]), "cylinder": (3, [1, 0]), "cone": (4, [1, 0])}


def find_planning_scene(folder: Path) -> Path | None:
    """The scene's file in a capture's folder, or else in its parent."""
    for place in (folder, folder.resolve().parent):
        # A pattern without a wildcard would not match a broken link, which must be reported.
        entries = sorted(place.iterdir()) if place.is_dir() else []
        found = [entry for entry in entries if any(map(entry.match, _PATTERNS))]
        if len(found) > 1:
            names = " and ".join(path.name for path in found)
            raise InputError(f"{place} holds {names}: keep one, or choose it with --planning-scene.")
        if found:
            return found[0]
    return None


def read_planning_scene(folder: str | Path) -> PlanningScene:
    """A capture's planning scene, which is empty if it has none; or the scene in a file.

    YAML holds a PlanningScene and any diffs after it, or the reply of `get_planning_scene`.
    """
    path = find_planning_scene(Path(folder)) if Path(folder).is_dir() else Path(folder)
    if path is None:
        return PlanningScene()
    with errors_in_file(path):
        documents = [_scene_text(path)] if path.suffix == ".scene" else read_documents(path)
        messages = [document.get("scene", document) for document in documents]
        scene = PlanningScene()
        # MoveIt signs its diffs with the robot's name, and they leave out all that came before.
        if messages[0].get("is_diff") and messages[0].get("robot_model_name"):
            scene = scene.with_problem(
                f"{path.name} holds only diffs of MoveIt's planning scene: save the whole one, "
                "from get_planning_scene."
            )
        for message in messages:
            scene = scene.updated(message)
        return scene


def _scene_text(path: Path) -> dict[str, Any]:
    """The message for what MoveIt's `saveGeometryToStream` wrote. Objects are in the planning frame."""
    lines = read_bytes(path, bounds.YAML_BYTES).decode("utf-8-sig").splitlines()
    lines = [line.strip() for line in lines[1:] if line.strip()]  # the first names the scene
    starts = [at for at, line in enumerate(lines) if line.startswith("*")]
    if not lines or lines[-1] != "." or starts[:1] not in ([0], []) or (not starts and len(lines) > 1):
        raise InputError(
            "It needs a name, objects that begin with `*`, and a last line `.`: export it again."
        )
    objects = []
    for start, end in zip(starts, [*starts[1:], len(lines) - 1], strict=False):
        name = lines[start][1:].strip()
        try:
            objects.append({"id": name, **_object(lines[start + 1 : end])})
        except (StopIteration, ValueError, IndexError) as error:
            raise InputError(f"Its object '{name}' is cut short or damaged: export it again.") from error
    return {"world": {"collision_objects": objects}}


def _object(lines: list[str]) -> dict[str, Any]:
    words = (word for line in lines for word in line.split())
    # The older layout begins with the count of shapes, and has neither the object's pose nor subframes.
    has_pose = len(lines[0].split()) > 1
    fields: dict[str, Any] = {"pose": _pose(words) if has_pose else {}}
    for _ in range(int(next(words))):
        kind, shape = _shape(words)
        fields.setdefault(kind, []).append(shape)
        fields.setdefault(SHAPE_FIELDS[kind], []).append(_pose(words))
        _numbers(words, 4)  # its colour
    for _ in range(int(next(words)) if has_pose else 0):
        fields.setdefault("subframe_names", []).append(next(words))
        fields.setdefault("subframe_poses", []).append(_pose(words))
    if next(words, None) is not None:
        raise ValueError("there is more than its counts say")
    return fields


def _shape(words: Iterator[str]) -> tuple[str, dict[str, Any]]:
    kind = next(words)
    if kind in _PRIMITIVES:
        number, order = _PRIMITIVES[kind]
        size = _numbers(words, len(order))
        return "primitives", {"type": number, "dimensions": [size[at] for at in order]}
    if kind == "plane":
        return "planes", {"coef": _numbers(words, 4)}
    if kind != "mesh":
        raise ValueError(f"there is no shape '{kind}'")
    vertex_count, triangle_count = int(next(words)), int(next(words))
    vertices = [dict(zip("xyz", _numbers(words, 3), strict=True)) for _ in range(vertex_count)]
    triangles = [{"vertex_indices": list(map(int, _numbers(words, 3)))} for _ in range(triangle_count)]
    return "meshes", {"vertices": vertices, "triangles": triangles}


def _pose(words: Iterator[str]) -> dict[str, Any]:
    return Pose(tuple(_numbers(words, 3)), tuple(_numbers(words, 4))).to_mapping()


def _numbers(words: Iterator[str], count: int) -> list[float]:
    if len(numbers := [float(word) for word in islice(words, count)]) < count:
        raise ValueError("a number is missing")
    return numbers
