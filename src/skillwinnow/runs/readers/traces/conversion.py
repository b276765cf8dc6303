"""Convert spans to episodes. A run is one trace, and each span contributes a fragment of it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from skillwinnow.library.hosts import CLAUDE
from skillwinnow.runs.episodes.episode import TOTAL_USAGE_KEY, Call, Episode, ModelUsage
from skillwinnow.runs.parsing.json_values import filter_dicts, get_nested
from skillwinnow.runs.parsing.records import parse_names
from skillwinnow.runs.parsing.values import extract_request, try_parse_amount
from skillwinnow.runs.readers.calls.listings import parse_skill_listing
from skillwinnow.runs.readers.calls.messages import parse_tool_definitions
from skillwinnow.runs.readers.context import ReadContext, parse_optional_text, parse_token_count
from skillwinnow.runs.readers.traces import conventions, tool_calls
from skillwinnow.runs.readers.traces.conventions import SpanKind
from skillwinnow.runs.readers.traces.span import Span, get_first
from skillwinnow.runs.readers.traces.verdicts import add_attribute_scores, extract_verdicts

_TOOL_SCHEMA = re.compile(r"llm\.tools\.\d+\.tool\.json_schema")
_TASK_ATTRIBUTES = {"task_id": ("task_id", "task.id"), "task_type": ("task_type", "task.type")}
_TOOL_LIKE_ATTRIBUTE = re.compile(
    r"(?!llm\.|gen_ai\.)(?:.*[._])?(?:tool|skill)(?:[._]?name)?", re.I
)


def convert_span(span: Span, context: ReadContext) -> Iterator[Episode]:
    """Yield the verdicts on `span`, and the fragment of its run."""
    verdicts = list(extract_verdicts(span))
    yield from verdicts
    if span.name.endswith("skill_activated"):
        yield from _convert_skill_activation(span)
        return
    kind = conventions.classify_span(span)
    if not span.trace_id or kind is SpanKind.EVALUATOR or (verdicts and span.linked_trace_id):
        return
    episode = Episode(span.trace_id, time=span.start_time, end_time=span.end_time)
    _add_identifiers(episode, span)
    add_attribute_scores(episode, span, context.settings)
    episode.calls = tool_calls.build_mapped_calls(span, context)
    if kind is not SpanKind.TOOL:
        _add_content(episode, span, kind, context)
    elif not episode.calls:
        episode.calls = tool_calls.build_executed_calls(span, context)
    if kind in (SpanKind.OTHER, SpanKind.AGENT) and not (episode.calls or span.is_event):
        for key in filter(_TOOL_LIKE_ATTRIBUTE.fullmatch, span.attributes):
            episode.add_gap("unmapped_attribute", key)
    has_mapped_field = context.apply_mappings(episode, span.find_field)
    if kind is SpanKind.MODEL and (mapped_usage := episode.usage.pop(TOTAL_USAGE_KEY, None)):
        usage = episode.usage.setdefault(span.id, ModelUsage(parent_span_id=span.parent_id))
        usage.tokens = mapped_usage.tokens or usage.tokens
        usage.cost = mapped_usage.cost or usage.cost
    if kind is not SpanKind.OTHER or episode.calls or episode.gaps:
        yield episode
    elif has_mapped_field or _has_run_fields(episode):
        episode.role = "metadata"  # the trace is a run only if it also has an agent's spans
        yield episode


def _has_run_fields(episode: Episode) -> bool:
    fields = (episode.query, episode.task_id, episode.task_type, episode.available)
    return any(fields) or bool(episode.scores or episode.aliases or episode.usage)


def _add_identifiers(episode: Episode, span: Span) -> None:
    for field, keys in _TASK_ATTRIBUTES.items():
        value = span.get_attribute(*keys)
        if value is None:
            value = get_first(span.metadata, *keys, field.replace("_i", "I").replace("_t", "T"))
        setattr(episode, field, parse_optional_text(value, field))
    metadata_session_id = get_first(span.metadata, *conventions.METADATA_SESSION_ID)
    aliases = (
        span.get_text(*conventions.SESSION_ID),
        parse_optional_text(metadata_session_id, "session_id"),
        span.get_text("gen_ai.response.id"),
    )
    episode.aliases = [alias for alias in aliases if alias]
    episode.model = span.get_text(*conventions.MODEL)


def _add_content(episode: Episode, span: Span, kind: SpanKind, context: ReadContext) -> None:
    """Add the request, the offer, the usage and the requested calls of a span."""
    messages = span.get_structure(*conventions.INPUT_MESSAGES)
    if role := conventions.MESSAGE_EVENT_ROLES.get(span.name):
        messages = [{"role": role, **conventions.get_event_body(span)}]
    span_input = span.get_structure(*conventions.INPUT)
    episode.query = _extract_query(messages) or _extract_query(span_input) or None
    with suppress(ValueError):
        listing = span.get_structure("langfuse.observation.skills_available")
        if (names := parse_names(listing, "skills_available")) is not None:
            episode.add_available(names)
    context.record_offer(episode, _find_tool_definitions(span, [messages, span_input]))
    _add_usage(episode, span, is_aggregate=kind is not SpanKind.MODEL)
    if kind is SpanKind.MODEL:
        tool_calls.add_requested_calls(episode, span, messages or span_input, context)
        _add_prompt_listing(episode, span, messages or span_input)


def _extract_query(value: Any) -> str:
    """Return the last user message, also of a Gemini request or of OpenInference content parts."""
    messages = get_nested(value, "contents") or value
    for entry in filter_dicts(messages) if isinstance(messages, list) else ():
        for message in filter_dicts(entry.get("message")):
            parts = [part.get("message_content") for part in filter_dicts(message.get("contents"))]
            message.setdefault("content", parts)
    return extract_request(messages)


def _find_tool_definitions(span: Span, requests: list[Any]) -> list[dict[str, Any]]:
    if "llm.tools.0.tool.json_schema" in span.attributes:
        schemas = [value for key, value in span.attributes.items() if _TOOL_SCHEMA.fullmatch(key)]
        if all(isinstance(schema, str) for schema in schemas):
            return _parse_tool_schemas(tuple(schemas))
    tools = span.get_structure(*conventions.TOOL_DEFINITIONS)
    if isinstance(tools, list):
        return parse_tool_definitions(
            [get_nested(tool, "tool", "json_schema") or tool for tool in tools]
        )
    if span.name == "mcp_tools":  # the OpenAI Agents SDK lists a server's tools
        return parse_tool_definitions(span.get_structure(*conventions.OUTPUT))
    for request in (span.get_structure(*conventions.REQUEST_PARAMETERS), *requests):
        if tools := get_nested(request, "tools") or get_nested(request, "config", "tools"):
            return parse_tool_definitions(tools)
    return []


@lru_cache(maxsize=16)  # an agent offers the same tools in each model call
def _parse_tool_schemas(schemas: tuple[str, ...]) -> list[dict[str, Any]]:
    return parse_tool_definitions(list(schemas))


def _add_prompt_listing(episode: Episode, span: Span, messages: Any) -> None:
    system_messages = [
        message
        for entry in filter_dicts(get_nested(messages, "messages") or messages)
        for message in filter_dicts(entry.get("message", entry))
        if message.get("role") in ("system", "developer")
    ]
    prompts = (
        span.get_structure("gen_ai.system_instructions"),
        get_nested(messages, "config", "system_instruction"),
        *(message.get("content") or message.get("parts") for message in system_messages),
    )
    for prompt in prompts:
        if "<available_skills>" in (text := extract_request(prompt)):
            episode.add_available(parse_skill_listing(text).splitlines())


def _add_usage(episode: Episode, span: Span, is_aggregate: bool) -> None:
    tokens = parse_token_count(span.get_structure(*conventions.TOTAL_TOKENS))
    if tokens is None:
        input_tokens = parse_token_count(span.get_attribute(*conventions.INPUT_TOKENS))
        output_tokens = parse_token_count(span.get_attribute(*conventions.OUTPUT_TOKENS))
        tokens = (input_tokens or 0) + (output_tokens or 0) or None
    cost = span.get_structure(*conventions.COST)
    if isinstance(cost, dict):
        parts = [try_parse_amount(part, "cost") or 0 for part in cost.values()]
        cost = get_first(cost, "total", "total_cost") or sum(parts) or None
    cost = try_parse_amount(cost, "cost")
    if tokens or cost:
        episode.usage[span.id] = ModelUsage(tokens, cost, span.parent_id, is_aggregate)


def _convert_skill_activation(span: Span) -> Iterator[Episode]:
    """Convert Claude Code's event, which by default names a user's skill `custom_skill`."""
    skill, run_id = span.get_text("skill.name"), span.get_text("prompt.id", "session.id")
    if skill and run_id and skill != "custom_skill":
        time, session_id = span.start_time, span.get_text("session.id")
        yield Episode(
            run_id,
            aliases=[session_id] if session_id else [],
            time=time,
            calls=[Call(f"{time}/{skill}", skill=skill, use_kind="load", order=time)],
            is_hosted=True,
            host=CLAUDE,
        )
