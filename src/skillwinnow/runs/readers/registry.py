"""The registry of log formats, their detection, and the steps that follow every reader."""

import logging
from collections.abc import Sequence
from pathlib import Path

from skillwinnow.core.errors import InputError
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.episodes.merging import merge_episodes
from skillwinnow.runs.readers import atif, chat, claude, codex, gemini, opencode, run_records, table
from skillwinnow.runs.readers.calls.parsing import record_loader_gaps
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.traces import jaeger, langfuse, langsmith, mlflow, otlp, otlp_protobuf
from skillwinnow.runs.readers.turns import apply_transcript_mappings
from skillwinnow.runs.redaction import redact_episode
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.files import read_blocks
from skillwinnow.runs.sources.source import LogSource

# In order of precedence: detection selects the first format that matches.
FORMATS = {
    log_format.name: log_format
    for log_format in (
        atif.FORMAT,
        run_records.FORMAT,
        table.FORMAT,
        gemini.FORMAT,
        opencode.FORMAT,
        claude.FORMAT,
        codex.FORMAT,
        otlp.FORMAT,
        otlp_protobuf.FORMAT,
        jaeger.FORMAT,
        mlflow.FORMAT,
        langsmith.FORMAT,
        langfuse.FORMAT,
        chat.FORMAT,
    )
}
HOST_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.is_host_transcript)
NATIVE = run_records.FORMAT.name
_COMPANION_FINDERS = list(filter(None, (entry.find_companion_files for entry in FORMATS.values())))
# Files that accompany logs and are not logs.
_SIDECAR_SUFFIXES = ("result.json", "config.json", "lock.json", "reward.json", ".log")
_MAX_LISTED_KEYS = 20


def detect_format(source: LogSource, settings: LogSettings, is_named: bool) -> str | None:
    """Return the name of the file's format.

    Args:
        source: The file.
        settings: Supplies the column mappings.
        is_named: Whether the user named the file, as opposed to its directory.

    Returns:
        A key of `FORMATS`, or None for a file that is not named and is not a log.

    Raises:
        InputError: If the file is unreadable, or is named and has no known format.
    """
    try:
        # Binary files are rare, so a JSON file's header is tested only if its records fail.
        matchers = [_match_records, _match_header]
        for match in matchers if ".json" in source.path.name else reversed(matchers):
            if name := match(source, settings):
                return name
    except InputError:
        if is_named or not source.path.name.endswith(_SIDECAR_SUFFIXES):
            raise
        return None
    if not source.head:  # empty, truncated or invalid, which the parser of run records reports
        return NATIVE if is_named or ".jsonl" in source.path.name else None
    if is_named:
        keys = ", ".join(list(source.head[0])[:_MAX_LISTED_KEYS])
        raise InputError(
            f"unknown log format: the first record has the keys {keys}. A run record requires "
            "`steps`; for a table of steps, pass --column skill=COLUMN",
            source.path,
        )
    return None


def read_source(source: LogSource, format_name: str, settings: LogSettings) -> list[Episode]:
    """Return the file's episodes, merged and redacted."""
    return read_with_context(source, format_name, ReadContext(settings))


def read_with_context(source: LogSource, format_name: str, context: ReadContext) -> list[Episode]:
    """As `read_source`, and collect matched fields and tool definitions in `context`."""
    log_format = FORMATS[format_name]
    if log_format.read_episodes is None:
        return []
    try:
        episodes = merge_episodes(log_format.read_episodes(source, context))
    except (ValueError, RecursionError) as error:
        raise InputError(f"invalid {format_name} log: {error}", source.path) from None
    if not log_format.is_host_transcript:  # the user cannot repair a host's transcripts
        source.check_skipped()
    elif context.settings.columns and not _match_header(source, context.settings):
        apply_transcript_mappings(episodes, LogSource(source.path), context)
    for episode in episodes:
        episode.source = format_name
        record_loader_gaps(episode, context.loaders)
        redact_episode(episode)
    return episodes


def find_companion_files(path: Path) -> list[Path]:
    """Return the other files, existing or not, on which the episodes of `path` depend."""
    return [companion for find_files in _COMPANION_FINDERS for companion in find_files(path)]


def report_unrecognized_files(
    sources: Sequence[Path | str], unread_paths: list[Path], file_count: int
) -> None:
    """Report files of unknown format, so that a wrong path is noticed."""
    if unread_paths and len(unread_paths) == file_count:
        message = (
            f"no file has a known log format; for details, pass one, such as {unread_paths[0]}"
        )
        raise InputError(message, sources[0])
    logger = logging.getLogger(__name__)
    if sources and not file_count:
        logger.warning("%s contains no log files", sources[0])
    if paths := [path for path in unread_paths if not path.name.endswith((".json", ".log"))]:
        suffix = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        logger.warning("skipped %s%s: unknown log format", paths[0], suffix)


def _match_records(source: LogSource, settings: LogSettings) -> str | None:
    for record in source.peek():
        for log_format in FORMATS.values():
            if log_format.matches_record and log_format.matches_record(record, settings):
                return log_format.name
        for log_format in FORMATS.values():
            if log_format.may_match_record and log_format.may_match_record(record, settings):
                return log_format.name
    return None


def _match_header(source: LogSource, settings: LogSettings) -> str | None:
    header = next(read_blocks(source.path), b"")
    for log_format in FORMATS.values():
        if log_format.matches_header and log_format.matches_header(header):
            return log_format.name
    return None
