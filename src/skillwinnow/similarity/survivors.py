"""Choose the survivor of each group of duplicates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skillwinnow.similarity.results import Overlap

SIGNIFICANT_Z_SCORE = 3.0


@dataclass(frozen=True)
class Duplicate:
    """A skill to be merged away.

    Attributes:
        survivor: The name of the skill that contains it.
        overlap: The pair of the two.
        worse: Whether it performs significantly worse than the survivor.
    """

    survivor: str
    overlap: Overlap
    worse: bool


def choose_survivors(
    overlaps: Sequence[Overlap], z_scores: Sequence[float], call_counts: Mapping[str, int]
) -> dict[str, Duplicate]:
    """Assign each duplicate to a survivor that directly contains it and is not itself merged.

    The most complete revision survives, however often its stale copies are called. Among equal
    copies the called one survives, because hosts have no aliases. No skill is merged into one
    that performs significantly worse.

    Args:
        overlaps: The pairs, each with its permitted survivors.
        z_scores: For each pair, how much better its first skill performs than its second.
        call_counts: The logged calls of each skill, by name.

    Returns:
        The skills to merge away, by name.
    """
    contained: dict[str, dict[str, Duplicate]] = defaultdict(dict)
    for overlap, z_score in zip(overlaps, z_scores, strict=True):
        for (name, other), lead in (overlap.skills, z_score), (overlap.skills[::-1], -z_score):
            if name in overlap.survivors and lead > -SIGNIFICANT_Z_SCORE:
                contained[name][other] = Duplicate(name, overlap, lead > SIGNIFICANT_Z_SCORE)
    stale_names = {
        other
        for name, others in contained.items()
        for other in others
        if name not in contained.get(other, ())
    }

    def get_priority(name: str) -> tuple[bool, bool, int, int, int, str]:
        calls = call_counts[name]
        return name in stale_names, not calls, -len(contained[name]), -calls, len(name), name

    duplicates: dict[str, Duplicate] = {}
    survivors: set[str] = set()
    for name in sorted(contained, key=get_priority):
        if name in duplicates:
            continue
        for other, duplicate in contained[name].items():
            if other not in duplicates and other not in survivors:
                duplicates[other] = duplicate
                survivors.add(name)
    return duplicates
