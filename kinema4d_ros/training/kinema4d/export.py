"""Exports episodes as samples in the Robo4D-200k layout.

The robot is rendered from the URDF, as it is for a prediction.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.evaluation.object_errors import episode_scene
from kinema4d_ros.formats import robo4d
from kinema4d_ros.formats.episodes import episode_paths, fingerprint, read_episode
from kinema4d_ros.formats.outputs import other_recipe, require_same_recipe
from kinema4d_ros.geometry.cropping import crop_and_resize
from kinema4d_ros.geometry.observation import depth_in_metres
from kinema4d_ros.geometry.render import render_sequence
from kinema4d_ros.geometry.transforms import Array, inverse
from kinema4d_ros.models.kinema4d.conditions import SAMPLED, RenderedRobot
from kinema4d_ros.models.kinema4d.metric_scale import encoding_for
from kinema4d_ros.prediction.tracking.view import View, first_touch, robot_mesh

Shape = tuple[int, int, int]
RELEASED_SHAPE = (49, 480, 720)


def parse_shape(text: str) -> Shape:
    """Parse a clip size given as FRAMESxROWSxCOLUMNS."""
    numbers = [int(word) if word.isdecimal() else 0 for word in text.split("x")]
    if len(numbers) != 3 or min(numbers) < 5 or numbers[0] % 4 != 1 or numbers[1] % 240 or numbers[2] % 240:
        raise InputError(
            f"'{text}' is no clip size: give FRAMESxROWSxCOLUMNS, such as 49x480x720, with 4n + 1 frames and "
            "sides that are multiples of 240."
        )
    return numbers[0], numbers[1], numbers[2]


def export(episodes: Path, root: Path, shape: Shape, workers: int, log: Callable[[str], None]) -> list[str]:
    """Write the samples that `root` lacks, and add them to its lists. Returns those of these episodes."""
    paths, listed = episode_paths(episodes), robo4d.claim_lists(root)
    _require_same(root, listed, paths, shape)
    missing = [path for path in paths if not robo4d.read_metric(root, path.stem)]
    # Files without their JSON are a stopped run's, or the user's. Making them again tells which.
    unverified = {path for path in missing if robo4d.has_files(root, path.stem)}
    for group in (sorted(unverified), sorted(set(missing) - unverified)):
        problems = process_map(partial(_export, root, shape), group, "Exporting", workers) if group else ()
        for problem in filter(None, problems):
            log(f"Skipped: {problem}")
    if not (names := [path.stem for path in paths if robo4d.read_metric(root, path.stem)]):
        raise InputError(f"No episode of {episodes} could be exported: see the reasons above.")
    added = np.random.default_rng(0).permutation(sorted(set(names) - set(listed)))
    robo4d.write_lists(root, _without_held_out(root, [*listed, *added.tolist()]))
    return names


def _require_same(root: Path, listed: Sequence[str], paths: Sequence[Path], shape: Shape) -> None:
    """Refuse a folder that holds clips of another size, or another episode under one of these names."""
    for name in dict.fromkeys([*listed, *(path.stem for path in paths)]):
        if known := robo4d.read_metric(root, name):
            sizes = ({"--size": "x".join(map(str, size))} for size in (known["shape"], shape))
            require_same_recipe(root / "metric" / f"{name}.json", *sizes)
    for path in paths:
        if (known := robo4d.read_metric(root, path.stem)) and known["episode"] != fingerprint(path):
            raise other_recipe(root / "metric" / f"{path.stem}.json", f"its episode was not {path}")


def _without_held_out(root: Path, names: list[str]) -> list[str]:
    """Drop the other splits from the list that is trained on, unless the folder holds nothing else."""
    trainable = [name for name in names if robo4d.read_metric(root, name).get("split", "train") == "train"]
    return trainable or names


def _export(root: Path, shape: Shape, path: Path) -> str:
    try:
        _write(root, shape, path)
    except InputError as error:
        return str(error) if path.stem in str(error) else f"{path}: {error}"
    return ""


def _write(root: Path, shape: Shape, path: Path) -> None:
    episode, (length, rows, columns) = read_episode(path), shape
    if len(episode.frame_times) < 2:
        raise InputError(f"{path} has one frame: simulate it with --frames 49.")
    scene, _ = episode_scene(episode, path.parent)
    frames = episode.frames_near(np.linspace(0, episode.frame_times[-1], length))
    view = View.of(scene, rows, columns)
    base_T_link = scene.robot.link_poses(episode.positions(scene.robot, episode.frame_times[frames]))
    robots = list(
        render_sequence(robot_mesh(scene), inverse(episode.base_T_optical) @ base_T_link, view.camera)
    )
    touched_at = np.array([first_touch(scene, item, base_T_link) for item in scene.objects], dtype=int)
    rendered = RenderedRobot.before(view, robots, touched_at)
    encoding = encoding_for(view.points[SAMPLED][np.isfinite(view.depth[SAMPLED])], rendered.points)
    depths = (
        crop_and_resize(_fill_holes(episode.depth[index]), rows, columns, smooth=False) for index in frames
    )
    xyz = np.array([encoding.levels(view.camera.rays * depth[..., None]) for depth in depths])
    rgb = np.array([crop_and_resize(episode.color[index], rows, columns, smooth=True) for index in frames])
    metric = {
        "episode": fingerprint(path),
        "split": episode.source.get("split", "train"),
        "shape": shape,
        "times": episode.frame_times[frames].tolist(),
        "camera_matrix": view.camera.matrix.tolist(),
        "offset": encoding.offset.tolist(),
        "scale": encoding.scale.tolist(),
    }
    robo4d.write_sample(root, path.stem, rendered.inputs(view.color, encoding), rgb, xyz, metric)


def _fill_holes(millimetres: Array) -> Array:
    """Return depth in metres, each hole taking its nearest reading: the authors' pointmaps have no holes."""
    nearest = ndimage.distance_transform_edt(millimetres == 0, return_distances=False, return_indices=True)
    return depth_in_metres(millimetres[tuple(nearest)])
