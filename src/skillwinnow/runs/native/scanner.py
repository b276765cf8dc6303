"""Read large logs of run records through DuckDB.

DuckDB reduces each line to numbers: text that repeats, such as a skill and its status, becomes a
hash. The lenient Python parser reads the first line with each hash, and all irregular lines. The
result therefore equals that of parsing every line in Python.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from numpy.typing import NDArray

from skillwinnow.runs.concatenation import concat_streaming
from skillwinnow.runs.native import sql
from skillwinnow.runs.native.slices import Columns, DecodedColumn, ScanSlice, group_hashes
from skillwinnow.runs.native.snapshot import LogSnapshot, take_snapshot
from skillwinnow.runs.parsing.json_values import decode_json
from skillwinnow.runs.parsing.records import (
    has_nonstandard_key,
    parse_line,
    parse_names,
    parse_run,
    parse_step,
)
from skillwinnow.runs.record import Amendment, Run
from skillwinnow.runs.sources.source import LogSource
from skillwinnow.runs.table import Runs
from skillwinnow.runs.table_builder import from_records

SLICE_ROWS = 1 << 17
_CONTEXT_KEYS = ("task_type", "model", "task_success", "feedback")
# The optional step columns, and the entry of a step that has no value.
_DETAIL_DEFAULTS: Columns = {
    "tools": np.uint64(0),
    "duration_ms": np.float32("nan"),
    "tokens": np.float32("nan"),
}
# For each column of hashes, the parser of a run or a step that has the hash.
_HASH_DECODERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "context": lambda run: parse_run({key: run.get(key) for key in _CONTEXT_KEYS} | {"steps": []}),
    "available": lambda run: parse_names(run["available"], "available"),
    "withheld": lambda run: parse_names(run["withheld"], "withheld"),
    "step": lambda step: parse_step(step | {"tools": None} if isinstance(step, dict) else step),
    "tools": lambda step: tuple(parse_names(step["tools"], "tools") or ()) or None,
}
_INVALID = object()  # the decoded value of a hash whose parser raised
_KEY_SAMPLE_COUNT = 200
_KEY_SAMPLE_BYTES = 4096
_MIN_KEY_SAMPLE_SPACING = 1 << 18


class UnsupportedScanError(Exception):
    """DuckDB would not read these files as the Python parser does."""


class _DetailsRequiredError(Exception):
    """A step has tools, a duration or tokens, which require the slower query."""


class _UndecodedHash(NamedTuple):
    column: str
    value: int
    step_index: int | None  # within its run; None for a run column


def scan_logs(paths: list[Path]) -> tuple[Runs, list[Amendment]]:
    """Return the runs and amendments of JSON Lines files that have the same compression."""
    if any(map(_has_nonstandard_keys, paths)):
        raise UnsupportedScanError
    try:
        try:
            return _LogScanner(paths, with_details=False).scan()
        except _DetailsRequiredError:
            return _LogScanner(paths, with_details=True).scan()
    except (duckdb.Error, UnicodeError) as error:
        raise UnsupportedScanError from error


def _has_nonstandard_keys(path: Path) -> bool:
    """Sample lines throughout `path` for keys such as `taskId`, which DuckDB would ignore."""
    size = path.stat().st_size
    spacing = max(size // _KEY_SAMPLE_COUNT, _MIN_KEY_SAMPLE_SPACING)
    with path.open("rb") as file:
        for end in range(size, 0, -spacing):
            file.seek(max(end - _KEY_SAMPLE_BYTES, 0))
            with suppress(ValueError, LookupError, TypeError):
                last_complete_line = file.read(_KEY_SAMPLE_BYTES).split(b"\n")[-2]
                if has_nonstandard_key(decode_json(last_complete_line)):
                    return True
    return False


def _has_details(step: Any) -> bool:
    return isinstance(step, dict) and any(step.get(key) is not None for key in _DETAIL_DEFAULTS)


class _LogScanner:
    _snapshot: LogSnapshot

    def __init__(self, paths: list[Path], with_details: bool):
        self._paths = paths
        self._sources = [LogSource(path) for path in paths]
        step_lists = [record.get("steps") for record in self._sources[0].head]
        first_steps = [step for steps in step_lists if isinstance(steps, list) for step in steps]
        self._has_string_steps = bool(first_steps) and isinstance(first_steps[0], str)
        self._with_details = with_details or any(map(_has_details, first_steps))
        self._amendments: list[Amendment] = []
        self._values_by_hash: dict[str, dict[int, Any]] = defaultdict(lambda: {0: None})

    def scan(self) -> tuple[Runs, list[Amendment]]:
        runs = concat_streaming(self._iterate_tables())
        skipped = [message for source in self._sources for message in source.check_skipped()]
        return replace(runs, skipped=skipped), self._amendments

    def _iterate_tables(self) -> Iterator[Runs]:
        with sql.open_connection() as database, ThreadPoolExecutor(1) as executor:
            sizes = self._get_file_sizes()
            snapshot = executor.submit(take_snapshot, self._paths)
            sql.load_lines(database, self._paths, self._has_string_steps, self._with_details)
            for file_index, line_count in database.execute(sql.SELECT_LINE_COUNTS).fetchall():
                self._sources[file_index].record_count = line_count
            self._snapshot = self._align_snapshot(snapshot, sizes)
            total_line_count = sum(source.record_count for source in self._sources)
            next_slice = executor.submit(self._fetch_slice, database, 0)
            for start in range(0, total_line_count, SLICE_ROWS):
                scan_slice = next_slice.result()
                next_slice = executor.submit(self._fetch_slice, database, start + SLICE_ROWS)
                yield self._convert_slice(scan_slice)
                for column, values in list(self._values_by_hash.items()):
                    if len(values) >= SLICE_ROWS // 2:  # its hashes rarely repeat
                        del self._values_by_hash[column]

    def _get_file_sizes(self) -> list[int]:
        return [path.stat().st_size for path in self._paths]

    def _align_snapshot(self, pending: Future[LogSnapshot], old_sizes: list[int]) -> LogSnapshot:
        """Return a snapshot of exactly the lines that DuckDB read."""
        snapshot = pending.result()
        if self._get_file_sizes() != old_sizes:  # DuckDB may have read further
            snapshot = take_snapshot(self._paths)
        aligned = snapshot.align([source.record_count for source in self._sources])
        if aligned is None:
            raise UnsupportedScanError
        return aligned

    def _fetch_slice(self, database: duckdb.DuckDBPyConnection, start: int) -> ScanSlice:
        bounds = [start, start + SLICE_ROWS]
        step_query = sql.SELECT_DETAILED_STEPS if self._with_details else sql.SELECT_STEPS
        run_columns = database.execute(sql.SELECT_RUNS, bounds).fetchnumpy()
        step_columns: Columns = database.execute(step_query, bounds).fetchnumpy()
        for name, default in _DETAIL_DEFAULTS.items():
            step_columns.setdefault(name, np.broadcast_to(default, len(step_columns["step"])))
        line_indices = np.arange(start, start + len(run_columns["step_count"]))
        return ScanSlice(line_indices, run_columns, step_columns)

    def _convert_slice(self, whole: ScanSlice) -> Runs:
        """Build the table of the regular lines, and merge in the runs of the other lines."""
        regular = whole
        if (is_irregular := self._find_irregular_rows(whole)).any():
            regular = whole.drop_rows(is_irregular)
        decoded = self._decode_hashes(regular)
        if (is_invalid := _find_invalid_rows(regular, decoded)).any():
            regular = regular.drop_rows(is_invalid)
            decoded = self._decode_hashes(regular)
        if regular is whole:
            line_range = range(whole.line_indices[0], whole.line_indices[-1] + 1)
            return whole.build_table(decoded, partial(self._snapshot.load_records, line_range))
        records = partial(self._snapshot.load_records, regular.line_indices)
        runs = regular.build_table(decoded, records)
        irregular_indices = np.setdiff1d(whole.line_indices, regular.line_indices, True)
        parsed_runs = dict(self._parse_lines(irregular_indices.tolist()))
        if not parsed_runs:
            return runs
        order = np.argsort(np.append(regular.line_indices, list(parsed_runs)))
        return concat_streaming([runs, from_records(parsed_runs.values())]).take(order)

    def _find_irregular_rows(self, scan_slice: ScanSlice) -> NDArray[np.bool_]:
        """Return a mask of the rows with a value that the query could not convert."""
        runs, steps = scan_slice.run_columns, scan_slice.step_columns
        is_irregular: NDArray[np.bool_] = runs["is_irregular"] | np.isinf(runs["time"])
        is_irregular |= (runs["score"] < 0) | (runs["score"] > 1)
        is_irregular_step = steps["step"] == 0
        if self._with_details:
            is_irregular_step |= (steps["duration_ms"] < 0) | (steps["tokens"] < 0)
        is_irregular[scan_slice.step_rows[is_irregular_step]] = True
        return is_irregular

    def _decode_hashes(self, scan_slice: ScanSlice) -> dict[str, DecodedColumn]:
        """Decode each column of hashes, from the first line that has each new hash."""
        groups = {}
        undecoded_by_row: dict[int, list[_UndecodedHash]] = defaultdict(list)
        for column in _HASH_DECODERS:
            is_step_column = column in scan_slice.step_columns
            hashes = (scan_slice.step_columns | scan_slice.run_columns)[column]
            first_indices, codes = group_hashes(hashes)
            distinct_hashes = hashes[first_indices].tolist()
            groups[column] = distinct_hashes, codes
            for index, value in zip(first_indices.tolist(), distinct_hashes, strict=True):
                if value not in self._values_by_hash[column]:
                    row = int(scan_slice.step_rows[index]) if is_step_column else index
                    step_index = index - scan_slice.step_offsets[row] if is_step_column else None
                    undecoded_by_row[row].append(_UndecodedHash(column, value, step_index))
        rows = sorted(undecoded_by_row)
        lines = self._snapshot.read_lines(scan_slice.line_indices[rows].tolist())
        for row, line in zip(rows, lines, strict=True):
            record = _decode_sample(line.content, scan_slice.run_columns["step_count"][row])
            for entry in undecoded_by_row[row]:
                self._values_by_hash[entry.column][entry.value] = self._decode_hash(entry, record)
        return {
            column: DecodedColumn([self._values_by_hash[column][value] for value in hashes], codes)
            for column, (hashes, codes) in groups.items()
        }

    def _decode_hash(self, entry: _UndecodedHash, record: dict[str, Any]) -> Any:
        run_or_step = record if entry.step_index is None else record["steps"][entry.step_index]
        if entry.column == "step" and not self._with_details and _has_details(run_or_step):
            raise _DetailsRequiredError
        try:
            return _HASH_DECODERS[entry.column](run_or_step)
        except ValueError:
            return _INVALID

    def _parse_lines(self, line_indices: list[int]) -> Iterator[tuple[int, Run]]:
        """Yield each run with its line index, and collect amendments and invalid lines."""
        lines = self._snapshot.read_lines(line_indices)
        for line_index, line in zip(line_indices, lines, strict=True):
            source = self._sources[line.file_index]
            raw_records = source.decode_line(line.number, line.content)
            if len(raw_records) > 1:
                raise UnsupportedScanError
            for raw_record in raw_records:
                try:
                    record = parse_line(raw_record)
                except ValueError as error:
                    source.skip_record(line.number, error)
                    continue
                if isinstance(record, Run):
                    yield line_index, record
                else:
                    self._amendments.append(record)


def _decode_sample(line: bytes, step_count: int) -> dict[str, Any]:
    """Decode a line, and check that DuckDB saw the same keys and steps."""
    try:
        record: dict[str, Any] = decode_json(line)
        if has_nonstandard_key(record) or len(record["steps"]) != step_count:
            raise UnsupportedScanError
    except (ValueError, LookupError, TypeError) as error:
        raise UnsupportedScanError from error
    return record


def _find_invalid_rows(
    scan_slice: ScanSlice, decoded: dict[str, DecodedColumn]
) -> NDArray[np.bool_]:
    is_invalid_row = np.zeros(len(scan_slice.line_indices), bool)
    for column, (values, codes) in decoded.items():
        is_invalid_value = np.array([value is _INVALID for value in values], bool)
        if not is_invalid_value.any():
            continue
        if column in scan_slice.step_columns:
            is_invalid_row[scan_slice.step_rows[is_invalid_value[codes]]] = True
        else:
            is_invalid_row |= is_invalid_value[codes]
    return is_invalid_row
