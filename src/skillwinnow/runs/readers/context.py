"""The state that a reader shares across the records of a log, and the fields common to all."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from skillwinnow.runs.episodes.episode import TOTAL_USAGE_KEY, Episode, ModelUsage
from skillwinnow.runs.parsing import values
from skillwinnow.runs.parsing.json_values import decode_embedded_json, extract_embedded_request
from skillwinnow.runs.parsing.records import parse_names
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.readers.calls.parsing import is_dispatcher, is_loader
from skillwinnow.runs.settings import SCORE_FIELD_NAME, LogSettings

_RUN_FIELDS = (
    *("run_id", "task_id", "task_type", "query", "model", "timestamp", "available"),
    *("task_success", "score", "tokens", "cost", "duration_ms"),
)


class ReadContext:
    """The settings for reading, and what the readers collect in addition to episodes."""

    def __init__(self, settings: LogSettings):
        self.settings = settings
        self.loaders = settings.loaders
        self.matched_fields: set[str] = set()  # the keys of `settings.columns` found so far
        self.tool_definitions: dict[str, dict[str, Any]] = {}  # by name; the latest has precedence

    def get_mapped_value(self, field: str, lookup: Callable[[str], Any]) -> Any:
        """Return `lookup(column)` for the column mapped to `field`, or None if it is unmapped."""
        column = self.settings.columns.get(field)
        value = None if column is None else lookup(column)
        if value is not None:
            self.matched_fields.add(field)
        return value

    def apply_mappings(self, episode: Episode, lookup: Callable[[str], Any]) -> bool:
        """Set the mapped run fields of `episode`. Return whether `lookup` found any."""
        has_match = False
        for field in _RUN_FIELDS if self.settings.columns else ():
            if (value := self.get_mapped_value(field, lookup)) is not None:
                has_match = True
                with suppress(ValueError):  # as for the format's own optional fields
                    _set_field(episode, field, value)
        return has_match

    def record_offer(self, episode: Episode, definitions: list[dict[str, Any]]) -> None:
        """Record the tools shown to a model, unless a loader or dispatcher can reach others."""
        names = [definition["name"] for definition in definitions]
        self.record_definitions(definitions)
        if names and not any(
            is_dispatcher(name) or is_loader(name, self.loaders) for name in names
        ):
            episode.add_offered_tools(names)

    def record_definitions(self, definitions: list[dict[str, Any]]) -> None:
        for definition in definitions:
            self.tool_definitions.setdefault(definition["name"], {}).update(definition)


def find_value(record: Any, path: str) -> Any:
    """Return the value at a dotted `path`, through flat keys, nested objects and JSON strings."""
    record = decode_embedded_json(record)
    if not isinstance(record, Mapping):
        return None
    if record.get(path) is not None:
        return record[path]
    normalized_path = values.normalize_key(path)
    for key, value in record.items():
        normalized_key = values.normalize_key(key)
        if normalized_key == normalized_path:
            return value
        if normalized_path.startswith(f"{normalized_key}."):
            remainder = path.split(".", key.count(".") + 1)[-1]
            if (nested_value := find_value(value, remainder)) is not None:
                return nested_value
    return None


def parse_optional_text(value: Any, field: str) -> str | None:
    """As `values.parse_text`, but return None for a list or an object."""
    return None if isinstance(value, list | dict) else values.parse_text(value, field)


def parse_token_count(value: Any) -> int | None:
    amount = values.try_parse_amount(value, "tokens")
    return None if amount is None else round(amount)


def _set_field(episode: Episode, field: str, value: Any) -> None:
    match field:
        case "run_id":
            episode.aliases.append(values.parse_text(value, field) or episode.id)
        case "query":
            episode.query = extract_embedded_request(value)
        case "timestamp":
            episode.time = try_parse_epoch_seconds(value)
        case "available":
            episode.add_available(parse_names(decode_embedded_json(value), field) or ())
        case "task_success" | "score":
            episode.add_score(SCORE_FIELD_NAME if field == "score" else field, value)
        case "tokens" | "cost":
            usage = episode.usage.setdefault(TOTAL_USAGE_KEY, ModelUsage(is_aggregate=True))
            if field == "tokens":
                usage.tokens = parse_token_count(value)
            else:
                usage.cost = values.parse_amount(value, field)
        case "duration_ms":
            if episode.time and (duration_ms := values.parse_amount(value, field)) is not None:
                episode.end_time = episode.time + duration_ms / 1000
        case _:
            setattr(episode, field, values.parse_text(value, field))
