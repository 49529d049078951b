"""Reads and writes the hidden file that lists what a command wrote into a folder, with checksums."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from kinema4d_ros.core.atomic import write_text

FORMAT = "kinema4d.output/1"
UNFINISHED = "unfinished"
"""Stands for the checksum of a file that is still being written, such as a node's log."""


@dataclass(frozen=True)
class Manifest:
    """Holds the `files` by their relative paths, and the `recipe` of a run that can be resumed.

    A file has two checksums while it is being replaced, so that a run may be killed at any moment.
    """

    files: dict[str, list[str]] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)

    def vouches_for(self, folder: Path, name: str) -> bool:
        """Return whether that file is listed, and is still as it was written."""
        if name not in self.files or not is_plain_file(folder, name):
            return False
        return UNFINISHED in self.files[name] or checksum(folder / name) in self.files[name]


def read_manifest(path: Path) -> Manifest:
    """Read a manifest. Raises ValueError if the file is anything else."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] != FORMAT:
            raise ValueError(f"its format is {fields['format']}")
        files = {name: list(checksums) for name, checksums in fields["files"].items()}
        return Manifest(files, dict(fields["recipe"]))
    except (KeyError, TypeError, AttributeError, IsADirectoryError, FileNotFoundError) as error:
        raise ValueError(repr(error)) from error


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Write the manifest, or remove its file if it lists nothing."""
    if manifest.files:
        write_text(path, json.dumps({"format": FORMAT, **asdict(manifest)}, indent=1) + "\n")
    else:
        path.unlink(missing_ok=True)


def is_plain_file(folder: Path, name: str) -> bool:
    """Return whether `name` is a regular file inside `folder`, with no symbolic link on the way to it."""
    if PurePosixPath(name).is_absolute():
        return False
    path = folder.resolve() / name
    return path.is_file() and path.resolve() == path


def checksum(path: Path) -> str:
    """Return the SHA-256 of the file's content."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 22):
            digest.update(chunk)
    return digest.hexdigest()
