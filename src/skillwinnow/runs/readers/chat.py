"""Chat messages of model APIs. A run is one conversation, with the fields of its wrapper."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

from skillwinnow.runs.episodes.episode import TOTAL_USAGE_KEY, Call, Episode, ModelUsage
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.parsing import values
from skillwinnow.runs.parsing.json_values import extract_text, filter_dicts
from skillwinnow.runs.parsing.records import normalize_keys, parse_names
from skillwinnow.runs.parsing.timestamps import parse_epoch_seconds
from skillwinnow.runs.readers.calls.listings import parse_skill_listing
from skillwinnow.runs.readers.calls.messages import (
    ToolResult,
    iterate_tool_events,
    parse_tool_definitions,
)
from skillwinnow.runs.readers.calls.parsing import parse_tool_call
from skillwinnow.runs.readers.calls.results import record_call_result
from skillwinnow.runs.readers.context import ReadContext, find_value, parse_token_count
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.settings import DEFAULT_SCORE_NAMES, SCORE_FIELD_NAME, LogSettings
from skillwinnow.runs.sources.source import LogSource

_MESSAGE_LIST_KEYS = ("messages", "traj", "trajectory", "conversation")
_MESSAGE_KEYS = {*_MESSAGE_LIST_KEYS, "run_id", "id", "content", "tool_calls", "usage"}
_SESSION_KEYS = ("id", "session_id", "conversation_id")
_AMOUNT_KEYS = ("tokens", "cost", "duration_ms")
_QUOTED_VALUE = re.compile(r"""["']([\w.:-]+)["'](?!\s*:)""")
_MAX_ARGUMENT_LENGTH = 500

Record = dict[str, Any]


def matches_record(record: Record, settings: LogSettings) -> bool:
    return "role" in record or bool(_get_messages(record))


def read_episodes(source: LogSource, context: ReadContext) -> list[Episode]:
    episodes = []
    content_counts: Counter[str] = Counter()
    unscored_episodes: dict[int, list[Episode]] = defaultdict(list)  # by hash of the messages
    episodes_by_prefix: dict[int, Episode] = {}
    for number, record, is_whole_file in _iterate_conversations(source, context.settings):
        try:
            episode = _build_episode(record, context)
        except ValueError as error:
            source.skip_record(number, error)
            continue
        message_keys = list(map(_get_message_key, _get_messages(record)))
        *prefix_hashes, full_hash = accumulate(message_keys, lambda *pair: hash(pair), initial=0)
        episodes_by_prefix |= dict.fromkeys(prefix_hashes, episode)
        if is_whole_file:
            _identify_by_content(episode, message_keys, source)
        elif not episode.id:
            # Equal conversations in one file are separate attempts, unlike those in a copy.
            digest = compute_digest(record)
            content_counts[digest] += 1
            episode.id = compute_digest(digest, content_counts[digest])
            selected_score = context.settings.find_score_key(record)
            if not episode.scores.keys() & {SCORE_FIELD_NAME, *DEFAULT_SCORE_NAMES, selected_score}:
                unscored_episodes[full_hash].append(episode)
        episodes.append(episode)
    # A log of every model request contains each conversation at each of its lengths.
    for key in unscored_episodes.keys() & episodes_by_prefix.keys():
        episodes_by_prefix[key].includes += [episode.id for episode in unscored_episodes[key]]
    return episodes


def _identify_by_content(episode: Episode, message_keys: list[str], source: LogSource) -> None:
    """Assign an id that supersedes the file's earlier states, but not an overwritten log."""
    episode.predecessor = compute_digest(source.origin)
    _, *episode.includes, episode.id = accumulate(
        message_keys, compute_digest, initial=source.origin
    )


def _get_message_key(message: Record) -> str:
    """Return the fields of a reply that clients keep when they send it back."""
    call_ids = [call.get("id") for call in filter_dicts(message.get("tool_calls"))]
    content = message.get("content") or message.get("message") or message.get("parts") or ""
    return repr((message.get("role"), content, call_ids))


def _iterate_conversations(
    source: LogSource, settings: LogSettings
) -> Iterator[tuple[int, Record, bool]]:
    """Yield each conversation's line number, its wrapper, and whether it is a file without ids.

    Records that are single messages are grouped by their conversation id.
    """
    groups: dict[str, tuple[int, Record]] = {}
    has_single_messages = False
    for number, record in source.iterate_records():
        is_item = has_single_messages and "type" in record  # of the Responses API
        if _get_messages(record) or not ("role" in record or is_item):
            yield number, record, False
            continue
        has_single_messages = True
        column = settings.find_column("run_id", record, "thread_id", "chat_id")
        run_id = str(record[column]) if column else ""
        _, wrapper = groups.setdefault(run_id, (number, {"run_id": run_id, "messages": []}))
        wrapper["messages"].append(record)
        for key, value in record.items():  # any message may have the outcome
            if key not in _MESSAGE_KEYS and value not in (None, ""):
                wrapper[key] = value
    for run_id, (number, wrapper) in groups.items():
        yield number, wrapper, not run_id


def _get_messages(record: Record) -> list[Record]:
    """Return the messages of a wrapper, including those of a logged response."""
    for key in (*_MESSAGE_LIST_KEYS, "input", "contents"):
        messages = filter_dicts(record.get(key))
        if not messages or "role" not in messages[0]:
            continue
        if key in _MESSAGE_LIST_KEYS or record.keys() & {"model", "tools"}:
            replies = [choice.get("message") for choice in filter_dicts(record.get("choices"))[:1]]
            output = filter_dicts(record.get("output")) if key == "input" else []
            return messages + filter_dicts(replies) + output
    return []


def _build_episode(record: Record, context: ReadContext) -> Episode:
    if not (messages := _get_messages(record)):
        raise ValueError("a conversation requires `messages`")
    wrapper: Record = {}
    for fields in (*filter_dicts(record.get("metadata")), record):
        wrapper |= normalize_keys(fields)
    lookup = partial(find_value, wrapper)
    run_id = context.get_mapped_value("run_id", lookup) or wrapper.get("run_id")
    episode = Episode(
        values.parse_text(run_id, "run_id") or "",
        aliases=[str(wrapper[key]) for key in _SESSION_KEYS if key in wrapper],
        time=parse_epoch_seconds(wrapper.get("timestamp")),
        task_id=values.parse_text(wrapper.get("task_id"), "task_id"),
        task_type=values.parse_text(wrapper.get("task_type"), "task_type"),
        model=values.parse_text(wrapper.get("model"), "model"),
    )
    _add_scores(episode, wrapper, context.settings)
    arguments_by_tool = _add_messages(episode, messages, context)
    if (names := parse_names(wrapper.get("available"), "available")) is not None:
        episode.add_available(names)
    else:
        context.record_offer(episode, parse_tool_definitions(wrapper.get("tools")))
    tokens = parse_token_count(wrapper.get("tokens") or wrapper.get("usage"))
    cost = values.try_parse_amount(wrapper.get("cost"), "cost")
    if tokens or cost:
        episode.usage[TOTAL_USAGE_KEY] = ModelUsage(tokens, cost, is_aggregate=True)
    duration_ms = values.try_parse_amount(wrapper.get("duration_ms"), "duration_ms")
    if episode.time and duration_ms is not None:
        episode.end_time = episode.time + duration_ms / 1000
    context.apply_mappings(episode, lookup)
    _record_possible_loads(episode, arguments_by_tool)
    return episode


def _add_scores(episode: Episode, wrapper: Mapping[str, Any], settings: LogSettings) -> None:
    for name, value in wrapper.items():
        is_measurement = name.endswith(("id", "timestamp")) or name in _AMOUNT_KEYS
        is_score = isinstance(value, int | float) and not is_measurement
        if is_score or name in (*DEFAULT_SCORE_NAMES, "score"):
            episode.add_score(SCORE_FIELD_NAME if name == "score" else name, value)
    if selected_score := settings.find_score_key(wrapper):
        episode.add_score(selected_score, wrapper[selected_score])


def _record_possible_loads(episode: Episode, arguments_by_tool: dict[str, list[str]]) -> None:
    """Record the listed skills that the arguments of an unlisted tool name."""
    listed_names = set((episode.available or "").splitlines())
    attempted_names: set[str] = set()
    for tool in sorted(arguments_by_tool.keys() - listed_names) if listed_names else ():
        if names := listed_names & {*_QUOTED_VALUE.findall(" ".join(arguments_by_tool[tool]))}:
            attempted_names |= names
            episode.add_gap("possible_loader", tool)
    episode.attempted = sorted(attempted_names)


def _add_messages(
    episode: Episode, messages: list[Record], context: ReadContext
) -> dict[str, list[str]]:
    """Add `messages` to `episode`. Return, by tool, the arguments of calls that use no skill."""
    arguments_by_tool: dict[str, list[str]] = defaultdict(list)
    pending_calls: dict[str, list[Call]] = {}
    for index, message in enumerate(messages):
        for event in iterate_tool_events(message):
            if isinstance(event, ToolResult):
                record_call_result(pending_calls.get(event.id, []), event.is_error, event.text)
            elif not event.tool:
                episode.add_gap("unknown_call_type", event.type or "tool_calls")
            else:
                call_id = str(len(episode.calls))  # models reuse their own ids
                calls = parse_tool_call(call_id, event.tool, event.arguments, "", context.loaders)
                pending_calls[event.id] = calls
                episode.calls += calls
                if not calls[0].skill:
                    arguments_by_tool[event.tool].append(
                        str(event.arguments)[:_MAX_ARGUMENT_LENGTH]
                    )
        if tokens := parse_token_count(message.get("usage")):
            episode.usage[f"message {index}"] = ModelUsage(tokens)
        if message.get("role") == "user" and not episode.query:
            episode.query = values.extract_request(message) or None
        elif message.get("role") in ("system", "developer"):
            prompt = extract_text(message.get("content"))
            if "<available_skills>" in prompt:
                episode.add_available(parse_skill_listing(prompt).splitlines())
    return arguments_by_tool


FORMAT = LogFormat("chat", read_episodes, matches_record)
