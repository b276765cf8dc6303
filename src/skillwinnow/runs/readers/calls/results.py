"""Classify the result of a tool call as a success, a failure or a refusal."""

import re
from typing import Any

from skillwinnow.runs.episodes.episode import Call
from skillwinnow.runs.parsing.json_values import decode_embedded_json
from skillwinnow.runs.parsing.values import indicates_error

# Each pattern matches at the start of the result, so output that quotes a refusal is not one.
_REFUSAL_PATTERNS = (
    # Claude Code
    r"the user does(?:n.t| not) want to (?:proceed|take this action)",
    r"\[request interrupted by user for tool use",
    r"permission (?:to use .{1,400}|for this (?:action|tool use).{0,20}) (?:has been|was) denied",
    r"claude requested permissions? to ",
    r"skill execution blocked by permission rules",
    # Codex
    r"(?:exec command|patch) rejected by user",
    r"(?:script|exec_command) failed.{0,300}rejected\(",
    r"rejected\(",
    # Codex (MCP tools), Gemini CLI, OpenCode and LangChain
    r"(?:the )?user (?:rejected|denied|declined|cancell?ed) (?:\w+ ){0,5}tool",
    r"\[operation cancell?ed\]",
    # OpenAI Agents, Pydantic AI, Google ADK and the AI SDK
    r"(?:the |this )?tool (?:call|execution) (?:was |is )?(?:not approved|denied|rejected)",
)
_REFUSAL = re.compile(
    r"""\s*(?:<tool_use_error>|\{["'](?:error|output)["']: ?["'])?(?:\w*error: )?"""
    f"(?:{'|'.join(_REFUSAL_PATTERNS)})",
    re.IGNORECASE | re.DOTALL,
)
_ERROR_TEXT = re.compile(
    r"\s*(?:<tool_use_error>|Traceback \(most recent call last\)|MCP error -?\d"
    r"|An error occurred while |\{'error': *['\"{][^'\"}]"
    r"|(?:[\w.]*(?:Error|Exception)|ERROR|error)\s*(?:$|\(['\"]|[:：](?!\s*(?i:0|none|null)\W*$))"
    r"|Error (?!handling|logging|reporting|tracking|monitoring)(?:[a-z]+ing|while|during|code)\b"
    r"|错误[:：](?!\s*[0无]))"
)
_NOT_LOADED = re.compile(
    r"\W{0,4}(error\s*['\":]|unknown skill|no such skill|success\W{2,4}false"
    r"|status\W{2,5}(error|not_found)"
    r"|(the )?skill\b[^\n]{0,80}\b(not found|does not exist|not available))",
    re.IGNORECASE,
)
# The keys under which frameworks wrap a result.
_ENVELOPE_KEYS = ("kwargs", "data", "output", "result", "response", "content", "text", "parts")
_ENVELOPE_MARKERS = {"type", "role", "tool_call_id", "isError", "is_error"}
_MAX_ENVELOPE_DEPTH = 8


def unwrap_result(result: Any) -> tuple[bool, str]:
    """Return whether a tool's result reports an error, and its text without any envelope."""
    has_error = False
    for _ in range(_MAX_ENVELOPE_DEPTH):
        decoded = decode_embedded_json(result)
        if isinstance(decoded, list) and decoded and _is_content_part(decoded[0]):
            decoded = decoded[0]
        if not isinstance(decoded, dict):
            result = decoded if isinstance(decoded, str) else result
            break
        has_error = has_error or _has_error_field(decoded)
        key = next((key for key in _ENVELOPE_KEYS if decoded.get(key) is not None), None)
        if key is None or (len(decoded) > 1 and _ENVELOPE_MARKERS.isdisjoint(decoded)):
            break
        result = decoded[key]
    text = "" if result is None else str(result)
    return has_error or _ERROR_TEXT.match(text) is not None, text


def record_call_result(calls: list[Call], failed: bool, output: str, refused: bool = False) -> None:
    """Set the status of `calls`, which `parse_tool_call` returned for one tool call."""
    refused = refused or is_refusal(output)
    for call in calls:
        if refused:
            call.refused = True
        elif _has_failed(call, failed, output):
            call.status = "failure"


def _has_failed(call: Call, is_error: bool, output: str) -> bool:
    if call.use_kind == "load":  # some loaders report a missing skill as a success
        return is_error or _NOT_LOADED.match(output) is not None
    if not call.skill:
        return is_error
    # One command may read several skills, and fail after it has printed some.
    may_have_printed = "SKILL.md: No such file" in output or "---" in output
    return f"{call.skill}/SKILL.md: No such file" in output or (is_error and not may_have_printed)


def _is_content_part(value: Any) -> bool:
    return isinstance(value, dict) and (value.get("type") == "text" or "role" in value)


def _has_error_field(result: dict[str, Any]) -> bool:
    error = result.get("error")
    is_measurement = isinstance(error, int | float) and not isinstance(error, bool)
    return (
        (not is_measurement and indicates_error(error))
        or result.get("isError") is True
        or result.get("is_error") is True
        or result.get("success") is False
        or result.get("status") == "error"
    )


def is_refusal(output: str) -> bool:
    """Return whether `output` is a host's or framework's message for a refused tool call."""
    return _REFUSAL.match(output) is not None
