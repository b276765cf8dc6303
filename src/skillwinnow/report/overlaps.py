"""Group similar skills, and compute the differences between their texts."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from rapidfuzz.distance import Indel

from skillwinnow.curation.plan import Plan
from skillwinnow.library import Library, SkillSpec
from skillwinnow.report.plan_summary import get_merge_targets
from skillwinnow.similarity import Overlap

MAX_DIFF_COUNT = 2000
MAX_COMPARED_LENGTH = 50_000  # characters of one skill
MAX_DIFF_LENGTH = 4000
MAX_SEGMENT_LENGTH = MAX_DIFF_LENGTH // 2
MAX_CONTEXT_LINES = 3
MIN_WORD_DIFF_SIMILARITY = 0.5
_TOKEN_PATTERN = re.compile(r"[a-zA-Z0-9À-ɏЀ-ӿ]+|.", re.DOTALL)  # Chinese is split by character

type DiffSegment = tuple[Literal["same", "del", "ins", "gap"], str]


class GroupMember(Struct):
    skill: str
    pair: Overlap
    diff: list[DiffSegment]  # from the group's representative to this skill


class OverlapGroup(Struct):
    representative: str
    members: list[GroupMember]


def build_overlap_groups(plan: Plan, library: Library | None) -> list[OverlapGroup]:
    """Group the overlaps, duplicates first. Each member overlaps its representative directly."""
    merge_targets = get_merge_targets(plan)
    groups: dict[str, list[GroupMember]] = {}
    representatives_by_skill: dict[str, set[str]] = defaultdict(set)

    def get_sort_key(pair: Overlap) -> tuple[bool, bool, float]:
        first, second = pair.skills
        is_merged = merge_targets.get(first) == second or merge_targets.get(second) == first
        return not is_merged, not pair.survivors, -pair.similarity

    for index, pair in enumerate(sorted(plan.overlaps, key=get_sort_key)):
        representative, member = sorted(
            pair.skills, key=lambda name: (name in merge_targets, name not in groups)
        )
        if representatives_by_skill[representative] & representatives_by_skill[member]:
            continue  # they are already in one group
        representatives_by_skill[representative].add(representative)
        representatives_by_skill[member].add(representative)
        diff = _diff_skills(library, representative, member) if index < MAX_DIFF_COUNT else []
        groups.setdefault(representative, []).append(GroupMember(member, pair, diff))
    return [OverlapGroup(representative, members) for representative, members in groups.items()]


def _diff_skills(library: Library | None, old_name: str, new_name: str) -> list[DiffSegment]:
    if library is None or old_name not in library or new_name not in library:
        return []
    old_text = _get_comparable_text(library[old_name])
    new_text = _get_comparable_text(library[new_name])
    return _truncate_diff(_diff_texts(old_text, new_text))


def _get_comparable_text(skill: SkillSpec) -> str:
    parts = [skill.description, *skill.not_suitable_for, skill.body.strip()]
    if skill.input_schema:
        parts.append(json.dumps(skill.input_schema, indent=1, ensure_ascii=False))
    return "\n".join(filter(None, parts))[:MAX_COMPARED_LENGTH] + "\n"


def _diff_texts(old_text: str, new_text: str) -> Iterator[DiffSegment]:
    """Compare by line, and collapse long runs of equal lines."""
    blocks = _align_tokens(old_text.splitlines(keepends=True), new_text.splitlines(keepends=True))
    for is_equal, old_block, new_block in blocks:
        lines = old_block.splitlines(keepends=True)
        if not is_equal:
            yield from _diff_words(old_block, new_block)
        elif len(lines) > MAX_CONTEXT_LINES:
            yield "same", lines[0]
            yield "gap", f"{len(lines) - 2} lines are the same"
            yield "same", lines[-1]
        else:
            yield "same", old_block


def _diff_words(old_text: str, new_text: str) -> Iterator[DiffSegment]:
    """Compare similar texts by word, and replace dissimilar ones whole."""
    old_tokens = _TOKEN_PATTERN.findall(old_text)
    new_tokens = _TOKEN_PATTERN.findall(new_text)
    old_words = [token for token in old_tokens if token.strip()]
    new_words = [token for token in new_tokens if token.strip()]
    if Indel.normalized_similarity(old_words, new_words) < MIN_WORD_DIFF_SIMILARITY:
        yield "del", old_text
        yield "ins", new_text
        return
    for is_equal, deleted, inserted in _align_tokens(old_tokens, new_tokens):
        if is_equal:
            yield "same", deleted
        else:
            yield "del", deleted
            yield "ins", inserted


def _align_tokens(old: list[str], new: list[str]) -> Iterator[tuple[bool, str, str]]:
    """Yield alternating different and equal blocks, as (is_equal, old text, new text)."""
    old_start = new_start = 0
    for match in Indel.opcodes(old, new).as_matching_blocks():
        common = "".join(old[match.a : match.a + match.size])
        if match.size and not common.strip():
            continue  # matching whitespace would only fragment a change
        yield False, "".join(old[old_start : match.a]), "".join(new[new_start : match.b])
        yield True, common, common
        old_start = match.a + match.size
        new_start = match.b + match.size


def _truncate_diff(segments: Iterator[DiffSegment]) -> list[DiffSegment]:
    truncated: list[DiffSegment] = []
    total_length = 0
    for kind, text in segments:
        if total_length > MAX_DIFF_LENGTH:
            truncated.append(("gap", "the rest is omitted"))
            break
        if text:
            truncated.append((kind, text[:MAX_SEGMENT_LENGTH]))
            total_length += min(len(text), MAX_SEGMENT_LENGTH)
        if len(text) > MAX_SEGMENT_LENGTH:
            truncated.append(("gap", "more of this is omitted"))
    return truncated
