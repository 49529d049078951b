"""The one way hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba, cached on disk and free of the GIL.

    Plain threads then give parallelism. Numba's own pools either abort when two threads call in
    or fight with torch's. There is no fast-math, because NaN marks missing depth.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
