"""Find the similar pairs in a library, and apply the containment rule to each."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from skillwinnow.core.errors import InputError
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.files import read_text
from skillwinnow.models.embeddings import load_embedder
from skillwinnow.similarity.containment import ContainmentRule, get_own_entries
from skillwinnow.similarity.index import SimilarityIndex
from skillwinnow.similarity.results import Overlap, OverlapReport

NEAREST_COUNT = 3
CANDIDATE_COUNT = 10  # approximate neighbors of each skill that are scored exactly
MAX_SURVIVOR_CANDIDATES = 16  # the longest skills of one job that the others are compared with
MIN_REPORTED_SIMILARITY = 0.5
MIN_REPORTED_SHARED_FRACTION = 0.45


class _ScoredPair(NamedTuple):
    first: SkillSpec
    second: SkillSpec
    similarity: float
    is_similar: bool  # enough to be reported even if neither contains the other


def find_overlap(library: Library) -> OverlapReport:
    """Find the duplicates and the other similar pairs in a library.

    Args:
        library: The skills to compare.

    Returns:
        The pairs, and each skill's nearest neighbors and mean similarity.
    """
    names = [skill.name for skill in library]
    nearest: dict[str, list[tuple[str, float]]] = {name: [] for name in names}
    if len(names) < 2:
        return OverlapReport([], nearest, dict.fromkeys(names, 0.0), lexical=False)
    rule = ContainmentRule(library)
    index, is_lexical = _build_index(library, rule)
    candidates = index.find_neighbor_pairs(CANDIDATE_COUNT) | _find_same_job_pairs(library, rule)
    overlaps = []
    for pair in _score_pairs(library, index, candidates):
        is_nearest = False
        for skill, other in (pair.first, pair.second), (pair.second, pair.first):
            if len(nearest[skill.name]) < NEAREST_COUNT:
                nearest[skill.name].append((other.name, pair.similarity))
                is_nearest = True
        if overlap := _classify_pair(rule, pair, is_reported=is_nearest and pair.is_similar):
            overlaps.append(overlap)
    means = index.compute_mean_similarities().astype(float).round(3).tolist()
    return OverlapReport(overlaps, nearest, dict(zip(names, means, strict=True)), is_lexical)


def find_overlap_with(library: Library, skill: SkillSpec) -> list[Overlap]:
    """Compare one skill, such as a candidate for admission, with every skill of a library.

    Args:
        library: The existing skills. One with the name of `skill` is replaced by it.
        skill: The skill to compare.

    Returns:
        The duplicate and similar pairs that include `skill`, most similar first.
    """
    others = [other for other in library if other.name != skill.name]
    if not others:
        return []
    library = library.replace(skills=[*others, skill])
    rule = ContainmentRule(library)
    index, _ = _build_index(library, rule)
    own = [other.name for other in library].index(skill.name)
    candidates = [(min(i, own), max(i, own)) for i in range(len(library)) if i != own]
    pairs = _score_pairs(library, index, candidates)
    overlaps = (_classify_pair(rule, pair, is_reported=pair.is_similar) for pair in pairs)
    return [overlap for overlap in overlaps if overlap]


def find_similar_descriptions(library: Library, min_similarity: float) -> dict[str, str]:
    """Find the skills that an agent could confuse, by names and descriptions alone.

    Args:
        library: The skills to compare. No embedding model is used.
        min_similarity: The lowest TF-IDF cosine to report.

    Returns:
        For each skill with such a neighbor, the name of the most similar one.
    """
    if len(library) < 2:
        return {}
    index = SimilarityIndex(list(get_own_entries(library).values()), [""] * len(library), None)
    neighbors: dict[str, str] = {}
    for pair in _score_pairs(library, index, index.find_neighbor_pairs(NEAREST_COUNT)):
        if pair.similarity >= min_similarity:
            neighbors.setdefault(pair.first.name, pair.second.name)
            neighbors.setdefault(pair.second.name, pair.first.name)
    return neighbors


def _build_index(library: Library, rule: ContainmentRule) -> tuple[SimilarityIndex, bool]:
    """Return the index of `library`, and whether it is only lexical."""
    entries = list(rule.entries.values())
    embedder = load_embedder(
        [entry.description for entry in entries], library.config.embeddings, prefer_static=True
    )
    return SimilarityIndex(entries, list(map(_read_body, library)), embedder), embedder is None


def _read_body(skill: SkillSpec) -> str:
    if skill.kind == "package":
        with suppress(InputError):
            return read_text(skill.path / "main.py")
    return skill.body


def _find_same_job_pairs(library: Library, rule: ContainmentRule) -> set[tuple[int, int]]:
    """Pair the skills that claim one job, so that a small copy finds a much longer original."""
    groups = defaultdict(list)
    for index, skill in sorted(enumerate(library), key=lambda item: -len(item[1].body)):
        groups[rule.get_job_key(skill)].append(index)
    return {
        (min(i, j), max(i, j))
        for group in groups.values()
        for rank, i in enumerate(group)
        for j in group[: min(rank, MAX_SURVIVOR_CANDIDATES)]
    }


def _score_pairs(
    library: Library, index: SimilarityIndex, pairs: Iterable[tuple[int, int]]
) -> list[_ScoredPair]:
    """Score the pairs of skill indices exactly, and sort them by descending similarity."""
    first, second = np.array(sorted(pairs), np.intp).reshape(-1, 2).T
    similarities = index.compute_similarities(first, second).astype(float).round(3)
    is_similar = similarities >= MIN_REPORTED_SIMILARITY
    is_similar |= index.compute_shared_fractions(first, second) >= MIN_REPORTED_SHARED_FRACTION
    columns = first.tolist(), second.tolist(), similarities.tolist(), is_similar.tolist()
    scored = [
        _ScoredPair(library.skills[i], library.skills[j], similarity, is_pair_similar)
        for i, j, similarity, is_pair_similar in zip(*columns, strict=True)
    ]
    return sorted(scored, key=lambda pair: -pair.similarity)


def _classify_pair(rule: ContainmentRule, pair: _ScoredPair, is_reported: bool) -> Overlap | None:
    """Return the pair's overlap if either skill contains the other, or else if `is_reported`."""
    first, second = pair.first, pair.second
    if not is_reported and rule.get_job_key(first) != rule.get_job_key(second):
        return None
    differences = {
        first.name: rule.find_difference(second, first),
        second.name: rule.find_difference(first, second),
    }
    survivors = tuple(name for name, difference in differences.items() if not difference)
    longer = max(first, second, key=lambda skill: len(skill.body))
    if survivors:
        detail = f"and {survivors[0] if len(survivors) == 1 else 'each'} contains the other"
    elif is_reported and (difference := differences[longer.name]):
        detail = f"but {difference.message}"
    else:
        return None
    reason = f"{pair.similarity:.0%} alike, {detail}"
    return Overlap((first.name, second.name), pair.similarity, survivors, reason)
