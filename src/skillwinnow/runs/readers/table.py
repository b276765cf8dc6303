"""Tables with one step per row."""

import re
from collections import Counter
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.runs.episodes.episode import TOTAL_USAGE_KEY, Call, Episode, ModelUsage
from skillwinnow.runs.episodes.merging import merge_into
from skillwinnow.runs.parsing import values
from skillwinnow.runs.parsing.records import parse_run, parse_step
from skillwinnow.runs.parsing.timestamps import parse_epoch_seconds
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.outcomes import (
    TOTAL_LABEL,
    add_scores,
    check_outcome_conflict,
    find_score_columns,
)
from skillwinnow.runs.readers.table_locale import TableLocale
from skillwinnow.runs.settings import DEFAULT_COLUMN_NAMES, ERROR_KEYS, LogSettings
from skillwinnow.runs.sources.source import LogSource

_RUN_FIELDS = ("task_id", "task_type", "query", "model", "available")
_STEP_FIELDS = ("skill", "status", "version", "duration_ms", "tokens", "tools", *ERROR_KEYS)
_CURRENCY = re.compile(r"[$€£¥￥元]|USD|EUR|GBP|CNY|RMB")

Columns = dict[str, str]  # column names by field or score name


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    return settings.columns.get("skill", "skill") in record and "steps" not in record


def may_match_record(record: dict[str, Any], settings: LogSettings) -> bool:
    return settings.find_column("skill", record) is not None


def read_episodes(source: LogSource, context: ReadContext) -> list[Episode]:
    settings = context.settings
    keys = list(dict.fromkeys(key for record in source.head for key in record))
    if not settings.find_column("run_id", keys):
        raise InputError(
            "a table of steps requires a run id column; pass --column run_id=COLUMN "
            f"(the columns are {', '.join(keys)})",
            source.path,
        )
    parser = _StepTableParser(settings, TableLocale(source, settings))
    for number, row in source.iterate_records():
        try:
            parser.add_row(row)
        except ValueError as error:
            source.skip_record(number, error)
    source.check_skipped()
    for field, column in settings.columns.items():
        if field not in parser.matched_fields and not settings.outcomes:
            raise InputError(
                f"no column {column!r}; the columns are {', '.join(keys)}", source.path
            )
    episodes = list(parser.episodes.values())
    _collapse_repeated_costs(episodes)
    return episodes


def _collapse_repeated_costs(episodes: list[Episode]) -> None:
    """Read `cost` as the run's total, not the step's, unless it varies within some run."""
    if all(len({usage.cost for usage in episode.usage.values()}) <= 1 for episode in episodes):
        for episode in episodes:
            if episode.usage:
                episode.usage = {TOTAL_USAGE_KEY: episode.usage.popitem()[1]}


class _StepTableParser:
    def __init__(self, settings: LogSettings, locale: TableLocale):
        self.episodes: dict[str, Episode] = {}
        self.matched_fields: set[str] = set()
        self._settings, self._locale = settings, locale
        self._columns_by_header: dict[tuple[str, ...], tuple[Columns, Columns]] = {}
        self._call_counts: Counter[tuple[str, str]] = Counter()
        self._previous_run_cells: list[Any] = []

    def add_row(self, row: dict[str, Any]) -> None:
        field_columns, score_columns = self._find_columns(tuple(row))
        cells = {field: row[column] for field, column in field_columns.items()}
        if not (run_id := values.parse_text(cells.get("run_id"), "run_id")):
            raise ValueError("a row requires a run_id")
        has_skill = not values.is_blank(cells.get("skill"))
        if TOTAL_LABEL.fullmatch(run_id) and not has_skill:
            return
        time = parse_epoch_seconds(self._locale.normalize_date(cells.get("timestamp")))
        call = self._build_call(run_id, cells, time) if has_skill else None
        cost = self._parse_cost(cells["cost"]) if "cost" in cells else None
        # The rows of a run usually repeat its fields.
        run_cells = [run_id, *map(cells.get, _RUN_FIELDS), *map(row.get, score_columns.values())]
        if run_cells != self._previous_run_cells:
            scores = {name: row[column] for name, column in score_columns.items()}
            self._update_episode(run_id, cells, scores)
            self._previous_run_cells = run_cells
        episode = self.episodes[run_id]
        if time:
            episode.time = min(time, episode.time or time)
        if call:
            episode.calls.append(call)
        if cost is not None:
            episode.usage[call.id if call else TOTAL_USAGE_KEY] = ModelUsage(cost=cost)

    def _parse_cost(self, cell: Any) -> float | None:
        """Return the amount without its currency, or None. An invalid cost does not void a row."""
        if isinstance(cell, str):
            cell = _CURRENCY.sub("", cell)
        try:
            return values.parse_amount(self._locale.normalize_number(cell, "cost"), "cost")
        except ValueError:
            return None

    def _find_columns(self, header: tuple[str, ...]) -> tuple[Columns, Columns]:
        """Return the columns of the fields, and those of the scores."""
        if header not in self._columns_by_header:
            columns = {
                field: column
                for field in DEFAULT_COLUMN_NAMES
                if (column := self._settings.find_column(field, header))
            }
            for column in header if "failed" not in self._settings.columns else ():
                if (key := values.normalize_key(column)) in ERROR_KEYS:
                    columns[key] = column
            self._columns_by_header[header] = columns, find_score_columns(header, self._settings)
            self.matched_fields |= columns.keys()
        return self._columns_by_header[header]

    def _build_call(self, run_id: str, cells: dict[str, Any], time: float | None) -> Call:
        for field in ("tokens", "duration_ms"):
            if field in cells:
                cells[field] = self._locale.normalize_number(cells[field], field)
        step = parse_step({field: cells[field] for field in _STEP_FIELDS if field in cells})
        step_number = str(cells.get("step")).strip()  # may be a name instead
        order = float(step_number) if step_number.replace(".", "", 1).isdecimal() else time
        key = f"{order}/{step.skill}"
        self._call_counts[run_id, key] += 1
        return Call(
            f"{key}/{self._call_counts[run_id, key]}",
            status=step.status,
            skill=step.skill,
            use_kind="load",
            tokens=step.tokens or 0,
            duration_ms=step.duration_ms,
            order=order,
            version=step.version,
            tools=step.tools,
        )

    def _update_episode(self, run_id: str, cells: dict[str, Any], scores: dict[str, Any]) -> None:
        run = parse_run({field: cells.get(field) for field in _RUN_FIELDS} | {"steps": []})
        fragment = Episode(
            run_id, query=run.query, task_id=run.task_id, task_type=run.task_type, model=run.model
        )
        if run.available is not None:
            fragment.add_available(run.available)
        add_scores(fragment, scores, self._settings, self._locale)
        episode = self.episodes.setdefault(run_id, fragment)
        if episode is not fragment:
            check_outcome_conflict(episode, fragment, self._settings)
            merge_into(episode, [fragment])


FORMAT = LogFormat("table", read_episodes, matches_record, may_match_record)
