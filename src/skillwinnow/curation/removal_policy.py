"""What may be done to each skill: the evidence grades, pins, dependencies and idleness."""

from collections import defaultdict
from collections.abc import Callable, Container
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from skillwinnow.core.config import Thresholds
from skillwinnow.curation.blockers import MILD_WEIGHT, MIN_WEIGHT, BlockerCode, RemovalBlocker
from skillwinnow.curation.evidence_blockers import find_evidence_blockers
from skillwinnow.curation.hosts import covers_installations
from skillwinnow.curation.plan import Decision
from skillwinnow.curation.search import SearchConstraints
from skillwinnow.estimation.coverage import CoverageGap, LogCoverage
from skillwinnow.estimation.evidence import Evidence
from skillwinnow.estimation.results import CostMeasure
from skillwinnow.estimation.statistics import SECONDS_PER_DAY, Array
from skillwinnow.library import Library
from skillwinnow.library.hosts import (
    CLAUDE,
    find_external_references,
    find_owners,
    get_installations,
    get_offered_installations,
)
from skillwinnow.similarity import Overlap

MIN_RUNS_TO_RANK = 30  # runs with an outcome; with fewer, an effect is treated as unknown
MAX_NEGLIGIBLE_INDIRECT_EFFECT = 0.01
MIN_WASTED_COST = 0.1  # of a run's cost, for a `costly` finding
_NEED_CODES = BlockerCode.POSSIBLE_NEED, BlockerCode.NO_CONTROLS, BlockerCode.BEST_ALTERNATIVE


def find_mergeable_pairs(
    library: Library, overlaps: list[Overlap], thresholds: Thresholds
) -> list[Overlap]:
    """The pairs of duplicates, each with only the survivors that the library's settings allow."""
    pairs = [o for o in overlaps if o.survivors and o.similarity >= thresholds.min_similarity]
    if not pairs:
        return []
    owned, hosts_by_skill = find_owners(library), get_offered_installations(library)
    required = {
        needed.name
        for skill in library
        for version in library.versions(skill.name)
        for needed in library.dependencies(version)
    }
    # Hosts do not read aliases, so a merge would break a command or job that names the skill.
    # A skill that another tool maintains gets updates, which a copy of it does not.
    protected_names = (
        library.pinned | required | find_external_references(library).keys() | owned.keys()
    )

    def allowed(pair: Overlap) -> tuple[str, ...]:
        ways = (pair.skills, pair.skills[::-1])
        return tuple(
            a
            for a, b in ways
            if a in pair.survivors
            and b not in protected_names
            and covers_installations(hosts_by_skill, a, b)
        )

    return [msgspec.structs.replace(pair, survivors=allowed(pair)) for pair in pairs]


class RemovalPolicy:
    """Decides which skills `curate` and `watch` may down-weight or remove."""

    def __init__(self, library: Library, evidence: Evidence):
        self.library = library
        self.evidence = evidence
        self.thresholds = evidence.thresholds
        self.usage = usage = evidence.usage
        self.coverage = LogCoverage(library, usage)
        self.groups = {skill.name: [skill.name] for skill in library}
        for name, duplicate in evidence.duplicates.items():
            self.groups[duplicate.survivor].append(name)
            self.groups[name] = self.groups[duplicate.survivor]
        self._evidence_blockers = find_evidence_blockers(evidence)
        # Logged names that may mean a skill, so that its own count of calls is only a floor.
        self.maybe_called = {n: logged for logged, names in usage.ambiguous.items() for n in names}
        for logged, nearest in usage.unknown.items():
            # A name that was on offer itself belonged to another skill, and is no misspelling.
            if nearest and not usage.offered.runs[usage.names.index(logged)]:
                self.maybe_called.setdefault(nearest, logged)

    def count_days_offered(self, name: str) -> int:
        offered, column = self.coverage.offered, self.usage.index[name]
        return int(np.nan_to_num(offered.last[column] - offered.first[column]) // SECONDS_PER_DAY)

    def is_idle(self, name: str) -> bool:
        """Recorded as on offer and never called, with no experiment that says it matters."""
        index, evidence = self.usage.index, self.evidence.skills[name]
        called = any(
            self.usage.calls[index[n]]
            or n in self.maybe_called
            or self.coverage.explain_uncounted_use(n)
            for n in self.groups[name]
        )
        matters = evidence.helps_in or evidence.is_harmful
        return bool(self.coverage.offered.runs[index[name]]) and not called and not matters

    def get_idle_weight(self, name: str) -> float:
        if not self.is_idle(name) or name in self.library.pinned:
            return 1
        limits, group = self.thresholds, self.groups[name]
        days = min(map(self.count_days_offered, group))
        runs = min(self.coverage.offered.runs[self.usage.index[n]] for n in group)
        if days >= limits.remove_idle_days and runs >= limits.remove_idle_runs:
            return MIN_WEIGHT if self._find_static_blocker(name) else 0
        due = days >= limits.idle_days and runs >= limits.idle_runs
        return MILD_WEIGHT if due and self.library.weight(name) > MILD_WEIGHT else 1

    def find_blocker(self, name: str, removed_names: Container[str] = ()) -> RemovalBlocker | None:
        """Return the first constraint that blocks removing `name`, whatever its effect.

        Args:
            name: The skill to remove.
            removed_names: Skills that leave in the same plan, so their dependencies are ignored.
        """
        for dependent in self.needed_by.get(name, []):
            if dependent not in removed_names:
                return RemovalBlocker(BlockerCode.DEPENDENCY, dependent)
        return self._find_static_blocker(name)

    def list_effect_blockers(self, name: str, probability: float = 0) -> list[RemovalBlocker]:
        """Return what limits a change that rests on the skill's effect, most restrictive first.

        Args:
            name: The skill.
            probability: That it is worse than its substitute. At `remove_confidence`, inferred
                contexts no longer limit a down-weight.
        """
        survivor, *absorbed = self.groups[name]
        blockers = [
            RemovalBlocker(BlockerCode.WORSE_DUPLICATE, other, min_weight=1)
            for other in absorbed
            if self.evidence.duplicates[other].worse
        ]
        if survivor in self.library.pinned:
            blockers.append(RemovalBlocker(BlockerCode.PINNED, min_weight=1))
        blockers += self._evidence_blockers[survivor]
        if probability and probability >= self.get_confidence(name, "remove_confidence"):
            return [blocker for blocker in blockers if blocker.code != BlockerCode.INFERRED_CONTEXT]
        return blockers

    def is_removal_supported(self, decision: Decision) -> bool:
        """Return whether the runs alone support removing the skill of a plan's `decision`."""
        confidence = self.get_confidence(decision.skill, "remove_confidence")
        is_probable = (decision.probability or 0) >= confidence
        # A skill on probation has to show that it helps, so its harm need not be significant.
        codes = {blocker.code for blocker in self.list_effect_blockers(decision.skill)}
        return is_probable and codes <= {BlockerCode.NOT_SIGNIFICANT}

    def has_passed_probation(self, name: str) -> bool:
        """Return whether a called skill helps, or has too few runs to judge and shows no harm."""
        evidence = self.evidence.skills[name]
        if not (utility := evidence.utility):
            return True
        is_useful = evidence.helps_in or evidence.is_needed or evidence.misuse or utility.low > 0
        return bool(is_useful or (utility.runs < MIN_RUNS_TO_RANK and utility.high >= 0))

    def has_specialized_role(self, name: str) -> bool:
        """Return whether the skill's average effect understates what some tasks would lose."""
        evidence = self.evidence.skills[name]
        return (
            any(blocker.code in _NEED_CODES for blocker in self.list_effect_blockers(name))
            or evidence.is_needed
            or evidence.is_recovery
            or evidence.misfires
            or evidence.indirect_effect > MAX_NEGLIGIBLE_INDIRECT_EFFECT
        )

    def find_wasted_cost(self, name: str) -> CostMeasure | None:
        """Return a measure of cost that the skill raises much, if it is shown not to help."""
        evidence = self.evidence.skills[name]
        if not evidence.utility or evidence.utility.high > self.evidence.parameters.min_effect:
            return None
        if evidence.helps_in or self.has_specialized_role(name):
            return None
        costs = evidence.costs.items()
        return next(
            (key for key, cost in costs if cost.low > MIN_WASTED_COST * cost.baseline), None
        )

    def get_confidence(self, name: str, threshold_name: str) -> float:
        """Return the strictest value of a confidence threshold among the skill's task types."""
        task_types = self.evidence.skills[name].call_rates or [""]
        return float(max(self.thresholds.of(task_type, threshold_name) for task_type in task_types))

    def _find_static_blocker(self, name: str) -> RemovalBlocker | None:
        """Return the first constraint that does not depend on the plan's other decisions."""
        if not self.thresholds.remove:
            return RemovalBlocker(BlockerCode.REMOVALS_DISABLED)
        for member in self.groups[name]:
            if member in self._mentions:
                return RemovalBlocker(BlockerCode.REFERENCED, str(self._mentions[member][0]))
            if self.maybe_called.get(member) in self.usage.ambiguous:
                return RemovalBlocker(BlockerCode.AMBIGUOUS_CALLS, self.maybe_called[member])
            if gap := self._find_coverage_gap(member):
                return RemovalBlocker(BlockerCode.INCOMPLETE_COVERAGE, gap.describe())
            if self.is_idle(member) and member in self._claude_plugin_skills:
                return RemovalBlocker(BlockerCode.LISTED_BY_PLUGIN, CLAUDE)
        return None

    def _find_coverage_gap(self, name: str) -> CoverageGap | None:
        """Idleness must reach the thresholds for a down-weight in each host separately."""
        if not self.is_idle(name):
            return self.coverage.find_gap(name)
        limits = self.thresholds
        min_runs = min(limits.idle_runs, limits.remove_idle_runs)
        min_days = min(limits.idle_days, limits.remove_idle_days)
        return self.coverage.find_gap(name, min_runs, min_days)

    @cached_property
    def _claude_plugin_skills(self) -> set[str]:
        return {
            name
            for name, installations in get_installations(self.library).items()
            if any(entry.host == CLAUDE and entry.root.plugin for entry in installations)
        }

    @cached_property
    def _mentions(self) -> dict[str, list[Path]]:
        return find_external_references(self.library)

    @cached_property
    def needed_by(self) -> dict[str, list[str]]:
        users = defaultdict(list)
        for skill in self.library:
            for name in self.library.get_required_skills(skill.name):
                users[name].append(skill.name)
        return dict(users)

    def _get_min_weight(self, name: str, probability: float = 1) -> float:
        if blockers := self.list_effect_blockers(name, probability):
            return blockers[0].min_weight
        return MIN_WEIGHT if self._find_static_blocker(name) else 0

    def _get_relative_cost(self, name: str) -> float:
        costs = self.evidence.skills[name].costs.values()
        return sum(cost.value / cost.baseline for cost in costs if cost.baseline > 0)

    def _is_cut_for_cost_allowed(self, name: str) -> bool:
        """A wasted cost overrides only the rule that harm must be shown."""
        return bool(self.find_wasted_cost(name)) and all(
            blocker.min_weight == MIN_WEIGHT or blocker.code == BlockerCode.NOT_SIGNIFICANT
            for blocker in self.list_effect_blockers(name)
        )

    def build_search_constraints(self, overlaps: list[Overlap]) -> SearchConstraints:
        index, survivor = self.usage.index, self.evidence.survivor
        survivor_names = [name for name, group in self.groups.items() if name == group[0]]
        columns = [index[name] for name in survivor_names]

        def tabulate(get_value: Callable[[str], float], default: float) -> Array:
            """Duplicates, old versions and names that match no skill get `default`."""
            values = np.full(len(survivor), default, float)
            values[columns] = [get_value(name) for name in survivor_names]
            return values

        def index_pairs(pairs: list[tuple[str, str]]) -> Array:
            return np.array(
                [(index[first], index[second]) for first, second in pairs], int
            ).reshape(-1, 2)

        min_weight, idle_weight = (
            tabulate(self._get_min_weight, 1),
            tabulate(self.get_idle_weight, 1),
        )
        needed_by = self.needed_by if 0 in min_weight or 0 in idle_weight else {}
        return SearchConstraints(
            min_weight=min_weight,
            uncertain_min_weight=tabulate(lambda name: self._get_min_weight(name, 0), 1),
            current_weight=tabulate(self.library.weight, 1),
            idle_weight=idle_weight,
            confidence=tabulate(lambda name: self.get_confidence(name, "confidence"), 1),
            remove_confidence=tabulate(
                lambda name: self.get_confidence(name, "remove_confidence"), 1
            ),
            survivor=survivor,
            is_costly=tabulate(self._is_cut_for_cost_allowed, 0) > 0,
            relative_cost=tabulate(self._get_relative_cost, 0),
            dependencies=index_pairs(
                [(user, name) for name, users in needed_by.items() for user in users]
            ),
            overlaps=index_pairs([pair.skills for pair in overlaps]),
            similarity=np.array([pair.similarity for pair in overlaps]),
            max_drop=self.evidence.get_context_thresholds("max_type_drop"),
            is_gain_predictable=self.evidence.has_significant_effect,
        )
