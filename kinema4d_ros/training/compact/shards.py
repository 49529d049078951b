"""Stores training examples on disk. Rows are read as needed, so memory does not grow with them."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from kinema4d_ros.core.atomic import atomic_path, write_text
from kinema4d_ros.core.parallel import process_map
from kinema4d_ros.formats.episodes import fingerprint, readable_episodes
from kinema4d_ros.geometry.transforms import Array
from kinema4d_ros.training.compact.examples import ROW, training_examples

_EPISODES_PER_SHARD = 25


class Shards:
    """Caches the examples of some episodes in `folder`. Each episode gives `copies` noisy ones."""

    def __init__(self, folder: Path, paths: Sequence[Path], copies: int, frictions: Sequence[float]) -> None:
        self._groups = [
            paths[first : first + _EPISODES_PER_SHARD] for first in range(0, len(paths), _EPISODES_PER_SHARD)
        ]
        keys = [
            json.dumps([copies, frictions, ROW.itemsize, *map(fingerprint, group)]) for group in self._groups
        ]
        self.files = [folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.rows" for key in keys]
        self._make = partial(_write, copies, tuple(frictions))
        self._ends = np.zeros(1, int)

    def make(self, workers: int, share: slice) -> None:
        """Write the missing files among this `share` of them."""
        jobs = list(zip(self.files, self._groups, strict=True))[share]
        if missing := [job for job in jobs if not job[0].exists()]:
            list(process_map(self._make, missing, "Segmenting", workers))

    def open(self, log: Callable[[str], None]) -> int:
        """Log the episodes that were skipped, and return the number of rows."""
        for file in self.files:
            for line in file.with_suffix(".skipped").read_text(encoding="utf-8").splitlines():
                log(line)
        self._ends = np.cumsum([0] + [file.stat().st_size // ROW.itemsize for file in self.files])
        return int(self._ends[-1])

    def read(self, rows: Array) -> Array:
        """Read the rows with these indices, as an array of ROW."""
        records, shards = np.empty(len(rows), ROW), np.searchsorted(self._ends, rows, side="right") - 1
        raw = records.view(np.uint8).reshape(len(rows), -1)
        local_rows = rows - self._ends[shards]
        for slot, (shard, row) in enumerate(zip(shards.tolist(), local_rows.tolist(), strict=True)):
            descriptor = os.open(self.files[shard], os.O_RDONLY)
            os.preadv(descriptor, [raw[slot].data], row * ROW.itemsize)
            os.close(descriptor)
        return records


def _write(copies: int, frictions: Sequence[float], job: tuple[Path, Sequence[Path]]) -> None:
    skipped: list[str] = []
    job[0].parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(job[0]) as scratch, scratch.open("wb") as file:
        for path, episode in readable_episodes(job[1], skipped.append):
            file.write(training_examples(path, episode, copies, frictions).tobytes())
        write_text(job[0].with_suffix(".skipped"), "\n".join(skipped))
