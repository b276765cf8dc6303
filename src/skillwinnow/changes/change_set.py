"""File changes that are staged in memory until all of them are validated."""

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillwinnow.changes import file_trees
from skillwinnow.changes.documents import rewrite_document
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.library.hosts.settings import parse_settings
from skillwinnow.library.paths import resolve_path

_BOM = "\ufeff"


@dataclass(frozen=True)
class Symlink:
    target: Path


# File content, a symlink, a path to copy, or None for a removal.
Entry = bytes | Symlink | Path | None


class ChangeSet:
    def __init__(self) -> None:
        self.entries: dict[Path, Entry] = {}
        self.documents: dict[Path, Any] = {}
        self._original_bytes: dict[Path, bytes | None] = {}

    def read_text(self, path: Path) -> str | None:
        """Return the staged text of `path` without BOM or CRLF, or None if it does not exist."""
        text = self._read_raw_text(path)
        if text and _uses_crlf(text):
            text = text.replace("\r\n", "\n")
        return text and text.removeprefix(_BOM)

    def write_text(self, path: Path, text: str) -> None:
        """Stage `text`, preserving the file's BOM and line endings."""
        previous = self._read_raw_text(path) or ""
        if _uses_crlf(previous):
            text = text.replace("\r\n", "\n").replace("\n", "\r\n")
        if previous.startswith(_BOM):
            text = _BOM + text
        if text != previous or not previous:
            self.entries[path] = text.encode()

    def load_document(self, path: Path) -> Any:
        """Return the mutable data of a JSON or TOML file, resolving symlinks."""
        path = resolve_path(path)
        if path not in self.documents:
            self.documents[path] = parse_settings(self.read_text(path) or "", path)
        return self.documents[path]

    def group_entries(self, roots: Collection[Path] = ()) -> dict[Path, dict[Path, Entry]]:
        """Group the entries by the outermost path that changes.

        Args:
            roots: Directories inside these are removed if the changes empty them.

        Returns:
            The groups, with additions first and removals last, so that a running agent never lacks
            both a merged skill and its survivor.
        """
        self._serialize_documents()
        entries = self.entries | dict.fromkeys(self._find_emptied_directories(roots))
        removed = {path for path, entry in entries.items() if entry is None}
        groups: dict[Path, dict[Path, Entry]] = {}
        for path, entry in entries.items():
            if not removed.isdisjoint(path.parents):
                if entry is None:
                    continue
                raise InputError("cannot be written inside a directory that is archived", path)
            top_path = path
            while not os.path.lexists(top_path.parent):
                top_path = top_path.parent
            if not file_trees.is_real_directory(top_path.parent):
                raise InputError("is in the way: it must be a directory", top_path.parent)
            groups.setdefault(top_path, {})[path] = entry
        order = sorted(
            groups, key=lambda top_path: (top_path in removed, os.path.lexists(top_path), top_path)
        )
        return {top_path: groups[top_path] for top_path in order}

    def _serialize_documents(self) -> None:
        for path, data in self.documents.items():
            text = self.read_text(path) or ""
            if data != parse_settings(text, path):
                self.write_text(path, rewrite_document(text, data, path))

    def _find_emptied_directories(self, roots: Collection[Path]) -> list[Path]:
        removed = {path for path, entry in self.entries.items() if entry is None}
        occupied = {parent for path in self.entries.keys() - removed for parent in path.parents}
        candidates = {parent for path in removed for parent in path.parents} - occupied
        emptied = []
        for directory in sorted(candidates, reverse=True):  # children before parents
            is_inside = any(root in directory.parents for root in roots) and directory not in roots
            if is_inside and all(child in removed for child in directory.iterdir()):
                removed.add(directory)
                emptied.append(directory)
        return emptied

    def check_unchanged(self) -> None:
        """Raise RefusedError if a staged file changed on disk after it was read."""
        for path, data in self._original_bytes.items():
            if path in self.entries and _read_bytes(path) != data:
                raise RefusedError(f"{path} changed a moment ago; nothing was done, so try again")

    def _read_raw_text(self, path: Path) -> str | None:
        data = self.entries.get(path, ...)
        if isinstance(data, Path) and data.is_file():  # a rollback restores it
            data = data.read_bytes()
        elif data is ... or isinstance(data, Path | Symlink):
            if path not in self._original_bytes:
                self._original_bytes[path] = _read_bytes(path)
            data = self._original_bytes[path]
        try:
            return None if data is None else data.decode()
        except UnicodeError:
            raise InputError("is not UTF-8 text, so it cannot be changed", path) from None


def write_entries(top_path: Path, entries: dict[Path, Entry], target: Path) -> None:
    """Write the `entries` staged under `top_path` to the same relative paths under `target`."""
    for path, entry in entries.items():
        output_path = target / path.relative_to(top_path)
        output_path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(entry, Path):
            file_trees.copy_tree(entry, output_path)
        elif isinstance(entry, Symlink):
            output_path.symlink_to(entry.target)
        elif entry is not None:
            output_path.write_bytes(entry)
            if path.is_file():
                file_trees.copy_owner(path, output_path)
                output_path.chmod(stat.S_IMODE(path.stat().st_mode))


def _read_bytes(path: Path) -> bytes | None:
    if path.exists() and not path.is_file():
        raise InputError("is not a file", path)
    return path.read_bytes() if path.exists() else None


def _uses_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")
