"""Locate the state under SKILLWINNOW_HOME, and track libraries that move."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from platformdirs import user_data_path

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.core.identity import FileIdentity, find_moved_ancestor

_RECORD_NAME = "library.json"


class LibraryMove(Struct, frozen=True):
    """A detected move of a library, alone or inside a directory such as its project."""

    library: str  # the library's path before the move
    source: str  # the outermost directory that moved
    target: str

    def translate_path(self, path: str) -> str:
        """Return where `path` is after this move."""
        if not Path(path).is_relative_to(self.source):
            return path
        return str(Path(self.target, Path(path).relative_to(self.source)))


class _LibraryRecord(Struct, frozen=True):
    path: str
    original_path: str
    identity: FileIdentity


def locate_data_directory() -> Path:
    """Return SKILLWINNOW_HOME, which need not exist."""
    directory = Path(os.environ.get("SKILLWINNOW_HOME") or user_data_path("skillwinnow"))
    return directory.expanduser().absolute()


def get_data_directory(*parts: str) -> Path:
    """Return a directory under SKILLWINNOW_HOME, creating it with mode 0700 if needed."""
    directory = locate_data_directory()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    for part in parts:
        directory /= part
        directory.mkdir(mode=0o700, exist_ok=True)
    return directory


def get_library_state_directory(library: Path, *parts: str) -> Path:
    """Return a directory for the state of `library`, which follows the library when it moves."""
    library = library.resolve()
    detect_move(library)
    directory = get_data_directory("libraries", _get_state_directory(library).name, *parts)
    with suppress(OSError):  # stored state stays readable on a full or read-only disk
        _update_record(library)
    return directory


def get_original_path(library: Path) -> Path:
    """Return the resolved path that `library` had before its first move."""
    library = library.resolve()
    detect_move(library)
    record = _read_record(_get_state_directory(library))
    return Path(record.original_path) if record else library


def get_current_path(library: Path) -> Path:
    """Return `library`, or its new path if it is missing and a move of it was detected."""
    if library.exists():
        return library
    path = str(library.resolve())
    for move in read_moves():
        if move.library == path:
            path = move.translate_path(path)
    return Path(path) if Path(path).exists() else library


def read_moves() -> list[LibraryMove]:
    """Return all detected moves, oldest first."""
    path = get_data_directory() / "moves.json"
    if not path.exists():
        return []
    try:
        return msgspec.convert(json.loads(path.read_bytes()), list[LibraryMove])
    except ValueError as error:
        raise InputError(f"damaged record: {error}", path) from None


def detect_move(library: Path) -> None:
    """Transfer a moved library's state to its resolved path `library`, if that path has none."""
    directory = _get_state_directory(library)
    if directory.exists() or not library.exists() or not _find_moved_record(library):
        return
    from filelock import FileLock

    with FileLock(get_data_directory() / "moves.lock"):
        if directory.exists() or not (record := _find_moved_record(library)):
            return  # another process transferred the state first
        source, target = find_moved_ancestor(
            Path(record.path), record.identity, library, FileIdentity.read(library)
        )
        # The move is logged first: after a kill, the next call repeats both steps.
        move = LibraryMove(record.path, str(source), str(target))
        _write_json(get_data_directory() / "moves.json", [*read_moves(), move])
        _get_state_directory(Path(record.path)).rename(directory)
        _update_record(library)


def _find_moved_record(library: Path) -> _LibraryRecord | None:
    identity = FileIdentity.read(library)
    for directory in sorted(get_data_directory("libraries").iterdir()):
        record = _read_record(directory)
        if not record or not record.identity.matches(identity):
            continue
        old_path = Path(record.path)
        if directory != _get_state_directory(old_path):
            continue
        # While the old path exists, `library` is a copy unless it took the inode away from there.
        inode = identity.inodes[0]
        if not old_path.exists() or record.identity.inodes[0] == inode != old_path.stat().st_ino:
            return record
    return None


def _get_state_directory(library: Path) -> Path:
    return get_data_directory("libraries") / hashlib.sha256(os.fsencode(library)).hexdigest()[:16]


def _read_record(directory: Path) -> _LibraryRecord | None:
    try:
        return msgspec.convert(json.loads((directory / _RECORD_NAME).read_bytes()), _LibraryRecord)
    except OSError, ValueError:
        return None


def _update_record(library: Path) -> None:
    directory = _get_state_directory(library)
    previous = _read_record(directory)
    original_path = previous.original_path if previous else str(library)
    record = _LibraryRecord(str(library), original_path, FileIdentity.read(library))
    if record != previous:
        _write_json(directory / _RECORD_NAME, record)


def _write_json(path: Path, value: object) -> None:
    # Unlike msgspec, the standard encoder accepts file names that are not UTF-8.
    write_atomically(path, json.dumps(msgspec.to_builtins(value)).encode())
