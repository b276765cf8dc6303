"""Align two versions of a log by the Levenshtein distance of their line checksums."""

from array import array
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_MIN_DISTINCT_LINES = 4  # with fewer, two logs can be similar by chance
_DISTINCT_SAMPLE_SIZE = 10_000
_MAX_START_CANDIDATES = 20
_MAX_EDITS = 2000
_LINES_PER_EDIT = 50
_LINES_PER_REPLACEMENT = 100


class SharedRange(NamedTuple):
    """Consecutive lines that are equal in both versions, or were all replaced one for one."""

    old_start: int
    new_start: int
    length: int


def align_logs(old: array[int], new: array[int], invalid_count: int) -> list[SharedRange]:
    """Return the shared ranges if `new` is a trimmed or slightly edited `old`, else none.

    `invalid_count` lines were removed from `old`, and may appear in `new` in repaired form.
    """
    for start in _find_start_offsets(old, new):
        if ranges := _align_from(old, new, start, invalid_count):
            return ranges
    return []


def _find_start_offsets(old: array[int], new: array[int]) -> Iterator[int]:
    """Yield each index of `old` at which `new` may start, if earlier lines were trimmed."""
    yield 0
    old_bytes = old.tobytes()
    prefix = new[:_MIN_DISTINCT_LINES].tobytes()
    byte_offset = 0
    for _ in range(_MAX_START_CANDIDATES):
        byte_offset = old_bytes.find(prefix, byte_offset + 1)
        if byte_offset < 0:
            return
        if byte_offset % old.itemsize == 0:
            yield byte_offset // old.itemsize


def _find_end_offset(old: array[int], new: array[int], max_edits: int) -> int:
    """Return the index of `new` at which `old` ends, so that later lines do not count as edits."""
    if len(new) > len(old):
        ends = range(len(old) - max_edits, len(old) + max_edits + 1)
        nearest_first = sorted(ends, key=lambda end: abs(end - len(old)))
        for suffix in (old[-2:], old[-1:], old[-3:-1]):
            for end in nearest_first:
                if end >= len(suffix) and new[end - len(suffix) : end] == suffix:
                    return end
    return len(old) + max_edits


def _align_from(
    old: array[int], new: array[int], start: int, invalid_count: int
) -> list[SharedRange]:
    from rapidfuzz.distance import Levenshtein

    overlap = min(len(old) - start, len(new))
    max_edits = min(2 * (invalid_count + 1) + overlap // _LINES_PER_EDIT, _MAX_EDITS)
    old = old[start : start + overlap + max_edits]
    if Levenshtein.distance(old[:overlap], new[:overlap], score_cutoff=max_edits) > max_edits:
        return []
    ranges = []
    edit_counts: Counter[str] = Counter()
    end = _find_end_offset(old, new, max_edits)
    for opcode in Levenshtein.opcodes(old, new[:end], score_hint=max_edits):
        old_length = opcode.src_end - opcode.src_start
        new_length = opcode.dest_end - opcode.dest_start
        if opcode.tag in ("equal", "replace"):
            ranges.append(SharedRange(start + opcode.src_start, opcode.dest_start, old_length))
        if opcode.tag != "equal" and opcode.src_start < len(old):  # appending is not an edit
            edit_counts[opcode.tag] += max(old_length, new_length)
    if edit_counts["replace"] > overlap // _LINES_PER_REPLACEMENT:
        return []  # a rerun of the same tasks with other outcomes
    is_varied = len(set(new[: min(overlap, _DISTINCT_SAMPLE_SIZE)])) >= _MIN_DISTINCT_LINES
    is_only_repaired = not start and edit_counts.total() == edit_counts["insert"] <= invalid_count
    return ranges if is_varied or is_only_repaired else []
