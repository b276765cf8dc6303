"""Apply `--column` and the score options to run records before they are parsed."""

from collections.abc import Mapping, Sequence
from typing import Any

from skillwinnow.runs.parsing import values
from skillwinnow.runs.parsing.records import normalize_keys
from skillwinnow.runs.settings import SCORE_FIELD_NAME, LogSettings


def is_mapped(first_records: Sequence[dict[str, Any]], settings: LogSettings) -> bool:
    """Return whether a log that starts with `first_records` requires `remap_record`."""
    if settings.uses_native_outcome and not settings.columns:
        return False
    keys = {key for record in first_records for key in record}
    for record in first_records:
        if isinstance(steps := record.get("steps"), list):
            keys.update(key for step in steps if isinstance(step, dict) for key in step)
    has_mapped_column = any(settings.find_column(field, keys) for field in settings.columns)
    has_score = not settings.score or settings.find_score_key(keys) is not None
    return has_mapped_column or (has_score and not settings.uses_native_outcome)


def remap_record(record: Mapping[str, Any], settings: LogSettings) -> dict[str, Any]:
    """Return a copy of `record` with mapped values under standard keys, and its final outcome."""
    data = _map_columns(record, settings)
    if isinstance(steps := data.get("steps"), list):
        data["steps"] = [
            _map_columns(step, settings) if isinstance(step, dict) else step for step in steps
        ]
    if settings.uses_native_outcome:
        return data
    if settings.score:
        score_key = settings.find_score_key(data)
        scores = {} if score_key is None else {score_key: {"": data[score_key]}}
    elif values.is_blank(data.get("score")):
        return data
    else:
        scores = {SCORE_FIELD_NAME: {"": data["score"]}}
    data["task_success"], data["score"] = settings.compute_outcome(scores)
    return data


def _map_columns(record: Mapping[str, Any], settings: LogSettings) -> dict[str, Any]:
    data = dict(normalize_keys(record))
    for field in settings.columns:
        if column := settings.find_column(field, record):
            data[field] = record[column]
    return data
