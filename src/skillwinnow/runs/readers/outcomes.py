"""Outcomes files, and the score columns that they share with tables of steps."""

import re
from collections.abc import Iterator
from typing import Any

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.episodes.merging import merge_into
from skillwinnow.runs.parsing import values
from skillwinnow.runs.readers.table_locale import TableLocale
from skillwinnow.runs.redaction import redact_episode
from skillwinnow.runs.settings import SCORE_FIELD_NAME, LogSettings
from skillwinnow.runs.sources.source import LogSource

TOTAL_LABEL = re.compile(
    r"((grand |sub)?totals?|sum|合计|总计):?", re.IGNORECASE
)  # in spreadsheets
_RUN_ID_COLUMNS = ("turn_id", "thread_id", "trial_name", "id")
_SUCCESS_COLUMNS = ("success", "passed", "outcome", "result")


def read_outcomes(source: LogSource, settings: LogSettings) -> Iterator[Episode]:
    """Yield one verdict for each run, session or task that a row refers to."""
    verdicts: dict[tuple[str, str], Episode] = {}
    locale = TableLocale(source, settings)
    for number, row in source.iterate_records():
        try:
            if not (verdict := _parse_row(row, settings, locale)):
                continue
            first_verdict = verdicts.setdefault((verdict.role, verdict.id), verdict)
            if first_verdict is not verdict:
                if verdict.role == "task":
                    check_outcome_conflict(first_verdict, verdict, settings)
                merge_into(first_verdict, [verdict])
        except ValueError as error:
            source.skip_record(number, error)
    source.check_skipped()
    yield from verdicts.values()


def find_score_columns(
    header: tuple[str, ...], settings: LogSettings, *success_columns: str
) -> dict[str, str]:
    """Return the column of each score in `header`, by score name."""
    columns = {
        "task_success": settings.find_column("task_success", header, *success_columns),
        SCORE_FIELD_NAME: settings.find_column("score", header),
        "reward": next((key for key in header if values.normalize_key(key) == "reward"), None),
        settings.score or "score": settings.find_score_key(header),
    }
    return {name: column for name, column in columns.items() if column}


def add_scores(
    episode: Episode, cells: dict[str, Any], settings: LogSettings, locale: TableLocale
) -> None:
    """Add the score cells of a row, or raise ValueError for an invalid one."""
    for name, cell in cells.items():
        if values.is_blank(cell):
            continue
        if name == "task_success":
            episode.add_score(name, values.parse_outcome(cell))
        else:
            episode.add_score(name, locale.normalize_number(cell, name or "score"))
    settings.compute_outcome(episode.scores)


def check_outcome_conflict(earlier: Episode, later: Episode, settings: LogSettings) -> None:
    outcomes = {settings.compute_outcome(episode.scores) for episode in (earlier, later)}
    if len(outcomes - {(None, None)}) > 1:
        raise ValueError(f"an earlier row gives {values.format_value(earlier.id)} another outcome")


def _parse_row(row: dict[str, Any], settings: LogSettings, locale: TableLocale) -> Episode | None:
    """Return the row's verdict, or None for a row of totals."""
    # Mappings of columns that the row lacks are meant for the logs.
    columns = {field: name for field, name in settings.columns.items() if name in row}
    row_settings = LogSettings(columns=columns, score=settings.score)
    id_column = row_settings.find_column("run_id", row, *_RUN_ID_COLUMNS)
    is_task = id_column is None or row[id_column] in (None, "")
    if is_task:
        id_column = row_settings.find_column("task_id", row)
    target_id = id_column and values.parse_text(row[id_column], id_column)
    score_columns = find_score_columns(tuple(row), settings, *_SUCCESS_COLUMNS)
    type_column = row_settings.find_column("task_type", row)
    if not target_id or not (score_columns or type_column):
        raise ValueError(
            "an outcome requires a run_id, session_id, trace_id or task_id, and a task_success, "
            f"score, reward or task_type; this row has {', '.join(row)}"
        )
    if TOTAL_LABEL.fullmatch(target_id):
        return None
    verdict = Episode(target_id, "task" if is_task else "verdict", is_joined=True)
    if type_column:
        verdict.task_type = values.parse_text(row[type_column], "task_type")
    add_scores(verdict, {name: row[key] for name, key in score_columns.items()}, settings, locale)
    redact_episode(verdict)
    return verdict
