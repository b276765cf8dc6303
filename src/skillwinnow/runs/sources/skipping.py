"""The tolerance for invalid records, and the messages that report them."""

import logging
from enum import StrEnum

from skillwinnow.core.errors import InputError

# A file may have 1% invalid records, within these bounds.
_MIN_TOLERATED_ERRORS = 5
_MAX_TOLERATED_ERRORS = 1000
_MAX_LISTED_MESSAGES = 5


class SkipReason(StrEnum):
    """Causes of a skipped record that callers handle separately from invalid data."""

    TRUNCATED_LINE = "the last line is truncated"


def check_error_count(errors: list[str], record_count: int) -> None:
    """Raise InputError if `errors` exceed the tolerance, or half of `record_count`."""
    tolerance = min(max(_MIN_TOLERATED_ERRORS, record_count // 100), _MAX_TOLERATED_ERRORS)
    if len(errors) > tolerance or 0 < record_count < 2 * len(errors):
        raise InputError(
            f"{len(errors):,} of {record_count:,} records cannot be read:{_format_list(errors)}"
        )


def warn_skipped(messages: list[str]) -> None:
    if messages:
        count = f"{len(messages):,} {'lines' if len(messages) > 1 else 'line'}"
        logging.getLogger(__name__).warning("skipped %s:%s", count, _format_list(messages))


def _format_list(messages: list[str]) -> str:
    lines = messages[:_MAX_LISTED_MESSAGES]
    if omitted_count := len(messages) - len(lines):
        lines.append(f"and {omitted_count:,} more")
    return "".join(f"\n  {line}" for line in lines)
