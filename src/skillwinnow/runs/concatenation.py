"""Concatenate run tables and unify their category codes, with little memory beyond the result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillwinnow.runs.record import Run
from skillwinnow.runs.table import ABSENT, RUN_COLUMNS, STEP_COLUMNS, RecordLoader, Runs
from skillwinnow.runs.table_builder import (
    Codes,
    encode_categories,
    encode_keys,
    from_records,
    pack_codes,
    unpack_codes,
)

# "names" precedes "offers", whose entries are name codes.
_CATEGORY_FIELDS = ("names", "types", "models", "versions", "toolsets", "offers", "provenances")
_CATEGORIES_BY_COLUMN = {
    "skill": "names",
    "type": "types",
    "model": "models",
    "task": "tasks",
    "version": "versions",
    "toolset": "toolsets",
    "offer": "offers",
    "withheld": "offers",
    "provenance": "provenances",
}


def concat(*parts: Runs) -> Runs:
    """Concatenate run tables.

    Args:
        *parts: The tables, in order. They are not modified.

    Returns:
        A table with the rows of all parts, and codes for the union of their categories.
    """
    return concat_and_release(list(parts))


def concat_and_release(parts: list[Runs]) -> Runs:
    """Concatenate and empty `parts`, so that each table is freed once it is copied."""
    parts[:] = [part for part in parts if len(part) or part.skipped] or parts[:1]
    if len(parts) == 1:
        return parts.pop()
    return concat_streaming(parts.pop(0) for _ in range(len(parts)))


def concat_streaming(tables: Iterable[Runs]) -> Runs:
    """Concatenate `tables`. Given a generator, only one is in memory beside the result."""
    accumulator = _TableAccumulator()
    for table in tables:
        columns = accumulator.add_metadata(table)
        del table
        accumulator.move_columns(columns)
    return accumulator.build_table()


class _TableAccumulator:
    """Appends columns to growing buffers, and recodes them in place at the end."""

    def __init__(self) -> None:
        self._buffers: dict[str, bytearray] = defaultdict(bytearray)  # resized without a copy
        self._buffers["start"] += np.int64(0).tobytes()
        self._dtypes: dict[str, np.dtype[Any]] = {}
        self._categories: dict[str, list[list[Any]]] = defaultdict(list)  # by field, then part
        self._task_counts: list[int] = []
        self._skipped: list[str] = []
        self._record_loaders: list[RecordLoader] = []
        self._row_offsets = [0]
        self._step_offsets = [0]

    def add_metadata(self, table: Runs) -> dict[str, Any]:
        """Record everything but the columns of `table`, and return those for `move_columns`."""
        columns = {name: getattr(table, name) for name in ("tasks", *RUN_COLUMNS, *STEP_COLUMNS)}
        columns["start"] = table.start[1:] + self._step_offsets[-1]
        for name in _CATEGORY_FIELDS:
            self._categories[name].append(getattr(table, name))
        self._task_counts.append(len(table.tasks))
        self._skipped += table.skipped
        self._record_loaders.append(table.records)
        self._row_offsets.append(self._row_offsets[-1] + len(table))
        self._step_offsets.append(self._step_offsets[-1] + len(table.skill))
        return columns

    def move_columns(self, columns: dict[str, Any]) -> None:
        """Copy each column to its buffer, and remove it from `columns` to free it."""
        for name in list(columns):
            if (column := columns.pop(name)) is not None:
                self._dtypes[name] = column.dtype
                if name in STEP_COLUMNS:
                    self._pad_column(name, self._step_offsets[-2])
                self._buffers[name] += np.ascontiguousarray(column).data.cast("B")

    def build_table(self) -> Runs:
        if not self._record_loaders:
            return from_records([])
        for name in self._dtypes.keys() & STEP_COLUMNS:
            self._pad_column(name, self._step_offsets[-1])
        fields: dict[str, Any] = dict.fromkeys(STEP_COLUMNS)
        for name, dtype in self._dtypes.items():
            fields[name] = np.frombuffer(self._buffers.pop(name), dtype)
        code_maps = self._merge_categories(fields)
        for name in _CATEGORIES_BY_COLUMN.keys() & self._dtypes.keys():
            offsets = self._row_offsets if name in RUN_COLUMNS else self._step_offsets
            _recode_column(fields[name], offsets, code_maps[_CATEGORIES_BY_COLUMN[name]])
        records = partial(_gather_records, self._record_loaders, np.array(self._row_offsets))
        return Runs(**fields, skipped=self._skipped, records=records)

    def _pad_column(self, name: str, length: int) -> None:
        """Extend an optional column to `length` entries, for the parts that lacked it."""
        dtype = self._dtypes[name]
        if missing_count := length - len(self._buffers[name]) // dtype.itemsize:
            fill_value = ABSENT if name in _CATEGORIES_BY_COLUMN else np.nan
            self._buffers[name] += np.full(missing_count, fill_value, dtype).tobytes()

    def _merge_categories(self, fields: dict[str, Any]) -> dict[str, list[Codes]]:
        """Put the merged categories in `fields`; return each part's map of old to new codes."""
        code_maps: dict[str, list[Codes]] = {}
        for name, parts in self._categories.items():
            if name == "offers":
                parts = [
                    [pack_codes(name_codes[offer]) for offer in offers]
                    for offers, name_codes in zip(parts, code_maps["names"], strict=True)
                ]
            fields[name], codes = encode_categories([entry for part in parts for entry in part])
            code_maps[name] = _split_codes(codes, [len(part) for part in parts])
        fields["offers"] = [unpack_codes(offer) for offer in fields["offers"]]
        fields["tasks"], codes = encode_keys(fields["tasks"])
        code_maps["tasks"] = _split_codes(codes, self._task_counts)
        return code_maps


def _split_codes(codes: Codes, lengths: list[int]) -> list[Codes]:
    return np.split(codes, list(accumulate(lengths[:-1])))


def _recode_column(column: Codes, offsets: list[int], code_maps: list[Codes]) -> None:
    for part, code_map in zip(np.split(column, offsets[1:-1]), code_maps, strict=True):
        if not np.array_equal(code_map, np.arange(len(code_map))):
            # ABSENT is -1, so it selects the appended entry.
            part[:] = np.append(code_map, np.int32(ABSENT)).take(part)


def _gather_records(
    loaders: list[RecordLoader], row_offsets: NDArray[np.int64], rows: NDArray[np.integer]
) -> Iterator[Run]:
    rows = np.asarray(rows, np.int64)
    parts = np.searchsorted(row_offsets, rows, side="right") - 1
    iterators = {
        part: loaders[part](rows[parts == part] - row_offsets[part]) for part in set(parts.tolist())
    }
    return (next(iterators[part]) for part in parts.tolist())
