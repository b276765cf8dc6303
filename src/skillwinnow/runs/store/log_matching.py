"""Recognize an ingested log after it has grown, moved, or been trimmed or repaired.

Identical lines without a run_id are separate attempts, so a single line identifies nothing. A log
is identified by the sequence of its lines' checksums.
"""

import os
import re
import sqlite3
from array import array
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from math import log2
from pathlib import Path
from typing import NamedTuple

from skillwinnow.core.errors import InputError
from skillwinnow.runs.sources.source import LogSource
from skillwinnow.runs.store.alignment import SharedRange, align_logs
from skillwinnow.runs.store.chunks import compute_line_checksums

NO_KEY = 0  # the key of a line that is new or invalid
_MIN_ENTROPY_BITS = 24  # eight distinct lines, or 24 lines of two equally frequent kinds
_ENTROPY_SAMPLE_SIZE = 10_000


@dataclass
class LogFingerprint:
    """A row of the table `logs`."""

    checksums: array[int] = field(default_factory=lambda: array("I"))  # of each non-blank line
    keys: array[int] = field(default_factory=lambda: array("q"))  # of runs without a run_id
    mapping: str = ""  # a digest of the settings that were applied to the records
    last_timestamp: str = ""  # of the last run whose key is a content hash
    chain: str = ""  # the hash chain of the consecutive runs with that timestamp
    row_id: int | None = None


@dataclass
class LogMatch:
    """What the store already has of a log."""

    fingerprint: LogFingerprint  # with the stored key of each line, or NO_KEY
    is_stored: bytearray  # for each line, whether it need not be parsed again
    is_sibling: bool = False  # a different log has the same first line
    copy_of: Path | None = None  # the log that it matched by content alone

    def add_ranges(self, stored: LogFingerprint, ranges: list[SharedRange]) -> None:
        """Copy the keys of the lines that are shared with `stored`, and continue its hash chain."""
        current = self.fingerprint
        for old_start, new_start, length in ranges:
            new_lines = slice(new_start, new_start + length)
            current.keys[new_lines] = stored.keys[old_start : old_start + length]
            is_unedited = stored.checksums[old_start] == current.checksums[new_start]
            if is_unedited and stored.mapping == current.mapping:
                self.is_stored[new_lines] = b"\1" * length
        current.last_timestamp = stored.last_timestamp
        current.chain = stored.chain
        self.is_sibling = False


class _Candidate(NamedTuple):
    fingerprint: LogFingerprint
    path: Path | None  # None if the log is no longer at the path where it was read
    file_state: str | None


def has_candidates(database: sqlite3.Connection, path: Path, first_checksum: int) -> bool:
    """Return whether `match_log` could find a stored log, without reading the whole log."""
    query = "SELECT 1 FROM logs WHERE path = ? OR first = ?"
    return database.execute(query, [os.fsencode(path), first_checksum]).fetchone() is not None


def match_log(
    database: sqlite3.Connection, path: Path, checksums: array[int], mapping: str, last_log_id: int
) -> LogMatch:
    """Determine which lines of a log are in the store.

    A log that was read at another path matches only if it has moved to `path`, or if it is too
    distinctive for the two to be equal by chance.

    Args:
        database: The store.
        path: The log.
        checksums: The checksum of each of its lines. There is at least one.
        mapping: A digest of the settings that will be applied to its records.
        last_log_id: The highest id in `logs` before this ingest. Later logs cannot have moved.
    """
    keys = array("q", [NO_KEY]) * len(checksums)
    match = LogMatch(LogFingerprint(checksums, keys, mapping), bytearray(len(checksums)))
    for row_id in _find_candidate_ids(database, path, checksums, last_log_id):
        candidate = _load_candidate(database, row_id)
        if _is_same_file(candidate, path):
            ranges = _match_same_file(match, candidate.fingerprint)
        else:
            ranges = _match_copy(match, candidate)
        if ranges:
            match.add_ranges(candidate.fingerprint, ranges)
            break
    return match


def clear_log_path(database: sqlite3.Connection, path: Path) -> None:
    """Record that the log that was read at `path` is no longer there."""
    database.execute("UPDATE logs SET path = '' WHERE path = ?", [os.fsencode(path)])


def save_fingerprint(database: sqlite3.Connection, path: Path, log: LogFingerprint) -> None:
    clear_log_path(database, path)
    identity = [log.row_id, os.fsencode(path), log.checksums[0], len(log.checksums)]
    state = [log.mapping, log.last_timestamp, log.chain, log.checksums, log.keys]
    database.execute("REPLACE INTO logs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", identity + state)


def _find_candidate_ids(
    database: sqlite3.Connection, path: Path, checksums: array[int], last_log_id: int
) -> list[int]:
    """Return the stored logs with the same path or first line, the most similar first."""
    query = """
        SELECT id FROM logs
        WHERE path = :path
            OR (first = :first AND (:is_distinctive OR time != '' OR id <= :last_log_id))
        ORDER BY size = :size DESC, path = :path DESC, size DESC, id
    """
    parameters = {
        "path": os.fsencode(path),
        "first": checksums[0],
        "size": len(checksums),
        "is_distinctive": _is_distinctive(checksums),
        "last_log_id": last_log_id,
    }
    return [row_id for (row_id,) in database.execute(query, parameters)]


def _load_candidate(database: sqlite3.Connection, row_id: int) -> _Candidate:
    query = """
        SELECT path, state, sums, keys, mapping, time, chain
        FROM logs LEFT JOIN files USING (path) WHERE id = ?
    """
    row = database.execute(query, [row_id]).fetchone()
    path, file_state, checksums, keys, mapping, last_timestamp, chain = row
    fingerprint = LogFingerprint(
        array("I", checksums), array("q", keys), mapping, last_timestamp, chain, row_id
    )
    return _Candidate(fingerprint, Path(os.fsdecode(path)) if path else None, file_state)


def _is_same_file(candidate: _Candidate, path: Path) -> bool:
    """Return whether `candidate` was read at `path`, or may have been moved or rotated to it."""
    old_path = candidate.path
    if old_path is None or old_path == path:
        return True
    if old_path.exists():
        return not _has_mtime(old_path, candidate.file_state) and not _starts_with(
            _try_compute_checksums(old_path), candidate.fingerprint.checksums
        )
    has_rotated_name = re.match(re.escape(old_path.stem) + r"[-_.]", path.name)
    if has_rotated_name and old_path.parent == path.parent:
        return True
    return _has_mtime(path, candidate.file_state)


def _match_same_file(match: LogMatch, stored: LogFingerprint) -> list[SharedRange]:
    """Return the lines that a later version of a log shares with `stored`."""
    checksums = match.fingerprint.checksums
    if _starts_with(checksums, stored.checksums):
        match.fingerprint.row_id = stored.row_id  # a log that only grew needs no second row
        return [SharedRange(0, 0, len(stored.checksums))]
    if stored.checksums[0] == checksums[0] and not _starts_with(stored.checksums, checksums):
        match.is_sibling = True
    # Invalid lines may since have been repaired or deleted, so they are not aligned.
    invalid_count = stored.keys.count(NO_KEY)
    stored.checksums = array("I", compress(stored.checksums, stored.keys))
    stored.keys = array("q", filter(None, stored.keys))
    return align_logs(stored.checksums, checksums, invalid_count)


def _match_copy(match: LogMatch, candidate: _Candidate) -> list[SharedRange]:
    """Return the common prefix with another file, if it cannot be a coincidence."""
    stored = candidate.fingerprint
    prefix = match.fingerprint.checksums[: len(stored.checksums)]
    has_time_of_day = stored.last_timestamp and not stored.last_timestamp.endswith("T00:00:00Z")
    if not _starts_with(stored.checksums, prefix) or not (
        has_time_of_day or _is_distinctive(prefix)
    ):
        match.is_sibling = True
        return []
    if not has_time_of_day and candidate.path and candidate.path.exists():
        match.copy_of = candidate.path
    return [SharedRange(0, 0, len(prefix))]


def _starts_with(checksums: array[int], prefix: array[int]) -> bool:
    return checksums[: len(prefix)] == prefix


def _is_distinctive(checksums: array[int]) -> bool:
    """Return whether `checksums` has too much entropy for another log to repeat it by chance."""
    sample = checksums[:_ENTROPY_SAMPLE_SIZE]
    entropy = sum(count * log2(len(sample) / count) for count in Counter(sample).values())
    return entropy >= _MIN_ENTROPY_BITS


def _has_mtime(path: Path, file_state: str | None) -> bool:
    """Return whether `path` has the mtime in `file_state`, a value of the table `files`."""
    return str(path.stat().st_mtime_ns) in (file_state or "").split()[1:2]


def _try_compute_checksums(path: Path) -> array[int]:
    try:
        return compute_line_checksums(LogSource(path))
    except InputError, OSError:
        return array("I")
