"""Spreads long batch jobs over processes, with a progress bar."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def with_progress(items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """Return the items, showing a progress bar on standard error as they are read."""
    return track(items, label, total=total, console=Console(stderr=True))


def process_map(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, workers: int = 0
) -> Iterator[Result]:
    """Yield the result of `work` on each item, in order. Zero workers means one per core."""
    workers = min(workers or len(os.sched_getaffinity(0)), len(items))
    if workers <= 1:
        yield from with_progress(map(work, items), label, len(items))
        return
    # Workers read these as they start; one thread each keeps them from fighting over cores.
    added = [name for name in _THREAD_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(
        workers, mp_context=context, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )
    try:
        yield from with_progress(pool.map(work, items), label, len(items))
    finally:
        pool.shutdown(cancel_futures=True)
        for name in added:
            del os.environ[name]
