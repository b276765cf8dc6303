"""The structure of a JSON tool list, in the shapes of OpenAI, Anthropic and MCP.

The functions return parts of the document itself, so that `changes` can edit them in place.
"""

import re
from collections import Counter
from typing import Any

_WRAPPER_KEYS = ("result", "tools", "functions", "skills")  # outermost first


def normalize_key(key: str) -> str:
    """Remove case and separators, so that `inputSchema` equals `input_schema`."""
    return re.sub(r"[-_\s]", "", key).lower()


def find_key(entry: dict[str, Any], name: str) -> str:
    """Return the key of `entry` that is a spelling of the lowercase `name`, or else `name`."""
    if name in entry:
        return name
    return next((key for key in entry if normalize_key(key) == name), name)


def get_entries(document: Any) -> Any:
    """Return the value inside the document's wrappers, which is a list in a valid document."""
    for wrapper in _WRAPPER_KEYS:
        if isinstance(document, dict):
            document = document.get(find_key(document, wrapper), document)
    return document


def has_next_page(document: Any) -> bool:
    """Return whether the document is a page of MCP's `tools/list` that is not the last."""
    page = document.get("result", document) if isinstance(document, dict) else None
    return isinstance(page, dict) and bool(page.get(find_key(page, "nextcursor")))


def replace_entries(document: Any, entries: list[Any]) -> Any:
    """Return a document with the structure of `document` that lists `entries`."""
    current_entries = get_entries(document)

    def replace_in(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: replace_in(value) for key, value in node.items()}
        return entries if node is current_entries else node

    return replace_in(document)


def get_fields(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the mapping with the name and description, which OpenAI nests under its type."""
    inner = entry.get(find_key(entry, "function")) or entry.get("custom")
    return inner if isinstance(inner, dict) else entry


def get_tool_name(entry: dict[str, Any]) -> str:
    """Return the tool's name, the type of a built-in tool such as `web_search`, or else ""."""
    for fields in (get_fields(entry), entry):
        if name := fields.get(find_key(fields, "name")):
            return str(name).strip()
    tool_type = entry.get("type")
    return "" if tool_type in (None, "function") else str(tool_type).strip()


def index_by_name(entries: list[Any]) -> dict[str, Any]:
    """Key `entries` by their library names, in which a repeated name gets a `#N` suffix."""
    name_counts: Counter[str] = Counter()
    indexed = {}
    for entry in entries:
        name = get_tool_name(entry)
        name_counts[name] += 1
        indexed[name if name_counts[name] == 1 else f"{name}#{name_counts[name]}"] = entry
    return indexed
