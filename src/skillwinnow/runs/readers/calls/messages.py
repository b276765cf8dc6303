"""Find tool requests, results and definitions in the message formats of model APIs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from skillwinnow.runs.parsing.json_values import decode_embedded_json, filter_dicts, get_nested
from skillwinnow.runs.readers.calls.file_access import get_first_string
from skillwinnow.runs.readers.calls.parsing import qualify_mcp_tool
from skillwinnow.runs.readers.calls.results import unwrap_result

_CONTAINER_KEYS = (
    *("messages", "message", "choices", "generations", "candidates", "contents"),
    *("kwargs", "data", "output", "content", "parts"),
)
_REQUEST_KEYS = ("tool_calls", "toolCalls", "function_call", "functionCall")
_REQUEST_TYPE_SUFFIXES = ("_call", "tool_use", "tool-call")
_RESULT_TYPE_SUFFIXES = ("_call_output", "tool_result", "tool_call_response", "tool-result")
_ID_KEYS = ("tool_call_id", "tool_use_id", "toolCallId", "call_id", "id")
_UNNAMED_TYPES = ("function_call", "tool_call", "custom_tool_call", "mcp_call")
_CLIENT_TYPES = ("function_call", "custom_tool_call")  # whose `status` is not that of the tool
_MAX_DEPTH = 12


class ToolRequest(NamedTuple):
    id: str  # the model's, which may be empty or repeated
    tool: str  # empty if the record names none
    arguments: Any
    type: str


class ToolResult(NamedTuple):
    id: str  # the request's id, or the tool's name in formats without ids
    is_error: bool
    text: str


def iterate_tool_events(value: Any, depth: int = _MAX_DEPTH) -> Iterator[ToolRequest | ToolResult]:
    """Yield the requests and results in messages, a response or a content part, in order."""
    if not depth:
        return
    if isinstance(value, list):
        for entry in value:
            yield from iterate_tool_events(entry, depth - 1)
    elif isinstance(value, dict):
        yield from _iterate_object_events(value, depth)


def parse_tool_definitions(value: Any) -> list[dict[str, Any]]:
    """Return a list of tools in any provider's format as MCP tool definitions."""
    definitions = []
    entries = decode_embedded_json(value)
    for entry in map(decode_embedded_json, entries if isinstance(entries, list) else ()):
        if isinstance(entry, str) and entry:
            definitions.append({"name": entry})
        elif isinstance(entry, dict):
            declarations = entry.get("function_declarations") or entry.get("functionDeclarations")
            for tool in filter_dicts(declarations or entry.get("function") or entry.get("custom")):
                definitions.append(_build_definition(tool))
            if "name" in entry and "function" not in entry:
                definitions.append(_build_definition(entry))
            elif entry.keys().isdisjoint({"function", "custom"}) and not declarations:
                definitions.append({"name": get_first_string(entry, "type")})  # a hosted tool
    return [definition for definition in definitions if definition["name"]]


def _build_definition(tool: dict[str, Any]) -> dict[str, Any]:
    definition: dict[str, Any] = {"name": get_first_string(tool, "name")}
    if description := get_first_string(tool, "description"):
        definition["description"] = description
    for key in ("parameters", "input_schema", "inputSchema", "parameters_json_schema"):
        if isinstance(schema := decode_embedded_json(tool.get(key)), dict):
            definition["inputSchema"] = schema
    return definition


def _iterate_object_events(entry: dict[str, Any], depth: int) -> Iterator[ToolRequest | ToolResult]:
    entry_type = get_first_string(entry, "type")
    is_tool_message = entry.get("role") in ("tool", "function") or entry_type == "tool"
    is_result = is_tool_message and not _has_result_parts(entry)
    if entry_type.endswith(_RESULT_TYPE_SUFFIXES) or is_result:
        yield _parse_result(entry)
    elif response := filter_dicts(entry.get("function_response") or entry.get("functionResponse")):
        yield _parse_result(response[0])
    elif entry_type.endswith(_REQUEST_TYPE_SUFFIXES) and entry_type != "invalid_tool_call":
        request = _parse_request(entry)
        yield request
        if entry.get("error") or entry.get("output") or entry.get("status") == "failed":
            yield _parse_result(entry)  # a hosted tool's call includes its result
        elif entry_type not in _CLIENT_TYPES and entry.get("status") == "completed":
            yield ToolResult(request.id, False, "")
    else:
        requests = [
            _parse_request(call)
            for key in _REQUEST_KEYS
            if key in entry
            for call in filter_dicts(entry[key])
        ]
        yield from requests
        # LangChain repeats the requests of a message in its content.
        request_ids = {request.id for request in requests}
        for key in _CONTAINER_KEYS:
            if key in entry and not isinstance(entry[key], str):
                for event in iterate_tool_events(entry[key], depth - 1):
                    if isinstance(event, ToolResult) or event.id not in request_ids:
                        yield event


def _has_result_parts(message: dict[str, Any]) -> bool:
    if "parts" in message or "data" in message:
        return True
    parts = filter_dicts(message.get("content"))
    return any(get_first_string(part, "type").endswith(_RESULT_TYPE_SUFFIXES) for part in parts)


def _parse_request(entry: dict[str, Any]) -> ToolRequest:
    entry = (filter_dicts(entry.get("tool_call")) or [entry])[0]
    function = (filter_dicts(entry.get("function") or entry.get("custom")) or [entry])[0]
    entry_type = get_first_string(entry, "type")
    tool = get_first_string(function, "name", "toolName")
    if not tool and entry_type.endswith("_call") and entry_type not in _UNNAMED_TYPES:
        tool = entry_type.removesuffix("_call")  # a hosted tool, such as `web_search_call`
    server = get_first_string(entry, "server_label", "server_name")
    keys = ("arguments", "input", "args", "action")
    arguments = next((function[key] for key in keys if key in function), None)
    request_id = get_first_string(entry, *_ID_KEYS) or tool
    return ToolRequest(request_id, tool and qualify_mcp_tool(server, tool), arguments, entry_type)


def _parse_result(entry: dict[str, Any]) -> ToolResult:
    keys = ("error", "content", "output", "response", "result")
    content = next((entry[key] for key in keys if entry.get(key)), None)
    is_error, text = unwrap_result(content)
    exit_codes = [get_nested(part, "outcome", "exit_code") for part in filter_dicts(content)]
    is_flagged = (
        bool(entry.get("is_error") or entry.get("isError") or entry.get("error"))
        or entry.get("status") in ("error", "failed")
        or str(get_nested(content, "type")).endswith(("_error", "error-text", "error-json"))
        or any(exit_codes)
    )
    return ToolResult(get_first_string(entry, *_ID_KEYS, "name"), is_error or is_flagged, text)
