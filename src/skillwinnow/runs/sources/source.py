"""Iterate over the records of one file in any layout, and track the invalid ones."""

import io
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import accumulate, chain, islice
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import msgspec

from skillwinnow.core.errors import InputError
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.parsing.json_values import (
    decode_json,
    decode_json_values,
    describe_json_error,
    filter_dicts,
)
from skillwinnow.runs.parsing.values import format_value
from skillwinnow.runs.sources import files
from skillwinnow.runs.sources.layout import Layout, detect_layout, unwrap_records
from skillwinnow.runs.sources.skipping import SkipReason, check_error_count
from skillwinnow.runs.sources.tabular import detect_delimiter, read_csv_rows, read_parquet_rows

MAX_DOCUMENT_BYTES = 1 << 30
_HEAD_RECORD_COUNT = 50


class LogSource:
    """Iterates over one file's records, and collects the location of each invalid one.

    Attributes:
        path: The file.
        skipped: One "file:line: cause" message for each record that could not be read.
        truncation_messages: The subset of `skipped` for an incomplete last line.
        record_count: The number of records so far, invalid ones included.
    """

    def __init__(self, path: Path):
        self.path = path
        self.skipped: list[str] = []
        self.truncation_messages: set[str] = set()
        self.record_count = 0

    @cached_property
    def layout(self) -> Layout:
        return detect_layout(self.path.name, self._first_block)

    @cached_property
    def delimiter(self) -> str | None:
        """The delimiter of a CSV file, and None for any other layout."""
        if self.layout is not Layout.CSV:
            return None
        return detect_delimiter(self._first_block.decode(errors="replace").splitlines())

    @cached_property
    def head(self) -> list[dict[str, Any]]:
        """The first records, from which the format is detected."""
        return list(self.peek())

    @cached_property
    def origin(self) -> str:
        """A substitute id for a log without one: a digest of a document, else of the path."""
        return compute_digest(self._document if self.layout is Layout.DOCUMENT else self.path)

    def peek(self) -> Iterator[dict[str, Any]]:
        """Iterate lazily over `head`, without changing `skipped` or `record_count`."""
        if self.layout is Layout.DOCUMENT:
            return iter(filter_dicts(self._document[:_HEAD_RECORD_COUNT]))
        copy = LogSource(self.path)
        copy.layout = self.layout
        copy._first_block = self._first_block
        return (record for _, record in islice(copy.iterate_records(), _HEAD_RECORD_COUNT))

    def iterate_records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield each object or row with its line number, or its position in a document."""
        for number, record in self._iterate_values():
            self.record_count += 1
            if isinstance(record, dict):
                yield number, record
            else:
                reason = f"a record must be a JSON object, got {format_value(record)}"
                self.skip_record(number, reason)

    def iterate_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each line that is not blank, with its line number."""
        return enumerate_lines(self._iterate_blocks(), 1)

    def decode_batches[Schema](self, schema: type[Schema]) -> Iterator[list[Schema]]:
        """Yield the records in batches. Fields that `schema` lacks are not decoded."""
        decoder = _get_decoder(schema)  # type: ignore[arg-type]
        if self.layout is not Layout.LINES:
            yield list(self._convert_records(self.iterate_records(), decoder))
            return
        # Line numbers are needed only for errors, so they are counted lazily in a second pass.
        line_counts = (block.count(b"\n") for block in self._iterate_blocks())
        first_numbers = enumerate(accumulate(line_counts, initial=1))
        for block_index, block in enumerate(self._iterate_blocks()):
            try:
                yield decoder.decode_lines(block)
            except ValueError, RecursionError:
                first_number = next((n for index, n in first_numbers if index == block_index), 1)
                records = self._decode_lines(enumerate_lines([block], first_number))
                yield list(self._convert_records(records, decoder))

    def decode_line(self, number: int, line: bytes) -> list[Any]:
        """Return the records on one line. An invalid line is skipped, and has none."""
        try:
            return unwrap_records(decode_json(line))
        except ValueError as error:
            # Truncation causes a syntax error, or splits a UTF-8 sequence.
            may_be_truncated = isinstance(error, JSONDecodeError) or not line.isascii()
            if may_be_truncated and not line.endswith(b"\n") and line.lstrip().startswith(b"{"):
                self.skip_record(number, SkipReason.TRUNCATED_LINE)
            else:
                self.skip_record(number, describe_json_error(error))
            return []

    def skip_record(self, number: int, reason: object) -> None:
        """Add a message for the record at line or position `number` to `skipped`."""
        has_lines = self.layout in (Layout.LINES, Layout.CSV)
        location = f"{self.path}:{number}" if has_lines else f"{self.path}: record {number}"
        self.skipped.append(f"{location}: {reason}")
        if reason is SkipReason.TRUNCATED_LINE:
            self.truncation_messages.add(self.skipped[-1])

    def check_skipped(self) -> list[str]:
        """Return `skipped`, or raise InputError if too many records are invalid."""
        errors = [message for message in self.skipped if message not in self.truncation_messages]
        check_error_count(errors, self.record_count)
        return self.skipped

    @cached_property
    def _first_block(self) -> bytes:
        return files.read_first_block(self.path)

    @cached_property
    def _document(self) -> list[Any]:
        data = self._read_all()
        try:
            values = decode_json_values(data)
        except ValueError as error:
            line_number = getattr(error, "lineno", None)
            raise InputError(describe_json_error(error), self.path, line_number) from None
        return [record for value in values for record in unwrap_records(value)]

    def _iterate_blocks(self) -> Iterator[bytes]:
        """Yield all blocks. A file that fits in `_first_block` is not opened again."""
        yield self._first_block
        if len(self._first_block) >= files.BLOCK_BYTES:
            yield from islice(files.read_blocks(self.path), 1, None)

    def _iterate_values(self) -> Iterator[tuple[int, Any]]:
        match self.layout:
            case Layout.LINES:
                return self._decode_lines(self.iterate_lines())
            case Layout.CSV:
                return self._iterate_csv_rows()
            case Layout.PARQUET:
                return enumerate(read_parquet_rows(self.path), 1)
            case Layout.DOCUMENT:
                return enumerate(self._document, 1)

    def _decode_lines(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Any]]:
        for number, line in lines:
            records = self.decode_line(number, line)
            if not records:
                self.record_count += 1
            for record in records:
                yield number, record

    def _convert_records[Schema](
        self, records: Iterable[tuple[int, Any]], decoder: msgspec.json.Decoder[Schema]
    ) -> Iterator[Schema]:
        for number, record in records:
            try:
                yield decoder.decode(msgspec.json.encode(record))
            except (ValueError, RecursionError) as error:
                self.skip_record(number, error)

    def _read_all(self) -> bytes:
        data = io.BytesIO()
        file_size = self.path.stat().st_size
        for block in self._iterate_blocks():
            if max(file_size, data.tell() + len(block)) > MAX_DOCUMENT_BYTES:
                message = "exceeds the limit of 1 GB for a JSON document or CSV; use JSON Lines"
                raise InputError(message, self.path)
            data.write(block)
        return data.getvalue()

    def _iterate_csv_rows(self) -> Iterator[tuple[int, Any]]:
        for number, row in read_csv_rows(self._read_all(), self.path):
            if isinstance(row, dict):
                yield number, row
            else:
                self.record_count += 1
                self.skip_record(number, row)


@cache
def _get_decoder(schema: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(schema, strict=False)  # accepts 10.0 for an integer


def enumerate_lines(blocks: Iterable[bytes], first_number: int) -> Iterator[tuple[int, bytes]]:
    """Yield each line of `blocks` that is not blank, with its line number."""
    lines = enumerate(chain.from_iterable(map(io.BytesIO, blocks)), first_number)
    return (entry for entry in lines if not entry[1].isspace())


def open_source(path: Path | str) -> LogSource:
    """Return the source for one file or pipe, or raise InputError if there is none at `path`."""
    if Path(path).is_dir() or not Path(path).exists():
        raise InputError("no such file", path)
    return LogSource(next(iter(files.find_log_files([path]))))


def read_objects(path: Path | str) -> list[dict[str, Any]]:
    """Read all records of a file, such as a list of tasks.

    Args:
        path: A JSON Lines, JSON, CSV or Parquet file, which may be compressed.

    Returns:
        Each object or row, with its keys and values unchanged.

    Raises:
        InputError: If the file is missing or any record is invalid.
    """
    source = open_source(path)
    records = [record for _, record in source.iterate_records()]
    if source.skipped:
        raise InputError(source.skipped[0])
    return records
