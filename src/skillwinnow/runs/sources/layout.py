"""Detect how a file arranges its records, and unwrap records from their containers."""

import re
from enum import Enum, auto
from typing import Any

_SNIFF_BYTES = 4096
_JSON_START = re.compile(rb'\s*(\[\s*([]{["]|$)|\{)')
_CSV_NAME = re.compile(r"\.[ct]sv\b[^.]*(\.[^.]*)?$", re.IGNORECASE)
_DELIMITED_LINE = re.compile(rb".*[,;\t]")
_INDENTED_MEMBER = re.compile(rb'\s*[ \t]["{]')
_RECORD_ARRAY_START = re.compile(rb'\[|\{\s*"(runs|records)"\s*:\s*\[')
_WRAPPER_KEYS = ("runs", "records", "data", "items", "events", "spans", "rows", "tasks", "queries")
_PAGINATION_KEYS = {"meta", "metadata", "version", "count", "total", "next_cursor"}
_MAX_WRAPPER_KEYS = 4
_CHAT_MESSAGE_KEYS = {"role", "content", "name", "tool_calls", "function_call"}
_TRANSCRIPT_SAMPLE_SIZE = 9


class Layout(Enum):
    LINES = auto()  # JSON Lines
    DOCUMENT = auto()  # JSON that has to be decoded as a whole
    CSV = auto()
    PARQUET = auto()


def detect_layout(file_name: str, first_block: bytes) -> Layout:
    header = first_block[:_SNIFF_BYTES]
    if header.startswith(b"PAR1"):
        return Layout.PARQUET
    if _CSV_NAME.search(file_name):
        return Layout.LINES if header.lstrip().startswith(b"{") else Layout.CSV
    if not _JSON_START.match(header):
        is_delimited = b"{" not in header and _DELIMITED_LINE.match(header)
        return Layout.CSV if is_delimited else Layout.LINES
    return Layout.DOCUMENT if _is_json_document(first_block) else Layout.LINES


def _is_json_document(first_block: bytes) -> bool:
    first_line, _, remainder = first_block.lstrip().partition(b"\n")
    first_line = first_line.rstrip(b" \t\r")
    is_unclosed = first_line.endswith((b",", b"[", b"{"))
    return bool(
        (is_unclosed and _INDENTED_MEMBER.match(remainder))
        or first_line == b"{"
        or (b"\r" in first_line and b"}\r{" in first_line)  # lines that end in CR alone
        or _RECORD_ARRAY_START.match(first_line)
    )


def unwrap_records(value: Any) -> list[Any]:
    """Return the records in a JSON value: an array, a wrapper such as an API page, or a record."""
    if isinstance(value, dict) and len(value) <= _MAX_WRAPPER_KEYS:
        value = _unwrap_object(value)
    if not isinstance(value, list):
        return [value]
    if _is_conversation(value):
        value = [value]
    return [{"messages": entry} if _is_conversation(entry) else entry for entry in value]


def _unwrap_object(value: dict[str, Any]) -> Any:
    keys = value.keys() - _PAGINATION_KEYS
    if len(keys) != 1:
        return value
    key = keys.pop()
    content = value[key]
    if isinstance(content, list) and (key in _WRAPPER_KEYS or _is_transcript(key, content)):
        return content
    return value


def _is_conversation(value: Any) -> bool:
    """Return whether `value` is a list of chat messages that have no conversation id."""
    first = value[0] if value and isinstance(value, list) else None
    return isinstance(first, dict) and "role" in first and first.keys() <= _CHAT_MESSAGE_KEYS


def _is_transcript(key: str, entries: list[Any]) -> bool:
    """Return whether `entries` are a host's events, each a record, rather than chat messages."""
    sample = entries[:_TRANSCRIPT_SAMPLE_SIZE]
    return key == "messages" and any(
        isinstance(entry, dict) and "message" in entry for entry in sample
    )
