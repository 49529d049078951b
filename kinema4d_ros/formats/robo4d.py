"""Reads and writes the Robo4D-200k layout, in which Kinema4D's authors keep their data."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from kinema4d_ros.core.atomic import write_text
from kinema4d_ros.core.errors import InputError
from kinema4d_ros.core.text import errors_in_file, read_bytes
from kinema4d_ros.formats.outputs import adding_to, claim_file
from kinema4d_ros.formats.video import video_writer
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.models.kinema4d.clip_inputs import ClipInputs

FORMAT = "kinema4d.robo4d/1"
"""This is the format of `metric/NAME.json`, which the authors' layout lacks."""
LIST, _IMAGE_LIST = "train_shuffled.txt", "train_img_shuffled.txt"
_LINES = {_IMAGE_LIST: "first_frames/{}.png", LIST: "videos/{}.mp4"}
_FILES = {
    "videos": ".mp4",
    "pointmap": ".mp4",
    "mask_videos": ".mp4",
    "mask_pointmap": ".mp4",
    "first_frames": ".png",
    "arm_masks_npy": ".npy",
}
_FRAME_RATE_HZ = 24  # only a label: the frames' times are in the JSON


def is_robo4d(root: Path) -> bool:
    """Return whether the folder has the Robo4D layout."""
    return (root / LIST).is_file()


def write_sample(
    root: Path, name: str, inputs: ClipInputs, rgb: Array, xyz: Array, metric: Mapping[str, Any]
) -> None:
    """Write the scene's 8-bit `rgb` and `xyz` [T, H, W, 3], with the robot's. The JSON comes last."""
    assert inputs.robot_rgb is not None
    videos = {
        "videos": rgb,
        "pointmap": xyz,
        "mask_videos": inputs.robot_rgb,
        "mask_pointmap": inputs.robot_xyz,
    }
    with adding_to(root) as scratch:
        paths = {folder: scratch / folder / f"{name}{suffix}" for folder, suffix in _FILES.items()}
        for path in paths.values():
            path.parent.mkdir()
        for folder, video in videos.items():
            with video_writer(
                paths[folder], video.shape[1:3], _FRAME_RATE_HZ, exact=folder != "videos"
            ) as append:
                for frame in video:
                    append(frame)
        paths["first_frames"].write_bytes(cv2.imencode(".png", inputs.first_frame[..., ::-1])[1].tobytes())
        np.save(paths["arm_masks_npy"], inputs.robot_rgb.any(axis=-1, keepdims=True).astype(np.uint8))
    (root / "metric").mkdir(exist_ok=True)
    write_text(root / "metric" / f"{name}.json", json.dumps({"format": FORMAT, **metric}))


def has_files(root: Path, name: str) -> bool:
    """Return whether anything lies where that sample's videos, image or mask belong."""
    return any(os.path.lexists(root / folder / f"{name}{suffix}") for folder, suffix in _FILES.items())


def read_metric(root: Path, name: str) -> dict[str, Any]:
    """Return the `metric` of `write_sample`; it is empty for the authors' samples and unfinished ones."""
    if not (path := root / "metric" / f"{name}.json").exists():
        return {}
    with errors_in_file(path):
        fields: dict[str, Any] = json.loads(read_bytes(path))
        if fields["format"] != FORMAT:
            raise InputError(f"It has the format {fields['format']}, not {FORMAT}: upgrade.")
    return fields


def claim_lists(root: Path) -> list[str]:
    """Refuse a file that has a list's name and is none. Returns the samples that are listed, in order."""
    for name, line in _LINES.items():
        claim_file(root / name, "dataset export", partial(_is_list, line))
    found = (Path(line).stem for name in (LIST, _IMAGE_LIST) for line in _lines(root / name))
    return list(dict.fromkeys(found))


def write_lists(root: Path, names: Sequence[str]) -> None:
    """Write both lists, in this order. Call `claim_lists` first."""
    for list_name, line in _LINES.items():
        write_text((root / list_name).resolve(), "".join(f"{line.format(name)}\n" for name in names))


def sample_names(root: Path) -> list[str]:
    """Return the names of the listed samples. Raises InputError if there are none."""
    if not (names := [Path(line).stem for line in _lines(root / LIST)]):
        raise InputError(f"{root / LIST} lists no video: run `kinema4d dataset export`.")
    return names


def _is_list(pattern: str, path: Path) -> bool:
    try:
        return all(line == pattern.format(Path(line).stem) for line in _lines(path))
    except InputError:
        return False


def _lines(path: Path) -> list[str]:
    try:
        text = read_bytes(path).decode("utf-8-sig") if path.exists() else ""
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from error
    return [line.strip() for line in text.splitlines() if line.strip()]
