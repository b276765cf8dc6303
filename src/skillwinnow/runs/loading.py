"""Read logs of any format, or the store, into a run table."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skillwinnow.core.paths import get_library_state_directory
from skillwinnow.core.progress import show_progress
from skillwinnow.runs.amendments import amend_runs, amend_tasks
from skillwinnow.runs.concatenation import concat_and_release
from skillwinnow.runs.deduplication import deduplicate_runs
from skillwinnow.runs.episodes.assembly import assemble_runs
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.episodes.sessions import build_amendment
from skillwinnow.runs.keys import normalize_task_type
from skillwinnow.runs.namespaces import exclude_foreign_namespaces
from skillwinnow.runs.native.loader import read_native_logs
from skillwinnow.runs.parallel import MapFunction, split_into_batches
from skillwinnow.runs.parsing.values import normalize_key
from skillwinnow.runs.readers.column_check import check_column_mappings
from skillwinnow.runs.readers.outcomes import read_outcomes
from skillwinnow.runs.readers.registry import (
    NATIVE,
    detect_format,
    read_source,
    report_unrecognized_files,
)
from skillwinnow.runs.record import Amendment
from skillwinnow.runs.secrets import mask_name
from skillwinnow.runs.settings import LogSettings, resolve_log_settings
from skillwinnow.runs.sources.files import find_log_files
from skillwinnow.runs.sources.skipping import warn_skipped
from skillwinnow.runs.sources.source import LogSource, open_source
from skillwinnow.runs.store.database import read_store
from skillwinnow.runs.store.ingestion import read_pending_transcripts
from skillwinnow.runs.table import Runs
from skillwinnow.runs.table_builder import (
    encode_categories,
    from_records,
    set_provenance,
)

if TYPE_CHECKING:
    from skillwinnow.library import Library

_OUTCOME_LIKE_KEYS = {"success", "is_success", "passed", "correct", "resolved", "outcome", "reward"}


@dataclass
class _LogContents:
    """The parsed content of log files. It is picklable, for remote workers."""

    tables: list[Runs] = field(default_factory=list)  # of native run records
    amendments: list[Amendment] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    unrecognized_files: list[Path] = field(default_factory=list)

    def extend(self, other: _LogContents) -> None:
        self.tables += other.tables
        self.amendments += other.amendments
        self.episodes += other.episodes
        self.skipped += other.skipped
        self.unrecognized_files += other.unrecognized_files


def read_runs(
    *sources: Path | str,
    library: Library | None = None,
    map: MapFunction | None = None,
    **options: Any,
) -> Runs:
    """Read logs of any supported format into a run table, without changing the store.

    Args:
        *sources: Files, directories and glob patterns. By default, the store and runtime logs of
            `library`, and the pending transcripts if it was discovered from the hosts.
        library: Determines which calls are uses of skills, and supplies the `[logs]` table.
        map: A function like the built-in `map`, through which batches of files are read.
        **options: Overrides of `[logs]`: score, threshold, lower_is_better, outcomes, columns
            and loaders.

    Returns:
        The runs, with each `run_id` once and amendments applied. Later changes to the logs do
        not affect the table or its `records`.

    Raises:
        InputError: If a source is missing, has an unknown format or has too many invalid records.
    """
    first_file = None
    if sources or library is None:
        log_files = find_log_files(sources)
        first_file = next(iter(log_files), None)
        settings = resolve_log_settings(library, options, LogSettings())
        if sources:
            check_column_mappings(options.get("columns") or {}, log_files, settings)
        contents = _read_files(log_files, settings, map)
        report_unrecognized_files(sources, contents.unrecognized_files, len(log_files))
    else:
        contents, saved_settings = _read_library_logs(library, map)
        settings = resolve_log_settings(library, options, saved_settings)
    runs = _build_run_table(contents, library, settings)
    warn_skipped(runs.skipped)
    if len(runs) and np.isnan(runs.outcome).all():
        _warn_missing_outcomes(settings, first_file)
    return runs


def _read_library_logs(
    library: Library, map_batches: MapFunction | None
) -> tuple[_LogContents, LogSettings]:
    """Read the store, pending transcripts and runtime logs; also return the saved settings."""
    pending_episodes, skipped = read_pending_transcripts(library)
    segments, stored_episodes, saved_settings = read_store(library.path)
    contents = _LogContents(episodes=stored_episodes + pending_episodes, skipped=skipped)
    runtime_logs = find_log_files([get_library_state_directory(library.path, "logs")])
    log_files = dict.fromkeys(segments, True) | runtime_logs
    # These records already have standard keys and final outcomes, so no settings apply.
    contents.extend(_read_files(log_files, LogSettings(), map_batches))
    return contents, saved_settings


def _read_files(
    log_files: dict[Path, bool], settings: LogSettings, map_batches: MapFunction | None
) -> _LogContents:
    with show_progress("Reading logs"):
        if map_batches is None:
            return _read_batch(log_files.items(), settings)
        sizes = {(path, is_named): path.stat().st_size for path, is_named in log_files.items()}
        contents = _LogContents()
        for part in map_batches(partial(_read_batch, settings=settings), split_into_batches(sizes)):
            contents.extend(part)
        return contents


def _read_batch(log_files: Iterable[tuple[Path, bool]], settings: LogSettings) -> _LogContents:
    contents = _LogContents()
    native_paths = []
    for path, is_named in log_files:
        source = LogSource(path)
        log_format = detect_format(source, settings, is_named)
        if log_format == NATIVE:
            native_paths.append(path)
        elif log_format:
            contents.episodes += read_source(source, log_format, settings)
            contents.skipped += source.skipped
        else:
            contents.unrecognized_files.append(path)
    table, contents.amendments = read_native_logs(native_paths, settings)
    contents.tables.append(table)
    return contents


def _build_run_table(
    contents: _LogContents, library: Library | None, settings: LogSettings
) -> Runs:
    """Combine `contents` and the outcomes file into one table. `contents.tables` is emptied."""
    if settings.outcomes:
        source = open_source(settings.outcomes)
        contents.episodes += read_outcomes(source, settings)
        contents.skipped += source.skipped
    records, provenances, verdicts = assemble_runs(contents.episodes, library, settings)
    contents.tables.append(set_provenance(from_records(records), provenances))
    runs = deduplicate_runs(concat_and_release(contents.tables))
    runs = _apply_threshold(amend_runs(runs, contents.amendments), settings)
    runs = _apply_verdicts(runs, verdicts, settings)
    if library is not None:
        runs = exclude_foreign_namespaces(runs, library)
    runs = _merge_equivalent_task_types(_mask_names(runs))
    return replace(runs, skipped=runs.skipped + contents.skipped)


def _apply_threshold(runs: Runs, settings: LogSettings) -> Runs:
    """Binarize the scores that `settings` did not already convert during parsing."""
    if not settings.uses_native_outcome or not settings.threshold:
        return runs
    is_success = runs.outcome >= np.float32(settings.threshold)
    return replace(runs, outcome=np.where(np.isnan(runs.outcome), runs.outcome, is_success))


def _apply_verdicts(runs: Runs, verdicts: Sequence[Episode], settings: LogSettings) -> Runs:
    """Apply the verdicts on tasks, then those on single runs, which override them."""

    def build_amendments(role: str) -> list[Amendment]:
        return [build_amendment(verdict, settings) for verdict in verdicts if verdict.role == role]

    return amend_runs(amend_tasks(runs, build_amendments("task")), build_amendments("verdict"))


def _mask_names(runs: Runs) -> Runs:
    """Mask task types and models as the store does, since plans and reports show them."""
    types, type_codes = encode_categories([mask_name(name) for name in runs.types])
    if types != runs.types:
        runs = replace(runs, types=types, type=type_codes[runs.type])
    models, model_codes = encode_categories([mask_name(name) for name in runs.models])
    if models != runs.models:
        runs = replace(runs, models=models, model=model_codes[runs.model])
    return runs


def _merge_equivalent_task_types(runs: Runs) -> Runs:
    """Merge types that differ in case or Unicode form, under the most frequent name."""
    normalized_types = [normalize_task_type(name) for name in runs.types]
    if len(set(normalized_types)) == len(normalized_types):
        return runs
    run_counts = np.bincount(runs.type, minlength=len(runs.types))
    canonical_names = {
        normalized_types[code]: runs.types[code] for code in np.argsort(run_counts, kind="stable")
    }
    types, codes = encode_categories([canonical_names[name] for name in normalized_types])
    return replace(runs, types=types, type=codes[runs.type])


def _warn_missing_outcomes(settings: LogSettings, first_file: Path | None) -> None:
    """Name the option that gave no outcome, or a key of `first_file` that could give one."""
    logger = logging.getLogger(__name__)
    if settings.score or settings.outcomes:
        outcome_source = settings.outcomes or f"the score {settings.score!r}"
        logger.warning("no run has an outcome from %s", outcome_source)
        return
    if first_file is None:
        return
    source = LogSource(first_file)
    if detect_format(source, settings, False) not in (NATIVE, "table"):
        return
    keys = {key for record in source.head for key in record}
    if candidates := [key for key in keys if normalize_key(key) in _OUTCOME_LIKE_KEYS]:
        logger.warning(
            "outcomes are unknown until a score is chosen with --score: %s", min(candidates)
        )
