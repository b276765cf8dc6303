"""Append-only JSON Lines files that tolerate concurrent writers and a truncated last line."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from io import FileIO
from pathlib import Path
from typing import Self


class JsonlAppender:
    """Appends each line with one unbuffered `O_APPEND` write, which the OS never interleaves.

    Args:
        path: The file, which is created if it does not exist.
        mode: The permission bits of a new file, before the umask.
    """

    def __init__(self, path: Path, mode: int = 0o600):
        self._file = FileIO(path, "a+", opener=lambda name, flags: os.open(name, flags, mode))
        self._is_terminated = False  # whether the file is known to end with a newline

    def append_line(self, line: bytes) -> None:
        """Append `line` and a newline, after terminating a line that a killed writer truncated.

        Raises:
            OSError: If the write fails or is incomplete.
        """
        data = line + b"\n"
        if not self._is_terminated and self._has_truncated_line():
            data = b"\n" + data
        self._is_terminated = self._file.write(data) == len(data)
        if not self._is_terminated:
            raise OSError(errno.ENOSPC, "the disk is full", str(self._file.name))

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _has_truncated_line(self) -> bool:
        size = os.fstat(self.fileno()).st_size
        return size > 0 and os.pread(self.fileno(), 1, size - 1) != b"\n"


def decode_valid_lines[Entry](
    lines: Iterable[bytes], decode: Callable[[bytes], Entry]
) -> Iterator[Entry]:
    """Yield `decode(line)` for each line, and skip the truncated ones, which raise ValueError."""
    for line in lines:
        try:
            entry = decode(line)
        except ValueError:
            continue
        yield entry
