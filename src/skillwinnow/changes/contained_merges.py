"""Find the merges that need no change to the survivor, because it contains the merged skill."""

import re
from collections.abc import Sequence

from skillwinnow import similarity
from skillwinnow.curation.plan import Decision
from skillwinnow.library import Library, SkillSpec

_MERGED_TRIGGER_LABEL = re.compile(r" Also \(([^()]+)\)")


def find_contained_merges(library: Library, decisions: Sequence[Decision]) -> set[str]:
    """Return the names of the merged skills that their survivor already contains."""
    # The containment rule compares the newest versions, so the survivor's must stay.
    downgraded = {
        decision.skill
        for decision in decisions
        if decision.skill in library
        and (decision.version or library[decision.skill].version in decision.archive_versions)
    }
    pairs = [
        (library[decision.skill], library[decision.into])
        for decision in decisions
        if decision.action == "merge"
        and decision.skill in library
        and decision.into
        and decision.into in library
        and decision.into not in downgraded
    ]
    if not pairs:
        return set()
    rule = similarity.ContainmentRule(library)
    return {
        source.name
        for source, survivor in pairs
        if _get_merged_labels(source) <= _get_merged_labels(survivor)
        and rule.find_difference(source, survivor) is None
    }


def _get_merged_labels(skill: SkillSpec) -> set[str]:
    """Return the labels of triggers from earlier merges, which the containment rule ignores."""
    return set(_MERGED_TRIGGER_LABEL.findall(skill.description))
