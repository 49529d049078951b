"""Caches engine files, each named for all that it depends on and verified by a checksum."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

from kinema4d_ros.core.atomic import write_text
from kinema4d_ros.models.kinema4d.denoiser import Network
from kinema4d_ros.models.kinema4d.engines.backends import TensorRTBackend

FORMAT = "kinema4d.engine/1"
"""This also versions the exported graphs: change it when they change."""


class EngineCache:
    """Holds the engines of one network, backend and GPU, in `folder` (by default the user's cache)."""

    def __init__(self, folder: str, network: Network, backend: TensorRTBackend) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.folder = Path(folder).expanduser() if folder else home / "kinema4d_ros" / "engines"
        self.network, self.backend = network, backend
        self._build_config = {
            "format": FORMAT,
            "weights": network.weights.digest,
            "inputs": str([network.input_shapes(name) for name in network.names]),
            **asdict(backend),
        }
        self._key = hashlib.sha256(json.dumps(self._build_config).encode()).hexdigest()[:12]

    def path(self, name: str, suffix: str = ".engine") -> Path:
        """Return the path of a subgraph's engine, or of another file of this set."""
        return self.folder / f"{self._key}-{name}{suffix}"

    def fault(self, name: str) -> str:
        """Return why a subgraph's engine cannot be used, or an empty string if it can."""
        if not self.path(name).exists():
            others = any(self.folder.glob(f"*-{name}.engine"))
            return "was built for other weights, precision, TensorRT or GPU" if others else "is not built"
        try:
            intact = json.loads(self.path(name, ".json").read_bytes()) == self._record(name)
        except (OSError, ValueError):
            intact = False
        return "" if intact else "is damaged"

    def record_checksum(self, name: str) -> None:
        """Record an engine that has just been built."""
        write_text(self.path(name, ".json"), json.dumps(self._record(name), indent=2))

    def _record(self, name: str) -> dict[str, str]:
        checksum = hashlib.sha256()
        with self.path(name).open("rb") as file:
            while chunk := file.read(1 << 24):
                checksum.update(chunk)
        return self._build_config | {"sha256": checksum.hexdigest()}
