"""Find the files that changed since the last ingest, read them, and store their episodes."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, structs

from skillwinnow.core.errors import InputError
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.episodes.merging import merge_episodes
from skillwinnow.runs.keys import compute_digest, compute_id_key
from skillwinnow.runs.readers.registry import (
    HOST_FORMATS,
    NATIVE,
    detect_format,
    find_companion_files,
    read_source,
)
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.files import estimate_uncompressed_size
from skillwinnow.runs.sources.source import LogSource
from skillwinnow.runs.store.database import decode_episodes, encode_episodes, to_signed_key

# Increment when the hosts' readers extract more, so that unchanged transcripts are read again.
HOST_READER_REVISION = 3
_STATE_SEPARATOR = "|"


class ChangedFile(NamedTuple):
    path: str
    is_named: bool  # given directly, not by a directory or pattern
    state: str  # its size, mtime and ctime, then a digest of the settings
    previous_state: str | None  # None for a new file


class FileResult(Struct, gc=False):
    """The content of one file. Native run records are not included, and are read later."""

    format: str | None  # None if it is not a log
    episodes: bytes | None = None
    run_keys: list[int] = []
    included_keys: list[int] = []  # of episodes that are parts of other runs
    skipped: list[str] = []


def find_changed_files(
    log_files: dict[Path, bool],
    database: sqlite3.Connection,
    settings: LogSettings,
    is_host_log: bool,
) -> dict[ChangedFile, int]:
    """Return the files to read, with their estimated uncompressed sizes.

    A file's state is taken before it is read, so one that grows meanwhile is read again next time.
    """
    settings_key = compute_digest(structs.replace(settings, outcomes=None))
    if is_host_log:
        settings_key += f" {HOST_READER_REVISION}"
    previous_states = dict(database.execute("SELECT path, state FROM files"))
    changed_files = {}
    for path, is_named in log_files.items():
        file_state, size = _get_file_state(path)
        state = f"{file_state}{_STATE_SEPARATOR}{settings_key}"
        previous_state = previous_states.get(os.fsencode(path))
        if state != previous_state:
            file = ChangedFile(str(path), is_named, state, previous_state)
            changed_files[file] = estimate_uncompressed_size(path, size)
    return changed_files


def _get_file_state(path: Path) -> tuple[str, int]:
    """Return the sizes and times of `path` and the files read with it, and their total size."""
    state = ""
    total_size = 0
    for file in (path, *find_companion_files(path)):
        with suppress(FileNotFoundError):
            status = file.stat()
            state += f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns},"
            total_size += status.st_size
    return state, total_size


def read_files(
    batch: list[ChangedFile], settings: LogSettings, is_host_log: bool
) -> list[FileResult]:
    results = []
    for file in batch:
        try:
            results.append(_read_file(file, settings, is_host_log))
        except (InputError, OSError) as error:
            if not is_host_log:
                raise
            # The user cannot repair a host's file, and the host may delete it at any time.
            results.append(FileResult(None, skipped=[str(error)]))
    return results


def _read_file(file: ChangedFile, settings: LogSettings, is_host_log: bool) -> FileResult:
    source = LogSource(Path(file.path))
    log_format = detect_format(source, settings, file.is_named)
    if not log_format or (is_host_log and log_format not in HOST_FORMATS):
        return FileResult(None)
    if log_format == NATIVE:
        return FileResult(NATIVE)
    return build_file_result(source, log_format, read_source(source, log_format, settings))


def build_file_result(source: LogSource, log_format: str, episodes: list[Episode]) -> FileResult:
    run_ids = [episode.id for episode in episodes if episode.role == "run"]
    included_ids = [included_id for episode in episodes for included_id in episode.includes]
    return FileResult(
        format=log_format,
        episodes=encode_episodes(episodes),
        run_keys=[to_signed_key(compute_id_key(run_id)) for run_id in run_ids],
        included_keys=[to_signed_key(compute_id_key(run_id)) for run_id in included_ids],
        skipped=source.skipped,
    )


def save_results(
    database: sqlite3.Connection, results: Iterable[tuple[ChangedFile, FileResult]]
) -> None:
    """Store the state and episodes of each file that has a known format."""
    rows = []
    run_keys = []
    included_keys = []
    for file, result in results:
        if result.format:
            episodes = _merge_stored_episodes(database, file, result)
            rows.append((os.fsencode(file.path), file.state, episodes))
            run_keys += result.run_keys
            included_keys += result.included_keys
    database.executemany("REPLACE INTO files VALUES (?, ?, ?)", rows)
    database.executemany("INSERT OR IGNORE INTO runs VALUES (?, 0)", zip(sorted(run_keys)))
    database.executemany("REPLACE INTO runs VALUES (?, NULL)", zip(included_keys))


def _merge_stored_episodes(
    database: sqlite3.Connection, file: ChangedFile, result: FileResult
) -> bytes | None:
    """Return the file's episodes with its stored ones, since it may have been truncated."""
    if file.previous_state is None:
        return result.episodes
    query = "SELECT episodes FROM files WHERE path = ?"
    (stored_blob,) = database.execute(query, [os.fsencode(file.path)]).fetchone() or [None]
    file_state = file.state.partition(_STATE_SEPARATOR)[0]
    has_same_content = file.previous_state.partition(_STATE_SEPARATOR)[0] == file_state
    # An unchanged table is read again under a corrected mapping, which replaces the wrong one.
    is_remapped_table = result.format == "table" and has_same_content
    if not stored_blob or stored_blob == result.episodes or is_remapped_table:
        return result.episodes
    new_episodes = decode_episodes(result.episodes) if result.episodes else []
    return encode_episodes(merge_episodes(decode_episodes(stored_blob) + new_episodes))
