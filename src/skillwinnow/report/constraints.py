"""The rules of `apply` as data, so that the HTML report only offers decisions that it accepts."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from skillwinnow.changes.requirements import Requirement, is_dropped_by_edits, list_requirements
from skillwinnow.changes.validation import get_archived_versions
from skillwinnow.curation.plan import Decision, Plan
from skillwinnow.library import Library
from skillwinnow.library.hosts import find_owners

MAX_MERGE_TARGETS = 5


class DecisionEffect(Struct):
    """What a proposed decision does to the requirements."""

    archived_versions: list[str | None]
    dropped_specifiers: list[str]


class Constraints(Struct):
    """Input for `assets/constraints.js`. It is empty for a report made without the library.

    Attributes:
        requirements: What each skill version requires of other skills.
        pinned_weights: For each pinned skill, the weight below which it may not go.
        merge_targets: For each skill, the similar skills that it may be merged into.
        effects: One entry for each proposed decision, in the order given.
    """

    requirements: list[Requirement] = []
    pinned_weights: dict[str, float] = {}
    merge_targets: dict[str, list[str]] = {}
    effects: list[DecisionEffect] = []


def build_constraints(library: Library, plan: Plan, proposals: Sequence[Decision]) -> Constraints:
    """Compute the constraints on edits to `plan`, whose candidates make these `proposals`."""
    requirements = list_requirements(library)
    requirements_by_dependent = defaultdict(list)
    for requirement in requirements:
        requirements_by_dependent[requirement.dependent].append(requirement)
    effects = [
        DecisionEffect(
            archived_versions=[skill.version for skill in get_archived_versions(library, decision)],
            dropped_specifiers=[
                requirement.specifier
                for requirement in requirements_by_dependent[decision.skill]
                if is_dropped_by_edits(requirement, decision)
            ],
        )
        for decision in proposals
    ]
    return Constraints(
        requirements=requirements,
        pinned_weights={name: library.weight(name) for name in sorted(library.pinned)},
        merge_targets=_find_merge_targets(library, plan),
        effects=effects,
    )


def _find_merge_targets(library: Library, plan: Plan) -> dict[str, list[str]]:
    owned = find_owners(library)
    targets = defaultdict(list)
    for overlap in plan.overlaps:
        for source, target in (overlap.skills, overlap.skills[::-1]):
            if source not in library or target not in library:
                continue
            if target in owned and target not in overlap.survivors:
                continue
            if library[source].kind == library[target].kind:
                targets[source].append(target)
    return {source: names[:MAX_MERGE_TARGETS] for source, names in targets.items()}
