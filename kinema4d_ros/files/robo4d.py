"""The videos and lists of the Robo4D-200k layout, in which Kinema4D's authors keep their data."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from kinema4d_ros.errors import InputError
from kinema4d_ros.files.atomic import atomic_path, write_text
from kinema4d_ros.files.clips import ClipInputs
from kinema4d_ros.files.text import blaming, read_bytes, read_text
from kinema4d_ros.files.video import video_writer
from kinema4d_ros.geometry import Array

FORMAT = "kinema4d.robo4d/1"
"""Of `metric/NAME.json`, which the authors' layout lacks."""
LIST, _IMAGE_LIST = "train_shuffled.txt", "train_img_shuffled.txt"
_RATE = 24  # only a label: the frames' times are in the JSON


def is_robo4d(root: Path) -> bool:
    """Whether the folder is laid out so."""
    return (root / LIST).is_file()


def write_sample(
    root: Path, name: str, inputs: ClipInputs, rgb: Array, xyz: Array, metric: Mapping[str, Any]
) -> None:
    """The scene's 8-bit `rgb` and `xyz` [T, H, W, 3], with the robot's. The JSON comes last."""
    assert inputs.robot_rgb is not None
    videos = {
        "videos": rgb,
        "pointmap": xyz,
        "mask_videos": inputs.robot_rgb,
        "mask_pointmap": inputs.robot_xyz,
    }
    for folder in (*videos, "first_frames", "arm_masks_npy", "metric"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for folder, video in videos.items():
        with video_writer(
            root / folder / f"{name}.mp4", video.shape[1:3], _RATE, folder != "videos"
        ) as append:
            for frame in video:
                append(frame)
    with atomic_path(root / "first_frames" / f"{name}.png") as scratch:
        scratch.write_bytes(cv2.imencode(".png", inputs.first_frame[..., ::-1])[1].tobytes())
    with atomic_path(root / "arm_masks_npy" / f"{name}.npy") as scratch, scratch.open("wb") as file:
        np.save(file, inputs.robot_rgb.any(axis=-1, keepdims=True).astype(np.uint8))
    write_text(root / "metric" / f"{name}.json", json.dumps({"format": FORMAT, **metric}))


def read_metric(root: Path, name: str) -> dict[str, Any]:
    """What `write_sample` was given; nothing for a sample of the authors', or one that is unfinished."""
    if not (path := root / "metric" / f"{name}.json").exists():
        return {}
    with blaming(path):
        fields: dict[str, Any] = json.loads(read_text(path))
        if fields["format"] != FORMAT:
            raise InputError(f"It has the format {fields['format']}, not {FORMAT}: upgrade.")
    return fields


def write_lists(root: Path, names: Sequence[str]) -> None:
    """Both lists, in one shuffled order."""
    order = np.random.default_rng(0).permutation(sorted(names))
    write_text(root / _IMAGE_LIST, "".join(f"first_frames/{name}.png\n" for name in order))
    write_text(root / LIST, "".join(f"videos/{name}.mp4\n" for name in order))


def sample_names(root: Path) -> list[str]:
    """Those in the list: at least one."""
    lines = read_bytes(root / LIST).decode("utf-8-sig", "replace").splitlines()
    if not (names := [Path(line.strip()).stem for line in lines if line.strip()]):
        raise InputError(f"{root / LIST} lists no video: run `kinema4d dataset export`.")
    return names
