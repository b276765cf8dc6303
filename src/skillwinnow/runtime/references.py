"""Parse and resolve `$name.field` references in chains, summaries and payloads."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import json

_PATH_PATTERN = r"[^\W\d]\w*(?:\.(?:\w+|\*))*"
# `$$` (an escaped dollar sign), `$path` or `${path}`.
_REFERENCE = re.compile(rf"\$\$|\$({_PATH_PATTERN})|\$\{{([^${{}}]+)\}}")


def parse_whole_reference(value: Any) -> list[str] | None:
    """Return the path if `value` is exactly one reference, whose target then keeps its type."""
    match = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return _parse_path(match) if match else None


def find_references(template: Any) -> Iterator[list[str]]:
    """Yield the path of each reference in a JSON-like `template`."""
    if isinstance(template, str):
        yield from filter(None, map(_parse_path, _REFERENCE.finditer(template)))
    elif isinstance(template, dict | list | tuple):
        for child in template.values() if isinstance(template, dict) else template:
            yield from find_references(child)


def render_template(template: Any, values: Mapping[str, Any]) -> Any:
    """Replace the references in `template`. Substituted values are not scanned for references.

    Raises:
        LookupError: A reference has no target in `values`.
    """
    if isinstance(template, dict):
        return {key: render_template(child, values) for key, child in template.items()}
    if isinstance(template, list | tuple):
        return [render_template(child, values) for child in template]
    if not isinstance(template, str):
        return template
    if whole_path := parse_whole_reference(template):
        return resolve_path(values, whole_path)

    def render_match(match: re.Match[str]) -> str:
        path = _parse_path(match)
        return format_value(resolve_path(values, path)) if path else "$"

    return _REFERENCE.sub(render_match, template)


def resolve_path(value: Any, path: Sequence[str]) -> Any:
    """Follow keys, list indices and `*` (every item) in `value`, or raise `LookupError`."""
    for depth, key in enumerate(path):
        if isinstance(value, list) and key == "*":
            return [resolve_path(item, path[depth + 1 :]) for item in value]
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, Mapping) and key in value:
            value = value[key]
        else:
            raise LookupError(f"cannot resolve {key!r} in {'.'.join(path)}")
    return value


def format_value(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.encode(value).decode()


def _parse_path(match: re.Match[str]) -> list[str] | None:
    path = match[1] or match[2]
    return path.strip().split(".") if path else None
