"""The span: the common form of the records of all tracing formats."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from skillwinnow.runs.parsing.json_values import decode_embedded_json
from skillwinnow.runs.readers.context import find_value, parse_optional_text

# Attributes that hold a JSON object of user metadata, or prefix its flattened keys.
_METADATA_KEYS = (
    *("metadata", "langfuse.trace.metadata", "langfuse.observation.metadata"),
    *("langsmith.metadata", "ai.telemetry.metadata", "traceloop.association.properties"),
)
_METADATA_PREFIXES = tuple(f"{key}." for key in _METADATA_KEYS)
_MAX_KEY_DEPTH = 16


@dataclass(kw_only=True)
class Span:
    """A span, a span event or a log record, with flat attributes."""

    trace_id: str
    id: str
    name: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    parent_id: str = ""
    start_time: float | None = None
    end_time: float | None = None
    has_error: bool = False
    status_message: str = ""
    linked_trace_id: str = ""
    is_event: bool = False  # a span event or a log record, whose `id` is that of its span

    def get_attribute(self, *keys: str) -> Any:
        """Return the value of the first of `keys` that is set."""
        return get_first(self.attributes, *keys)

    def get_text(self, *keys: str) -> str | None:
        return parse_optional_text(self.get_attribute(*keys), keys[0])

    def find_field(self, path: str) -> Any:
        """Return a user's field: an attribute or a metadata entry, by dotted path."""
        value = find_value(self.attributes, path)
        return find_value(self.metadata, path) if value is None else value

    @cached_property
    def metadata(self) -> dict[str, Any]:
        metadata = {}
        for key, value in self.attributes.items():
            if key in _METADATA_KEYS:
                if isinstance(decoded := decode_embedded_json(value), dict):
                    metadata.update(decoded)
            elif key.startswith(_METADATA_PREFIXES):
                prefix = next(filter(key.startswith, _METADATA_PREFIXES))
                metadata[key.removeprefix(prefix)] = value
        return metadata

    def get_structure(self, *keys: str) -> Any:
        """Return the first of `keys` that is set, as a JSON string or as flattened attributes."""
        for key in keys:
            if (value := self.attributes.get(key)) is not None:
                return decode_embedded_json(value)
            if entries := self._indexed_attributes.get(key):
                return _unflatten(entries)
        return None

    @cached_property
    def _indexed_attributes(self) -> dict[str, list[tuple[list[str], Any]]]:
        """The attributes `prefix.0.name`, as paths from the index on, by prefix."""
        groups: dict[str, list[tuple[list[str], Any]]] = {}
        for key, value in self.attributes.items():
            prefix, path = _split_at_index(key)
            if path:
                groups.setdefault(prefix, []).append((path, value))
        return groups


def get_first(record: dict[str, Any], *keys: str) -> Any:
    """Return the first value under `keys` that is not None."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


@lru_cache(maxsize=4096)
def _split_at_index(key: str) -> tuple[str, list[str]]:
    segments = key.split(".", _MAX_KEY_DEPTH)
    for index, segment in enumerate(segments):
        if segment.isdecimal():
            return ".".join(segments[:index]), segments[index:]
    return key, []


def _unflatten(entries: list[tuple[list[str], Any]]) -> Any:
    root: dict[str, Any] = {}
    for path, value in entries:
        node = root
        for segment in path[:-1]:
            if not isinstance(node.get(segment), dict):
                node[segment] = {}
            node = node[segment]
        node[path[-1]] = value
    return _convert_indices(root)


def _convert_indices(node: Any) -> Any:
    """Replace each object whose keys are all indices by a list."""
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        indices = sorted(node, key=lambda index: (len(index), index))
        return [_convert_indices(node[index]) for index in indices]
    return {key: _convert_indices(value) for key, value in node.items()}
