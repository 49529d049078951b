"""Provides the one decorator by which hot loops are compiled."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba, cached on disk and free of the GIL.

    Plain threads then give parallelism. Numba's own pools either abort when two threads call in
    or fight with torch's. There is no fast-math, because NaN marks missing depth.

    Numba caches beside the source, or else under the home folder. If both are read-only, the cache goes
    in the temporary folder; and if that fails too, each process compiles for itself.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    if compiled is function:  # NUMBA_DISABLE_JIT is set
        return function
    try:
        compiled.enable_caching()
    except RuntimeError:  # numba has found nowhere to write
        with suppress(OSError, RuntimeError):
            numba.config.CACHE_DIR = str(_private_temporary_folder())  # type: ignore[attr-defined]
            compiled.enable_caching()
    return cast(Function, compiled)


def _private_temporary_folder() -> Path:
    """Return this user's own folder. A cache is code that gets run, so nobody else may write to it."""
    folder = Path(tempfile.gettempdir()) / f"kinema4d_ros-kernels-{os.geteuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private.")
    return folder
