"""How Claude Code and Codex fit a listing into their budgets, as observed from their requests."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from unicodedata import east_asian_width

from skillwinnow.library.hosts.entries import CHARACTERS_PER_TOKEN, ListingEntry

ELLIPSIS = "…"
_NOTICE_LENGTH = 204  # of the paragraph that Claude Code appends when it cuts descriptions
_MIN_DESCRIPTION_WIDTH = 4  # below it, Claude Code omits whole descriptions


def fit_claude_listing(
    entries: Sequence[ListingEntry], budget: int, priorities: Mapping[str, float]
) -> list[ListingEntry]:
    """Truncate descriptions to a common width, except those of bundled and used skills.

    Args:
        entries: The entries with their full descriptions. All of them stay in the listing.
        budget: The size of the listing in columns, where a Chinese character takes two.
        priorities: A positive score for the name of each skill that has been used.
    """
    widths = [_get_entry_width(entry) for entry in entries]
    if (excess := sum(widths) - 1 - budget) <= 0:
        return list(entries)
    cuttable = {
        index: _get_width(entry.description)
        for index, entry in enumerate(entries)
        if entry.origin != "bundled" and entry.name not in priorities
    }
    total_width = sum(cuttable.values()) - excess - _NOTICE_LENGTH
    limit = _find_common_limit(list(cuttable.values()), total_width)
    if limit < _MIN_DESCRIPTION_WIDTH:
        return _omit_descriptions(entries, budget, priorities)
    *fitted, last = [
        entry.with_description(_truncate_to_width(entry.description, limit))
        if cuttable.get(index, 0) > limit
        else entry
        for index, entry in enumerate(entries)
    ]
    return [*fitted, replace(last, placeholder_length=last.placeholder_length + _NOTICE_LENGTH)]


def fit_codex_listing(entries: Sequence[ListingEntry], budget: int) -> list[ListingEntry]:
    """Truncate descriptions to a common length, and omit the last entries if the names overflow.

    Args:
        entries: The entries with their full descriptions.
        budget: The size of the listing in bytes.
    """
    entries = sorted(entries, key=lambda e: (e.origin != "bundled", e.origin != "project", e.name))

    def truncate_all(length: int) -> list[ListingEntry]:
        return [entry.with_description(entry.description[:length]) for entry in entries]

    lengths = range(1, max((len(entry.description) for entry in entries), default=0) + 1)
    length = bisect_right(lengths, budget, key=lambda n: sum(map(_get_cost, truncate_all(n))))
    fitted = []
    for entry in truncate_all(length):
        if (cost := _get_cost(entry)) <= budget:
            budget -= cost
            fitted.append(entry)
    return fitted


def _get_cost(entry: ListingEntry) -> int:
    """Return the bytes that Codex charges for `entry`, which it rounds up to whole tokens."""
    return math.ceil((len(entry.text.encode()) + 1) / CHARACTERS_PER_TOKEN) * CHARACTERS_PER_TOKEN


def _find_common_limit(widths: list[int], total: int) -> int:
    """Return the largest limit for which the limited `widths` sum to at most `total`, or 0."""
    limits = range(1, max(widths, default=0) + 1)
    return bisect_right(limits, total, key=lambda limit: sum(min(w, limit) for w in widths))


def _omit_descriptions(
    entries: Sequence[ListingEntry], budget: int, priorities: Mapping[str, float]
) -> list[ListingEntry]:
    """Keep whole descriptions in order of priority while they fit."""
    fitted = [e if e.origin == "bundled" else e.with_description("") for e in entries]
    remaining = budget + 1 - sum(map(_get_entry_width, fitted))
    for index in sorted(range(len(entries)), key=lambda i: -priorities.get(entries[i].name, 0)):
        width = _get_entry_width(entries[index]) - _get_entry_width(fitted[index])
        if width <= remaining:
            remaining -= width
            fitted[index] = entries[index]
    return fitted


def _truncate_to_width(text: str, width: int) -> str:
    length = bisect_right(range(1, width), width - 1, key=lambda n: _get_width(text[:n]))
    boundary = text.rfind(" ", 0, length + 1)
    if boundary > length / 2:
        length = boundary
    return text[:length].rstrip() + ELLIPSIS


def _get_entry_width(entry: ListingEntry) -> int:
    return _get_width(entry.text) + entry.placeholder_length + 1


def _get_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text) + sum(east_asian_width(character) in "WF" for character in text)
