"""Parse, identify, redact and encode one chunk of a log. This runs in worker processes.

A run is identified in the store by a 64-bit key, from the first of these that it has:

1. Its run_id.
2. The key that its line had in an earlier version of the log.
3. Its timestamp. The key is a hash of the record, chained over consecutive records with the same
   timestamp, so it is equal in overlapping exports and differs for a repeated line.
4. Its line number, plus a base that is unique to this ingest of the log.
"""

import io
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import compress, repeat
from operator import sub
from pathlib import Path
from typing import Any

import msgspec

from skillwinnow.runs.keys import compute_bytes_key, compute_id_key, compute_id_keys
from skillwinnow.runs.parsing.batches import decode_strict_runs, get_column, set_column
from skillwinnow.runs.parsing.mapping import remap_record
from skillwinnow.runs.parsing.records import decode_strict_run, parse_line
from skillwinnow.runs.record import Amendment, Run
from skillwinnow.runs.redaction import redact_record, redact_runs
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.layout import Layout
from skillwinnow.runs.sources.source import LogSource
from skillwinnow.runs.store.chunks import LogChunk, compute_checksums, strip_lines
from skillwinnow.runs.store.database import SIGN_OFFSET, to_signed_key

format_run_id = "#%x".__mod__  # the stored run_id of a run that has none, from its key
_encoder = msgspec.json.Encoder()
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class KeyKind(IntEnum):
    FIXED = 0  # from a run_id, an earlier version of the log or the line number
    CONTENT = 1  # a hash, which equals a stored key if the run is a copy or a coincidence
    AMENDMENT = 2  # not indexed


@dataclass
class LineHistory:
    """What `match_log` determined for each line of a chunk."""

    checksums: array[int]
    keys: array[int]
    is_stored: bytearray


@dataclass
class EncodingJob:
    path: Path
    layout: Layout
    chunk: LogChunk
    key_base: int  # the key of the chunk's first line, if it has no other
    settings: LogSettings | None  # None if records need no remapping
    history: LineHistory | None  # None if the log is new


@dataclass
class ChainEnds:
    """The parts of a chunk's hash chain that depend on, or affect, the adjacent chunks."""

    first_timestamp: str
    first_contents: list[bytes]  # of the records up to the first change of timestamp
    last_timestamp: str


@dataclass
class EncodedChunk:
    key_base: int
    is_complete: bool  # False if a line was being written; it and later lines are left out
    # One entry for each line.
    line_checksums: array[int]
    line_keys: array[int]
    # One entry or line for each record that was parsed.
    data: bytes = b""
    line_indices: Sequence[int] = ()
    keys: array[int] = field(default_factory=lambda: array("q"))
    checksums: array[int] = field(default_factory=lambda: array("I"))
    kinds: bytes = b""
    chain: ChainEnds | None = None
    skipped: list[str] = field(default_factory=list)
    truncation_messages: set[str] = field(default_factory=set)


@dataclass
class _ParsedLines:
    records: list[Any]  # runs and amendments
    line_indices: Sequence[int]
    line_count: int  # excludes a truncated last line
    raw_records: dict[int, object] = field(default_factory=dict)  # of leniently parsed records


def encode_chunk(job: EncodingJob) -> EncodedChunk:
    """Return the new records of a chunk in their stored form, with their keys."""
    data = job.chunk.read()
    lines = strip_lines(data or b"")
    line_checksums = compute_checksums(lines)
    if data is None or (job.history and not _has_checksums(line_checksums, job.history)):
        return EncodedChunk(job.key_base, False, array("I"), array("q"))
    source = LogSource(job.path)
    source.layout = job.layout
    expected_count = len(job.history.checksums) if job.history else len(lines)
    parsed = _parse_chunk(job, source, data, lines[:expected_count])
    line_keys = job.history.keys if job.history else array("q", [0]) * len(lines)
    encoded = EncodedChunk(
        job.key_base,
        is_complete=parsed.line_count == len(lines),
        line_checksums=line_checksums[: parsed.line_count],
        line_keys=line_keys[: parsed.line_count],
        line_indices=parsed.line_indices,
        skipped=source.skipped,
        truncation_messages=source.truncation_messages,
    )
    _assign_keys(parsed, encoded)
    _encode_records(parsed.records, encoded)
    return encoded


def compute_chained_keys(
    contents: list[bytes], timestamps: Sequence[str], seed: str = ""
) -> list[int]:
    """Return the signed key of each record. `seed` continues a chain with the first timestamp."""
    keys = []
    previous_timestamp = timestamps[0] if seed else None
    key = int(seed or 0)
    for content, timestamp in zip(contents, timestamps, strict=True):
        if timestamp == previous_timestamp:
            content = b"%d%b" % (key, content)
        key = compute_bytes_key(content)
        keys.append(key - SIGN_OFFSET)
        previous_timestamp = timestamp
    return keys


def derive_key(line_key: int, position: int) -> int:
    """Return the key of a record that is not the first on its line."""
    return to_signed_key(compute_id_key(f"{line_key} {position}"))


def _has_checksums(line_checksums: array[int], history: LineHistory) -> bool:
    return line_checksums[: len(history.checksums)] == history.checksums


def _parse_chunk(
    job: EncodingJob, source: LogSource, data: bytes, lines: list[bytes]
) -> _ParsedLines:
    line_indices: Sequence[int] = range(len(lines))
    if job.history and any(job.history.is_stored):
        line_indices = [index for index in line_indices if not job.history.is_stored[index]]
    if not job.settings:
        selected = b"\n".join([lines[index] for index in line_indices]) if job.history else data
        if (runs := decode_strict_runs(selected, len(line_indices))) is not None:
            return _ParsedLines(runs, line_indices, len(lines))
    numbered_lines = [
        entry
        for entry in zip(job.chunk.line_numbers, io.BytesIO(data), strict=False)
        if not entry[1].isspace()
    ]
    record_line_indices: list[int] = []
    parsed = _ParsedLines([], record_line_indices, len(lines))
    for index in line_indices:
        number, line = numbered_lines[index]
        if not job.settings and (run := decode_strict_run(line)):
            parsed.records.append(run)
        else:
            _parse_lenient(parsed, source, number, line, job.settings)
        record_line_indices += [index] * (len(parsed.records) - len(record_line_indices))
        if source.truncation_messages:
            parsed.line_count = index
            break
    return parsed


def _parse_lenient(
    parsed: _ParsedLines, source: LogSource, number: int, line: bytes, settings: LogSettings | None
) -> None:
    for raw_record in source.decode_line(number, line):
        try:
            record = parse_line(remap_record(raw_record, settings) if settings else raw_record)
        except ValueError as error:
            source.skip_record(number, error)
        else:
            parsed.raw_records[len(parsed.records)] = raw_record
            parsed.records.append(record)


def _assign_keys(parsed: _ParsedLines, encoded: EncodedChunk) -> None:
    """Set the keys, kinds and line keys of `encoded`."""
    records = parsed.records
    run_ids = list(map(getattr, records, repeat("run_id"), repeat(None)))
    is_uniform = len(records) == parsed.line_count and isinstance(parsed.line_indices, range)
    if is_uniform and not any(encoded.line_keys):
        line_keys = list(range(encoded.key_base, encoded.key_base + len(records)))
        has_timestamp = get_column(records, "timestamp")
        kinds = bytes([bool(t and not i) for t, i in zip(has_timestamp, run_ids, strict=True)])
        _hash_contents(parsed, kinds, line_keys, encoded)
        encoded.line_keys = array("q", line_keys)
    else:
        line_keys, kinds = _get_line_keys(parsed, encoded)
        _hash_contents(parsed, kinds, line_keys, encoded)
        for index, key in zip(parsed.line_indices, line_keys, strict=True):
            encoded.line_keys[index] = encoded.line_keys[index] or key
    keys = line_keys
    if any(run_ids):
        id_keys = map(sub, compute_id_keys(list(filter(None, run_ids))), repeat(SIGN_OFFSET))
        keys = [next(id_keys) if i else key for i, key in zip(run_ids, line_keys, strict=True)]
    encoded.keys = array("q", keys)
    encoded.kinds = kinds


def _get_line_keys(parsed: _ParsedLines, encoded: EncodedChunk) -> tuple[list[int], bytes]:
    """Return each record's key by its line, and the kind of its final key."""
    keys = []
    kinds = bytearray()
    previous_index = position = -1
    for index, record in zip(parsed.line_indices, parsed.records, strict=True):
        position = position + 1 if index == previous_index else 0
        previous_index = index
        stored_key = encoded.line_keys[index]
        line_key = stored_key or encoded.key_base + index
        keys.append(derive_key(line_key, position) if position else line_key)
        if isinstance(record, Amendment):
            kinds.append(KeyKind.AMENDMENT)
        elif record.timestamp and not record.run_id and not stored_key:
            kinds.append(KeyKind.CONTENT)
        else:
            kinds.append(KeyKind.FIXED)
    return keys, bytes(kinds)


def _hash_contents(
    parsed: _ParsedLines, kinds: bytes, keys: list[int], encoded: EncodedChunk
) -> None:
    """Replace the entries of `keys` whose kind is CONTENT, and set `encoded.chain`."""
    if KeyKind.CONTENT not in kinds:
        return
    is_hashed = kinds.replace(bytes([KeyKind.AMENDMENT]), b"\0")
    indices = list(compress(range(len(kinds)), is_hashed))
    runs = list(compress(parsed.records, is_hashed))
    if raw_records := parsed.raw_records:  # their unknown keys distinguish records too
        contents = [
            _encode_sorted(raw_records[index]) if index in raw_records else _encoder.encode(run)
            for index, run in zip(indices, runs, strict=True)
        ]
    else:
        contents = list(map(_encoder.encode, runs))
    timestamps = get_column(runs, "timestamp")
    for index, key in zip(indices, compute_chained_keys(contents, timestamps), strict=True):
        keys[index] = key
    changes = (index for index, timestamp in enumerate(timestamps) if timestamp != timestamps[0])
    first_contents = contents[: next(changes, None)]
    encoded.chain = ChainEnds(timestamps[0], first_contents, timestamps[-1])


def _encode_records(records: list[Any], encoded: EncodedChunk) -> None:
    runs: list[Run] = records
    run_keys: Sequence[int] = encoded.keys
    if KeyKind.AMENDMENT in encoded.kinds:
        is_run = [kind != KeyKind.AMENDMENT for kind in encoded.kinds]
        runs = list(compress(records, is_run))
        run_keys = list(compress(run_keys, is_run))
        for record in records:
            if isinstance(record, Amendment):
                redact_record(record)
    redact_runs(runs)
    run_ids = get_column(runs, "run_id")
    if not any(run_ids):
        set_column(runs, "run_id", map(format_run_id, run_keys))
    elif not all(run_ids):
        for run, key in zip(runs, run_keys, strict=True):
            run.run_id = run.run_id or format_run_id(key)
    lines = list(map(_encoder.encode, records))
    encoded.checksums = compute_checksums(lines)
    encoded.data = b"\n".join([*lines, b""])
