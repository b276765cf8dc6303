"""File system identity, which a move preserves and a copy does not."""

import heapq
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

MAX_SAMPLED_ENTRIES = 32


class FileIdentity(Struct, frozen=True):
    """Identifies a file or directory independently of its path.

    File systems reuse the inode number of a deleted file at once, so a match also requires equal
    modification times.
    """

    device: int
    inodes: list[int]  # of the path, then of each of its parents
    modification_times: dict[str, int]  # nanoseconds, by entry name; "." is the path itself

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the identity of the existing, resolved `path`."""
        status = path.stat()
        times = {".": status.st_mtime_ns}
        with suppress(OSError), os.scandir(path) as entries:  # `path` may be a regular file
            for entry in heapq.nsmallest(MAX_SAMPLED_ENTRIES, entries, key=lambda e: e.name):
                times[entry.name] = entry.stat(follow_symlinks=False).st_mtime_ns
        inodes = [status.st_ino, *(parent.stat().st_ino for parent in path.parents)]
        return cls(status.st_dev, inodes, times)

    def matches(self, other: FileIdentity) -> bool:
        """Return whether `other` can be this file after a move.

        A move between file systems changes the inode, and preserves only modification times.
        """
        match_count = len(self.modification_times.items() & other.modification_times.items())
        if self.inodes[0] == other.inodes[0]:
            return match_count > 0
        return self.device != other.device and match_count > len(self.modification_times) / 2


def find_moved_ancestor(
    source: Path, source_identity: FileIdentity, target: Path, target_identity: FileIdentity
) -> tuple[Path, Path]:
    """Return the old and new path of the outermost directory that moved with `source`."""
    parent_inodes = zip(source_identity.inodes[1:], target_identity.inodes[1:], strict=False)
    for old_inode, new_inode in parent_inodes:
        parent_moved = old_inode == new_inode or not source.parent.exists()
        if source.name != target.name or not parent_moved:
            break
        source, target = source.parent, target.parent
    return source, target
