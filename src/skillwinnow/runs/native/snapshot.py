"""An immutable, compressed copy of logs, with random access to their lines.

DuckDB reduces a large log to numeric columns. Whole records are parsed on demand from this copy,
so a run table does not depend on files that may later be rotated, edited or deleted. The copy is a
memory-mapped anonymous file: only the blocks that are read occupy memory.
"""

import mmap
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from compression import zstd
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillwinnow.runs.parsing.json_values import decode_json
from skillwinnow.runs.parsing.records import parse_run
from skillwinnow.runs.record import Run
from skillwinnow.runs.sources import files
from skillwinnow.runs.sources.source import enumerate_lines

BLOCK_BYTES = 1 << 18
_COMPRESSION_LEVEL = -5


class SnapshotLine(NamedTuple):
    file_index: int
    number: int
    content: bytes


class _Block(NamedTuple):
    file_index: int
    first_number: int  # of its first line in the file
    line_count: int  # an upper bound of the non-blank lines, until `align` makes it exact
    start: int  # of its Zstandard frame in the snapshot's data
    end: int


@dataclass(frozen=True)
class LogSnapshot:
    """The lines of some files. A line index counts the non-blank lines of all of them."""

    data: bytes | mmap.mmap
    blocks: list[_Block]

    def __reduce__(self) -> tuple[Any, ...]:
        return LogSnapshot, (bytes(self.data), self.blocks)

    def align(self, line_counts: Sequence[int]) -> LogSnapshot | None:
        """Return a snapshot with `line_counts` non-blank lines in each file, or None if too short.

        Lines that were appended to a file after it was counted are excluded.
        """
        totals = [0] * len(line_counts)
        for block in self.blocks:
            totals[block.file_index] += block.line_count
        remaining = list(line_counts)
        blocks = []
        for block in self.blocks:
            count = block.line_count
            if totals[block.file_index] != line_counts[block.file_index]:
                count = min(len(self._read_block(block)), remaining[block.file_index])
            remaining[block.file_index] -= count
            blocks.append(block._replace(line_count=count))
        return None if any(remaining) else replace(self, blocks=blocks)

    def read_lines(self, line_indices: Sequence[int]) -> Iterator[SnapshotLine]:
        """Yield the lines at `line_indices`. Ascending indices decompress each block once."""
        offsets = [0, *accumulate(block.line_count for block in self.blocks)]
        start = end = 0
        for line_index in line_indices:
            if not start <= line_index < end:
                block_index = bisect_right(offsets, line_index) - 1
                start, end = offsets[block_index : block_index + 2]
                block = self.blocks[block_index]
                lines = self._read_block(block)
            yield SnapshotLine(block.file_index, *lines[line_index - start])

    def load_records(
        self, line_indices: Sequence[int] | NDArray[np.int64], rows: NDArray[np.integer]
    ) -> Iterator[Run]:
        """Parse the runs at `rows` of a table whose rows are the lines at `line_indices`."""
        distinct_rows = np.unique(rows).tolist()
        lines = self.read_lines([int(line_indices[row]) for row in distinct_rows])
        records = {
            row: parse_run(decode_json(line.content))
            for row, line in zip(distinct_rows, lines, strict=True)
        }
        return (records[row] for row in np.asarray(rows).tolist())

    def _read_block(self, block: _Block) -> list[tuple[int, bytes]]:
        content = zstd.decompress(self.data[block.start : block.end])
        return list(enumerate_lines([content], block.first_number))


def take_snapshot(paths: list[Path]) -> LogSnapshot:
    """Copy the decompressed content of `paths`. Call `align` before reading lines."""
    compressor = zstd.ZstdCompressor(_COMPRESSION_LEVEL)
    blocks = []
    with tempfile.TemporaryFile(prefix="skillwinnow-") as file:
        for file_index, path in enumerate(paths):
            first_number = 1
            for content in files.read_blocks(path, BLOCK_BYTES):
                is_newline = np.frombuffer(content, np.uint8) == ord("\n")
                line_count = int(np.count_nonzero(is_newline)) + (not content.endswith(b"\n"))
                start = file.tell()
                file.write(compressor.compress(content, compressor.FLUSH_FRAME))
                blocks.append(_Block(file_index, first_number, line_count, start, file.tell()))
                first_number += line_count
        file.flush()
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if blocks else b""
    return LogSnapshot(data, blocks)
