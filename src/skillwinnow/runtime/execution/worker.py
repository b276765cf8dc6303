"""The worker side of the protocol: load one skill, then execute it for each request."""

import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Raw, json

from skillwinnow.runtime.authoring import Context, SkillError
from skillwinnow.runtime.execution import protocol
from skillwinnow.runtime.execution.loading import EntryPoint, load_package
from skillwinnow.runtime.result import CallError, Failure, FailureKind

_MAX_DETAILS = 20
_MAX_TRACEBACK_FRAMES = 3
_MAX_MESSAGE_LENGTH = 2000


class WorkerInterrupt(BaseException):
    """Raised asynchronously in a worker thread to stop it."""


def serve_calls(
    channel: socket.socket, load: Callable[[], EntryPoint], data_directory: Path, has_model: bool
) -> None:
    """Load a skill with `load`, then reply to each payload on `channel` until it closes."""
    with suppress(WorkerInterrupt, OSError), channel:
        try:
            with _exit_forked_child():
                handler = _CallHandler(load())
        except BaseException as error:
            channel.sendall(protocol.encode_message(_describe_exception("faulty", error)))
            return
        channel.sendall(protocol.encode_message(protocol.Ready()))
        try:
            while line := protocol.receive_line(channel):
                context = Context(channel, data_directory, has_model)
                reply = handler.handle_call(json.decode(line), context)
                channel.sendall(protocol.encode_message(reply))
        finally:
            handler.close()


class _CallHandler:
    def __init__(self, entry_point: EntryPoint):
        self._entry_point = entry_point
        self._async_runner: Any = None

    def handle_call(self, payload: Any, context: Context) -> protocol.Message:
        try:
            with _exit_forked_child():
                output = self._entry_point(payload, context)
                if isinstance(output, Coroutine):
                    output = self._run_coroutine(output)
        except WorkerInterrupt:
            raise
        except CallError as error:  # the input was rejected before the skill's code ran
            return protocol.Failed(error.failure)
        except BaseException as error:
            return _describe_exception("error" if isinstance(error, Exception) else "crash", error)
        finally:
            context.close()
        try:
            encoded = protocol.encode_value(output)
        except protocol.ENCODING_ERRORS as error:
            return protocol.Failed(Failure("invalid_output", f"cannot encode the output: {error}"))
        return protocol.Succeeded(Raw(encoded), len(encoded))

    def close(self) -> None:
        if self._async_runner:
            self._async_runner.close()

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Use one event loop for all calls, so that a skill's async clients outlive a call."""
        if self._async_runner is None:
            import asyncio

            self._async_runner = asyncio.Runner()
        return self._async_runner.get_loop().run_until_complete(coroutine)


@contextmanager
def _exit_forked_child() -> Iterator[None]:
    """End a child process that was forked inside the block, so that only its parent replies."""
    parent_pid = os.getpid()
    try:
        yield
    except BaseException as error:
        if os.getpid() == parent_pid:
            raise
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            os._exit(error.code or 0)
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)
    if os.getpid() != parent_pid:
        os._exit(0)


def _describe_exception(kind: FailureKind, error: BaseException) -> protocol.Failed:
    """Convert `error` to a failure, with secrets masked and without the runtime's own frames."""
    from traceback import extract_tb

    from skillwinnow.runs.redaction import redact_text

    if isinstance(error, SkillError):
        lines = [str(error), *error.details[:_MAX_DETAILS]]
    else:
        internal_prefixes = ("<frozen", str(Path(__file__).parents[1]))
        locations = [
            f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}"
            for frame in extract_tb(error.__traceback__)
            if not frame.filename.startswith(internal_prefixes)
        ]
        lines = [f"{type(error).__name__}: {error}", *locations[-_MAX_TRACEBACK_FRAMES:]]
    lines = [
        redact_text(line, _MAX_MESSAGE_LENGTH).encode(errors="replace").decode() for line in lines
    ]
    retryable = getattr(error, "transient", None) is True
    return protocol.Failed(Failure(kind, lines[0], retryable, lines[1:]))


def _exit_with_parent(liveness_descriptor: int) -> None:
    """Have the kernel send SIGIO to the process group when the parent's socket closes."""
    import fcntl

    if sys.platform != "linux":  # the default action of SIGIO terminates only on Linux
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(liveness_descriptor, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(liveness_descriptor, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    channel_descriptor, liveness_descriptor, package, data_directory, has_model = sys.argv[1:]
    del sys.argv[1:]
    os.set_inheritable(int(channel_descriptor), False)
    _exit_with_parent(int(liveness_descriptor))
    channel = socket.socket(fileno=int(channel_descriptor))
    # A forked child that kept the socket open would hide this process's crash until the timeout.
    os.register_at_fork(after_in_child=channel.close)
    serve_calls(
        channel, lambda: load_package(Path(package)), Path(data_directory), has_model == "True"
    )


if __name__ == "__main__":
    main()
