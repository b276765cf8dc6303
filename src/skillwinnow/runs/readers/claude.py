"""Claude Code transcripts and `stream-json`. A run is a request and the records after it."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct, field

from skillwinnow.library.hosts import CLAUDE
from skillwinnow.runs.episodes.episode import Call, Episode
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.parsing.json_values import decode_json, extract_text
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.parsing.values import try_parse_amount
from skillwinnow.runs.readers.calls.listings import parse_skill_listing
from skillwinnow.runs.readers.calls.parsing import parse_host_call
from skillwinnow.runs.readers.calls.results import record_call_result
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.turns import add_usage
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_COMMAND = re.compile(r"<command-name>/?([^<\s]+)</command-name>")
_TYPED_COMMAND = re.compile(r"/([^\s/]+)(?:\s|$)")
_ARGUMENTS = re.compile(r"<command-args>([^<]*)")
_SKILL_BODY_PREFIX = "Base directory for this skill:"
_INJECTED_PREFIXES = (
    *("<local-command-", "<bash-", "<task-notification", "<system-reminder", "<ide_"),
    *("<teammate-message", "[Request interrupted", "Caveat: The messages below"),
)
_BUILT_IN = re.compile(
    "add-dir|agents|clear|compact|config|context|cost|doctor|effort|exit|export|fast|help|hooks|"
    "ide|init|login|logout|mcp|memory|model|permissions|plan|plugin|rename|resume|review|rewind|"
    "skills|stats|status|statusline|tasks|theme|usage|vim"
)
_NULL = Raw(b"null")


class ContentBlock(Struct, gc=False):
    type: str | None = None
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    is_error: bool | None = None
    input: Raw = _NULL
    text: Raw = _NULL
    content: Raw = _NULL


class MessageUsage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[ContentBlock] | None = None
    usage: MessageUsage | None = None


class Attachment(Struct, gc=False, rename="camel"):
    type: str | None = None
    is_initial: bool | None = None
    names: Raw = _NULL
    content: Raw = _NULL
    command_mode: Any = None
    prompt: Raw = _NULL


class TranscriptRecord(Struct, gc=False, rename="camel"):
    type: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    timestamp: str | float | None = None
    cwd: str | None = None
    is_meta: bool | None = None
    is_sidechain: bool | None = None
    is_compact_summary: bool | None = None
    is_forked_skill_reply: bool | None = None
    tool_denial_kind: Any = None
    message: Message | str | None = None
    attachment: Attachment | None = None
    # Fields of `claude --output-format stream-json`.
    subtype: Any = None
    skills: Raw = _NULL
    stream_session_id: Any = field(default=None, name="session_id")
    parent_tool_use_id: Any = field(default=None, name="parent_tool_use_id")
    total_cost_usd: Any = field(default=None, name="total_cost_usd")


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    if record.get("type") in ("user", "assistant"):
        return isinstance(record.get("message"), dict)
    if record.get("type") in ("system", "stream_event") and {"session_id", "uuid"} <= record.keys():
        return True
    transcript_keys = record.keys() & {"sessionId", "parentUuid", "leafUuid", "isSnapshotUpdate"}
    return bool(transcript_keys) and "type" in record and "traceId" not in record


def read_episodes(source: LogSource, context: ReadContext) -> list[Episode]:
    transcript = _TranscriptParser(source, context)
    for records in source.decode_batches(TranscriptRecord):
        for record in records:
            message = record.message
            if isinstance(message, Message):
                if record.type == "assistant":
                    transcript.handle_assistant_message(record, message)
                elif record.type == "user":
                    transcript.handle_user_message(record, message)
            elif record.attachment:
                transcript.handle_attachment(record, record.attachment)
            elif record.stream_session_id:
                transcript.handle_stream_record(record)
            elif record.is_forked_skill_reply:
                transcript.handle_forked_skill_reply()
    transcript.close_turn()
    # A built-in command that was not sent to the model is not a run.
    return [turn for turn in transcript.turns if turn.calls or turn.query or turn.model]


@lru_cache(maxsize=16)
def _decode_listing_names(listing: bytes) -> str | None:
    return "\n".join(map(str, names)) if isinstance(names := decode_json(listing), list) else None


class _TranscriptParser:
    def __init__(self, source: LogSource, context: ReadContext):
        self.source, self.loaders = source, context.loaders
        self.is_subagent = (
            source.path.name.startswith("agent-") and "subagents" in source.path.parts
        )
        self.turns: list[Episode] = []
        self.turn: Episode | None = None
        self.available: str | None = None
        self.pending_calls: dict[str, list[Call]] = {}
        self.active_skill: Call | None = None  # the last skill that was loaded
        self.pending_command: Call | None = None  # a slash command that may be a skill
        self.working_directory = ""  # the first logged; later ones follow the shell's `cd`
        self.reply_id: str | None = None
        self.reply_tokens = 0
        self.turn_tokens = 0
        self.last_reply_time: str | float | None = None
        self.session_cost = 0.0

    def close_turn(self) -> None:
        if self.turn:
            add_usage(self.turn, self.turn_tokens)
            if self.last_reply_time:
                self.turn.end_time = try_parse_epoch_seconds(self.last_reply_time)
        self.turn_tokens, self.last_reply_time = 0, None

    def start_turn(
        self, record: TranscriptRecord, query: str | None, is_aside: bool = False
    ) -> Episode:
        self.close_turn()
        self.working_directory = self.working_directory or record.cwd or ""
        session_id = record.session_id or record.stream_session_id
        self.turn = Episode(
            record.uuid or compute_digest(record.session_id or self.source.origin, len(self.turns)),
            "aside" if is_aside else "run",
            [str(session_id)] if session_id else [],
            try_parse_epoch_seconds(record.timestamp),
            query,
            available=self.available,
            is_hosted=True,
            host=CLAUDE,
            working_directory=self.working_directory,
        )
        self.turns.append(self.turn)
        self.active_skill = self.pending_command = None
        return self.turn

    def handle_assistant_message(self, record: TranscriptRecord, message: Message) -> None:
        turn = self.turn or self.start_turn(record, None, is_aside=True)
        if turn.model is None and message.model != "<synthetic>":
            turn.model = message.model
        self.last_reply_time = record.timestamp
        if (usage := message.usage) is not None:
            # A reply spans several records, each with the cumulative usage.
            tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
            tokens += usage.cache_read_input_tokens or 0
            tokens += usage.cache_creation_input_tokens or 0
            new_tokens = tokens - (self.reply_tokens if message.id == self.reply_id else 0)
            if new_tokens > 0:
                self.turn_tokens += new_tokens
                if self.active_skill is not None:
                    self.active_skill.tokens += new_tokens
                self.reply_id, self.reply_tokens = message.id, tokens
        for block in message.content if isinstance(message.content, list) else ():
            if block.type == "tool_use" and block.id not in self.pending_calls:
                call_id = f"{record.uuid or turn.id}/{block.id}"
                directory = record.cwd or self.working_directory
                calls = parse_host_call(call_id, block.name, block.input, directory, self.loaders)
                if turn.role == "aside":
                    calls[0].order = try_parse_epoch_seconds(record.timestamp)
                turn.calls += calls
                self.pending_calls[block.id] = calls

    def handle_user_message(self, record: TranscriptRecord, message: Message) -> None:
        if not isinstance(message.content, list):
            self.handle_user_text(record, [message.content or ""])
            return
        has_results = False
        for block in message.content:
            if block.type == "tool_result":
                has_results = True
                calls = self.pending_calls.pop(block.tool_use_id, None)
                if calls and (block.is_error or calls[0].skill):
                    refused = bool(block.is_error and record.tool_denial_kind)
                    record_call_result(
                        calls, bool(block.is_error), extract_text(block.content), refused
                    )
                    self.activate_skill(calls[0])
        if not has_results:
            self.handle_user_text(
                record, [extract_text(b.text) for b in message.content if b.type == "text"]
            )

    def activate_skill(self, call: Call) -> None:
        if call.skill and call.status == "success" and not call.refused:
            self.active_skill = call

    def handle_user_text(self, record: TranscriptRecord, texts: list[str]) -> None:
        stripped_texts = map(str.strip, texts)
        user_texts = [text for text in stripped_texts if not text.startswith(_INJECTED_PREFIXES)]
        if (texts and not user_texts) or record.is_compact_summary:
            return
        text = "\n".join(user_texts)
        is_human = not (
            record.is_meta or record.is_sidechain or record.parent_tool_use_id or self.is_subagent
        )
        if text.startswith(_SKILL_BODY_PREFIX):
            if self.turn and self.pending_command:
                self.pending_command.use_kind = "touch"
                if self.pending_command not in self.turn.calls:
                    self.turn.calls.append(self.pending_command)
                self.activate_skill(self.pending_command)
            self.record_skill_path(text.removeprefix(_SKILL_BODY_PREFIX).partition("\n")[0].strip())
        elif text.startswith("<command-") and (match := _COMMAND.search(text)):
            # Without a slash, the record only announces a skill that the model loaded.
            self.handle_slash_command(
                record, match[1], text, is_human and "<command-name>/" in text
            )
        elif is_human:
            turn = self.start_turn(record, text or None)
            # A skill with `context: fork` is logged as typed, without `<command-name>`.
            if (match := _TYPED_COMMAND.match(text)) and not _BUILT_IN.fullmatch(match[1]):
                self.pending_command = Call(f"{turn.id}/", skill=match[1], use_kind="guess")
                turn.calls.append(self.pending_command)
        elif self.turn is None:
            self.start_turn(record, None, is_aside=True)

    def handle_forked_skill_reply(self) -> None:
        """Confirm that the turn's slash command ran a skill."""
        if self.pending_command:
            self.pending_command.use_kind = "touch"

    def record_skill_path(self, path: str) -> None:
        """Set `path` on the turn's latest call of the skill with that directory name."""
        directory_name = re.split(r"[/\\]", path)[-1]
        for call in reversed(self.turn.calls if self.turn else []):
            if not call.path and call.skill.rpartition(":")[2] == directory_name:
                call.path = path
                return

    def handle_slash_command(
        self, record: TranscriptRecord, name: str, text: str, is_human: bool
    ) -> None:
        is_skill = not _BUILT_IN.fullmatch(name) or name in (self.available or "").splitlines()
        query = " ".join([f"/{name}", *_ARGUMENTS.findall(text)]).strip() if is_skill else None
        turn = (
            self.start_turn(record, query)
            if is_human
            else self.turn or self.start_turn(record, None, True)
        )
        self.pending_command = Call(f"{record.uuid or turn.id}/", skill=name, use_kind="guess")
        if is_skill:
            turn.calls.append(self.pending_command)
            self.activate_skill(self.pending_command)

    def handle_attachment(self, record: TranscriptRecord, attachment: Attachment) -> None:
        if attachment.type == "skill_listing":
            self.handle_skill_listing(attachment)
        elif attachment.type == "queued_command" and attachment.command_mode in (None, "prompt"):
            # A request that the user typed while the model was working on the previous one.
            previous_turn = self.turn
            if prompt := extract_text(attachment.prompt):
                self.handle_user_text(record, [prompt])
            if previous_turn and self.turn and self.turn is not previous_turn:
                self.turn.predecessor = previous_turn.predecessor or previous_turn.id

    def handle_stream_record(self, record: TranscriptRecord) -> None:
        """Handle the first or the last record of a request in `stream-json` output."""
        if record.type == "system" and record.subtype == "init":
            self.available = _decode_listing_names(bytes(record.skills))
            self.start_turn(record, None)
        elif record.type == "result" and self.turn:
            session_cost = try_parse_amount(record.total_cost_usd, "total_cost_usd")
            if session_cost:
                add_usage(self.turn, None, max(session_cost - self.session_cost, 0))
                self.session_cost = session_cost

    def handle_skill_listing(self, listing: Attachment) -> None:
        names = _decode_listing_names(bytes(listing.names))
        if names is None:
            names = parse_skill_listing(extract_text(listing.content))
        if listing.is_initial is False and self.available:
            names = f"{self.available}\n{names}"
        self.available = names
        # The first listing is logged after the request that it applies to.
        if self.turn and self.turn.model is None:
            self.turn.available = self.available
        elif self.turn and listing.is_initial is False:
            self.turn.add_available(self.available.splitlines())


FORMAT = LogFormat("claude", read_episodes, matches_record, is_host_transcript=True)
