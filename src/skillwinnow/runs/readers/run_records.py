"""Detection of run records. They are read into a table directly, without episodes."""

from typing import Any

from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.settings import LogSettings


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    return isinstance(record.get("steps"), list) or "amends" in record


def may_match_record(record: dict[str, Any], settings: LogSettings) -> bool:
    return settings.find_column("steps", record) is not None


FORMAT = LogFormat("native", None, matches_record, may_match_record)
