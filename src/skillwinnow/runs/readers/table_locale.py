"""Infer a table's decimal separator and date order from its unambiguous cells."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from skillwinnow.runs.parsing.values import normalize_key
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_AMBIGUOUS_NUMBER = re.compile(r"\s*[1-9]\d{0,2}([.,])\d{3}\s*(?:ms|%)?\s*")
_NUMBER = re.compile(r"\s*-?\d[\d\s]*((?:[.,]\d+)+)\s*(?:ms|%)?\s*")
_YEAR_LAST_DATE = re.compile(r"\s*(\d\d?)[-/](\d\d?)[-/](\d{4})(.*)")


class TableLocale:
    """Rewrites cells such as `1.200` and `01/02/2026` in an unambiguous form.

    The table is scanned for evidence only if it has an ambiguous cell.
    """

    def __init__(self, source: LogSource, settings: LogSettings):
        self._source, self._settings = source, settings

    def normalize_number(self, cell: Any, field: str) -> Any:
        """Raise ValueError if `cell` is ambiguous and the table may use a decimal comma."""
        if not isinstance(cell, str) or not (match := _AMBIGUOUS_NUMBER.fullmatch(cell)):
            return cell
        separators = self._decimal_separators
        if len(separators) == 1:
            # The trailing zero keeps a fraction from being read as a group of three digits.
            is_fraction = match[1] in separators
            return re.sub(r"[.,](\d{3})", r".\g<1>0" if is_fraction else r"\1", cell)
        if field != "tokens" and (separators or self._source.delimiter == ";"):
            raise ValueError(
                f"{field} {cell!r} is ambiguous: remove the thousands separator, "
                "or write a fourth decimal digit"
            )
        return cell

    def normalize_date(self, cell: Any) -> Any:
        if not isinstance(cell, str) or not (match := _YEAR_LAST_DATE.fullmatch(cell)):
            return cell
        if len(self._day_indexes) != 1:
            return cell
        first, second, year, time = match.groups()
        day, month = (first, second) if 0 in self._day_indexes else (second, first)
        return f"{year}/{month}/{day}{time}"

    @cached_property
    def _decimal_separators(self) -> set[str]:
        separators = set()
        for field, cell in self._iterate_cells("tokens", "duration_ms", "score"):
            if not (match := _NUMBER.fullmatch(cell)):
                continue
            marks = re.findall("[.,]", match[1])
            if not _AMBIGUOUS_NUMBER.fullmatch(cell):
                is_grouping = marks.count(marks[-1]) > 1
            elif field == "tokens" and match[1] != ".000":
                is_grouping = True  # a count has no fraction
            else:
                continue
            separators.add(".,".replace(marks[-1], "") if is_grouping else marks[-1])
        return separators

    @cached_property
    def _day_indexes(self) -> set[int]:
        """The components of the dates that exceed 12, and so cannot be months."""
        dates = (_YEAR_LAST_DATE.fullmatch(cell) for _, cell in self._iterate_cells("timestamp"))
        return {index for date in dates if date for index in (0, 1) if int(date[index + 1]) > 12}

    def _iterate_cells(self, *fields: str) -> Iterator[tuple[str, str]]:
        names = {normalize_key(self._settings.columns.get(field, field)): field for field in fields}
        if "score" in fields:
            names[normalize_key(self._settings.score or "reward")] = "score"
        for _, row in LogSource(self._source.path).iterate_records():
            for column, cell in row.items():
                if isinstance(cell, str) and (field := names.get(normalize_key(column))):
                    yield field, cell
