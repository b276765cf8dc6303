"""Synchronous and asynchronous drivers for operations written as generators.

An operation yields the file descriptor and deadline that it waits for, so that `call` and `acall`
share one implementation.
"""

import select
from collections.abc import Generator
from contextlib import closing
from time import monotonic

NO_DESCRIPTOR = -1
_SPIN_SECONDS = 1e-4
_MAX_POLL_SECONDS = 3600

# Yields (file descriptor, monotonic deadline). Resumed when the first is readable or at the second.
type Operation[T] = Generator[tuple[int, float], None, T]


def run_sync[T](operation: Operation[T]) -> T:
    """Run `operation` on the calling thread. An interrupt closes it, which stops its worker."""
    with closing(operation):
        try:
            while True:
                _wait_until_readable(*next(operation))
        except StopIteration as completion:
            return completion.value  # type: ignore[no-any-return]


async def run_async[T](operation: Operation[T]) -> T:
    """Run `operation` on the event loop. Cancellation closes it, which stops its worker."""
    import asyncio

    with closing(operation):
        try:
            while True:
                descriptor, deadline = next(operation)
                if descriptor == NO_DESCRIPTOR:
                    await asyncio.sleep(deadline - monotonic())
                    continue
                # A fast skill replies within one loop iteration, which avoids registering a reader.
                await asyncio.sleep(0)
                if not _wait_until_readable(descriptor, monotonic() + _SPIN_SECONDS):
                    await _await_readable(descriptor, deadline)
        except StopIteration as completion:
            return completion.value  # type: ignore[no-any-return]


async def _await_readable(descriptor: int, deadline: float) -> None:
    import asyncio

    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    timer = loop.call_later(deadline - monotonic(), ready.set)
    try:
        await ready.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)


def _wait_until_readable(descriptor: int, deadline: float) -> bool:
    poller = select.poll()
    if descriptor != NO_DESCRIPTOR:
        poller.register(descriptor, select.POLLIN)
    # Spin-wait first: waking an idle core takes longer than a fast skill does.
    spin_deadline = min(deadline, monotonic() + _SPIN_SECONDS)
    while monotonic() < spin_deadline:
        if poller.poll(0):
            return True
    timeout_seconds = min(max(deadline - monotonic(), 0), _MAX_POLL_SECONDS)
    return bool(poller.poll(timeout_seconds * 1000))
