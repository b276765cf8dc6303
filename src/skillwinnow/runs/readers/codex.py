"""Codex rollouts, and the events of `codex exec --json`. A run is one turn."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from msgspec import Raw, Struct

from skillwinnow.library.hosts import CODEX
from skillwinnow.runs.episodes.episode import TOTAL_USAGE_KEY, Call, Episode, ModelUsage
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.parsing.json_values import decode_json, extract_text, get_nested
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.readers.calls.listings import parse_skill_listing
from skillwinnow.runs.readers.calls.parsing import parse_host_call
from skillwinnow.runs.readers.calls.results import record_call_result
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_ENVELOPE_TYPES = {"response_item", "event_msg"}
_LINES = ("session_meta", "turn_context", "world_state", *_ENVELOPE_TYPES)
_EVENTS = ("thread.started", "turn.started", "item.started", "item.completed")
_CALLS = ("function_call", "custom_tool_call", "tool_search_call", "local_shell_call")
_EXIT = re.compile(rb'xit(?:ed with code | code: |_code\\?": ?)(-?\d{1,9})')
_SKILL = re.compile(r"<skill>\s*<name>([^<]+)</name>(?:\s*<path>([^<]*?([^/\\<]+))[/\\]SKILL\.md)?")
_INJECTED = re.compile(r"<[a-z_ ]+[ >]|# AGENTS\.md instructions")
_NULL = Raw(b"null")
_MAX_REFUSAL_BYTES = 80  # a refusal has no exit code; longer outputs of tools are not decoded


class SessionUsage(Struct, gc=False):
    total_token_usage: SessionUsage | None = None  # cumulative over the session
    total_tokens: int = 0


class ToolEvent(Struct, gc=False):
    """A command or a tool call, as an event reports it."""

    type: str | None = None
    id: Any = None
    server: Any = None
    tool: Any = None
    status: Any = None
    exit_code: Any = None
    command: Raw = _NULL
    arguments: Raw = _NULL
    aggregated_output: Raw = _NULL


class Payload(Struct, gc=False):
    """The union of the fields of all payload types."""

    type: str | None = None
    item: ToolEvent | None = None
    id: Any = None
    thread_id: Any = None
    turn_id: Any = None
    call_id: Any = None
    role: Any = None
    namespace: Any = None
    name: Any = None
    cwd: Any = None
    session_id: Any = None
    parent_thread_id: Any = None
    thread_source: Any = None
    source: Any = None
    model: Any = None
    info: SessionUsage | None = None
    state: Raw = _NULL
    message: Raw = _NULL
    content: Raw = _NULL
    arguments: Raw = _NULL
    action: Raw = _NULL
    input: Raw = _NULL
    output: Raw = _NULL


class RolloutLine(Struct, gc=False):
    type: str | None = None
    timestamp: str | float | None = None
    payload: Payload | None = None


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    kind = record.get("type")
    return kind in _EVENTS or (kind in _LINES and "payload" in record) or kind in _CALLS


def read_episodes(source: LogSource, context: ReadContext) -> list[Episode]:
    parser = _RolloutParser(source, context)
    batches: Iterator[list[RolloutLine]] = source.decode_batches(RolloutLine)
    first_batch = next(batches, [])
    if not any(line.payload for line in first_batch):
        # Captures contain bare payloads, and `codex exec` prints events of the same schema.
        first_batch, source.skipped = [], []
        batches = (
            [RolloutLine(item.type, None, item) for item in items]
            for items in source.decode_batches(Payload)
        )
    get_handler = _HANDLERS.get
    for lines in chain([first_batch], batches):
        for line in lines:
            item = line.payload
            if item is not None:
                handler = get_handler(item.type if line.type in _ENVELOPE_TYPES else line.type)
                if handler is not None:
                    handler(parser, item, line)
    parser.close_turn()
    return [] if parser.is_approval_review else parser.turns


class _RolloutParser:
    def __init__(self, source: LogSource, context: ReadContext):
        self.source, self.loaders = source, context.loaders
        self.session_ids: list[str] = []  # the file's own, then those of replayed turns
        self.turns: list[Episode] = []
        self.turn = Episode("", is_hosted=True)
        self.turn_id: Any = None
        self.has_model_output = False  # in the current turn
        self.has_items = False  # whether there are response items, which events duplicate
        self.working_directory = ""
        self.model: str | None = None
        self.available: str | None = None
        self.pending_calls: dict[str, list[Call]] = {}
        self.active_skill: Call | None = None
        self.total_tokens = 0
        self.tokens_before_turn = 0
        self.last_reply_time: str | float | None = None
        self.parent_ids: list[str] = []  # of a subagent: its parent thread and root session
        self.is_approval_review = False

    def open_session(self, item: Payload, line: RolloutLine) -> None:
        if not self.session_ids and (item.thread_source != "user" or item.parent_thread_id):
            self.detect_subagent(item)
        self.session_ids.append(str(item.id or item.thread_id))
        self.working_directory = str(item.cwd or "")

    def detect_subagent(self, metadata: Payload) -> None:
        subagent = get_nested(metadata.source, "subagent")
        self.is_approval_review = (
            metadata.thread_source == "guardian_review"
            or get_nested(subagent, "other") == "guardian"
        )
        if subagent or metadata.thread_source == "subagent":
            spawning_id = get_nested(subagent, "thread_spawn", "parent_thread_id")
            ids = (metadata.parent_thread_id, spawning_id, metadata.session_id)
            self.parent_ids = [str(id) for id in ids if id and id != metadata.id]

    def open_turn(self, item: Payload, line: RolloutLine) -> None:
        if line.type == "turn.started":
            is_new_turn = self.has_model_output
        else:
            is_new_turn = item.turn_id not in (None, self.turn_id)
        if is_new_turn:
            if self.has_model_output or self.turn.aliases:
                self.close_turn()
            self.turn_id = item.turn_id
            self.turn.aliases = [str(item.turn_id)] if item.turn_id else []
        self.working_directory = str(item.cwd or self.working_directory)
        self.model = item.model if isinstance(item.model, str) else self.model

    def handle_world_state(self, item: Payload, line: RolloutLine) -> None:
        state = bytes(item.state)
        listing = b"host_skills" in state and get_nested(decode_json(state), "host_skills", "body")
        if isinstance(listing, str):
            self.available = parse_skill_listing(listing)

    def handle_message(self, item: Payload, line: RolloutLine) -> None:
        self.has_items = True
        if item.role == "assistant":
            self.has_model_output, self.last_reply_time = True, line.timestamp
            return
        parts = decode_json(bytes(item.content))
        for part in parts if isinstance(parts, list) else [parts]:
            text = part.get("text") if isinstance(part, dict) else part
            self.handle_input_text(
                line, text.strip() if isinstance(text, str) else "", item.role == "user"
            )

    def handle_user_event(self, item: Payload, line: RolloutLine) -> None:
        if self.turn.query is None and not self.has_model_output:
            self.handle_input_text(line, extract_text(item.message).strip(), True)

    def handle_tool_call(self, item: Payload, line: RolloutLine) -> None:
        self.has_items = True
        if self.turn.time is None:
            self.turn.time = try_parse_epoch_seconds(line.timestamp)
        arguments = item.arguments
        if arguments is _NULL:
            arguments = max(item.input, item.action, key=len)
        tool = item.name or str(item.type).removesuffix("_call")
        if isinstance(item.namespace, str) and item.namespace.startswith("mcp__"):
            tool = f"{item.namespace.removesuffix('__')}__{tool}"
        self.add_call(item.call_id, tool, arguments)

    def handle_tool_output(self, item: Payload, line: RolloutLine) -> None:
        output = item.output
        code = _EXIT.search(output, 0, 300) or _EXIT.search(output, len(output) - 100)
        self.record_result(item.call_id, code is not None and code[1] != b"0", output)

    def handle_input_text(self, line: RolloutLine, text: str, is_user: bool) -> None:
        if match := _SKILL.match(text):
            name = match[3] or match[1].strip()
            call_id = f"${name}/{self.turn_id}" if self.parent_ids else f"${name}"
            self.active_skill = Call(call_id, skill=name, use_kind="load", path=match[2] or "")
            if all(call.id != self.active_skill.id for call in self.turn.calls):
                self.turn.calls.append(self.active_skill)
        elif is_user and text and not _INJECTED.match(text):
            if self.has_model_output:
                self.close_turn()
            self.turn.query = self.turn.query or text.rpartition("My request for Codex:")[2].strip()
            self.turn.time = self.turn.time or try_parse_epoch_seconds(line.timestamp)
        elif "<skills_instructions>" in text or "## Available skills" in text:
            self.available = parse_skill_listing(text)

    def add_call(self, id: Any, tool: Any, arguments: Raw) -> None:
        self.has_model_output = True
        id = f"{id or len(self.turn.calls)}"
        if id not in self.pending_calls:
            calls = parse_host_call(id, f"{tool}", arguments, self.working_directory, self.loaders)
            self.pending_calls[id] = calls
            self.turn.calls += calls

    def record_result(self, id: Any, failed: bool, output: Raw, refused: bool = False) -> None:
        calls = self.pending_calls.get(f"{id}")
        if calls and (failed or refused or calls[0].skill or len(output) < _MAX_REFUSAL_BYTES):
            record_call_result(calls, failed, extract_text(output), refused)
            if calls[0].skill and calls[0].status == "success" and not calls[0].refused:
                self.active_skill = calls[0]

    def handle_item_event(self, event: Payload, line: RolloutLine) -> None:
        if self.has_items or not (item := event.item):
            return
        self.has_model_output |= item.type != "UserMessage"
        if item.type in ("command_execution", "CommandExecution"):
            self.add_call(item.id, "shell", Raw(b'{"command":%b}' % bytes(item.command)))
        elif item.type in ("mcp_tool_call", "McpToolCall"):
            tool = f"mcp__{item.server}__{item.tool}" if item.server else item.tool
            self.add_call(item.id, tool, item.arguments)
        failed = bool(item.exit_code) or item.status == "failed"
        self.record_result(
            item.id, failed, item.aggregated_output, refused=item.status == "declined"
        )

    def handle_token_count(self, item: Payload, line: RolloutLine) -> None:
        if item.info is not None and (usage := item.info.total_token_usage) is not None:
            total = usage.total_tokens
            if self.active_skill is not None and total > self.total_tokens:
                self.active_skill.tokens += total - self.total_tokens
            self.total_tokens = total

    def close_turn(self, *_: object) -> None:
        turn = self.turn
        if turn.query or turn.calls:
            # A replayed turn has a new time and file, but the same turn id and request.
            session = self.session_ids[-1] if self.session_ids else self.source.origin
            turn.id = compute_digest(self.turn_id or (session, len(self.turns)), turn.query)
            turn.aliases += self.parent_ids + self.session_ids[:1]
            if self.parent_ids:
                turn.role = "aside"
            if self.total_tokens > self.tokens_before_turn:
                turn.usage[TOTAL_USAGE_KEY] = ModelUsage(
                    self.total_tokens - self.tokens_before_turn
                )
            if self.last_reply_time:
                turn.end_time = try_parse_epoch_seconds(self.last_reply_time)
            turn.model, turn.available = self.model, self.available
            turn.host, turn.working_directory = CODEX, self.working_directory
            self.turns.append(turn)
        self.turn = Episode("", is_hosted=True)
        self.tokens_before_turn, self.last_reply_time = self.total_tokens, None
        self.has_model_output, self.active_skill, self.pending_calls = False, None, {}


_HANDLERS: dict[str | None, Callable[[_RolloutParser, Payload, RolloutLine], None]] = {
    **dict.fromkeys(["session_meta", "thread.started"], _RolloutParser.open_session),
    **dict.fromkeys(["task_started", "turn_context", "turn.started"], _RolloutParser.open_turn),
    **dict.fromkeys(["task_complete", "turn_aborted"], _RolloutParser.close_turn),
    **dict.fromkeys(_CALLS, _RolloutParser.handle_tool_call),
    **dict.fromkeys(
        ["function_call_output", "custom_tool_call_output"], _RolloutParser.handle_tool_output
    ),
    **dict.fromkeys(
        ["item.started", "item.completed", "item_completed"], _RolloutParser.handle_item_event
    ),
    "message": _RolloutParser.handle_message,
    "user_message": _RolloutParser.handle_user_event,
    "world_state": _RolloutParser.handle_world_state,
    "token_count": _RolloutParser.handle_token_count,
}


FORMAT = LogFormat("codex", read_episodes, matches_record, is_host_transcript=True)
