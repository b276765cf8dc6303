"""Langfuse traces, blob exports and API pages."""

import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from skillwinnow.runs.episodes.episode import Call, Episode
from skillwinnow.runs.parsing.json_values import decode_embedded_json, filter_dicts, get_nested
from skillwinnow.runs.parsing.records import normalize_keys
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.parsing.values import is_blank
from skillwinnow.runs.readers.calls.parsing import is_loader
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.traces.conversion import convert_span
from skillwinnow.runs.readers.traces.span import Span
from skillwinnow.runs.readers.traces.tool_calls import strip_span_name
from skillwinnow.runs.readers.traces.verdicts import build_verdict
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_SKILL_TAG = re.compile(r"""(?<![\w-])skill:([^]\s,"']+)""")
RecordKind = Literal["trace", "observation", "score"]


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    is_trace = isinstance(record.get("trace"), dict)
    return is_trace or _classify_record(normalize_keys(record)) is not None


def read_episodes(source: LogSource, context: ReadContext) -> Iterator[Episode]:
    untargeted_score_count = 0
    for _, record in source.iterate_records():
        for kind, entry in _iterate_entries(record):
            if kind != "score":
                yield from _read_span(entry, kind, context)
            elif verdict := _parse_score(entry):
                yield verdict
            else:
                untargeted_score_count += 1
    if untargeted_score_count:
        logging.getLogger(__name__).warning(
            "%s: skipped %d scores without a trace or session; add `subject` to the `fields` "
            "parameter of the Langfuse API request",
            source.path,
            untargeted_score_count,
        )


def _classify_record(record: Mapping[str, Any]) -> RecordKind | None:
    keys = record.keys()
    if "steps" in keys or "id" not in keys:
        return None
    if {"trace_id", "type", "start_time"} <= keys:
        return "observation"
    if {"name", "data_type"} <= keys or {"name", "value", "trace_id"} <= keys:
        return "score"
    return "trace" if "observations" in keys or {"timestamp", "tags"} <= keys else None


def _iterate_entries(record: dict[str, Any]) -> Iterator[tuple[RecordKind, Mapping[str, Any]]]:
    trace = (filter_dicts(record.get("trace")) or [record])[0]
    entries = [normalize_keys(record)]
    if trace is not record or _classify_record(entries[0]) == "trace":
        yield "trace", {**normalize_keys(trace), "trace_id": trace.get("id")}
        # Observations are listed inside the trace, and again with all fields next to it.
        entries_by_id = {
            str(entry.get("id") or id(entry)): entry
            for container in (trace, record)
            for key in ("observations", "scores")
            for entry in filter_dicts(container.get(key))
        }
        entries = [
            {"trace_id": trace.get("id"), **normalize_keys(entry)}
            for entry in entries_by_id.values()
        ]
    for entry in entries:
        yield "observation" if entry.keys() & {"start_time", "type"} else "score", entry


def _read_span(
    record: Mapping[str, Any], kind: RecordKind, context: ReadContext
) -> Iterator[Episode]:
    """Convert a trace or an observation. Newer exports repeat the trace's tags on each."""
    if not record.get("trace_id"):
        return
    span = Span(
        trace_id=str(record["trace_id"]),
        id=str(record.get("id")),
        name=str(record.get("name") or ""),
        attributes=_build_attributes(record, kind, context),
        parent_id=str(record.get("parent_observation_id") or ""),
        start_time=try_parse_epoch_seconds(record.get("start_time") or record.get("timestamp")),
        end_time=try_parse_epoch_seconds(record.get("end_time")),
        has_error=record.get("level") == "ERROR",
        status_message=str(record.get("status_message") or ""),
    )
    yield from convert_span(span, context)
    if names := _SKILL_TAG.findall(str(record.get("tags"))):
        calls = [Call(f"#{name}", skill=name, use_kind="touch") for name in names]
        yield Episode(span.trace_id, calls=calls)


def _build_attributes(
    record: Mapping[str, Any], kind: RecordKind, context: ReadContext
) -> dict[str, Any]:
    metadata = decode_embedded_json(record.get("metadata"))
    name = str(record.get("name") or "")
    is_tool = strip_span_name(name) != name or is_loader(name, context.loaders)
    observation_type = "tool" if is_tool and kind == "observation" else record.get("type")
    attributes = {
        "langfuse.observation.type": observation_type or "span",
        "metadata": metadata,
        "session.id": record.get("session_id") or None,
        "gen_ai.request.model": record.get("model") or record.get("provided_model_name") or None,
        "input.value": record.get("input"),
        "output.value": record.get("output"),
        "langfuse.observation.skills_available": get_nested(metadata, "skills_available"),
        "llm.token_count.total": record.get("usage_details") or record.get("total_tokens") or None,
        "llm.cost.total": record.get("total_cost") or record.get("cost_details") or None,
    }
    if kind == "observation":  # a trace's metadata repeats the attributes of one of its spans
        for original in filter_dicts(decode_embedded_json(get_nested(metadata, "attributes"))):
            attributes |= original
    if context.settings.columns:  # so that `--column` can name any field of the record
        return {**record, **attributes}
    return attributes


def _parse_score(record: Mapping[str, Any]) -> Episode | None:
    subject_id = get_nested(record, "subject", "traceId") or get_nested(record, "subject", "id")
    target_id = record.get("trace_id") or subject_id or record.get("session_id")
    if not target_id:
        return None
    value, label = record.get("value"), record.get("string_value")
    # The numeric value of a category is only its index.
    if label and (record.get("data_type") == "CATEGORICAL" or is_blank(value)):
        value = label
    return build_verdict(target_id, record.get("name"), value, record.get("id"))


FORMAT = LogFormat("langfuse", read_episodes, matches_record)
