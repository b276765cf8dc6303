"""The table `runs`, with the writes of the current ingest buffered in memory.

Keys are hashes, so writing them as they arrive would touch a random page of the B-tree for each
run. They are buffered in sorted arrays, as in a log-structured merge tree, and written in order.
"""

import sqlite3
from array import array
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

_MERGE_RATIO = 4  # a level is merged into the one before it, unless that is this much larger
_ROWS_PER_STATEMENT = 400
_ROWS_PER_WRITE = 100 * _ROWS_PER_STATEMENT


class _Level(NamedTuple):
    keys: NDArray[np.int64]  # sorted; equal keys are in order of insertion
    checksums: NDArray[np.uint32]


class RunIndex:
    """Maps the key of each run to the checksum of its last stored record."""

    def __init__(self, database: sqlite3.Connection):
        self._database = database
        self._has_rows = database.execute("SELECT 1 FROM runs").fetchone() is not None
        self._levels: list[_Level] = []  # from oldest to newest

    def add_if_all_new(self, keys: array[int], checksums: array[int]) -> bool:
        """Add the entries if `keys` are distinct and none is indexed. Return whether they were."""
        level = _sort_entries(np.frombuffer(keys, np.int64), np.frombuffer(checksums, np.uint32))
        has_duplicates = bool((level.keys[1:] == level.keys[:-1]).any())
        if has_duplicates or next(self._find_entries(level.keys), None):
            return False
        self._add_level(level)
        return True

    def get_checksums(self, keys: array[int]) -> dict[int, int | None]:
        """Return the checksum of each of `keys` that is indexed."""
        return dict(self._find_entries(np.sort(np.frombuffer(keys, np.int64))))

    def update(self, checksums_by_key: dict[int, int]) -> None:
        keys = np.fromiter(checksums_by_key, np.int64)
        self._add_level(_sort_entries(keys, np.fromiter(checksums_by_key.values(), np.uint32)))

    def flush(self) -> None:
        """Write the buffered entries to the database."""
        if not self._levels:
            return
        level = _merge_levels(self._levels)
        self._levels = []
        self._has_rows = True
        for start in range(0, len(level.keys), _ROWS_PER_WRITE):
            rows = np.column_stack([column[start : start + _ROWS_PER_WRITE] for column in level])
            # Statements with many rows avoid most of the overhead per statement.
            for values in batched(rows.ravel().tolist(), 2 * _ROWS_PER_STATEMENT, strict=False):
                placeholders = ",".join(["(?,?)"] * (len(values) // 2))
                self._database.execute(f"REPLACE INTO runs VALUES {placeholders}", values)

    def _find_entries(self, sorted_keys: NDArray[np.int64]) -> Iterator[tuple[int, int | None]]:
        """Yield the entries for `sorted_keys`. A later entry for a key supersedes an earlier."""
        if self._has_rows:
            query = "SELECT runs.* FROM json_each(?) CROSS JOIN runs ON runs.key = value"
            keys_json = msgspec.json.encode(sorted_keys.tolist()).decode()
            yield from self._database.execute(query, [keys_json])
        for level in self._levels:
            indices = level.keys.searchsorted(sorted_keys, side="right") - 1
            indices = indices[level.keys[indices] == sorted_keys]
            keys = level.keys[indices].tolist()
            yield from zip(keys, level.checksums[indices].tolist(), strict=True)

    def _add_level(self, level: _Level) -> None:
        if not len(level.keys):
            return
        levels = self._levels
        levels.append(level)
        while len(levels) > 1 and len(levels[-2].keys) < _MERGE_RATIO * len(levels[-1].keys):
            levels[-2:] = [_merge_levels(levels[-2:])]


def _sort_entries(keys: NDArray[np.int64], checksums: NDArray[np.uint32]) -> _Level:
    order = np.argsort(keys)
    return _Level(keys[order], checksums[order])


def _merge_levels(levels: list[_Level]) -> _Level:
    keys = np.concatenate([level.keys for level in levels])
    order = np.argsort(keys, kind="stable")  # Timsort, which merges sorted runs in linear time
    return _Level(keys[order], np.concatenate([level.checksums for level in levels])[order])
