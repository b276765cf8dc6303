"""Lenient JSON decoding, and safe access to values of unknown shape."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from skillwinnow.runs.parsing import values

_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[]}])')
_SURROGATE = re.compile("[\ud800-\udfff]")
_VALUE_SEPARATOR = re.compile(r"[\s,\ufeff]*")


def decode_json(data: bytes | str) -> Any:
    """Decode exactly one JSON value leniently, or raise a ValueError with the cause."""
    decoded = decode_json_values(data)
    if len(decoded) != 1:
        raise ValueError(f"expected one JSON value on the line, got {len(decoded)}")
    return decoded[0]


def decode_json_values(data: bytes | str) -> list[Any]:
    """Decode JSON that may have NaN, trailing commas or concatenated values."""
    try:
        return [msgspec.json.decode(data)]
    except ValueError, RecursionError:
        return list(_decode_lenient_json(data))


def _decode_lenient_json(data: bytes | str) -> Iterator[Any]:
    try:
        text = _TRAILING_COMMA.sub(r"\1", data if isinstance(data, str) else data.decode())
        offset = 0
        while (separator := _VALUE_SEPARATOR.match(text, offset)) and separator.end() < len(text):
            value, offset = json.JSONDecoder().raw_decode(text, separator.end())
            # A lone surrogate from a truncated string cannot be stored or printed.
            yield json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text; save the file as UTF-8") from None
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def describe_json_error(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return str(error)


def get_nested(value: Any, *keys: str) -> Any:
    """Return `value[key][key]...`, or None if a key is missing or a level is not an object."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def filter_dicts(value: Any) -> list[dict[str, Any]]:
    """Return the objects in a list, or `value` itself if it is an object."""
    entries = value if isinstance(value, list) else [value]
    return [entry for entry in entries if isinstance(entry, dict)]


def decode_embedded_json(value: Any) -> Any:
    """Decode JSON that a tracing tool serialized into a string, any number of times."""
    with suppress(ValueError):
        while isinstance(value, str) and value.startswith(("{", "[", '"')):
            value = msgspec.json.decode(value)
    return value


def extract_text(content: Any) -> str:
    """Return the text of a message or tool result that is a string or a list of parts."""
    if isinstance(content, msgspec.Raw):
        content = decode_json(bytes(content))
    if isinstance(content, list):
        return "\n".join(str(part.get("text") or "") for part in filter_dicts(content))
    return "" if content is None else str(content)


def extract_embedded_request(value: Any) -> str | None:
    """Return the user's request in `value`, which may be serialized JSON."""
    return values.extract_request(decode_embedded_json(value)) or None
