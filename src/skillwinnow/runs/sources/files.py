"""Find log files and read their decompressed content."""

import atexit
import bz2
import glob
import gzip
import io
import logging
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from skillwinnow.core.errors import InputError


class Compression(StrEnum):
    """A compression format. DuckDB's `compression` option accepts the first three values."""

    NONE = "uncompressed"
    GZIP = "gzip"
    ZSTD = "zstd"
    BZIP2 = "bzip2"
    XZ = "xz"


MAX_LINE_BYTES = 256 << 20
BLOCK_BYTES = 1 << 16
UTF8_BOM = b"\xef\xbb\xbf"
_TYPICAL_COMPRESSION_RATIO = 10
_COMPRESSED_SUFFIXES = (".gz", ".zst", ".bz2", ".xz")
_LOG_NAME = re.compile(
    r"\.(jsonl?|ndjson|log|[ct]sv|parquet|pb|binpb)([-._]\d[-\d_T:.]*|\.old)?(\.(gz|zst|bz2|xz))?$"
    r"|^opencode[-\w]*\.db$",
    re.IGNORECASE,
)
_SIDECAR_NAME = re.compile(r"^\._|\.meta\.json$")
_TRAJECTORY_NAME = "trajectory.json"
_IGNORED_DIRECTORIES = {".git", "node_modules", "__MACOSX", "tool-results"}
_COMPRESSION_BY_MAGIC = {
    b"\x1f\x8b": Compression.GZIP,
    b"\x28\xb5\x2f\xfd": Compression.ZSTD,
    b"BZh": Compression.BZIP2,
    b"\xfd7zXZ": Compression.XZ,
}
_MAX_MAGIC_BYTES = max(map(len, _COMPRESSION_BY_MAGIC))
_ERRORS_BY_MAGIC = {
    (b"\xff\xfe", b"\xfe\xff"): "unsupported encoding UTF-16; save it as UTF-8",
    (b"PK\x03\x04",): "unsupported zip archive or spreadsheet; extract it, or save it as CSV",
}


def find_log_files(sources: Iterable[Path | str]) -> dict[Path, bool]:
    """Map each log file to whether it was named directly, not by a directory or pattern."""
    log_files: dict[Path, bool] = {}
    for source in sources:
        matches, is_named = _expand_source(source)
        for match in matches:
            if match.is_dir():
                for path in _walk_log_files(match.resolve()):
                    log_files.setdefault(path, False)
            else:
                path = match.resolve() if match.is_file() else _spool_pipe(match)
                log_files[path] = is_named or log_files.get(path, False)
    return {
        path: is_named
        for path, is_named in log_files.items()
        if not _is_compressed_duplicate(path, log_files)
    }


def _expand_source(source: Path | str) -> tuple[list[Path], bool]:
    """Return the paths that `source` matches, and whether it is a literal path."""
    pattern = os.fspath(source)
    if not os.path.lexists(pattern):
        pattern = os.path.expanduser(pattern)  # noqa: PTH111 (Path would normalize the pattern)
    if os.path.lexists(pattern):
        return [Path(pattern)], True
    matches = glob.glob(pattern, recursive=True)  # noqa: PTH207
    if not matches:
        raise InputError("no such file or directory", source)
    return [Path(match) for match in sorted(matches)], False


def _is_compressed_duplicate(path: Path, log_files: dict[Path, bool]) -> bool:
    """Return whether `path` is the compressed form of a log that has not been deleted yet.

    Content decides, because after a rotation the uncompressed name belongs to a new log.
    """
    if not path.name.endswith(_COMPRESSED_SUFFIXES):
        return False
    uncompressed_path = path.with_suffix("")
    if uncompressed_path not in log_files:
        return False
    try:
        return read_first_block(uncompressed_path).startswith(read_first_block(path))
    except InputError:
        return True


def _walk_log_files(root: Path) -> Iterator[Path]:
    """Yield the log files below `root`, depth first by name, and follow symbolic links."""
    visited = set()
    stack = [root]
    while stack:
        directory = stack.pop()
        if directory in visited:
            continue
        visited.add(directory)
        subdirectories = []
        for name, entry in sorted(_list_directory(directory).items()):
            path = Path(os.path.realpath(entry)) if entry.is_symlink() else directory / name
            with suppress(OSError):  # a broken symbolic link
                if entry.is_dir():
                    subdirectories.append(path)
                elif _LOG_NAME.search(name) and not _SIDECAR_NAME.search(name) and entry.is_file():
                    yield path
        stack += reversed(subdirectories)


def _list_directory(directory: Path) -> dict[str, os.DirEntry[str]]:
    try:
        entries = {entry.name: entry for entry in os.scandir(directory)}
    except OSError as error:
        logging.getLogger(__name__).warning("skipped %s: %s", directory, error.strerror)
        return {}
    if directory.name == "agent" and _TRAJECTORY_NAME in entries:
        # The other files of a Harbor trial include the agent's transcript of the same run.
        return {_TRAJECTORY_NAME: entries[_TRAJECTORY_NAME]}
    return {name: entry for name, entry in entries.items() if name not in _IGNORED_DIRECTORIES}


def _spool_pipe(pipe: Path) -> Path:
    """Copy `pipe` to a temporary file, because a log is read more than once."""
    with pipe.open("rb") as stream, tempfile.NamedTemporaryFile(delete=False) as copy:
        atexit.register(os.unlink, copy.name)
        shutil.copyfileobj(stream, copy)
    return Path(copy.name)


def estimate_uncompressed_size(path: Path, size: int) -> int:
    """Return `size`, scaled by a typical ratio if `path` has the suffix of a compressed file."""
    return size * _TYPICAL_COMPRESSION_RATIO if path.name.endswith(_COMPRESSED_SUFFIXES) else size


def detect_compression(path: Path) -> Compression:
    with path.open("rb") as file:
        return _match_compression(file.read(_MAX_MAGIC_BYTES))


def _match_compression(header: bytes) -> Compression:
    for magic, compression in _COMPRESSION_BY_MAGIC.items():
        if header.startswith(magic):
            return compression
    return Compression.NONE


def _open_decompressor(file: BinaryIO, compression: Compression) -> io.BufferedIOBase:
    file.seek(0)
    match compression:
        case Compression.ZSTD:
            return zstd.ZstdFile(file)
        case Compression.GZIP:
            return gzip.GzipFile(fileobj=file)
        case Compression.BZIP2:
            return bz2.BZ2File(file)
        case _:
            return lzma.LZMAFile(file)


def read_first_block(path: Path) -> bytes:
    return next(read_blocks(path), b"")


def read_blocks(path: Path, min_bytes: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Yield decompressed blocks of whole lines. Only the last is shorter than `min_bytes`."""
    with path.open("rb") as file:
        stream: io.BufferedIOBase = file
        try:
            block = file.read(min_bytes + len(UTF8_BOM))
            if (compression := _match_compression(block)) is not Compression.NONE:
                stream = _open_decompressor(file, compression)
                block = stream.read(min_bytes + len(UTF8_BOM))
            for magic, message in _ERRORS_BY_MAGIC.items():
                if block.startswith(magic):
                    raise InputError(message, path)
            block = block.removeprefix(UTF8_BOM)
            while block:
                line_tail = stream.readline(MAX_LINE_BYTES)
                if len(line_tail) == MAX_LINE_BYTES:
                    raise InputError(f"a line exceeds the limit of {MAX_LINE_BYTES >> 20} MB", path)
                yield block + line_tail
                block = stream.read(min_bytes)
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            if stream is file:
                raise
            raise InputError(f"corrupt or truncated compressed file: {error}", path) from None
