"""Request one rollout from the user's agent: a long-lived command or a Python callable."""

import asyncio
import inspect
import io
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import msgspec

from skillwinnow.core.errors import InputError
from skillwinnow.core.processes import kill_process_group
from skillwinnow.runs import Run, parse_run

Request = dict[str, Any]
Runner = str | Callable[[Request], Any]

MAX_RESPONSE_BYTES = 16 << 20
STDERR_TAIL_BYTES = 1000
_PROTOCOL_HINT = "it must read one line, print and flush one record, and wait for the next"


class NoResultError(Exception):
    """The rollout has no outcome, because of a crash, a timeout or an invalid response."""


def split_command(command: str) -> list[str]:
    """Split `command` into arguments. Raise InputError if its program is not found."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"cannot split the runner command: {error}") from None
    if not words or not shutil.which(words[0]):
        raise InputError(f"the runner {command!r} names no program; try one like 'python run.py'")
    return words


class _RunnerProcess:
    """One running instance of a command, in a separate process group."""

    def __init__(self, command: str):
        self._stderr_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            split_command(command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            start_new_session=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},  # a forgotten flush would look like a hang
        )

    def send_request(self, request: Request) -> object:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        if os.name == "posix":
            os.set_blocking(stdout.fileno(), False)
            unexpected_output = stdout.read() or b""
            os.set_blocking(stdout.fileno(), True)
            if b"{" in unexpected_output:  # it would be read as this request's response
                raise NoResultError("the runner printed more than one record for a request")
        with suppress(BrokenPipeError):
            stdin.write(json.dumps(request).encode() + b"\n")
            stdin.flush()
        while (line := stdout.readline(MAX_RESPONSE_BYTES)) and not line.strip():
            pass
        if not line:
            self._stderr_file.seek(
                max(0, self._stderr_file.seek(0, os.SEEK_END) - STDERR_TAIL_BYTES)
            )
            last_error_line = (
                self._stderr_file.read().decode(errors="replace").strip().rpartition("\n")[2]
            )
            raise NoResultError(
                f"the runner ended without answering: {last_error_line or _PROTOCOL_HINT}"
            )
        try:
            return json.loads(line)
        except ValueError, RecursionError:
            excerpt = line[:80].decode(errors="replace").strip()
            hint = "print each record on one line, and logs to standard error"
            raise NoResultError(f"not JSON: {excerpt!r}; {hint}") from None

    def stop(self, grace: float) -> None:
        process = self._process
        assert process.stdin and process.stdout
        if grace:
            with suppress(OSError):
                process.stdin.close()
        kill_process_group(process, grace)
        self._stderr_file.close()
        for pipe in process.stdin, process.stdout:
            # Closing the buffer would wait for a thread that is still blocked on the pipe.
            assert isinstance(pipe, io.BufferedReader | io.BufferedWriter)
            pipe.raw.close()


class RunnerClient:
    """Sends one request at a time to a runner, and restarts the runner after an error."""

    def __init__(self, runner: Runner, timeout: float):
        self._runner, self._timeout = runner, timeout
        self._process: _RunnerProcess | None = None
        self._responses: SimpleQueue[object] = SimpleQueue()
        self._interrupted = self._has_responded = False

    def request_run(self, request: Request, task_id: str | None) -> Run:
        try:  # a callable gets a copy of the request, which it may modify
            response = self._get_response(msgspec.to_builtins(request, enc_hook=str))
            if not (isinstance(response, dict) and response.get("error")):
                return _parse_response(response, task_id)
        except NoResultError:
            self.stop(grace=0)  # a late response would be matched to the next request
            raise
        raise NoResultError(f"the runner answered with an error: {response['error']}")

    def _get_response(self, request: Request) -> object:
        self._responses = responses = SimpleQueue[object]()
        if self._interrupted:
            raise NoResultError("interrupted")
        if isinstance(runner := self._runner, str):
            self._process = self._process or _RunnerProcess(runner)
            runner = self._process.send_request

        def call_runner() -> None:
            try:
                value = runner(request)
                responses.put(asyncio.run(value) if inspect.iscoroutine(value) else value)
            except NoResultError as error:
                responses.put(error)
            except BaseException as error:  # even SystemExit is only this rollout's crash
                responses.put(NoResultError(f"the runner raised {error!r}"))

        threading.Thread(target=call_runner, daemon=True).start()
        try:
            response = responses.get(timeout=self._timeout)
        except Empty:
            hint = f"; {_PROTOCOL_HINT}" if self._process and not self._has_responded else ""
            raise NoResultError(f"no answer within {self._timeout:g} s{hint}") from None
        if isinstance(response, NoResultError):
            raise response
        self._has_responded = True
        return response

    def interrupt(self) -> None:
        self._interrupted = True
        self._responses.put(NoResultError("interrupted"))

    def stop(self, grace: float = 2) -> None:
        """Stop the command, after up to `grace` seconds for it to exit."""
        process, self._process = self._process, None
        if process:
            process.stop(grace)


def _parse_response(response: object, task_id: str | None) -> Run:
    try:
        run = parse_run(msgspec.to_builtins(response) if isinstance(response, Run) else response)
        run.query = run.query and run.query.encode(errors="replace").decode()  # lone surrogates
        msgspec.json.encode(run)  # must be serializable
    except ValueError as error:
        raise NoResultError(f"not a run record: {error}") from None
    if task_id and run.task_id not in (None, task_id):
        raise NoResultError(f"asked for task {task_id!r}, but got an answer for {run.task_id!r}")
    if run.outcome is None:
        raise NoResultError("the answer has neither task_success nor score")
    return run
