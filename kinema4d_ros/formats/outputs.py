"""Enforces one rule for every path that a command writes.

A command replaces only an earlier result of its own, whole, and refuses to replace anything else. A name
proves nothing: a file is the command's own only if the folder's manifest, or its own content, says so.

`Output` is a result of several files, and `claim_file` is for a result of one. A data set only grows, through
`adding_to`; `require_same_recipe` decides whether a run may go on from what is there.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from kinema4d_ros.core.atomic import move_file, scratch_folder
from kinema4d_ros.core.errors import Kinema4DError
from kinema4d_ros.formats.manifest import (
    UNFINISHED,
    Manifest,
    checksum,
    is_plain_file,
    read_manifest,
    write_manifest,
)

VERDICT_FILES = ("report.html", "verdict.json")
"""These appear last and go first, so that they only ever stand beside the rest of their result."""


class OutputError(Kinema4DError):
    """A command cannot write where it was told to, or not without harming what is there."""


class Output:
    """Manages the result of one `command` in a folder, which may hold other files too.

    `inputs` are the files that this run reads, which it neither removes nor changes. Where there is no
    manifest, `recognise` names the files whose content shows that the command wrote them.
    """

    def __init__(
        self,
        folder: Path,
        command: str,
        recognise: Callable[[Path], Iterable[str]],
        inputs: Iterable[Path] = (),
    ) -> None:
        self.folder, self._command, self._recognise = folder, command, recognise
        self._inputs = {os.path.realpath(path) for path in inputs}
        self._manifest_path = folder / f".kinema4d-{command}.json"

    def manifest(self) -> Manifest:
        """Return the manifest of the earlier result."""
        if not os.path.lexists(self._manifest_path):
            return self._recognised
        try:
            return read_manifest(self._manifest_path)
        except ValueError as error:
            raise in_the_way(self._manifest_path, f"is no manifest that can be read ({error})") from error

    def size(self) -> int:
        """Return the bytes that the earlier result takes. No file is read."""
        names = self.manifest().files if self._manifest_path.exists() else self._recognise(self.folder)
        return sum(path.stat().st_size for name in names if (path := self.folder / name).is_file())

    def claim(self, names: Iterable[str]) -> None:
        """Refuse, unless each of these relative paths is free or belongs to the earlier result."""
        require_writable(self.folder)
        manifest = self.manifest()
        for name in names:
            path = self.folder / name
            for parent in (self.folder / part for part in Path(name).parents[:-1]):
                if parent.is_symlink() or (parent.exists() and not parent.is_dir()):
                    raise in_the_way(parent, f"is not a folder that `kinema4d {self._command}` made")
            if os.path.lexists(path) and not manifest.vouches_for(self.folder, name):
                if name in manifest.files:
                    raise in_the_way(path, f"has changed since `kinema4d {self._command}` wrote it")
                raise in_the_way(path, f"is not part of an earlier result of `kinema4d {self._command}`")

    def clear(self) -> None:
        """Remove the earlier result. What has been added to it or changed in it stays."""
        if not (manifest := self.manifest()).files:
            return
        require_writable(self.folder)
        if not self._manifest_path.exists():
            # If this is interrupted, what is left of the result may no longer be recognisable.
            write_manifest(self._manifest_path, manifest)
        write_manifest(self._manifest_path, Manifest(self._remove(manifest, manifest.files)))

    @contextmanager
    def replacing(self, recipe: Mapping[str, Any] | None = None, keep: Sequence[str] = ()) -> Iterator[Path]:
        """Yield an empty folder, whose files take the earlier result's place if the block succeeds.

        `keep` names the files that this run has already written, through `logging_to`.
        """
        with scratch_folder(self.folder) as scratch:
            yield scratch
            new = {name: [checksum(scratch / name)] for name in _files_in(scratch)}
            self.claim(new)
            old = self.manifest()
            for name in filter(self._is_input, new):
                if checksum(self.folder / name) not in new[name]:
                    raise in_the_way(self.folder / name, "is also an input")
            both = {name: old.files.get(name, []) + new.get(name, []) for name in old.files | new}
            write_manifest(self._manifest_path, Manifest(both, dict(recipe or {})))
            self._remove(old, old.files.keys() - {*new, *keep})
            _move(scratch, self.folder, new)
            write_manifest(self._manifest_path, Manifest(self._checksums(keep) | new, dict(recipe or {})))

    @contextmanager
    def logging_to(self, names: Sequence[str]) -> Iterator[None]:
        """Let the block write these claimed files in place. They join the result even if it fails."""
        self.folder.mkdir(parents=True, exist_ok=True)
        unfinished = {name: [UNFINISHED] for name in names}
        write_manifest(self._manifest_path, Manifest(self.manifest().files | unfinished))
        try:
            yield
        finally:
            others = {name: sums for name, sums in self.manifest().files.items() if name not in names}
            write_manifest(self._manifest_path, Manifest(others | self._checksums(names)))

    @cached_property
    def _recognised(self) -> Manifest:
        return Manifest(self._checksums(self._recognise(self.folder)) if self.folder.is_dir() else {})

    def _checksums(self, names: Iterable[str]) -> dict[str, list[str]]:
        return {name: [checksum(self.folder / name)] for name in names if is_plain_file(self.folder, name)}

    def _is_input(self, name: str) -> bool:
        return os.path.realpath(self.folder / name) in self._inputs and (self.folder / name).exists()

    def _remove(self, manifest: Manifest, names: Iterable[str]) -> dict[str, list[str]]:
        """Remove the named files, and return the entries of those that had to stay."""
        kept = {}
        for name in reversed(_in_writing_order(names)):
            if manifest.vouches_for(self.folder, name) and not self._is_input(name):
                (self.folder / name).unlink()
                for parent in Path(name).parents[:-1]:
                    with suppress(OSError):  # it holds something else
                        (self.folder / parent).rmdir()
            elif os.path.lexists(self.folder / name):
                kept[name] = manifest.files[name]
        return kept


def claim_file(path: Path, command: str, is_own: Callable[[Path], bool], inputs: Iterable[Path] = ()) -> Path:
    """Refuse, unless `path` is free or `is_own`. Returns where to write, which is past any symbolic link."""
    target = Path(os.path.realpath(path))
    if os.path.lexists(path):
        if any(os.path.realpath(given) == str(target) for given in inputs):
            raise OutputError(f"{path} is also an input: write to another path.")
        if target.is_dir():
            raise OutputError(f"{path} is a folder: name the file to write.")
        if not (target.is_file() and is_own(target)):
            raise in_the_way(path, f"is not an earlier result of `kinema4d {command}`")
    require_writable(target.parent)
    return target


@contextmanager
def adding_to(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files join those in `folder` if the block succeeds. None is replaced."""
    with scratch_folder(folder) as scratch:
        yield scratch
        missing = []
        for name in _files_in(scratch):
            if not os.path.lexists(path := folder / name):
                missing.append(name)
            elif not (path.is_file() and checksum(path) == checksum(scratch / name)):
                raise in_the_way(path, "is not what this command would write there")
        _move(scratch, folder, missing)


def require_same_recipe(path: Path, earlier: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuse to go on from what is at `path`, unless it was made in the same way. Keys name the options."""
    wanted = json.loads(json.dumps(wanted))  # as it would read back: tuples become lists
    if differences := [
        f"{name} was {_format_option(earlier.get(name))} and is now {_format_option(wanted.get(name))}"
        for name in {**earlier, **wanted}
        if earlier.get(name) != wanted.get(name)
    ]:
        raise other_recipe(path, "; ".join(differences))


def require_empty(folder: Path) -> None:
    """Refuse a folder that holds anything. A capture needs this: it would take other files for its own."""
    require_writable(folder)
    if folder.is_dir() and (found := next(folder.iterdir(), None)):
        raise OutputError(f"{folder} already holds {found.name}: give a folder that is new or empty.")


def require_folder(folder: Path) -> Path:
    """Refuse a path that is no folder and cannot become one. Returns the nearest that exists."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise OutputError(f"{nearest} is not a folder: write to another path.")
    return nearest


def require_writable(folder: Path) -> None:
    """Refuse a folder that can be neither written nor made. It makes nothing."""
    if not os.access(nearest := require_folder(folder), os.W_OK | os.X_OK):
        raise OutputError(f"{nearest} is read-only: make it writable, or write to another path.")


def in_the_way(path: Path, why: str) -> OutputError:
    """Return the error that refuses to replace a file."""
    return OutputError(f"{path} {why}, and is left as it is: move it away, or write to another path.")


def other_recipe(path: Path, difference: str) -> OutputError:
    """Return the error that refuses to resume a run."""
    return OutputError(
        f"{path} comes from another run ({difference}): repeat that run's command to resume it, or give "
        "another --out."
    )


def _format_option(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "not set" if value in (None, "") else str(value)


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _in_writing_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (Path(name).name in VERDICT_FILES, -name.count("/"), name))


def _move(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in _in_writing_order(names):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        move_file(source / name, target / name)
