"""Jaeger's JSON: a download from its UI, or a response of its HTTP API."""

from collections.abc import Iterator
from typing import Any

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.parsing.json_values import filter_dicts
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.parsing.values import try_parse_amount
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.traces.conversion import convert_span
from skillwinnow.runs.readers.traces.span import Span
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    return any("traceID" in trace and "spans" in trace for trace in _get_traces(record)[:1])


def read_episodes(source: LogSource, context: ReadContext) -> Iterator[Episode]:
    for _, record in source.iterate_records():
        for trace in _get_traces(record):
            for entry in filter_dicts(trace.get("spans")):
                for span in _parse_entry(entry, trace):
                    yield from convert_span(span, context)


def _get_traces(record: dict[str, Any]) -> list[dict[str, Any]]:
    return filter_dicts(record.get("data", record))


def _parse_entry(entry: dict[str, Any], trace: dict[str, Any]) -> Iterator[Span]:
    """Yield a span, and then its logs as events."""
    processes = (filter_dicts(trace.get("processes")) or [{}])[0]
    process = (filter_dicts(processes.get(str(entry.get("processID")))) or [{}])[0]
    tags = _parse_tags(process.get("tags")) | _parse_tags(entry.get("tags"))
    start_time = try_parse_epoch_seconds(entry.get("startTime"))
    duration_us = try_parse_amount(entry.get("duration"), "duration") or 0
    span = Span(
        trace_id=str(entry.get("traceID") or trace.get("traceID") or ""),
        id=str(entry.get("spanID")),
        name=str(entry.get("operationName") or ""),
        attributes=tags,
        start_time=start_time,
        end_time=start_time and start_time + duration_us / 1e6,
        has_error=tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
        status_message=str(tags.get("otel.status_description") or ""),
    )
    for reference in filter_dicts(entry.get("references")):
        if (trace_id := str(reference.get("traceID") or span.trace_id)) != span.trace_id:
            span.linked_trace_id = trace_id
        elif reference.get("refType") == "CHILD_OF":
            span.parent_id = str(reference.get("spanID"))
    yield span
    for log in filter_dicts(entry.get("logs")):
        fields = _parse_tags(log.get("fields"))
        yield Span(
            trace_id=span.trace_id,
            id=span.id,
            name=str(fields.get("event") or ""),
            attributes=fields,
            parent_id=span.parent_id,
            start_time=try_parse_epoch_seconds(log.get("timestamp")),
            linked_trace_id=span.linked_trace_id,
            is_event=True,
        )


def _parse_tags(tags: Any) -> dict[str, Any]:
    return {str(tag.get("key")): tag.get("value") for tag in filter_dicts(tags)}


FORMAT = LogFormat("jaeger", read_episodes, matches_record)
