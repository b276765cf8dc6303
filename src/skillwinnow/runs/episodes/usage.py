"""Sum the tokens and cost of a run."""

from typing import Literal

from skillwinnow.runs.episodes.episode import ModelUsage


def sum_usage(usage: dict[str, ModelUsage]) -> ModelUsage:
    """Return the total, in which an aggregate or a wrapping span is not added to its parts."""
    if len(usage) == 1:
        [entry] = usage.values()
        return ModelUsage(entry.tokens, entry.cost)
    tokens = _sum_measure(usage, "tokens")
    return ModelUsage(None if tokens is None else round(tokens), _sum_measure(usage, "cost"))


def _sum_measure(usage: dict[str, ModelUsage], measure: Literal["tokens", "cost"]) -> float | None:
    entries = {id: entry for id, entry in usage.items() if getattr(entry, measure) is not None}
    if not entries:
        return None
    parent_ids = {entry.parent_span_id for entry in entries.values()}
    total, largest_aggregate = 0.0, 0.0
    for id, entry in entries.items():
        if entry.is_aggregate:
            largest_aggregate = max(largest_aggregate, getattr(entry, measure))
        elif id not in parent_ids:
            total += getattr(entry, measure)
    return total or largest_aggregate
