"""Read the rows of CSV and Parquet files as dictionaries."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skillwinnow.core.errors import InputError
from skillwinnow.runs.parsing.json_values import decode_json
from skillwinnow.runs.sources.files import MAX_LINE_BYTES
from skillwinnow.runs.sources.skipping import SkipReason

_MAX_HEADER_LINES = 20
_DELIMITERS = ",;\t|"
_COLUMN_NAME = re.compile(r"\s*[^\W\d][^][{}\"]*")
_PARQUET_BATCH_ROWS = 2048


class _Header(NamedTuple):
    name_count: int
    line_index: int  # lines above it hold a title or a preamble


def read_csv_rows(data: bytes, path: Path) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Yield each row's line number with its cells by column name, or with an error message."""
    csv.field_size_limit(MAX_LINE_BYTES)
    unterminated_line = 0 if data.endswith((b"\n", b"\r")) else data.count(b"\n") + 1
    try:
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="").readlines()
        delimiter = detect_delimiter(lines)
        rows = _split_rows(lines, _find_header(lines, delimiter).line_index, delimiter)
        _, header_cells, _ = next(rows, (0, [], False))
        header = [name.strip() for name in header_cells]
        step_columns = [name for name in header if name.casefold() == "steps"]
        for number, row, is_malformed in rows:
            if row == header or not any(map(str.strip, row)):
                continue
            if (is_malformed or len(row) < len(header)) and number == unterminated_line:
                yield number, SkipReason.TRUNCATED_LINE
            elif is_malformed and len(row) != len(header):
                yield number, 'unbalanced quote: enclose the cell in quotes and write " as ""'
            elif len(row) == 1 < len(header) or any(map(str.strip, row[len(header) :])):
                yield number, f"expected {len(header)} cells, got {len(row)}"
            else:
                cells: dict[str, Any] = dict(zip(header, row, strict=False))
                for name in step_columns:
                    cells[name] = _parse_steps_cell(cells.get(name, "").strip())
                yield number, cells
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8", path) from None
    except csv.Error as error:
        raise InputError(f"invalid CSV: {error}", path) from None


def detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the header into the most column names."""
    return max(_DELIMITERS, key=lambda delimiter: _find_header(lines, delimiter).name_count)


def _split_rows(
    lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str], bool]]:
    """Yield each row's last line number, its cells, and whether its quoting is malformed.

    A malformed row is limited to one line, so that a stray quote cannot consume later rows.
    """
    while start < len(lines):
        offset = start
        remaining = map(lines.__getitem__, range(offset, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            for cells in reader:
                end = offset + reader.line_num
                if end - start > 1 and _are_separate_rows(lines[start:end], len(cells), delimiter):
                    break
                yield end, cells, False
                start = end
        if start < len(lines):
            yield start + 1, _split_line(lines[start], delimiter), True
            start += 1


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split one line, and read a quote that is never closed as a literal character."""
    terminated = line.rstrip("\r\n") + "\n"
    cells = next(csv.reader([terminated], delimiter=delimiter, skipinitialspace=True))
    if cells and cells[-1].endswith("\n"):
        cells[-1:] = f'"{cells[-1][:-1]}'.split(delimiter)
    return cells


def _are_separate_rows(lines: list[str], width: int, delimiter: str) -> bool:
    """Return whether two stray quotes enclose whole rows, as opposed to a cell with line breaks.

    Whole rows all have `width` cells, and one of them repeats a cell of the first line.
    """
    first_row = _split_line(lines[0], delimiter)
    if len(first_row) != width:
        return False
    has_repeated_cell = False
    for line in filter(str.strip, lines[1:]):
        row = _split_line(line, delimiter)
        if len(row) != width:
            return False
        has_repeated_cell |= any(a and a == b for a, b in zip(first_row, row, strict=True))
    return has_repeated_cell


def _find_header(lines: list[str], delimiter: str) -> _Header:
    """Return the first line with over half as many column names as any other near the start."""
    rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines[:_MAX_HEADER_LINES]]
    name_counts = [sum(bool(_COLUMN_NAME.fullmatch(cell)) for cell in row) for row in rows]
    for line_index, name_count in enumerate(name_counts):
        if name_count > 1 and 2 * name_count > max(name_counts):
            return _Header(name_count, line_index)
    return _Header(name_counts[0] if name_counts else 0, 0)


def _parse_steps_cell(cell: str) -> Any:
    """Parse a JSON array of steps, or a delimited list of skill names."""
    with suppress(ValueError):
        return decode_json(cell) if cell.startswith("[") else re.findall(r"[^,;|]+", cell)
    return cell


def read_parquet_rows(path: Path) -> Iterator[Any]:
    import duckdb

    from skillwinnow.runs.native.sql import escape_path, open_connection

    query = "SELECT to_json(_row) FROM read_parquet(?, hive_partitioning = false) _row"
    try:
        with open_connection() as database:
            database.execute(query, [escape_path(path)])
            while batch := database.fetchmany(_PARQUET_BATCH_ROWS):
                yield from (decode_json(row[0]) for row in batch)
    except duckdb.Error as error:
        raise InputError(f"invalid Parquet: {error}", path) from None
