"""LangSmith runs, flat or nested under `child_runs`, and feedback records."""

from collections.abc import Iterator
from typing import Any

from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.parsing.json_values import decode_embedded_json, filter_dicts, get_nested
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.traces.conversion import convert_span
from skillwinnow.runs.readers.traces.span import Span, get_first
from skillwinnow.runs.readers.traces.verdicts import build_verdict
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    return {"id", "run_type", "name"} <= record.keys() or _is_feedback(record)


def read_episodes(source: LogSource, context: ReadContext) -> Iterator[Episode]:
    for _, record in source.iterate_records():
        if _is_feedback(record):
            target_id = record.get("trace_id") or record["run_id"]
            value = get_first(record, "score", "value")
            yield build_verdict(target_id, record["key"], value, record.get("id"))
        else:
            trace_id = record.get("trace_id") or record.get("parent_run_id") or record.get("id")
            yield from _read_run(record, str(trace_id or ""), context)


def _is_feedback(record: dict[str, Any]) -> bool:
    keys = record.keys()
    return {"run_id", "key"} <= keys and not keys.isdisjoint({"feedback_source", "modified_at"})


def _read_run(run: dict[str, Any], trace_id: str, context: ReadContext) -> Iterator[Episode]:
    span = _parse_run(run, trace_id)
    if context.settings.columns:  # so that `--column` can name any field of the run
        span.attributes = run | span.attributes
    yield from convert_span(span, context)
    for statistics in filter_dicts(decode_embedded_json(run.get("feedback_stats"))):
        for name, summary in statistics.items():
            yield build_verdict(trace_id, name, get_nested(summary, "avg"), run.get("id"))
    for child in filter_dicts(run.get("child_runs")):
        yield from _read_run(child, trace_id, context)


def _parse_run(run: dict[str, Any], trace_id: str) -> Span:
    extra = decode_embedded_json(run.get("extra"))
    metadata = get_nested(extra, "metadata") or run.get("metadata")
    outputs = decode_embedded_json(run.get("outputs"))
    attributes = {
        "langsmith.span.kind": run.get("run_type") or "chain",
        "metadata": metadata,
        "input.value": run.get("inputs"),
        "output.value": outputs,
        "invocation_params": get_nested(extra, "invocation_params"),
        "tool_call_id": get_nested(extra, "tool_call_id"),
        "tool.description": get_nested(run, "serialized", "description"),
        "llm.model_name": get_nested(metadata, "ls_model_name"),
        "llm.token_count.total": run.get("total_tokens") or _find_token_count(outputs),
        "llm.cost.total": run.get("total_cost"),
        "task_id": get_nested(metadata, "task_id") or run.get("reference_example_id") or None,
    }
    return Span(
        trace_id=trace_id,
        id=str(run.get("id")),
        name=str(run.get("name") or ""),
        attributes=attributes,
        parent_id=str(run.get("parent_run_id") or ""),
        start_time=try_parse_epoch_seconds(run.get("start_time")),
        end_time=try_parse_epoch_seconds(run.get("end_time")),
        has_error=bool(run.get("error")) or run.get("status") == "error",
        status_message=str(run.get("error") or ""),
    )


def _find_token_count(outputs: Any) -> Any:
    """Return the usage in a model's output. Only the LangSmith server fills in `total_tokens`."""
    generations = get_nested(outputs, "generations")
    while isinstance(generations, list) and generations:
        generations = generations[0]
    message = get_nested(generations, "message", "kwargs") or outputs
    return get_nested(message, "usage_metadata") or get_nested(message, "usage")


FORMAT = LogFormat("langsmith", read_episodes, matches_record)
