"""Distribute the reading of files over processes or machines."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
BATCH_BYTES = 8 << 20
_FILE_OVERHEAD_BYTES = 20_000  # opening a file takes as long as reading this much
_MAX_WORKERS = 8
_PENDING_JOBS_PER_WORKER = 3


def split_into_batches[Entry](sizes: dict[Entry, int]) -> list[list[Entry]]:
    """Split the keys of `sizes`, in order, into batches of about `BATCH_BYTES`."""
    batches: list[list[Entry]] = []
    batch_bytes = BATCH_BYTES
    for entry, size in sizes.items():
        if batch_bytes >= BATCH_BYTES:
            batches.append([])
            batch_bytes = 0
        batches[-1].append(entry)
        batch_bytes += size + _FILE_OVERHEAD_BYTES
    return batches


@contextmanager
def open_process_map(job_count: int) -> Iterator[MapFunction]:
    """Yield a `map` over forked workers, or the built-in `map` where forking is unsafe.

    Spawned workers are not an alternative: each would run the caller's main script again.
    """
    worker_count = min(job_count, os.process_cpu_count() or 1, _MAX_WORKERS)
    if worker_count < 2 or sys.platform != "linux" or threading.active_count() > 1:
        yield map
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(worker_count, get_context("fork"), _initialize_worker)
    try:
        yield partial(pool.map, buffersize=worker_count * _PENDING_JOBS_PER_WORKER)
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent handles, and exit if the parent is killed."""
    import signal
    from multiprocessing import parent_process

    def exit_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    gc.disable()  # readers create almost no reference cycles
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
