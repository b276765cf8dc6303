"""Split a log of run records into chunks of whole lines, which workers process independently."""

from array import array
from collections.abc import Iterator
from itertools import batched, chain
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct

from skillwinnow.runs.sources import files
from skillwinnow.runs.sources.layout import Layout
from skillwinnow.runs.sources.source import LogSource

CHUNK_LINES = 5000  # also the window in which overlapping exports are told from coincidences
_MAX_CHUNK_BYTES = 16 << 20
_BLOCK_BYTES = 1 << 17
_EDGE_BYTES = 1024


class FileRange(Struct, frozen=True):
    """Bytes of an uncompressed file. A worker reads them faster than it could receive them."""

    path: str
    offset: int
    size: int
    edge_checksum: int  # of the first and last bytes, to detect that the file was replaced

    def read(self) -> bytes | None:
        """Return the bytes, or None if the file has been truncated, rotated or rewritten."""
        try:
            with Path(self.path).open("rb") as file:
                file.seek(self.offset)
                data = file.read(self.size)
        except FileNotFoundError:
            return None
        is_unchanged = len(data) == self.size and _compute_edge_checksum(data) == self.edge_checksum
        return data if is_unchanged else None


class LogChunk(Struct, frozen=True):
    """JSON Lines, with the number of each line in its source."""

    content: bytes | FileRange
    line_numbers: range | list[int]

    def read(self) -> bytes | None:
        return self.content if isinstance(self.content, bytes) else self.content.read()


def split_log(source: LogSource) -> Iterator[LogChunk]:
    """Yield chunks of about `CHUNK_LINES` lines. Other layouts are converted to JSON Lines."""
    if source.layout is Layout.LINES:
        yield from _split_lines(source.path)
        return
    encoder = msgspec.json.Encoder()
    for batch in batched(source.iterate_records(), CHUNK_LINES, strict=False):
        content = encoder.encode_lines([record for _, record in batch])
        yield LogChunk(content, [number for number, _ in batch])


def strip_lines(data: bytes) -> list[bytes]:
    """Return each line of `data` that is not blank, without surrounding whitespace."""
    return list(filter(None, map(bytes.strip, data.split(b"\n"))))


def compute_checksums(lines: list[bytes]) -> array[int]:
    return array("I", list(map(crc32, lines)))


def compute_chunk_checksums(chunk: LogChunk) -> array[int]:
    return compute_checksums(strip_lines(chunk.read() or b""))


def compute_line_checksums(source: LogSource) -> array[int]:
    return array("I", chain.from_iterable(map(compute_chunk_checksums, split_log(source))))


def compute_first_checksum(chunk: LogChunk) -> int | None:
    """Return the checksum of the first line that is not blank, if there is one."""
    first_line = (chunk.read() or b"").lstrip().partition(b"\n")[0]
    return crc32(first_line.rstrip()) if first_line else None


def _split_lines(path: Path) -> Iterator[LogChunk]:
    offset = _find_content_offset(path)
    first_number = 1
    for index, (blocks, line_count) in enumerate(_group_blocks(path)):
        size = sum(map(len, blocks))
        content: bytes | FileRange
        if offset is None or index == 0:
            content = b"".join(blocks)
        else:
            edges = blocks[0][:_EDGE_BYTES] + b"".join(blocks[-2:])[-_EDGE_BYTES:]
            content = FileRange(str(path), offset, size, crc32(edges))
        yield LogChunk(content, range(first_number, first_number + line_count))
        first_number += line_count
        if offset is not None:
            offset += size


def _group_blocks(path: Path) -> Iterator[tuple[list[bytes], int]]:
    """Yield the blocks of each chunk and their number of lines."""
    blocks = []
    line_count = size = 0
    for block in files.read_blocks(path, _BLOCK_BYTES):
        blocks.append(block)
        line_count += block.count(b"\n")
        size += len(block)
        if not block.endswith(b"\n"):  # the rest of this line may be being written
            line_count += 1
            break
        if line_count >= CHUNK_LINES or size >= _MAX_CHUNK_BYTES:
            yield blocks, line_count
            blocks = []
            line_count = size = 0
    if blocks:
        yield blocks, line_count


def _find_content_offset(path: Path) -> int | None:
    """Return the file offset of the first line, or None if the file is compressed."""
    if files.detect_compression(path) is not files.Compression.NONE:
        return None
    with path.open("rb") as file:
        return len(files.UTF8_BOM) if file.read(len(files.UTF8_BOM)) == files.UTF8_BOM else 0


def _compute_edge_checksum(data: bytes) -> int:
    return crc32(data[:_EDGE_BYTES] + data[-_EDGE_BYTES:])
