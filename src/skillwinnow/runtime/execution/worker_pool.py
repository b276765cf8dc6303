"""The runtime's handles to worker processes and threads, and the pool of idle ones."""

import os
import signal
import socket
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from msgspec import DecodeError

from skillwinnow.core.processes import kill_process_group
from skillwinnow.library import SkillSpec
from skillwinnow.runtime.environments import build_process_environment
from skillwinnow.runtime.execution import protocol
from skillwinnow.runtime.execution.drivers import Operation
from skillwinnow.runtime.execution.loading import EntryPoint
from skillwinnow.runtime.execution.worker import WorkerInterrupt, serve_calls
from skillwinnow.runtime.result import Failure

_MAX_IDLE_WORKERS = 32
_SEND_RETRY_SECONDS = 0.001
_CRASH_GRACE_SECONDS = 0.2
_SHUTDOWN_GRACE_SECONDS = 1
_THREAD_STOP_TIMEOUT_SECONDS = 0.05


class Worker(ABC):
    """A process or thread that has loaded one skill, and can be stopped at any time."""

    channel: socket.socket

    def send_request(self, request: bytes, deadline: float) -> Operation[protocol.Message]:
        """Send `request`, which may be empty, and return the worker's next message.

        A timeout, crash or undecodable message stops the worker and is returned as `Failed`.
        """
        try:
            unsent = memoryview(request)
            while unsent and monotonic() < deadline:
                with suppress(BlockingIOError):
                    unsent = unsent[self.channel.send(unsent, socket.MSG_DONTWAIT) :]
                if unsent:  # the socket buffer is full
                    yield self.channel.fileno(), min(deadline, monotonic() + _SEND_RETRY_SECONDS)
            chunks = [b""]
            while not chunks[-1].endswith(b"\n"):
                yield self.channel.fileno(), deadline
                try:
                    chunk = self.channel.recv(protocol.RECEIVE_BUFFER_SIZE, socket.MSG_DONTWAIT)
                except BlockingIOError:
                    if monotonic() < deadline:
                        continue
                    self.stop()
                    return protocol.Failed(Failure("timeout", "timed out"))
                if not chunk:
                    raise ConnectionError
                chunks.append(chunk)
            message: protocol.Message = protocol.decode_message(b"".join(chunks))
            return message
        except (DecodeError, RecursionError) as error:
            self.stop()
            return protocol.Failed(Failure("invalid_output", f"cannot decode the output: {error}"))
        except OSError:
            return protocol.Failed(Failure("crash", self.stop(_CRASH_GRACE_SECONDS)))

    @abstractmethod
    def is_alive(self) -> bool:
        """Return whether the worker can take another request."""

    @abstractmethod
    def stop(self, grace_seconds: float = 0) -> str:
        """Terminate the worker unless it exits within `grace_seconds`, and describe its exit."""


class ProcessWorker(Worker):
    """Runs one package in its own process group, with standard output sent to standard error."""

    def __init__(self, spec: SkillSpec, data_directory: Path, has_model: bool):
        environment = build_process_environment(spec)
        self.channel, child_channel = socket.socketpair()
        self._liveness_socket, child_liveness_socket = socket.socketpair()
        with child_channel, child_liveness_socket:
            descriptors = (child_channel.fileno(), child_liveness_socket.fileno())
            command = [sys.executable, "-P", "-u", "-m", "skillwinnow.runtime.execution.worker"]
            arguments = (*descriptors, spec.path.absolute(), data_directory, has_model)
            self._process = subprocess.Popen(
                [*command, *map(str, arguments)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=descriptors,
                start_new_session=True,
            )

    def is_alive(self) -> bool:
        return self.channel.fileno() >= 0 and self._process.poll() is None

    def stop(self, grace_seconds: float = 0) -> str:
        if self._liveness_socket.fileno() >= 0:
            self.channel.close()
            kill_process_group(self._process, grace_seconds)
            self._liveness_socket.close()
        status = self._process.wait()
        cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
        return f"the skill's process ended ({cause})"


class ThreadWorker(Worker):
    """Runs a function in the caller's process, where it can access the caller's objects."""

    def __init__(self, entry_point: EntryPoint, data_directory: Path, has_model: bool):
        self.channel, thread_channel = socket.socketpair()
        arguments = (thread_channel, lambda: entry_point, data_directory, has_model)
        self._thread = threading.Thread(target=serve_calls, args=arguments, daemon=True)
        self._thread.start()

    def is_alive(self) -> bool:
        return self.channel.fileno() >= 0 and self._thread.is_alive()

    def stop(self, grace_seconds: float = 0) -> str:
        import ctypes

        if self.channel.fileno() >= 0:
            self.channel.close()
            self._thread.join(grace_seconds)
            if self._thread.is_alive():
                # Raised at its next line of Python, or as soon as a blocking call returns.
                thread_id = ctypes.c_ulong(self._thread.ident or 0)
                exception = ctypes.py_object(WorkerInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, exception)
                # A busy thread can run a few more instructions: wait for them before returning.
                self._thread.join(_THREAD_STOP_TIMEOUT_SECONDS)
        return "the skill's thread ended"


class WorkerPool:
    """Idle workers, keyed by the skill that they loaded, with least-recently-used eviction."""

    def __init__(self) -> None:
        self._idle: list[tuple[Hashable, Worker]] = []
        self._lock = threading.Lock()
        self._owner_pid: int | None = os.getpid()  # None once the pool is closed

    def acquire(self, key: Hashable) -> Worker | None:
        """Remove and return a live idle worker for `key`, if there is one."""
        with self._lock:
            if self._owner_pid not in (None, os.getpid()):  # forked: the workers are the parent's
                self._owner_pid = os.getpid()
                self._idle = []
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] is key:
                    _, worker = self._idle.pop(index)
                    if worker.is_alive():
                        return worker
                    worker.stop()
        return None

    def release(self, key: Hashable, worker: Worker) -> None:
        """Add an idle worker. If the pool is full or closed, stop the least recently used one."""
        with self._lock:
            self._idle.append((key, worker))
            if self._owner_pid and len(self._idle) <= _MAX_IDLE_WORKERS:
                return
            _, evicted = self._idle.pop(0)
        evicted.stop(_SHUTDOWN_GRACE_SECONDS)

    def close(self) -> None:
        """Stop the idle workers, and each busy one when it is released."""
        with self._lock:
            idle = self._idle if self._owner_pid == os.getpid() else []
            self._owner_pid = None
            self._idle = []
        for _, worker in idle:
            with suppress(OSError):  # signal all workers first, so that they exit concurrently
                worker.channel.shutdown(socket.SHUT_WR)
        for _, worker in idle:
            worker.stop(_SHUTDOWN_GRACE_SECONDS)
