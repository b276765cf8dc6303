"""Ingest logs into the store, without duplicates."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from msgspec import Struct

from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.core.progress import show_progress
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.parallel import MapFunction, open_process_map, split_into_batches
from skillwinnow.runs.readers.column_check import check_column_mappings
from skillwinnow.runs.readers.outcomes import read_outcomes
from skillwinnow.runs.readers.registry import (
    NATIVE,
    report_unrecognized_files,
)
from skillwinnow.runs.settings import LogSettings, resolve_log_settings
from skillwinnow.runs.sources import files
from skillwinnow.runs.sources.skipping import warn_skipped
from skillwinnow.runs.sources.source import LogSource, open_source
from skillwinnow.runs.store import database as store
from skillwinnow.runs.store.changed_files import (
    ChangedFile,
    FileResult,
    build_file_result,
    find_changed_files,
    read_files,
    save_results,
)

if TYPE_CHECKING:
    from skillwinnow.library import Library


_MIN_BYTES_PER_WORKER = 2 << 20


class IngestResult(Struct):
    """The result of `ingest`.

    Attributes:
        added: The number of runs that were not in the store before.
        runs: The number of runs in the store.
        files: The number of files that were new or had changed.
        unchanged: The number of files that were not read again.
        skipped: One "file:line: cause" message for each record that could not be read.
        store: The store's directory.
    """

    added: int
    runs: int
    files: int
    unchanged: int
    skipped: list[str]
    store: str


def find_host_log_directories(library: Library) -> list[Path]:
    """Return the transcript directories if `library` was discovered from the hosts."""
    from skillwinnow.library import hosts

    is_discovered = library.path.resolve() == (get_data_directory() / "hosts").resolve()
    return hosts.find_log_directories() if is_discovered else []


def ingest_host_transcripts(library: Library) -> None:
    """Ingest the hosts' transcripts.

    Args:
        library: The library whose store is updated. Unless it was discovered from the hosts,
            nothing is done.
    """
    if find_host_log_directories(library):
        ingest(library)


def ingest(
    library: Library, *sources: Path | str, map: MapFunction | None = None, **options: Any
) -> IngestResult:
    """Add the new runs of logs to the library's store, in one transaction.

    Args:
        library: The library whose store is updated.
        *sources: Files, directories and glob patterns; by default, the hosts' transcripts.
        map: As in `read_runs`.
        **options: As in `read_runs`. The score options become the store's defaults.

    Returns:
        The counts of runs and files, and the skipped lines.

    Raises:
        InputError: If a source is missing or invalid. The store is then unchanged.
    """
    is_host_log = not sources and not options.get("outcomes")
    if is_host_log:
        sources = _find_default_sources(library)
    log_files = files.find_log_files(sources)
    with store.open_transaction(library.path, writing=True) as database:
        settings = resolve_log_settings(library, options, store.read_saved_settings(database))
        check_column_mappings(options.get("columns") or {}, log_files, settings)
        initial_run_count = _count_runs(database)
        changed_files = find_changed_files(log_files, database, settings, is_host_log)
        with store.create_segment(library.path, database) as segment:
            read_batch = partial(read_files, settings=settings, is_host_log=is_host_log)
            skipped, unrecognized = _ingest_files(
                database, segment, changed_files, settings, read_batch, map
            )
        if not is_host_log:
            report_unrecognized_files(sources, unrecognized, len(log_files))
        if settings.outcomes:
            skipped += _ingest_outcomes(database, open_source(settings.outcomes), settings)
        _save_score_settings(database, settings)
        run_count = _count_runs(database) if changed_files else initial_run_count
    warn_skipped(skipped)
    return IngestResult(
        added=run_count - initial_run_count,
        runs=run_count,
        files=len(changed_files) - len(unrecognized),
        unchanged=len(log_files) - len(changed_files),
        skipped=skipped,
        store=str(store.get_store_directory(library.path)),
    )


def read_pending_transcripts(library: Library) -> tuple[list[Episode], list[str]]:
    """Return the episodes that `ingest_host_transcripts` would add, and the skipped lines."""
    if not (directories := find_host_log_directories(library)):
        return [], []
    log_files = files.find_log_files(directories)
    with store.open_transaction(library.path, writing=False) as database:
        settings = resolve_log_settings(library, {}, store.read_saved_settings(database))
        changed_files = find_changed_files(log_files, database, settings, is_host_log=True)
    results = read_files(list(changed_files), settings, is_host_log=True)
    blobs = [result.episodes for result in results if result.episodes]
    episodes = [episode for blob in blobs for episode in store.decode_episodes(blob)]
    # A file with no format is never marked as ingested, so `ingest` reports it every time.
    return episodes, [message for result in results if result.format for message in result.skipped]


def _find_default_sources(library: Library) -> tuple[Path, ...]:
    from skillwinnow.library import hosts

    directories = find_host_log_directories(library) or hosts.find_log_directories(library)
    if not directories:
        raise InputError("no host that loads this library has transcripts here; give --logs")
    return tuple(directories)


def _ingest_files(
    database: sqlite3.Connection,
    segment: BinaryIO,
    file_sizes: dict[ChangedFile, int],
    settings: LogSettings,
    read_batch: Callable[[list[ChangedFile]], list[FileResult]],
    map_batches: MapFunction | None,
) -> tuple[list[str], list[Path]]:
    """Store the files' runs; return the skipped lines and the files of unknown format."""
    batches = split_into_batches(file_sizes)
    job_count = max(len(batches), sum(file_sizes.values()) // _MIN_BYTES_PER_WORKER)
    skipped: list[str] = []
    unrecognized = []
    appender = None
    with (
        open_process_map(job_count) as local_map,
        show_progress("Ingesting", len(file_sizes)) as advance,
    ):
        batch_results = (map_batches or local_map)(read_batch, batches)
        for batch, results in zip(batches, batch_results, strict=True):
            for file, result in zip(batch, results, strict=True):
                if result.format == NATIVE:
                    from skillwinnow.runs.store.appender import SegmentAppender  # imports NumPy

                    appender = appender or SegmentAppender(database, segment, settings, local_map)
                    skipped += appender.append_log(Path(file.path))
                elif not result.format:
                    unrecognized.append(Path(file.path))
                skipped += result.skipped
            save_results(database, zip(batch, results, strict=True))
            advance(len(batch))
    if appender:
        appender.flush()
    return skipped, unrecognized


def _ingest_outcomes(
    database: sqlite3.Connection, source: LogSource, settings: LogSettings
) -> list[str]:
    result = build_file_result(source, "outcomes", list(read_outcomes(source, settings)))
    file = ChangedFile(str(source.path), is_named=True, state="", previous_state="")
    save_results(database, [(file, result)])
    return source.skipped


def _save_score_settings(database: sqlite3.Connection, settings: LogSettings) -> None:
    options = {name: getattr(settings, name) for name in ("score", "threshold", "lower_is_better")}
    if LogSettings(**options) != store.read_saved_settings(database):
        database.execute("REPLACE INTO settings VALUES (1, ?)", [json.dumps(options)])


def _count_runs(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT count(content) FROM runs").fetchone()[0])
