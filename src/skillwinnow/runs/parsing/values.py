"""Lenient parsers for scalar values. An ambiguous one raises a ValueError that names it."""

import math
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Any

from skillwinnow.runs.record import Status
from skillwinnow.runs.secrets import mask_secrets

_MAX_DISPLAY_LENGTH = 60
_MAX_MASKED_LENGTH = 400  # enough to recognize a credential that starts in the displayed part
_MAX_AMOUNT = 1e30  # sums of larger values could overflow float32
_NULL_WORDS = {"", "null", "none", "nil", "nan", "n/a", "#n/a", "na", "-", "unknown"}
_SUCCESS_WORDS = {
    "true",
    "yes",
    "ok",
    "success",
    "succeeded",
    "successful",
    "pass",
    "passed",
    "成功",
}
_FAILURE_WORDS = {"false", "no", "error", "errored", "err", "failure", "failed", "fail", "失败"}
_OUTCOMES = dict.fromkeys(
    _SUCCESS_WORDS | {"1", "1.0", "t", "y", "correct", "是"}, True
) | dict.fromkeys(_FAILURE_WORDS | {"0", "0.0", "f", "n", "incorrect", "否"}, False)
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(_SUCCESS_WORDS | {"done", "complete", "completed"}, "success"),
    **dict.fromkeys(_FAILURE_WORDS | {"exception"}, "failure"),
    **dict.fromkeys(["timeout", "timed out", "timedout", "time out", "超时"], "timeout"),
}
_NO_ERROR_WORDS = {"false", "f", "no", "n", "0", "0.0", "否", "无", "ok", "success", "{}", "[]"}
_NON_USER_ROLES = ("system", "developer", "assistant", "model", "ai", "tool", "tool_result")
_REQUEST_KEYS = (
    *("kwargs", "input", "question", "query", "prompt"),
    *("messages", "message", "parts", "content", "text"),
)


@lru_cache(maxsize=4096)
def normalize_key(key: str) -> str:
    """Convert a key such as `taskId`, `Task ID` or `task-id` to `task_id`."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip())
    return re.sub(r"[-\s_]+", "_", separated).casefold()


def format_value(value: object) -> str:
    """Return a masked and truncated `repr` of `value`, for an error message."""
    text = mask_secrets(repr(value)[:_MAX_MASKED_LENGTH])
    return text if len(text) <= _MAX_DISPLAY_LENGTH else text[: _MAX_DISPLAY_LENGTH - 3] + "..."


def is_blank(value: object) -> bool:
    """Return whether `value` is None, NaN or a placeholder such as "n/a"."""
    if isinstance(value, str):
        return value.strip().casefold() in _NULL_WORDS
    return value is None or value != value


def parse_text(value: Any, field: str) -> str | None:
    """Parse a name or an id. The numbers 17 and 17.0 and the string "17" are the same id."""
    if value is None:
        return None
    if isinstance(value, str):
        text = value.strip()
        is_integral_id = text.endswith(".0") and field.endswith("_id") and text[:-2].isdigit()
        return (text[:-2] if is_integral_id else text) or None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, list | dict):
        raise ValueError(f"{field} must be text, got {format_value(value)}")
    return str(value).lower() if value == value else None


def are_normalized_ids(identifiers: list[str]) -> bool:
    """Return True only if `parse_text` would change none of `identifiers`."""
    is_stripped = list(map(str.strip, identifiers)) == identifiers
    return is_stripped and all(identifiers) and ".0\n" not in "\n".join([*identifiers, ""])


def extract_request(value: Any, depth: int = 8) -> str:
    """Return the user's request from text, content parts, messages or an enclosing object."""
    if isinstance(value, dict) and depth:
        if value.get("role", value.get("type")) in _NON_USER_ROLES:
            return ""
        value = [value.get(key) for key in _REQUEST_KEYS]
    if isinstance(value, list) and depth:
        # The last message is the request; earlier ones are history.
        requests = (extract_request(part, depth - 1) for part in reversed(value))
        return next(filter(None, requests), "")
    return value.strip() if isinstance(value, str) else ""


def parse_outcome(value: Any, field: str = "task_success") -> bool | None:
    if isinstance(value, bool):
        return value
    if is_blank(value):
        return None
    outcome = _OUTCOMES.get(str(value).strip().casefold())
    if outcome is None:
        raise ValueError(
            f"{field} {format_value(value)} is neither true nor false; "
            "use `score` for a grade from 0 to 1"
        )
    return outcome


def parse_status(value: Any) -> Status:
    if value is None or value in ("success", ""):
        return "success"
    # Numbers are rejected: 0 is a success as an exit code and a failure as a flag.
    status = _STATUSES.get(re.sub("[-_]", " ", str(value).strip().casefold()))
    if status is None:
        raise ValueError(f"status {format_value(value)} is not success, failure or timeout")
    return status


def indicates_error(value: Any) -> bool:
    """Return whether the value of an error key is a true flag, a message or an error object."""
    if isinstance(value, dict):
        return any(value.values())
    return not (is_blank(value) or str(value).strip().casefold() in _NO_ERROR_WORDS)


def is_false(value: Any) -> bool:
    return _OUTCOMES.get(str(value).strip().casefold()) is False


def parse_number(value: Any, field: str) -> float | None:
    """Parse a finite number, which may have separators, a percent sign or the unit "ms"."""
    if is_blank(value):
        return None
    numeral = value
    divisor = 1
    if isinstance(value, str):
        numeral = re.sub(r"[\s'’]|ms$", "", unicodedata.normalize("NFKC", value))
        if numeral.endswith("%"):
            numeral = numeral[:-1]
            divisor = 100
        is_count = field == "tokens"
        if not is_count and re.fullmatch(r"[1-9]\d{0,2},\d{3}", numeral):
            raise ValueError(f"{field} {value!r} is ambiguous: write it without the comma")
        if is_count and re.fullmatch(r"[1-9]\d{0,2}\.000", numeral):
            raise ValueError(f"{field} {value!r} is ambiguous: write it without the point")
        numeral = _normalize_separators(numeral, is_count)
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(numeral) / divisor):
            return number
    raise ValueError(f"{field} {format_value(value)} is not a number")


def _normalize_separators(numeral: str, is_count: bool) -> str:
    """Remove thousands separators, and replace a decimal comma with a point."""
    # A single point is a decimal point, except in a count or before a decimal comma.
    has_decimal_point = not is_count and numeral.count(".") == 1 and "," not in numeral
    if not has_decimal_point and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+(,\d+)?", numeral):
        numeral = numeral.replace(".", "")
    has_thousands_commas = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", numeral)
    return numeral.replace(",", "" if has_thousands_commas else ".")


def parse_amount(value: Any, field: str) -> float | None:
    """Parse a duration or a count. The fields of a provider's usage object are summed."""
    if isinstance(value, dict):
        counts = {
            key.removesuffix("_tokens"): count
            for key, count in value.items()
            if isinstance(count, int)
        }
        value = counts.get("total", sum(counts.values()) if counts else None)
    amount = parse_number(value, field)
    return amount if amount is not None and 0 <= amount <= _MAX_AMOUNT else None


def try_parse_amount(value: Any, field: str) -> float | None:
    """As `parse_amount`, but return None for an invalid value."""
    try:
        return None if value is None else parse_amount(value, field)
    except ValueError:
        return None


def parse_score(value: Any) -> float | None:
    score = None if value is None else parse_number(value, "score")
    if score is not None and not 0 <= score <= 1:
        raise ValueError(f"score must be between 0 and 1, got {format_value(value)}")
    return score
