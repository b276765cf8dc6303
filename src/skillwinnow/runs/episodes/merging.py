"""Merge the copies and fragments of an episode. Merging is idempotent."""

import math
from collections.abc import Iterable, Sequence

from skillwinnow.runs.episodes.episode import Call, Episode, ModelUsage, Role

_SCALAR_FIELDS = (
    *("time", "query", "task_id", "task_type", "model"),
    *("source", "host", "working_directory", "predecessor"),
)
_LIST_FIELDS = ("aliases", "includes", "attempted", "gaps")


def merge_episodes(episodes: Iterable[Episode]) -> list[Episode]:
    """Return one episode for each role and id, in order of first appearance."""
    groups: dict[tuple[Role, str, bool], list[Episode]] = {}
    for episode in episodes:
        groups.setdefault((episode.role, episode.id, episode.is_joined), []).append(episode)
    for group in groups.values():
        if len(group) > 1:
            merge_into(group[0], group[1:])
    return [group[0] for group in groups.values()]


def merge_into(target: Episode, others: Sequence[Episode]) -> None:
    """Merge `others` into `target`. On a conflict, the earliest episode has precedence."""
    parts = [target, *others]
    chronological = sorted(parts, key=lambda part: part.time or math.inf)
    for name in _SCALAR_FIELDS:
        for part in chronological:
            if value := getattr(part, name):
                setattr(target, name, value)
                break
    for name in _LIST_FIELDS:
        entries = [entry for part in parts for entry in getattr(part, name)]
        setattr(target, name, list(dict.fromkeys(entries)))
    for other in others:
        _merge_collections(target, other)
    if any(other.calls for other in others):
        calls: dict[str, Call] = {}
        for part in parts:
            for call in part.calls:
                calls[call.id] = max(call, calls.get(call.id, call), key=rank_completeness)
        target.calls = list(calls.values())


def rank_completeness(call: Call) -> tuple[int, ...]:
    """Return a sort key for copies of a call: one logged before it ended has less information."""
    return (
        call.use_kind != "asked",
        bool(call.skill),
        call.refused,
        call.status != "success",
        call.use_kind != "guess",
        call.tokens,
        bool(call.path),
    )


def _merge_collections(target: Episode, other: Episode) -> None:
    if other.available is not None and other.available != target.available:
        target.add_available(other.available.splitlines())
    if other.offered_tools is not None and other.offered_tools != target.offered_tools:
        target.add_offered_tools(other.offered_tools.splitlines())
    for name, values in other.scores.items():
        target.scores.setdefault(name, {}).update(values)
    for key, usage in other.usage.items():
        target.usage[key] = max(usage, target.usage.get(key, usage), key=_rank_usage)
    target.results |= other.results
    target.is_joined |= other.is_joined
    target.end_time = max(target.end_time or 0, other.end_time or 0) or None


def _rank_usage(usage: ModelUsage) -> tuple[int, float]:
    return usage.tokens or 0, usage.cost or 0
