"""Propose archiving unused versions of skills, and reverting skills that regressed."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from skillwinnow.curation.plan import Decision
from skillwinnow.estimation.evidence import Evidence
from skillwinnow.estimation.statistics import SECONDS_PER_DAY
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.estimation.versions import VersionRegression
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.versions import parse_version, satisfies, split_dependency


class RevertBlockerKind(Enum):
    """Why a skill cannot be reverted to an earlier version."""

    VERSION_NOT_INSTALLED = auto()
    REQUIRED_BY_DEPENDENT = auto()


@dataclass(frozen=True)
class RevertBlocker:
    """The condition that blocks a revert, with the name of the dependent skill if there is one."""

    kind: RevertBlockerKind
    dependent: str | None = None

    def describe(self) -> str:
        """Return the blocker as a clause of a decision's reason."""
        if self.kind is RevertBlockerKind.VERSION_NOT_INSTALLED:
            return "the library does not hold that version"
        return f"{self.dependent} depends on the newer one"


@dataclass(frozen=True)
class VersionChange:
    """Either the unused versions of a skill, or a regression of its newest version."""

    unused_versions: list[str]
    regression: VersionRegression | None = None
    revert_blocker: RevertBlocker | None = None

    def add_to(self, decision: Decision) -> Decision:
        """Return `decision` with this change. A revert replaces the decision."""
        if not (regression := self.regression):
            versions = ", ".join(self.unused_versions)
            clause = f"nothing uses version {versions}, so it goes to the archive"
            return decision.with_clause(clause, archive_versions=self.unused_versions)
        if self.revert_blocker:
            clause = f"version {regression.describe()}, but {self.revert_blocker.describe()}"
            return decision.with_clause(clause, finding="regression")
        return Decision(
            skill=decision.skill,
            action="keep",
            version=regression.older,
            evidence=regression.change.grade,
            finding="regression",
            reason=f"Version {regression.describe()}, so go back.",
        )


def propose_version_changes(library: Library, evidence: Evidence) -> dict[str, VersionChange]:
    """Return the change for each skill that has a regression or unused older versions."""
    changes = {
        name: VersionChange([], regression, _find_revert_blocker(library, name, regression.older))
        for name, regression in evidence.regressions.items()
    }
    required_versions = library.get_required_versions()
    revert_targets = [
        skill
        for name, regression in evidence.regressions.items()
        for skill in library.versions(name)
        if skill.version == regression.older
    ]
    required_after_revert = _collect_dependencies(library, revert_targets)
    recently_called = _find_recently_called(evidence.usage, evidence.thresholds.recent_days)
    for name, skill_evidence in evidence.skills.items():
        # The older versions of a harmful skill are its fallback.
        if name in evidence.regressions or skill_evidence.is_harmful:
            continue
        unused_versions = [
            skill.version
            for skill in library.versions(name)[:-1]
            if skill.version
            and skill.version not in required_versions.get(name, ())
            and (name, skill.version) not in required_after_revert
            and (name, parse_version(skill.version)) not in recently_called
        ]
        if unused_versions:
            changes[name] = VersionChange(unused_versions)
    return changes


def _collect_dependencies(library: Library, skills: list[SkillSpec]) -> set[tuple[str, str | None]]:
    """Return the name and version of every transitive dependency of `skills`."""
    visited = set()
    pending = list(skills)
    while pending:
        for dependency in library.dependencies(pending.pop()):
            if (dependency.name, dependency.version) not in visited:
                visited.add((dependency.name, dependency.version))
                pending.append(dependency)
    return visited


def _find_recently_called(usage: SkillUsage, days: int) -> set[tuple[str, object]]:
    """Return the older versions called in the last `days` days of the logs, or without a date."""
    runs, steps = usage.runs, usage.outdated
    if runs.version is None:
        return set()
    cutoff = np.fmax.reduce(runs.time, initial=0) - days * SECONDS_PER_DAY
    is_old = runs.time[usage.get_run_indices(steps)] < cutoff
    steps = steps[~is_old]
    pairs = np.unique([usage.step[steps], runs.version[steps]], axis=1).T.tolist()
    return {(usage.names[column], parse_version(runs.versions[code])) for column, code in pairs}


def _find_revert_blocker(library: Library, name: str, version: str) -> RevertBlocker | None:
    if all(skill.version != version for skill in library.versions(name)):
        return RevertBlocker(RevertBlockerKind.VERSION_NOT_INSTALLED)
    for skill in library:
        for dependency, constraint in map(split_dependency, skill.dependencies):
            if library[name] in library.resolve(dependency) and not satisfies(version, constraint):
                return RevertBlocker(RevertBlockerKind.REQUIRED_BY_DEPENDENT, skill.name)
    return None
