"""The removals that only `watch` proposes: after a probation, and to meet the size limit."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from skillwinnow.changes.snapshots import Snapshot
from skillwinnow.curation import Decision, Plan
from skillwinnow.curation.blockers import MILD_WEIGHT, BlockerCode, RemovalBlocker
from skillwinnow.curation.removal_policy import MIN_RUNS_TO_RANK, RemovalPolicy
from skillwinnow.estimation.results import format_count
from skillwinnow.library.names import normalize_name

HARM_FINDINGS = ("harmful", "conflict")


class EvictionPlanner:
    """Proposes removals of skills that a plan keeps, where the plan's removal policy allows."""

    def __init__(self, policy: RemovalPolicy, plan: Plan):
        self._policy = policy
        self._library = policy.library
        self._decisions = {decision.skill: decision for decision in plan.decisions}
        merge_targets = {decision.into for decision in plan.decisions}
        self._protected_names = self._library.pinned | merge_targets

    def propose_after_probation(
        self, names: list[str], history: list[Snapshot]
    ) -> Iterator[Decision]:
        """Yield a decision for each skill in `names` that has failed its probation.

        The decision is a removal, or a down-weight if `[thresholds]` sets `remove = false`.
        """
        past_names = {
            normalize_name(decision.skill)
            for snapshot in history
            for decision in snapshot.decisions
        }
        for name in names:
            if not (removal := self._propose_probation_removal(name, past_names)):
                continue
            if self._can_remove(name):
                yield removal
            elif not self._policy.thresholds.remove and self._can_downweight(name):
                yield removal.with_clause(
                    f"not removed, as {RemovalBlocker(BlockerCode.REMOVALS_DISABLED).describe()}",
                    action="downweight",
                    weight=MILD_WEIGHT,
                    limited=True,
                    needs_verification=False,
                )

    def propose_weakest(self) -> Iterator[Decision]:
        """Yield removals of down-weighted skills, then of those with a below-median effect.

        The logs alone support none of these removals, so each needs verification.
        """
        skills = self._policy.evidence.skills
        effects = {
            name: evidence.utility.value
            for name, evidence in skills.items()
            if evidence.utility and evidence.utility.runs >= MIN_RUNS_TO_RANK
        }
        median_effect = median(effects.values()) if effects else 0
        downweighted = {name for name in skills if self._library.weight(name) < 1}
        candidates = [
            name
            for name in skills
            if (effects[name] < median_effect if name in effects else name in downweighted)
        ]
        candidates.sort(key=lambda name: (name not in downweighted, effects.get(name, 0)))
        for name in candidates:
            if not self._can_remove(name) or self._policy.has_specialized_role(name):
                continue
            evidence = skills[name]
            detail = f"its effect is {evidence.utility}" if name in effects else "it is seldom used"
            yield Decision(
                skill=name,
                action="remove",
                evidence=evidence.grade,
                finding="size",
                reason=f"Among the weakest in a library that is too large: {detail}.",
                needs_verification=True,
            )

    def _can_remove(self, name: str) -> bool:
        if name in self._protected_names or self._policy.find_blocker(name):
            return False
        decision = self._decisions[name]
        return not decision.version and decision.action not in ("remove", "merge")

    def _can_downweight(self, name: str) -> bool:
        is_unchanged = name not in self._protected_names and not self._decisions[name].changes
        return is_unchanged and self._library.weight(name) > MILD_WEIGHT

    def _propose_probation_removal(self, name: str, past_names: set[str]) -> Decision | None:
        usage = self._policy.usage
        finding = self._decisions[name].finding
        finding = finding if finding in HARM_FINDINGS else "probation"
        create_removal = partial(Decision, skill=name, action="remove", finding=finding)
        # An unknown logged name may be a misspelling of `name`, unless a removed skill had it.
        misspellings = {
            normalize_name(logged_name)
            for logged_name, nearest in usage.unknown.items()
            if nearest == name
        }
        if not usage.calls[usage.index[name]] and misspellings <= past_names:
            offer_count = int(usage.offered.runs[usage.index[name]])
            offers = f" in {format_count(offer_count, 'offer')}" if offer_count else ""
            reason = f"Never called{offers} during its probation."
            return create_removal(evidence="idle", reason=reason)
        if self._policy.has_passed_probation(name):
            return None
        evidence = self._policy.evidence.skills[name]
        effect = f"it changes success by {evidence.utility}"
        return create_removal(
            evidence=evidence.grade,
            reason=f"Its probation did not show it to help: {effect}.",
            needs_verification=not self._policy.is_removal_supported(self._decisions[name]),
        )
