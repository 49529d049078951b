"""Runs nodes as child processes that do not outlive their parent."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_PR_SET_PDEATHSIG = 1


@contextmanager
def node_process(name: str, ros_arguments: Sequence[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run `kinema4d node NAME` for the length of the block, with its output in `log`."""
    prctl = ctypes.CDLL(None).prctl
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "kinema4d_ros", "node", name, "--ros-args", *ros_arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            # Even if this process is killed outright, the kernel ends the child.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
