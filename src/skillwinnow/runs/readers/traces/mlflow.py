"""MLflow traces, as `Trace.to_json()` writes them in schema versions 2 and 3."""

from collections.abc import Iterator
from typing import Any

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.parsing.json_values import (
    decode_embedded_json,
    decode_json,
    filter_dicts,
    get_nested,
)
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.traces.conversion import convert_span
from skillwinnow.runs.readers.traces.otlp import iterate_spans
from skillwinnow.runs.readers.traces.span import Span, get_first
from skillwinnow.runs.readers.traces.verdicts import build_verdict
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    trace = _get_trace(record)
    return bool(_get_trace_id(trace)) and isinstance(get_nested(trace, "data", "spans"), list)


def read_episodes(source: LogSource, context: ReadContext) -> Iterator[Episode]:
    for number, record in source.iterate_records():
        trace = _get_trace(record)
        if not (trace_id := _get_trace_id(trace)):
            source.skip_record(number, "an MLflow trace requires info.trace_id")
            continue
        yield from convert_span(_parse_info(trace["info"], trace_id), context)
        for entry in filter_dicts(get_nested(trace, "data", "spans")):
            attributes = (filter_dicts(entry.get("attributes")) or [{}])[0]
            for span in iterate_spans(entry | {"attributes": None}):
                span.trace_id = trace_id
                if not span.is_event:
                    span.attributes = {
                        key: _decode_attribute(value) for key, value in attributes.items()
                    }
                yield from convert_span(span, context)
        for assessment in filter_dicts(trace["info"].get("assessments")):
            value = get_nested(assessment, "feedback", "value")
            if assessment.get("valid") is not False:  # an overridden assessment is invalid
                name = get_first(assessment, "assessment_name", "name")
                yield build_verdict(trace_id, name, value, assessment.get("assessment_id"))


def _get_trace(record: dict[str, Any]) -> Any:
    """Return `record`, or the `trace` column of a row of `mlflow.search_traces()`."""
    return record if "info" in record else decode_embedded_json(record.get("trace"))


def _get_trace_id(trace: Any) -> str:
    return str(
        get_nested(trace, "info", "trace_id") or get_nested(trace, "info", "request_id") or ""
    )


def _parse_info(info: dict[str, Any], trace_id: str) -> Span:
    metadata: dict[str, Any] = {}
    for entries in filter_dicts(
        [info.get(k) for k in ("request_metadata", "trace_metadata", "tags")]
    ):
        metadata |= entries
    attributes = {
        "mlflow.spanType": "AGENT",
        "metadata": metadata,
        "session.id": metadata.get("mlflow.trace.session"),
        "mlflow.chat.tokenUsage": metadata.get("mlflow.trace.tokenUsage"),
        "mlflow.llm.cost": metadata.get("mlflow.trace.cost"),
    }
    start_time = try_parse_epoch_seconds(get_first(info, "request_time", "timestamp_ms"))
    return Span(trace_id=trace_id, id=trace_id, attributes=attributes, start_time=start_time)


def _decode_attribute(value: Any) -> Any:
    """Decode an attribute, which MLflow encodes as JSON whatever its type."""
    try:
        return decode_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


FORMAT = LogFormat("mlflow", read_episodes, matches_record)
