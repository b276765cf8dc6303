"""Operations on turns that the readers of hosts' transcripts share."""

from typing import Any

from skillwinnow.runs.episodes.episode import TOTAL_USAGE_KEY, Call, Episode, ModelUsage
from skillwinnow.runs.readers.context import ReadContext, find_value
from skillwinnow.runs.sources.source import LogSource


def add_usage(turn: Episode, tokens: int | None, cost: float | None = None) -> None:
    """Add the consumption of a reply to the turn's total."""
    if not (tokens or cost):
        return
    if (usage := turn.usage.get(TOTAL_USAGE_KEY)) is None:
        turn.usage[TOTAL_USAGE_KEY] = ModelUsage(tokens or None, cost or None)
        return
    if tokens:
        usage.tokens = (usage.tokens or 0) + tokens
    if cost:
        usage.cost = (usage.cost or 0) + cost


def add_reply(
    turn: Episode,
    calls: list[Call],
    *,
    model: str | None,
    tokens: int | None,
    end_time: float | None,
    cost: float | None = None,
) -> None:
    """Add a complete reply. Its tokens also count for the skill that was loaded last before it."""
    add_usage(turn, tokens, cost)
    for call in reversed(turn.calls):
        if call.skill and call.status == "success" and not call.refused:
            call.tokens += tokens or 0
            break
    turn.calls += calls
    turn.model = turn.model or model
    turn.end_time = end_time or turn.end_time


def apply_transcript_mappings(
    turns: list[Episode], source: LogSource, context: ReadContext
) -> None:
    """Apply `--column`: a turn takes a field from its request's record, else the file's first."""
    columns = context.settings.columns.values()
    turn_ids = {turn.id for turn in turns}
    file_values: dict[str, Any] = {}
    values_by_turn: dict[str, dict[str, Any]] = {}
    for _, record in source.iterate_records():
        record_values = {
            column: value for column in columns if (value := find_value(record, column)) is not None
        }
        file_values = record_values | file_values
        if (record_id := str(record.get("uuid") or record.get("id"))) in turn_ids:
            values_by_turn[record_id] = record_values
    for turn in turns:
        context.apply_mappings(turn, (file_values | values_by_turn.get(turn.id, {})).get)
