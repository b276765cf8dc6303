"""Lenient parsing and ISO 8601 formatting of timestamps."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from skillwinnow.runs.parsing.values import format_value, is_blank

_EPOCH = re.compile(r"\d{9,19}(\.\d*)?|[1-9](\.\d+)?[eE]\+?(0?9|1\d)")
_WHOLE_SECOND_UTC = re.compile(r"\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d(Z|\+00:00)")
_NUMERIC_DATE = re.compile(r"(\d{1,4})[-/.年](\d\d?)[-/.月](\d{1,4})日?,?[ t]*(.*)", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(.*)", re.IGNORECASE)
_MONTH_NAME_FORMATS = ("%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y")
_MAX_EPOCH_SECONDS = 1e11  # a larger number is in milli-, micro- or nanoseconds


def parse_epoch_seconds(value: Any) -> float | None:
    """Return a timestamp as seconds since the epoch. The default time zone is UTC."""
    try:
        if isinstance(value, str) and value[4:5] == "-":
            parsed = _parse_datetime(value.strip())
        elif is_blank(value):
            return None
        elif _EPOCH.fullmatch(text := str(value).strip()):
            seconds = float(text)
            while seconds >= _MAX_EPOCH_SECONDS:
                seconds /= 1000
            parsed = datetime.fromtimestamp(seconds, UTC)
        else:
            parsed = _parse_datetime(text)
        return _convert_to_utc(parsed).timestamp()
    except ValueError, OverflowError:
        raise ValueError(
            f"timestamp {format_value(value)} is ambiguous or invalid; "
            "use ISO 8601, such as 2026-10-01T09:00:00Z"
        ) from None


def try_parse_epoch_seconds(value: Any) -> float | None:
    """Return `parse_epoch_seconds(value)`, or None if `value` is invalid."""
    try:
        return parse_epoch_seconds(value)
    except ValueError:
        return None


def normalize_timestamp(value: Any) -> str | None:
    """Return a timestamp of any accepted form as ISO 8601 in UTC."""
    seconds = parse_epoch_seconds(value)
    if isinstance(value, str) and _WHOLE_SECOND_UTC.fullmatch(value):
        return f"{value[:19]}Z"  # faster than formatting
    return format_timestamp(seconds)


def normalize_timestamps(texts: list[str]) -> list[str | None]:
    """Return `normalize_timestamp` of each of `texts`, several times faster for ISO 8601."""
    with suppress(ValueError, IndexError, OverflowError):
        if "".join(map(itemgetter(4), texts)) == "-" * len(texts):
            parsed = list(map(datetime.fromisoformat, texts))
            if list(map(attrgetter("tzinfo"), parsed)) != [UTC] * len(parsed):
                parsed = list(map(_convert_to_utc, parsed))
            normalized: list[str | None] = msgspec.to_builtins(parsed)
            return normalized
    return list(map(normalize_timestamp, texts))


def format_timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00") + "Z"


def _convert_to_utc(value: datetime) -> datetime:
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def _parse_datetime(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if match := _NUMERIC_DATE.fullmatch(text):
        day = _parse_numeric_date(match)
        time_of_day = match[4]
    else:
        match = _TIME_OF_DAY.search(text)
        day = _parse_month_name_date(text[: match.start()] if match else text)
        time_of_day = match[0] if match else ""
    return datetime.fromisoformat(f"{day}{_normalize_time_of_day(time_of_day)}")


def _parse_numeric_date(match: re.Match[str]) -> date:
    first, second, third = map(int, match.group(1, 2, 3))
    if len(match[1]) == 4:
        return date(first, second, third)
    if len(match[3]) != 4:
        raise ValueError("the year must have four digits")
    if match.string[match.end(1)] == ".":  # with dots, the day always comes first
        return date(third, second, first)
    month, day = sorted((first, second))
    if month != day and day <= 12:
        raise ValueError("the order of day and month is ambiguous")
    return date(third, month, day)


def _parse_month_name_date(text: str) -> date:
    date_text = " ".join(text.replace(",", " ").split()[-3:])  # without a weekday
    for date_format in _MONTH_NAME_FORMATS:
        with suppress(ValueError):
            return date.strptime(date_text, date_format)
    raise ValueError("unknown date format")


def _normalize_time_of_day(text: str) -> str:
    """Return the ISO 8601 suffix of a date for a 12- or 24-hour time, or "" for no time."""
    if not text:
        return ""
    match = _TIME_OF_DAY.fullmatch(text)
    if not match:
        raise ValueError("unknown time format")
    hour_text, minutes_and_seconds, meridiem, zone = match.groups()
    hour = int(hour_text)
    if meridiem:
        hour = hour % 12 + (12 if meridiem.lower() == "pm" else 0)
    utc_offset = re.sub("UTC|GMT| ", "", zone.upper())
    return f"T{hour:02}:{minutes_and_seconds}{utc_offset}"
