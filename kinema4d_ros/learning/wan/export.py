"""Episodes as samples of the Robo4D-200k layout.

The robot is drawn from the URDF, as it is for a prediction.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from kinema4d_ros.errors import InputError
from kinema4d_ros.files import robo4d
from kinema4d_ros.files.clips import covering
from kinema4d_ros.files.episodes import episode_paths, fingerprint, read_episode
from kinema4d_ros.geometry import Array, inverse
from kinema4d_ros.learning.object_errors import episode_scene
from kinema4d_ros.models.wan.conditions import SAMPLED, DrawnRobot
from kinema4d_ros.models.wan.metres import encoding_for
from kinema4d_ros.models.wan.view import View, first_touch, robot_mesh
from kinema4d_ros.parallel import process_map
from kinema4d_ros.pointmap.render import render_sequence
from kinema4d_ros.scene.observation import depth_in_metres

Shape = tuple[int, int, int]
RELEASED_SHAPE = (49, 480, 720)


def parse_shape(text: str) -> Shape:
    """From FRAMESxROWSxCOLUMNS."""
    numbers = [int(word) if word.isdecimal() else 0 for word in text.split("x")]
    if len(numbers) != 3 or min(numbers) < 5 or numbers[0] % 4 != 1 or numbers[1] % 240 or numbers[2] % 240:
        raise InputError(
            f"'{text}' is no clip size: give FRAMESxROWSxCOLUMNS, such as 49x480x720, with 4n + 1 frames and "
            "sides that are multiples of 240."
        )
    return numbers[0], numbers[1], numbers[2]


def export(episodes: Path, root: Path, shape: Shape, workers: int, report: Callable[[str], None]) -> int:
    """Write the samples that `root` lacks, and list those of these episodes. Returns their number."""
    paths, names = episode_paths(episodes), []
    for path, problem in zip(
        paths, process_map(partial(_export, root, shape), paths, "Exporting", workers), strict=True
    ):
        if problem:
            report(f"Skipped: {problem}")
        else:
            names.append(path.stem)
    if not names:
        raise InputError(f"No episode of {episodes} could be exported: see the reasons above.")
    robo4d.write_lists(root, names)
    return len(names)


def _export(root: Path, shape: Shape, path: Path) -> str:
    try:
        known = robo4d.read_metric(root, path.stem)
        if known and (known["episode"], tuple(known["shape"])) != (fingerprint(path), shape):
            raise InputError(
                f"{root} holds {path.stem} of another episode or size: export into a new folder."
            )
        if not known:
            _write(root, shape, path)
    except InputError as error:
        return str(error) if path.stem in str(error) else f"{path}: {error}"
    return ""


def _write(root: Path, shape: Shape, path: Path) -> None:
    episode, (length, rows, columns) = read_episode(path), shape
    if len(episode.frame_times) < 2:
        raise InputError(f"{path} has one frame: simulate it with --frames 49.")
    scene, _ = episode_scene(episode, path.parent)
    frames, view = (
        episode.frames_near(np.linspace(0, episode.frame_times[-1], length)),
        View.of(scene, rows, columns),
    )
    base_T_link = scene.robot.link_poses(episode.positions(scene.robot, episode.frame_times[frames]))
    robots = list(
        render_sequence(robot_mesh(scene), inverse(episode.base_T_optical) @ base_T_link, view.camera)
    )
    touched_at = np.array([first_touch(scene, item, base_T_link) for item in scene.objects], dtype=int)
    drawn = DrawnRobot.before(view, robots, touched_at)
    encoding = encoding_for(view.points[SAMPLED][np.isfinite(view.depth[SAMPLED])], drawn.points)
    depths = (covering(_filled(episode.depth[at]), rows, columns, False) for at in frames)
    xyz = np.array([encoding.levels(view.camera.rays * depth[..., None]) for depth in depths])
    rgb = np.array([covering(episode.color[at], rows, columns, True) for at in frames])
    metric = {
        "episode": fingerprint(path),
        "split": episode.source.get("split", "train"),
        "shape": shape,
        "times": episode.frame_times[frames].tolist(),
        "camera_matrix": view.camera.matrix.tolist(),
        "offset": encoding.offset.tolist(),
        "scale": encoding.scale.tolist(),
    }
    robo4d.write_sample(root, path.stem, drawn.inputs(view.color, encoding), rgb, xyz, metric)


def _filled(millimetres: Array) -> Array:
    """Metres, with each hole taking its nearest reading: the authors' pointmaps have no holes."""
    nearest = ndimage.distance_transform_edt(millimetres == 0, return_distances=False, return_indices=True)
    return depth_in_metres(millimetres[tuple(nearest)])
