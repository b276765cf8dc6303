"""Create variants of a staged library, each without some skills, by reusing copies."""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from skillwinnow.changes import file_trees
from skillwinnow.library import Library, tool_list

TOOL_LIST_NAME = "tools.json"
# Maps each name to a subdirectory's index, or to a file's mode, size and mtime.
TreeIndex = dict[str, Any]
_CLEAN_MTIME_NS = 10**18  # set on a repaired directory; adding or removing an entry changes it


class Offer(Struct):
    """One entry of a runner's `skills`."""

    name: str
    weight: float
    absorbs: list[str]


@dataclass
class StagedLibrary:
    """A private copy of a library with decisions applied. `stage` creates it."""

    directory: Path  # holds the copy under `library`, and the variants beside it
    offers: list[Offer]
    _skill_directories: dict[str, list[str]]  # of each skill's versions, relative to the copy
    _tools: Any  # the tool list, or None
    _idle_copies: list[tuple[Path, set[str]]] = field(default_factory=list)  # with withheld paths

    @property
    def path(self) -> Path:
        return self._get_library_path(self.directory / "library")

    @property
    def library(self) -> Library:
        copy_root = self.directory / "library"
        return Library.open(
            self.path, *([] if self._tools is None else [copy_root / TOOL_LIST_NAME])
        )

    @contextmanager
    def variant(self, without: Collection[str] = ()) -> Iterator[Path]:
        """Yield the path of an exclusive copy that lacks the skills in `without`.

        Copies are reused: withheld skills are moved out, and files that a runner changed are
        repaired.
        """
        copy_root, previously_withheld = self._acquire_copy()
        withheld = {
            directory for name in without for directory in self._skill_directories.get(name, ())
        }
        for directory in sorted(withheld ^ previously_withheld):
            _move_skill_directory(copy_root, directory, withhold=directory in withheld)
        _repair_tree(str(copy_root), str(self.directory / "library"), self._index, "", withheld)
        if self._tools is not None:
            entries = tool_list.index_by_name(tool_list.get_entries(self._tools))
            offered = [entry for name, entry in entries.items() if name not in without]
            document = tool_list.replace_entries(self._tools, offered)
            (copy_root / TOOL_LIST_NAME).write_bytes(msgspec.json.encode(document))
        try:
            yield self._get_library_path(copy_root)
        finally:
            self._idle_copies.append((copy_root, withheld))

    def _acquire_copy(self) -> tuple[Path, set[str]]:
        """Return an idle or empty copy under a new name, and its withheld directories."""
        try:
            previous_root, withheld = self._idle_copies.pop()
        except IndexError:
            previous_root = Path(tempfile.mkdtemp(dir=self.directory)) / "new"
            withheld = set()
        copy_root = previous_root.with_name(os.urandom(6).hex())
        if file_trees.is_real_directory(previous_root):
            previous_root.rename(copy_root).chmod(0o755)  # a runner may have changed the mode
        else:
            copy_root.mkdir(parents=True)
        return copy_root, withheld

    @cached_property
    def _index(self) -> TreeIndex:
        return {
            name: value
            for name, value in _index_tree(str(self.directory / "library")).items()
            if name != TOOL_LIST_NAME
        }

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle_copies": []}

    def _get_library_path(self, copy_root: Path) -> Path:
        is_tool_list = self._tools is not None and not self._skill_directories
        return copy_root / TOOL_LIST_NAME if is_tool_list else copy_root


def _move_skill_directory(copy_root: Path, directory: str, *, withhold: bool) -> None:
    """Move `directory` out of the copy, or back into it."""
    offered_path = copy_root / directory
    withheld_path = copy_root.with_name("withheld-" + directory.replace(os.sep, "%"))
    if os.path.realpath(offered_path) != str(offered_path):
        return  # a runner replaced part of the path with a symlink
    with suppress(OSError):  # `_repair_tree` recopies what a runner moved
        if withhold:
            offered_path.rename(withheld_path)
        else:
            withheld_path.rename(offered_path)


def _index_tree(directory: str) -> TreeIndex:
    with os.scandir(directory) as entries:
        return {
            entry.name: _index_tree(entry.path) if entry.is_dir() else _get_signature(entry.stat())
            for entry in entries
        }


def _get_signature(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_mode, status.st_size, status.st_mtime_ns


def _is_accessible_directory(mode: int) -> bool:
    return stat.S_ISDIR(mode) and mode & stat.S_IRWXU == stat.S_IRWXU


def _repair_tree(
    copy_root: str,
    source_root: str,
    index: TreeIndex,
    prefix: str,
    withheld: set[str],
    is_modified: bool = True,
) -> None:
    """Make `copy_root` match `index`. Only a modified directory can have extra entries."""
    for name in {*os.listdir(copy_root)} - index.keys() if is_modified else ():  # noqa: PTH208
        file_trees.remove_tree(Path(copy_root, name))
    for name, expected in index.items():
        path = f"{copy_root}/{name}"
        is_directory = isinstance(expected, dict)
        try:
            actual = _get_signature(os.lstat(path))
        except FileNotFoundError:
            actual = (0, 0, 0)
        is_intact = _is_accessible_directory(actual[0]) if is_directory else actual == expected
        if prefix + name in withheld:
            file_trees.remove_tree(Path(path))
            continue
        if not is_intact:
            file_trees.remove_tree(Path(path))
            is_modified = True
            if is_directory:
                Path(path).mkdir()
            else:
                shutil.copy2(f"{source_root}/{name}", path)
        if is_directory:
            is_child_modified = not is_intact or actual[2] != _CLEAN_MTIME_NS
            _repair_tree(
                path,
                f"{source_root}/{name}",
                expected,
                prefix + name + os.sep,
                withheld,
                is_child_modified,
            )
    if is_modified:
        os.utime(copy_root, ns=(_CLEAN_MTIME_NS, _CLEAN_MTIME_NS))
