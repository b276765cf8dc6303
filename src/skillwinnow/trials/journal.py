"""Record an unfinished trial's rollouts so that it can resume. Completion deletes the file."""

import itertools
import secrets
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from skillwinnow.core.errors import InputError
from skillwinnow.core.jsonl import JsonlAppender, decode_valid_lines
from skillwinnow.runs import Run

FORMAT = 1


class _Header(msgspec.Struct):
    format: int
    id: str
    seed: int


class _Entry(msgspec.Struct, omit_defaults=True):
    """One line of the journal. Each rollout has one before it starts and one when it ends."""

    key: str
    ended: bool = False
    run: Run | None = None


class TrialJournal:
    def __init__(self, directory: Path, name: str, seed: int | None):
        for instance_index in itertools.count():  # the same trial may be running in another process
            self._path = directory / f"{name}-{instance_index}.jsonl"
            self._lock = FileLock(self._path.with_suffix(".lock"), thread_local=False)
            with suppress(Timeout):
                self._lock.acquire(blocking=False)
                break
        header, entries = None, []
        with suppress(FileNotFoundError, msgspec.DecodeError):
            first, *lines = self._path.read_bytes().split(b"\n")
            header = msgspec.json.decode(first, type=_Header)
            entries = list(decode_valid_lines(lines, msgspec.json.Decoder(_Entry).decode))
        if header and header.format != FORMAT:
            raise InputError("this unfinished trial needs a newer skillwinnow", self._path)
        if not header:
            self._path.unlink(missing_ok=True)
        self._file = JsonlAppender(self._path)
        if not header:
            seed = secrets.randbits(31) if seed is None else seed
            header = _Header(FORMAT, secrets.token_hex(6), seed)
            self._file.append_line(msgspec.json.encode(header))
        self.id, self.seed = header.id, header.seed
        self.started_count = sum(not entry.ended for entry in entries)
        # Retry the trailing failures that stopped the trial, but not earlier ones.
        while entries and entries[-1].run is None:
            entries.pop()
        self.results = {entry.key: entry.run for entry in entries if entry.ended}

    def record_start(self, key: str) -> None:
        self._file.append_line(msgspec.json.encode(_Entry(key)))
        self.started_count += 1

    def record_result(self, key: str, run: Run | None) -> None:
        self._file.append_line(msgspec.json.encode(_Entry(key, True, run)))
        self.results[key] = run

    def close(self, finished: bool) -> None:
        self._file.close()
        if finished or not any(self.results.values()):
            self._path.unlink()
        self._lock.release()
