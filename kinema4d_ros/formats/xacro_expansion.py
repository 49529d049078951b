"""Expands a URDF's or an SRDF's xacro macros, within limits on time, memory and output.

A xacro is a program, and a single expression such as `${9**9**9}` cannot be interrupted from within
Python. So it runs in a child process, `xacro_worker.py`, under limits that the kernel enforces.
"""

import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from kinema4d_ros.core import bounds
from kinema4d_ros.core.errors import InputError, SetupError
from kinema4d_ros.core.text import errors_in_file, read_documents, read_xml
from kinema4d_ros.robot.description import parse_xml
from kinema4d_ros.robot.meshes import package_roots

_WORKER = Path(__file__).with_name("xacro_worker.py")
# The limit is on processor time, so that a busy machine refuses nothing. This one ends a blocked read.
_WAIT_SECONDS = 120
_ADVICE = "look for a macro or an expression that does not end, or expand it yourself with `xacro`"


def expand_xacro(path: Path, folders: Sequence[Path]) -> str:
    """Return the XML that the file expands to.

    Arguments come from the first `xacro_args.yaml` in `folders`. `$(find)` looks in each folder's
    `packages/`, and then in the sourced workspaces.
    """
    with errors_in_file(path):
        parse_xml(read_xml(path), "xacro file")
        reply = _run_worker(
            {
                "path": str(path),
                "arguments": _arguments(folders),
                "roots": [str(folder / "packages") for folder in folders] + list(map(str, package_roots())),
                "seconds": bounds.XACRO_SECONDS,
                "memory": bounds.XACRO_MEMORY_BYTES,
                "characters": bounds.XML_BYTES,
            }
        )
        if "out_of_memory" in reply:
            megabytes = bounds.XACRO_MEMORY_BYTES // 2**20
            raise InputError(f"Expanding it takes memory over the limit of {megabytes:,} MB: {_ADVICE}.")
        if "error" in reply:
            raise InputError(f"xacro cannot expand it ({reply['error']}). Arguments go in xacro_args.yaml.")
        bounds.require_at_most(
            len(reply["xml"]), bounds.XML_BYTES, "It expands to {} characters or more", "shorten it"
        )
        return reply["xml"]


def _arguments(folders: Sequence[Path]) -> dict[str, str]:
    for folder in folders:
        path = folder / "xacro_args.yaml"
        if path.exists() or path.is_symlink():
            return {
                str(name): str(value).lower() if isinstance(value, bool) else str(value)
                for name, value in read_documents(path)[0].items()
            }
    return {}


def _run_worker(job: dict[str, object]) -> dict[str, str]:
    try:
        worker = subprocess.run(
            [sys.executable, "-P", str(_WORKER)],  # -P keeps the worker's neighbours off its import path
            input=json.dumps(job).encode(),
            stdout=subprocess.PIPE,
            timeout=_WAIT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise InputError(
            f"Expanding it has not ended after {_WAIT_SECONDS} s: check that what it includes can be read."
        ) from error
    if worker.returncode == -signal.SIGXCPU:
        raise InputError(f"Expanding it takes time over the limit of {bounds.XACRO_SECONDS} s: {_ADVICE}.")
    if worker.returncode != 0:
        raise SetupError(f"xacro ended with status {worker.returncode}: check that it runs by itself.")
    return json.loads(worker.stdout)
