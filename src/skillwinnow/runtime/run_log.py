"""Append run records to a daily log file that processes can share."""

import logging
import os
import socket
from datetime import UTC, datetime
from mmap import ACCESS_READ, mmap
from pathlib import Path
from threading import Lock
from time import time

from msgspec import json

from skillwinnow.core.jsonl import JsonlAppender
from skillwinnow.runs.record import Amendment, Run

_REOPEN_INTERVAL_SECONDS = 60  # reopening follows a change of date, or a rotated file
_encode = json.Encoder().encode


def get_timestamp() -> str:
    """Return the current UTC time in RFC 3339 format."""
    return _encode(datetime.now(UTC))[1:-1].decode()


def generate_id() -> str:
    """Return a random id of 16 hexadecimal digits."""
    return os.urandom(8).hex()


class RunLog:
    """The runtime's log directory. Threads can share an instance."""

    def __init__(self, directory: Path):
        self._directory = directory
        self._file: JsonlAppender | None = None
        self._reopen_time = 0.0
        self._lock = Lock()

    def write(self, record: Run | Amendment) -> None:
        """Append `record`, or raise `OSError`."""
        with self._lock:  # also covers encoding, so that a run's last line is its latest state
            line = _encode(record)
            if self._file is None or time() > self._reopen_time:
                self.close()
                self._file = JsonlAppender(self._get_current_path())
                self._reopen_time = time() + _REOPEN_INTERVAL_SECONDS
            self._file.append_line(line)

    def write_run(self, run: Run) -> None:
        """Append `run`, and only warn on failure: the caller still needs the skill's result."""
        try:
            self.write(run)
        except OSError as error:
            logging.getLogger(__name__).warning("run %s was not logged: %s", run.run_id, error)

    def is_logged_today(self, run_id: str) -> bool:
        """Return whether this machine's current file has a record with `run_id`."""
        try:
            with (
                self._get_current_path().open("rb") as file,
                mmap(file.fileno(), 0, access=ACCESS_READ) as data,
            ):
                return data.rfind(b'"run_id":' + _encode(run_id)) >= 0
        except FileNotFoundError, ValueError:  # the file is missing or empty
            return False

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _get_current_path(self) -> Path:
        # One file per machine, because appends are not atomic on network file systems.
        return self._directory / f"{datetime.now(UTC).date()}-{socket.gethostname()}.jsonl"
