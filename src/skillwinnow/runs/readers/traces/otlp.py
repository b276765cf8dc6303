"""OpenTelemetry spans and log records, as OTLP JSON or as flat lists."""

from collections.abc import Iterator
from typing import Any

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.parsing.json_values import filter_dicts, get_nested
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.traces.conversion import convert_span
from skillwinnow.runs.readers.traces.span import Span, get_first
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_RESOURCE_KEYS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPE_KEYS = (
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs"),
)
_START_TIME_KEYS = (
    *("startTimeUnixNano", "start_time_unix_nano", "start_time"),
    *("timeUnixNano", "time_unix_nano", "timestamp"),
)
_END_TIME_KEYS = ("endTimeUnixNano", "end_time_unix_nano", "end_time")
_ERROR_CODES = (2, "2", "ERROR", "STATUS_CODE_ERROR")
_OPAQUE_KEY_SUFFIXES = ("arguments", "value", "result", "metadata", "parameters", "messages")


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    if not record.keys().isdisjoint(_RESOURCE_KEYS):
        return True
    return bool(_get_id(record, "span")) and any(key.startswith("attributes") for key in record)


def read_episodes(source: LogSource, context: ReadContext) -> Iterator[Episode]:
    for _, record in source.iterate_records():
        for span in iterate_spans(record):
            yield from convert_span(span, context)


def iterate_spans(record: dict[str, Any]) -> Iterator[Span]:
    """Yield the spans, events and log records of an export request, or of one flat span."""
    if record.keys().isdisjoint(_RESOURCE_KEYS):
        yield from _parse_entry(record, {}, is_event=False)
    for key in _RESOURCE_KEYS:
        for resource in filter_dicts(record.get(key)):
            defaults = _flatten_attributes(get_nested(resource, "resource", "attributes"))
            for scope in filter_dicts(get_first(resource, *_SCOPE_KEYS)):
                for entry in filter_dicts(scope.get("spans")):
                    yield from _parse_entry(entry, defaults, is_event=False)
                for entry in filter_dicts(get_first(scope, "logRecords", "log_records")):
                    yield from _parse_entry(entry, defaults, is_event=True)


def _parse_entry(entry: dict[str, Any], defaults: dict[str, Any], is_event: bool) -> Iterator[Span]:
    span = _parse_span(entry, is_event)
    span.attributes = defaults | span.attributes
    yield span
    for event_entry in filter_dicts(get_first(entry, "events", "span_events")):
        event = _parse_span(event_entry, is_event=True)
        event.trace_id, event.id, event.parent_id = span.trace_id, span.id, span.parent_id
        event.linked_trace_id = span.linked_trace_id
        yield event


def _parse_span(entry: dict[str, Any], is_event: bool) -> Span:
    attributes = _flatten_attributes(entry.get("attributes"))
    for key, value in entry.items():
        if key.startswith("attributes.") and value != "":  # a column of a data frame
            attributes[key.removeprefix("attributes.")] = value
    if "span_kind" in entry:
        attributes.setdefault("openinference.span.kind", entry["span_kind"])
    if is_event and "body" in entry:
        attributes.setdefault("body", _decode_any_value(entry["body"]))
    status = (filter_dicts(entry.get("status")) or [{}])[0]
    code = get_first(status, "code", "status_code") or entry.get("status_code")
    message = get_first(status, "message", "description") or entry.get("status_message")
    parent_id = get_first(entry, "parentSpanId", "parent_span_id", "parent_id")
    links = filter_dicts(entry.get("links"))
    return Span(
        trace_id=_get_id(entry, "trace"),
        id=_get_id(entry, "span"),
        name=str(get_first(entry, "eventName", "name") or attributes.get("event.name") or ""),
        attributes=attributes,
        parent_id=str(parent_id or "").removeprefix("0x"),
        start_time=try_parse_epoch_seconds(get_first(entry, *_START_TIME_KEYS)),
        end_time=try_parse_epoch_seconds(get_first(entry, *_END_TIME_KEYS)),
        has_error=code in _ERROR_CODES,
        status_message=str(message or ""),
        linked_trace_id=_get_id(links[0], "trace") if links else "",
        is_event=is_event,
    )


def _get_id(entry: dict[str, Any], kind: str) -> str:
    identifier = get_first(entry, f"{kind}Id", f"{kind}_id", f"context.{kind}_id")
    identifier = identifier or get_nested(entry, "context", f"{kind}_id")
    return str(identifier or "").removeprefix("0x")


def _flatten_attributes(attributes: Any, prefix: str = "") -> dict[str, Any]:
    """Return OTLP's list of typed values, or nested objects, as one flat object."""
    if isinstance(attributes, list):
        return {
            str(pair.get("key")): _decode_any_value(pair.get("value"))
            for pair in filter_dicts(attributes)
        }
    flat_attributes: dict[str, Any] = {}
    for key, value in attributes.items() if isinstance(attributes, dict) else ():
        if isinstance(value, dict) and not key.endswith(_OPAQUE_KEY_SUFFIXES):
            flat_attributes |= _flatten_attributes(value, f"{prefix}{key}.")
        else:
            flat_attributes[prefix + key] = value
    return flat_attributes


def _decode_any_value(any_value: Any) -> Any:
    if not isinstance(any_value, dict) or not any_value:
        return None
    value_type, value = next(iter(any_value.items()))
    if value_type.startswith("array"):
        return [_decode_any_value(entry) for entry in filter_dicts(get_nested(value, "values"))]
    if value_type.startswith("kvlist"):
        return _flatten_attributes(get_nested(value, "values"))
    return value


FORMAT = LogFormat("spans", read_episodes, matches_record)
