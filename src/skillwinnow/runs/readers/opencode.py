"""OpenCode's database, `opencode export` and `opencode run --format json`. A run is one request."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.runs.episodes.episode import Call, Episode
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.parsing.json_values import decode_json, filter_dicts, get_nested
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.parsing.values import try_parse_amount
from skillwinnow.runs.readers.calls.parsing import is_loader, parse_tool_call, qualify_mcp_tool
from skillwinnow.runs.readers.calls.results import record_call_result
from skillwinnow.runs.readers.context import (
    ReadContext,
    find_value,
    parse_optional_text,
    parse_token_count,
)
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.turns import add_reply
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_HOST_NAME = "OpenCode"
# Any other tool with an underscore is `server_tool` of an MCP server.
_BUILT_IN_TOOLS = ("apply_patch", "plan_enter", "plan_exit")
_SELECT_SESSIONS = "SELECT id, parent_id, directory FROM session ORDER BY time_created"
_SELECT_PARTS = """
    SELECT message.id, message.data, part.data
    FROM message LEFT JOIN part ON part.message_id = message.id
    WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id
"""

Record = dict[str, Any]


def matches_record(record: Record, settings: LogSettings) -> bool:
    is_event = "sessionID" in record and isinstance(record.get("part"), dict)
    is_session = get_nested(record, "info", "directory") is not None
    return is_event or (is_session and isinstance(record.get("messages"), list))


def matches_header(header: bytes) -> bool:
    return header.startswith(b"SQLite format 3\0")


def find_write_ahead_log(path: Path) -> list[Path]:
    return [path.with_name(f"{path.name}-wal")] if path.name.endswith(".db") else []


def read_episodes(source: LogSource, context: ReadContext) -> Iterator[Episode]:
    with source.path.open("rb") as file:
        is_database = matches_header(file.read(16))
    for session in _read_database(source.path) if is_database else _read_json(source):
        for turn in _parse_session(session, context):
            context.apply_mappings(turn, partial(find_value, session))
            yield turn


def _read_database(path: Path) -> Iterator[Record]:
    """Yield each session in the format of `opencode export`."""
    # A read-only connection would create the files of the write-ahead log.
    is_in_use = any(log_path.exists() for log_path in find_write_ahead_log(path))
    uri = f"{path.as_uri()}?{'mode=ro' if is_in_use else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            for session_id, parent_id, directory in database.execute(_SELECT_SESSIONS).fetchall():
                rows = database.execute(_SELECT_PARTS, [session_id])
                messages = [
                    {
                        "info": {**(filter_dicts(decode_json(data)) or [{}])[0], "id": message_id},
                        "parts": [decode_json(part) for _, _, part in parts if part],
                    }
                    for (message_id, data), parts in groupby(rows, key=lambda row: row[:2])
                ]
                info = {"id": session_id, "parentID": parent_id, "directory": directory}
                yield {"info": info, "messages": messages}
    except sqlite3.Error as error:
        raise InputError(f"not a valid OpenCode database: {error}", path) from None


def _read_json(source: LogSource) -> Iterator[Record]:
    """Yield exported sessions, and sessions rebuilt from events, which omit the request."""
    replies_by_session: dict[str, dict[str, Record]] = defaultdict(dict)
    for _, record in source.iterate_records():
        if "messages" in record:
            yield record
        for part in filter_dicts(record.get("part")):
            message_id = str(part.get("messageID"))
            info = {"id": message_id, "time": {"created": record.get("timestamp")}}
            replies = replies_by_session[str(record.get("sessionID"))]
            reply = replies.setdefault(message_id, {"info": info, "parts": []})
            reply["parts"].append(part)
            if part.get("type") == "step-finish":
                reply["info"] |= {"tokens": part.get("tokens"), "cost": part.get("cost")}
                reply["info"]["time"]["completed"] = record.get("timestamp")
    for session_id, replies in replies_by_session.items():
        yield {"info": {"id": session_id}, "messages": list(replies.values())}


def _parse_session(session: Record, context: ReadContext) -> list[Episode]:
    session_id = str(get_nested(session, "info", "id"))
    parent_id = get_nested(session, "info", "parentID")
    directory = str(get_nested(session, "info", "directory") or "")
    turns: list[Episode] = []
    for message in filter_dicts(session.get("messages")):
        info, parts = message.get("info"), filter_dicts(message.get("parts"))
        is_user = get_nested(info, "role") == "user"
        request = _get_request(parts) if is_user else ""
        if request or not turns:
            turn = Episode(str(get_nested(info, "id")), aliases=[session_id], query=request or None)
            turn.time = try_parse_epoch_seconds(get_nested(info, "time", "created"))
            if request and turn.time:  # a fork copies messages under new ids
                turn.id = compute_digest(turn.time, request)
            turn.is_hosted, turn.host, turn.working_directory = True, _HOST_NAME, directory
            if parent_id:
                turn.role, turn.aliases = "aside", [str(parent_id), session_id]
            elif not request:  # merges into the run if the session is also read from elsewhere
                turn.role = "aside"
            turns.append(turn)
        if not is_user:
            add_reply(
                turns[-1],
                [call for part in parts for call in _parse_calls(part, directory, context)],
                model=parse_optional_text(get_nested(info, "modelID"), "modelID"),
                tokens=_count_tokens(get_nested(info, "tokens")),
                cost=try_parse_amount(get_nested(info, "cost"), "cost"),
                end_time=try_parse_epoch_seconds(get_nested(info, "time", "completed")),
            )
    return turns


def _get_request(parts: list[Record]) -> str:
    texts = [
        str(part.get("text") or "")
        for part in parts
        if part.get("type") == "text" and not part.get("synthetic")
    ]
    request = "\n".join(texts).strip()
    # `opencode run` quotes an argument that contains a space.
    return request[1:-1] if request[:1] == request[-1:] == '"' else request


def _count_tokens(tokens: Any) -> int | None:
    paths = (["input"], ["output"], ["reasoning"], ["cache", "read"], ["cache", "write"])
    return sum(parse_token_count(get_nested(tokens, *path)) or 0 for path in paths) or None


def _parse_calls(part: Record, directory: str, context: ReadContext) -> list[Call]:
    if part.get("type") != "tool":
        return []
    tool, state = str(part.get("tool")), part.get("state")
    if "_" in tool and tool not in _BUILT_IN_TOOLS and not is_loader(tool, context.loaders):
        tool = qualify_mcp_tool(*tool.split("_", 1))
    start_ms, end_ms = (
        try_parse_amount(get_nested(state, "time", key), key) for key in ("start", "end")
    )
    call_id = f"{part.get('callID')}/{start_ms}"  # models reuse ids, and forks renew those of parts
    calls = parse_tool_call(call_id, tool, get_nested(state, "input"), directory, context.loaders)
    output = get_nested(state, "error") or get_nested(state, "output") or ""
    has_failed = get_nested(state, "status") == "error" or get_nested(state, "metadata", "exit")
    record_call_result(calls, bool(has_failed), str(output))
    if start_ms and end_ms:
        calls[0].duration_ms = max(end_ms - start_ms, 0)
    if calls[0].use_kind == "load":
        calls[0].path = str(get_nested(state, "metadata", "dir") or "")
    return calls


FORMAT = LogFormat(
    "opencode",
    read_episodes,
    matches_record,
    matches_header=matches_header,
    find_companion_files=find_write_ahead_log,
    is_host_transcript=True,
)
