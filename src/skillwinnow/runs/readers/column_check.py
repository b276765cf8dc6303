"""Reject a `--column` mapping that matches nothing in the logs."""

from collections.abc import Mapping
from pathlib import Path

from skillwinnow.core.errors import InputError
from skillwinnow.runs.parsing.json_values import filter_dicts
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.registry import FORMATS, NATIVE, detect_format, read_with_context
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource, open_source


def check_column_mappings(
    columns: Mapping[str, str], log_files: Mapping[Path, bool], settings: LogSettings
) -> None:
    """Read the logs until each mapping has matched.

    Args:
        columns: The mappings to check. Those of skillwinnow.toml may be meant for other logs.
        log_files: The result of `find_log_files`.
        settings: The settings under which the logs are read.

    Raises:
        InputError: If a mapping matches in neither a log nor the outcomes file.
    """
    if not columns or not log_files:
        return
    context = ReadContext(settings)
    if settings.outcomes:
        _match_keys(open_source(settings.outcomes), columns, context)
    for path, is_named in log_files.items():
        if columns.keys() <= context.matched_fields:
            return
        source = LogSource(path)
        format_name = detect_format(source, settings, is_named)
        if format_name in (NATIVE, "table"):
            _match_keys(source, columns, context)
        elif format_name in FORMATS:
            read_with_context(source, format_name, context)
    for field, column in columns.items():
        if field not in context.matched_fields:
            raise InputError(
                f"--column {field}={column} matches nothing: the logs have no column, key or "
                f"attribute {column!r} from which {field} can be read"
            )


def _match_keys(source: LogSource, columns: Mapping[str, str], context: ReadContext) -> None:
    for _, record in source.iterate_records():
        keys = {key for entry in (record, *filter_dicts(record.get("steps"))) for key in entry}
        context.matched_fields.update(
            field for field in columns if context.settings.find_column(field, keys)
        )
        if columns.keys() <= context.matched_fields:
            return
