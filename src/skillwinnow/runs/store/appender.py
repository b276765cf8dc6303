"""Append logs of run records to a segment of the store, without the runs that it already has."""

import io
import logging
import sqlite3
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import msgspec

from skillwinnow.runs.keys import compute_digest, compute_id_key
from skillwinnow.runs.parallel import MapFunction
from skillwinnow.runs.parsing.mapping import is_mapped
from skillwinnow.runs.parsing.records import normalize_keys
from skillwinnow.runs.record import Run
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource
from skillwinnow.runs.store import log_matching
from skillwinnow.runs.store.chunks import (
    LogChunk,
    compute_chunk_checksums,
    compute_first_checksum,
    split_log,
)
from skillwinnow.runs.store.database import SIGN_OFFSET
from skillwinnow.runs.store.encoding import (
    ChainEnds,
    EncodedChunk,
    EncodingJob,
    KeyKind,
    LineHistory,
    compute_chained_keys,
    derive_key,
    encode_chunk,
    format_run_id,
)
from skillwinnow.runs.store.log_matching import NO_KEY, LogFingerprint, LogMatch
from skillwinnow.runs.store.run_index import RunIndex

_RECORDS_PER_COINCIDENCE = 20
_MIN_SCATTERED_RANGES = 3
_MAX_SCATTERED_FRACTION = 0.9
_decode_run = msgspec.json.Decoder(Run).decode


class SegmentAppender:
    """Appends the logs of one ingest. Call `flush` before the transaction commits."""

    def __init__(
        self,
        database: sqlite3.Connection,
        segment: BinaryIO,
        settings: LogSettings,
        map_chunks: MapFunction,
    ):
        self._database = database
        self._segment = segment
        self._settings = settings
        self._map_chunks = map_chunks
        self._index = RunIndex(database)
        self._last_log_id = database.execute("SELECT max(id) FROM logs").fetchone()[0] or 0

    def append_log(self, path: Path) -> list[str]:
        """Append the new records of `path`, and return the messages on its invalid ones."""
        source = LogSource(path)
        settings = self._settings if is_mapped(source.head, self._settings) else None
        mapping = compute_digest(settings) if settings else ""
        chunks = split_log(source)
        first_chunks = list(islice(chunks, 2))
        # Starting workers costs more than they save on a single chunk.
        map_chunks = self._map_chunks if len(first_chunks) > 1 else map
        match, line_counts = self._match_log(source, first_chunks, mapping, map_chunks)
        # The base leaves room to add line numbers within 63 bits.
        key_base = compute_id_key(repr((self._last_log_id, self._segment.name, path))) >> 2
        writer = _LogWriter(self._index, self._segment, match, key_base)
        jobs = (
            EncodingJob(
                path, source.layout, chunk, key_base + chunk.line_numbers[0], settings, history
            )
            for chunk, history in _attach_history(chain(first_chunks, chunks), match, line_counts)
        )
        for encoded in map_chunks(encode_chunk, jobs):
            writer.write_chunk(encoded)
            source.skipped += encoded.skipped
            source.truncation_messages |= encoded.truncation_messages
            if not encoded.is_complete:  # the next ingest continues from here
                break
        if writer.fingerprint.checksums:
            log_matching.save_fingerprint(self._database, path, writer.fingerprint)
        elif not source.skipped:
            log_matching.clear_log_path(self._database, path)
        source.record_count = max(source.record_count, len(writer.fingerprint.checksums))
        return source.check_skipped()

    def flush(self) -> None:
        self._index.flush()

    def _match_log(
        self, source: LogSource, first_chunks: list[LogChunk], mapping: str, map_chunks: MapFunction
    ) -> tuple[LogMatch, list[int] | None]:
        """Return the match, and each chunk's number of lines if a first pass counted them."""
        no_match = LogMatch(LogFingerprint(mapping=mapping), bytearray())
        first_checksum = compute_first_checksum(first_chunks[0]) if first_chunks else None
        if first_checksum is not None and not log_matching.has_candidates(
            self._database, source.path, first_checksum
        ):
            return no_match, None
        chunks = split_log(LogSource(source.path)) if len(first_chunks) > 1 else first_chunks
        checksums = array("I")
        line_counts = []
        for chunk_checksums in map_chunks(compute_chunk_checksums, chunks):
            checksums += chunk_checksums
            line_counts.append(len(chunk_checksums))
        if not checksums:
            return no_match, line_counts
        match = log_matching.match_log(
            self._database, source.path, checksums, mapping, self._last_log_id
        )
        if match.copy_of and not any(normalize_keys(run).get("run_id") for run in source.head):
            logging.getLogger(__name__).warning(
                "%s starts with the same lines as %s, so they count once; "
                "if they are separate attempts, give each record a run_id or a timestamp",
                source.path,
                match.copy_of,
            )
        return match, line_counts


def _attach_history(
    chunks: Iterable[LogChunk], match: LogMatch, line_counts: list[int] | None
) -> Iterator[tuple[LogChunk, LineHistory | None]]:
    if line_counts is None:
        yield from ((chunk, None) for chunk in chunks)
        return
    start = 0
    for chunk, line_count in zip(chunks, line_counts, strict=False):
        lines = slice(start, start + line_count)
        stored = match.fingerprint
        history = LineHistory(stored.checksums[lines], stored.keys[lines], match.is_stored[lines])
        yield chunk, history
        start += line_count


class _LogWriter:
    """Writes the encoded chunks of one log in order, and builds its fingerprint."""

    def __init__(self, index: RunIndex, segment: BinaryIO, match: LogMatch, key_base: int):
        self._index = index
        self._segment = segment
        self._match = match
        self._key_base = key_base
        self._log_keys: set[int] = set()  # filled once a content key is found in the index
        self.fingerprint = replace(match.fingerprint, checksums=array("I"), keys=array("q"))

    def write_chunk(self, chunk: EncodedChunk) -> None:
        if chunk.chain:
            self._continue_chain(chunk, chunk.chain)
        if KeyKind.AMENDMENT not in chunk.kinds and self._index.add_if_all_new(
            chunk.keys, chunk.checksums
        ):
            self._segment.write(chunk.data)
        else:
            self._segment.write(b"".join(self._select_new_lines(chunk)))
        if self._log_keys:
            self._log_keys.update(chunk.line_keys)
        self.fingerprint.checksums += chunk.line_checksums
        self.fingerprint.keys += chunk.line_keys

    def _continue_chain(self, chunk: EncodedChunk, ends: ChainEnds) -> None:
        """Rehash the first records of `chunk` if earlier lines have the same timestamp."""
        log = self.fingerprint
        first_timestamp = ends.first_timestamp
        seed = ""
        if first_timestamp == log.last_timestamp:
            seed = log.chain
        elif self._match.is_sibling and not log.last_timestamp and _is_coarse(first_timestamp):
            seed = str(self._key_base)  # its first line is not a copy of the sibling's
        if seed:
            contents = ends.first_contents
            keys = compute_chained_keys(contents, [first_timestamp] * len(contents), seed)
            lines: list[bytes] = []
            remainder = io.BytesIO(chunk.data)
            index = -1
            for key in keys:
                index = chunk.kinds.index(KeyKind.CONTENT, index + 1)
                lines += islice(remainder, index + 1 - len(lines))
                lines[index] = _change_key(chunk, index, lines[index], key)
            chunk.data = b"".join([*lines, remainder.read()])
        log.last_timestamp = ends.last_timestamp
        log.chain = str(chunk.keys[chunk.kinds.rindex(KeyKind.CONTENT)] + SIGN_OFFSET)

    def _select_new_lines(self, chunk: EncodedChunk) -> Iterator[bytes]:
        """Yield and index each line, except one that equals the last stored record of its run."""
        lines = io.BytesIO(chunk.data).readlines()
        stored_checksums = self._index.get_checksums(chunk.keys)
        known_indices = [
            index
            for index, key in enumerate(chunk.keys)
            if key in stored_checksums and chunk.kinds[index] == KeyKind.CONTENT
        ]
        if known_indices and not self._log_keys:
            self._log_keys = {*self._match.fingerprint.keys, *self.fingerprint.keys, NO_KEY}
        coincidences = _find_coincidences(lines, known_indices)
        new_checksums: dict[int, int] = {}
        chunk_keys = set()
        for index, (line, key, kind) in enumerate(zip(lines, chunk.keys, chunk.kinds, strict=True)):
            if kind == KeyKind.AMENDMENT:
                yield line
                continue
            if kind == KeyKind.CONTENT:
                if key in chunk_keys or key in self._log_keys or index in coincidences:
                    key = _get_positional_key(chunk, index)  # a separate, identical attempt
                    line = _change_key(chunk, index, line, key)
                chunk_keys.add(key)
            if stored_checksums.get(key) != chunk.checksums[index]:
                stored_checksums[key] = new_checksums[key] = chunk.checksums[index]
                yield line
        self._index.update(new_checksums)


def _get_positional_key(chunk: EncodedChunk, index: int) -> int:
    line_index = chunk.line_indices[index]
    position = index - bisect_left(chunk.line_indices, line_index)
    line_key = chunk.key_base + line_index
    return derive_key(line_key, position) if position else line_key


def _change_key(chunk: EncodedChunk, index: int, line: bytes, key: int) -> bytes:
    """Give the record at `index` a new key, and return its `line` with the new run_id."""
    line = line.replace(_encode_run_id(chunk.keys[index]), _encode_run_id(key), 1)
    line_index = chunk.line_indices[index]
    if index == 0 or chunk.line_indices[index - 1] != line_index:
        chunk.line_keys[line_index] = key
    chunk.keys[index] = key
    chunk.checksums[index] = crc32(line[:-1])
    return line


def _encode_run_id(key: int) -> bytes:
    return f'"run_id":"{format_run_id(key)}"'.encode()


def _find_coincidences(lines: list[bytes], known_indices: list[int]) -> set[int]:
    """Return the `known_indices` whose records equal stored ones by chance.

    Concurrent agents occasionally log the same record in the same second. Overlapping exports
    share consecutive records, or the record at which one of them ends.
    """
    bounded_indices = [-1, *known_indices, len(lines)]
    are_isolated = all(after - before > 1 for before, after in pairwise(bounded_indices))
    if are_isolated and len(known_indices) <= 1 + len(lines) // _RECORDS_PER_COINCIDENCE:
        return {index for index in known_indices if _is_coarse(_decode_run(lines[index]).timestamp)}
    # Records without a task_id or query vary so little that they can coincide often.
    range_count = sum(after - before > 1 for before, after in pairwise([-2, *known_indices]))
    known_fraction = len(known_indices) / len(lines)
    if range_count < _MIN_SCATTERED_RANGES or known_fraction >= _MAX_SCATTERED_FRACTION:
        return set()
    runs = {index: _decode_run(lines[index]) for index in known_indices}
    return {
        index
        for index, run in runs.items()
        if _is_coarse(run.timestamp) and not run.task_id and not run.query
    }


def _is_coarse(timestamp: str | None) -> bool:
    return "." not in (timestamp or "")
