"""Extract tool calls from a tool's span, or from the messages of a model's span."""

import re
from contextlib import suppress
from typing import Any

from skillwinnow.runs.episodes.episode import SPAN_ID_SEPARATOR, Call, Episode
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.parsing import values
from skillwinnow.runs.parsing.json_values import decode_embedded_json, get_nested
from skillwinnow.runs.readers.calls.messages import (
    ToolRequest,
    ToolResult,
    iterate_tool_events,
    parse_tool_definitions,
)
from skillwinnow.runs.readers.calls.parsing import parse_tool_call
from skillwinnow.runs.readers.calls.results import is_refusal, record_call_result, unwrap_result
from skillwinnow.runs.readers.context import ReadContext, parse_optional_text
from skillwinnow.runs.readers.traces import conventions
from skillwinnow.runs.readers.traces.span import Span

_NAME_DECORATION = re.compile(r"^(?:[Tt]ool: |execute_tool |tools/call )|\.tool$")
_SUMMARY_TOOLS = ("(merged tools)", "(merged)")  # Google ADK's span for parallel calls


def strip_span_name(name: str) -> str:
    """Return the tool's name in a span name such as `execute_tool search`."""
    return _NAME_DECORATION.sub("", name)


def build_executed_calls(span: Span, context: ReadContext) -> list[Call]:
    """Return the calls of a tool's span."""
    tool = span.get_text(*conventions.TOOL_NAME) or strip_span_name(span.name)
    if tool in _SUMMARY_TOOLS:
        return []
    arguments = span.get_attribute(*conventions.TOOL_ARGUMENTS)
    if arguments is None:  # Gemini CLI logs the whole request
        arguments = get_nested(span.get_structure("gen_ai.input.messages"), "args")
    calls = parse_tool_call(_build_call_id(span), tool, arguments, "", context.loaders)
    if skill := span.get_text("gen_ai.skill.name"):
        calls[0].skill = skill
        calls[0].use_kind = "touch" if span.get_attribute("gen_ai.skill.resource.name") else "load"
    definition = {
        "name": tool,
        "description": span.get_attribute("gen_ai.tool.description", "tool.description"),
        "parameters": span.get_attribute("tool.parameters"),
    }
    if calls[0].tool == tool and tool not in context.tool_definitions:
        context.record_definitions(parse_tool_definitions([definition]))
    _record_span_result(calls, span, context)
    return calls


def build_mapped_calls(span: Span, context: ReadContext) -> list[Call]:
    """Return the call of a span that has the attribute mapped to `skill`, or no calls."""
    skill = parse_optional_text(context.get_mapped_value("skill", span.find_field), "skill")
    if not skill:
        return []
    calls = [Call(_build_call_id(span), skill=skill, use_kind="load")]
    _record_span_result(calls, span, context)
    return calls


def add_requested_calls(
    episode: Episode, span: Span, input_messages: Any, context: ReadContext
) -> None:
    """Add the calls in a model's output, and the results of earlier calls in its input."""
    for event in iterate_tool_events(input_messages):
        if isinstance(event, ToolResult):
            _record_result(episode, event)
    output = span.get_structure(*conventions.OUTPUT_MESSAGES, *conventions.OUTPUT)
    if span.name == conventions.CHOICE_EVENT:
        output = decode_embedded_json(conventions.get_event_body(span).get("message"))
    for index, event in enumerate(iterate_tool_events(output)):
        if isinstance(event, ToolResult):
            _record_result(episode, event)
        elif event.tool:
            episode.calls += _build_requested_calls(event, index, span, context)
        else:
            episode.add_gap("unknown_call_type", event.type or "tool_calls")


def _build_requested_calls(
    request: ToolRequest, index: int, span: Span, context: ReadContext
) -> list[Call]:
    # The id is equal where a span and a log record, or two nested spans, hold the same output.
    digest = compute_digest(request.tool, decode_embedded_json(request.arguments), index)
    call_id = f"{request.id}{SPAN_ID_SEPARATOR}{digest}"
    calls = parse_tool_call(call_id, request.tool, request.arguments, "", context.loaders)
    for call in calls:
        call.use_kind, call.order = "asked", span.start_time
    return calls


def _record_result(episode: Episode, result: ToolResult) -> None:
    if is_refusal(result.text):
        episode.results[result.id] = "refused"
    else:
        episode.results[result.id] = "failure" if result.is_error else "success"


def _build_call_id(span: Span) -> str:
    model_call_id = span.get_text(*conventions.TOOL_CALL_ID)
    return f"{model_call_id}{SPAN_ID_SEPARATOR}{span.id}" if model_call_id else span.id


def _record_span_result(calls: list[Call], span: Span, context: ReadContext) -> None:
    is_error_result, text = unwrap_result(span.get_attribute(*conventions.TOOL_RESULT))
    error_type = span.get_text("error.type") or ""
    status = "success"
    with suppress(ValueError):
        status = values.parse_status(context.get_mapped_value("status", span.find_field))
    has_failed = (
        span.has_error
        or is_error_result
        or bool(error_type)
        or status != "success"
        or values.indicates_error(context.get_mapped_value("failed", span.find_field))
    )
    record_call_result(calls, has_failed, text, refused=is_refusal(span.status_message))
    version = context.get_mapped_value("version", span.find_field)
    for call in calls:
        call.order, call.parent_span_id = span.start_time, span.parent_id
        call.version = parse_optional_text(version, "version")
        if span.start_time and span.end_time:
            call.duration_ms = round((span.end_time - span.start_time) * 1000, 3)
        if "timeout" in error_type.lower() or status == "timeout":
            call.status = "timeout"
