"""Writes PNG files that name their command, so that it can tell them from any other picture."""

import hashlib
from functools import partial
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from kinema4d_ros.core.atomic import atomic_path
from kinema4d_ros.formats.outputs import claim_file
from kinema4d_ros.formats.signatures import png_header
from kinema4d_ros.geometry.transforms import Array

_PNG_TEXT_KEY = "kinema4d"


def claim_picture(path: Path, command: str) -> Path:
    """Refuse, unless `path` is free or an unchanged picture of this command. Returns where to write."""
    return claim_file(path, command, partial(_is_own, command))


def write_picture(path: Path, command: str, rgb: Array) -> None:
    """Save 8-bit `rgb` [H, W, 3], if `claim_picture` allows it."""
    target = claim_picture(path, command)
    image, text = Image.fromarray(rgb), PngInfo()
    text.add_text(_PNG_TEXT_KEY, _signature(command, image))
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(target) as scratch:
        image.save(scratch, format="PNG", pnginfo=text)


def _is_own(command: str, path: Path) -> bool:
    if not (found := png_header(path).get(_PNG_TEXT_KEY)):
        return False
    try:
        with Image.open(path) as image:
            return found == _signature(command, image)
    except OSError:
        return False


def _signature(command: str, image: Image.Image) -> str:
    """Return the command and a hash of the pixels, since an editor may keep an edited picture's text."""
    return f"{command} {hashlib.sha256(image.tobytes()).hexdigest()}"
