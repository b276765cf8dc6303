"""Gemini CLI sessions, as JSON Lines or as one JSON document. A run is one request."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillwinnow.library.hosts.gemini_cli import GeminiCli
from skillwinnow.runs.episodes.episode import Call, Episode
from skillwinnow.runs.parsing.json_values import extract_text, filter_dicts, get_nested
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.readers.calls.parsing import parse_tool_call, qualify_mcp_tool
from skillwinnow.runs.readers.calls.results import record_call_result, unwrap_result
from skillwinnow.runs.readers.context import ReadContext, parse_optional_text, parse_token_count
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.turns import add_reply
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_INJECTED_PREFIXES = ("<session_context>", "<hook_context>", "<state_snapshot>")
_LOCAL_COMMAND_PREFIXES = ("/", "?")
_WORKSPACE = re.compile(r"\*\*Workspace Directories:\*\*\s*- ([^\n]+)")
_MCP_DISPLAY_NAME = re.compile(r"(\S+) \((.+) MCP Server\)")
_AVAILABLE_SKILLS = re.compile(r"\(Available: '([^()]+)'\)")
_SKILL_DIRECTORY = re.compile(r"Resources loaded from `([^`]+)`")

Record = dict[str, Any]


def matches_record(record: Record, settings: LogSettings) -> bool:
    return "sessionId" in record and "projectHash" in record


def read_episodes(source: LogSource, context: ReadContext) -> list[Episode]:
    metadata, messages, listing = _replay_records(source)
    session_id = str(metadata.get("sessionId"))
    directory = _find_working_directory(source.path, messages)
    is_subagent = metadata.get("kind") == "subagent"
    turns: list[Episode] = []
    for message_id, message in messages.items():
        time = try_parse_epoch_seconds(message.get("timestamp"))
        request = _get_request(message)
        is_reply = message.get("type") == "gemini"
        if request or (is_reply and not turns):
            turn = Episode(message_id, time=time, query=request or None, aliases=[session_id])
            turn.is_hosted, turn.host, turn.working_directory = True, GeminiCli.name, directory
            turn.available = listing
            if is_subagent:  # its directory is named after the parent session
                turn.role, turn.aliases = "aside", [source.path.parent.name, session_id]
            turns.append(turn)
        if is_reply:
            add_reply(
                turns[-1],
                list(_parse_calls(message_id, message, directory, context)),
                model=parse_optional_text(message.get("model"), "model"),
                tokens=parse_token_count(get_nested(message, "tokens", "total")),
                end_time=time,
            )
    return [turn for turn in turns if turn.model or turn.calls or not _is_local_command(turn)]


def _replay_records(source: LogSource) -> tuple[Record, dict[str, Record], str | None]:
    """Return the session's metadata, the last version of each message by id, and the listing.

    Messages that a rewind or a compaction removes are kept, because their calls were executed.
    """
    metadata: Record = {}
    messages, listing = {}, None
    for _, record in source.iterate_records():
        if "projectHash" in record:
            metadata = metadata or record
        for entry in (
            record,
            *filter_dicts(record.get("messages") or get_nested(record, "$set", "messages")),
        ):
            if "id" in entry and "type" in entry:
                messages[str(entry["id"])] = entry
                listing = listing or _find_listing(entry)
    return metadata, messages, listing


def _find_listing(message: Record) -> str | None:
    """Return the skill names in the loader's description, which a scheduled call logs."""
    for call in filter_dicts(message.get("toolCalls")):
        description = str(call.get("description")) if call.get("name") == "activate_skill" else ""
        if match := _AVAILABLE_SKILLS.search(description):
            return "\n".join(match[1].split("', '"))
    return None


def _find_working_directory(path: Path, messages: dict[str, Record]) -> str:
    for message in list(messages.values())[:1]:
        if match := _WORKSPACE.search(extract_text(message.get("content"))):
            return match[1].strip()
    for directory in path.parents[1:3]:
        with suppress(OSError, ValueError):
            return (directory / ".project_root").read_text("utf-8").strip()
    return ""


def _get_request(message: Record) -> str:
    if message.get("type") != "user":
        return ""
    if any("functionResponse" in part for part in filter_dicts(message.get("content"))):
        return ""
    text = extract_text(message.get("displayContent") or message.get("content")).strip()
    return "" if text.startswith(_INJECTED_PREFIXES) else text


def _is_local_command(turn: Episode) -> bool:
    return (turn.query or "").startswith(_LOCAL_COMMAND_PREFIXES)


def _parse_calls(
    message_id: str, message: Record, directory: str, context: ReadContext
) -> Iterator[Call]:
    for entry in filter_dicts(message.get("toolCalls")):
        tool = str(entry.get("name"))
        if match := _MCP_DISPLAY_NAME.fullmatch(str(entry.get("displayName"))[:300]):
            tool = qualify_mcp_tool(match[2], match[1])
        call_id = f"{message_id}/{entry.get('id')}"
        calls = parse_tool_call(call_id, tool, entry.get("args"), directory, context.loaders)
        part = (filter_dicts(entry.get("result")) or [{}])[0]
        is_error, text = unwrap_result(get_nested(part, "functionResponse", "response"))
        status = entry.get("status")
        has_failed = status == "error" or (is_error and tool.startswith("mcp__"))
        record_call_result(calls, has_failed, text, refused=status == "cancelled")
        display_text = str(entry.get("resultDisplay")) if calls[0].use_kind == "load" else ""
        if match := _SKILL_DIRECTORY.search(display_text):
            calls[0].path = match[1]
        yield from calls


FORMAT = LogFormat("gemini", read_episodes, matches_record, is_host_transcript=True)
