"""Validate a plan's decisions before any file is changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from skillwinnow.changes.contained_merges import find_contained_merges
from skillwinnow.changes.requirements import Requirement, is_dropped_by_edits, list_requirements
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.curation.hosts import REMOVING_ACTIONS
from skillwinnow.curation.plan import Decision, Plan
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.config_names import check_pins
from skillwinnow.library.versions import get_version_key

_MAX_LISTED_ERRORS = 20


def check_fingerprints(library: Library, plan: Plan) -> None:
    """Raise RefusedError if a skill was removed or changed after `plan` was created."""
    if absent := [name for name in plan.fingerprints if name not in library]:
        raise RefusedError(
            f"the library's files have no {format_name_list(absent)}: if skills have "
            "changed since this plan "
            "was made, curate again; a function in your code can only be changed there"
        )
    if stale := [
        name
        for name, fingerprint in plan.fingerprints.items()
        if library.fingerprint(name) != fingerprint
    ]:
        raise RefusedError(
            "skills have changed since this plan was made "
            f"({format_name_list(stale)}); curate again"
        )


def check_decisions(
    library: Library, decisions: Sequence[Decision], owned: Mapping[str, str]
) -> None:
    """Raise InputError for invalid decisions, and RefusedError for unsafe ones."""
    if any(
        decision.changes and decision.action not in ("add", "restore") for decision in decisions
    ):
        check_pins(library)
    by_name = {decision.skill: decision for decision in decisions}
    counts = Counter(decision.skill for decision in decisions)
    errors = [f"{name} has {count} decisions" for name, count in counts.items() if count > 1]
    errors += [
        f"{decision.skill}: {error}"
        for decision in decisions
        for error in _find_errors(library, decision, by_name)
    ]
    if errors:
        raise InputError(_format_errors("the plan cannot be carried out", errors))
    violations = [
        f"{decision.skill} {violation}"
        for decision in decisions
        for violation in _find_violations(library, decision, owned)
    ]
    into_owned = [
        decision for decision in decisions if decision.action == "merge" and decision.into in owned
    ]
    contained = find_contained_merges(library, decisions) if into_owned else set()
    violations += [
        f"{decision.skill} cannot be merged into {decision.into}, "
        f"which belongs to {owned[decision.into or '']} and does not contain it"
        for decision in into_owned
        if decision.skill not in contained
    ]
    if violations := violations + list(_find_broken_requirements(library, by_name)):
        raise RefusedError(_format_errors("the plan is refused", violations))


def get_archived_versions(library: Library, decision: Decision) -> list[SkillSpec]:
    """Return the versions that `decision` removes from the library."""
    versions = library.versions(decision.skill) if decision.skill in library else []
    if decision.action in REMOVING_ACTIONS:
        return versions
    target_orders = [
        get_version_key(skill)
        for skill in versions
        if decision.version and skill.version == decision.version
    ]
    return [
        skill
        for skill in versions
        if skill.version in decision.archive_versions
        or (target_orders and get_version_key(skill) > target_orders[0])
    ]


def is_unsafe_path(relative: str) -> bool:
    """Return whether `relative` is empty, absolute, or can leave its base directory."""
    parts = PurePosixPath(relative.replace("\\", "/")).parts
    return not parts or parts[0] == "/" or ":" in parts[0] or ".." in parts or "\0" in relative


def _find_errors(
    library: Library, decision: Decision, by_name: Mapping[str, Decision]
) -> Iterator[str]:
    if decision.action == "add" and decision.skill in library:
        yield "is in the library already"
    elif decision.action not in ("add", "restore") and decision.skill not in library:
        nearest_name = library.suggest_name(decision.skill)
        yield "no such skill" + (f"; the nearest is {nearest_name}" if nearest_name else "")
        return
    if decision.action == "downweight" and decision.weight is None:
        yield "downweight needs a `weight`, from 0.1 to 1"
    if decision.weight is not None and not 0.1 <= decision.weight <= 1:
        yield "a weight must be from 0.1 to 1"
    if decision.action == "add" and bool(decision.edits) == bool(decision.source):
        yield "add needs either `edits` that make its files, or a `source` to copy"
    if decision.action == "add" and (
        is_unsafe_path(decision.folder or decision.skill) or "/" in decision.skill
    ):
        yield "`folder` must be a relative path inside the library"
    if decision.action == "restore" and (decision.edits or decision.archive_versions):
        yield "restore it first, and change it in a later plan"
    if decision.action == "merge":
        yield from _find_merge_errors(library, decision, by_name)
    if decision.action in ("keep", "downweight"):
        versions = [skill.version or "" for skill in library.versions(decision.skill)]
        for version in filter(None, [decision.version, *decision.archive_versions]):
            if version not in versions:
                version_list = format_name_list([*filter(None, versions)]) or "none"
                yield f"has no version {version}; it has {version_list}"
        if decision.version in decision.archive_versions or len(
            get_archived_versions(library, decision)
        ) == len(versions):
            yield "the version that it keeps is to be archived"


def _find_merge_errors(
    library: Library, decision: Decision, by_name: Mapping[str, Decision]
) -> Iterator[str]:
    survivor_action = (
        by_name[decision.into].action if decision.into and decision.into in by_name else "keep"
    )
    if not decision.into or decision.into == decision.skill:
        yield "merge needs another skill as `into`"
    elif survivor_action in REMOVING_ACTIONS:
        yield f"merges into {decision.into}, which does not stay in the library"
    elif decision.into not in library and survivor_action != "add":
        yield f"merges into {decision.into}, which is not in the library"
    elif decision.into not in library and by_name[decision.into].source:
        yield f"merges into {decision.into}, which must be added first, in a plan of its own"
    elif decision.into in library and library[decision.into].kind != library[decision.skill].kind:
        yield f"is of another shape than {decision.into}, so they cannot be merged"


def _find_violations(
    library: Library, decision: Decision, owned: Mapping[str, str]
) -> Iterator[str]:
    is_weight_lowered = decision.weight is not None and decision.weight < library.weight(
        decision.skill
    )
    if (
        decision.skill in library.pinned
        and (decision.action in REMOVING_ACTIONS or is_weight_lowered)
        and decision.action != "restore"
    ):
        yield "is pinned in skillwinnow.toml"
    if decision.skill in owned and decision.edits and decision.action not in REMOVING_ACTIONS:
        yield f"belongs to {owned[decision.skill]}, so it cannot be edited"


def _find_broken_requirements(library: Library, by_name: Mapping[str, Decision]) -> Iterator[str]:
    """Yield a message for each requirement that the decisions would break."""
    archived = {
        (skill.name, skill.version)
        for decision in by_name.values()
        for skill in get_archived_versions(library, decision)
    }
    merged = {decision.skill for decision in by_name.values() if decision.action == "merge"}

    def is_active(requirement: Requirement) -> bool:
        decision = by_name.get(requirement.dependent)
        if decision and is_dropped_by_edits(requirement, decision):
            return False
        if requirement.dependent in merged:
            return requirement.outlives_merge
        return (requirement.dependent, requirement.dependent_version) not in archived

    def is_met(requirement: Requirement) -> bool:
        if requirement.provider in merged:
            return requirement.allows_provider_merge
        return any(
            (requirement.provider, version) not in archived
            for version in requirement.provider_versions
        )

    dependents: dict[str, set[str]] = defaultdict(set)
    for requirement in list_requirements(library) if archived else ():
        if is_active(requirement) and not is_met(requirement):
            label = requirement.dependent
            if requirement.kind == "directory":
                label += " (inside its directory)"
            elif requirement.provider in merged:
                label += " (remove the version from that dependency first)"
            dependents[requirement.specifier].add(label)
    for specifier, labels in dependents.items():
        yield f"{specifier} is needed by {format_name_list(sorted(labels), 20)}"


def _format_errors(title: str, items: list[str]) -> str:
    if len(items) == 1:
        return f"{title}: {items[0]}"
    overflow = [f"and {len(items) - _MAX_LISTED_ERRORS} more"] if items[_MAX_LISTED_ERRORS:] else []
    return "\n  ".join([f"{title}:", *items[:_MAX_LISTED_ERRORS], *overflow])
