"""Write each decision's reason: one sentence, from the numbers that the plan stores."""

from collections.abc import Sequence

import numpy as np

from skillwinnow.curation.blockers import BlockerCode, RemovalBlocker
from skillwinnow.curation.plan import Decision
from skillwinnow.curation.removal_policy import RemovalPolicy
from skillwinnow.estimation.results import (
    Estimate,
    format_count,
    format_points,
    format_task_type_clause,
)
from skillwinnow.similarity import Overlap

MIN_MENTIONED_EFFECT = 0.005


def format_probability(probability: float) -> str:
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


class ReasonWriter:
    def __init__(self, policy: RemovalPolicy, overlaps: list[Overlap]):
        self._policy, self._usage = policy, policy.usage
        self._skills = policy.evidence.skills
        self._conflicts = policy.evidence.conflict_by_weaker_skill
        self._closest_pair = {name: pair for pair in reversed(overlaps) for name in pair.skills}
        self._has_outcomes = bool(np.isfinite(self._usage.runs.outcome).any())

    def explain_merge(self, name: str) -> str:
        duplicate = self._policy.evidence.duplicates[name]
        call_count, survivor_calls = self._count_calls(name), self._count_calls(duplicate.survivor)
        reason = f"Duplicates {duplicate.survivor}: {duplicate.overlap.reason}"
        if call_count or survivor_calls:
            reason += (
                f"; it has {format_count(call_count, 'call')} to the other's {survivor_calls:,}"
            )
        return f"{reason} and does measurably worse." if duplicate.worse else f"{reason}."

    def explain_cut(self, decision: Decision) -> tuple[str, str]:
        """Return the finding and the reason of a down-weight or removal."""
        finding, reason = self._describe_cut(decision)
        if decision.blockers and finding != "costly":
            reason += f"; not removed, as {decision.blockers[0].describe()}"
        return finding, f"{reason}."

    def explain_keep(self, name: str, blockers: Sequence[RemovalBlocker]) -> tuple[str | None, str]:
        """Return the finding, if any, and the reason for keeping a skill."""
        finding, reason = self._describe_kept_skill(name, blockers)
        library = self._policy.library
        if name in library.pinned:
            reason += "; it is pinned"
        elif library.weight(name) < 1:
            reason += f"; its weight is {library.weight(name):g}"
        if not finding and (overlap := self._describe_overlap(name)):
            return "overlap", f"{reason}; {overlap}."
        return finding, f"{reason}."

    def _describe_cut(self, decision: Decision) -> tuple[str, str]:
        name, substitute = decision.skill, decision.substitute
        skill = self._skills[name]
        if not skill.utility or not substitute or decision.probability is None:
            return "idle", self._describe_idleness(name)
        finding, reason = (
            "harmful" if skill.is_harmful else "crowding",
            self._describe_effect(name, skill.utility),
        )
        if conflict := self._conflicts.get(name):
            finding = "conflict"
            together = f"together they change success by {conflict.effect}"
            reason = f"Conflicts with {conflict.skills[1]}: {together}"
        elif not skill.is_harmful and (cost := self._describe_cost(name)):
            return "costly", f"{reason}, and {cost}"
        alternative = "no call"
        if substitute.skill:
            alternative = (
                f"its substitutes ({format_points(substitute.effect)}, led by {substitute.skill})"
            )
        probability = format_probability(decision.probability)
        return (
            finding,
            f"{reason}; the probability that it is worse than {alternative} is {probability}",
        )

    def _describe_kept_skill(
        self, name: str, blockers: Sequence[RemovalBlocker]
    ) -> tuple[str | None, str]:
        skill = self._skills[name]
        if self._policy.is_idle(name):
            return "idle", f"{self._describe_idleness(name)}; worth a look"
        if not skill.utility:
            return None, f"Not enough evidence: {self._describe_missing_evidence(name)}"
        if skill.misfires:
            return "trigger", f"{self._describe_misfire(name)}, so it needs a narrower trigger"
        reason = self._describe_effect(name, skill.utility)
        if conflict := self._conflicts.get(name):
            together = f"{format_points(conflict.effect.value)} together with {conflict.skills[1]}"
            return "conflict", f"{reason}, and by {together}"
        if not skill.is_harmful and (cost := self._describe_cost(name)):
            return "costly", f"{reason}, and {cost}"
        blockers = [blocker for blocker in blockers if blocker.code != BlockerCode.NOT_SIGNIFICANT]
        if skill.utility.value < 0 and blockers and blockers[0].min_weight == 1:
            reason += f", but {blockers[0].describe()}"
        return "harmful" if skill.is_harmful else None, reason

    def _describe_effect(self, name: str, utility: Estimate) -> str:
        skill = self._skills[name]
        reason = "Having it on offer" if skill.is_offer_effect else "Calling it"
        if len(self._policy.groups[name]) > 1:
            reason += " or a duplicate"
        if skill.is_recovery:
            reason += " after a failed step"
        reason += f" changes success by {utility}"
        if skill.compared_task_count and utility.grade != "associated":
            reason += f" of {format_count(skill.compared_task_count, 'task')}"
        if skill.indirect_effect >= MIN_MENTIONED_EFFECT:
            effect = format_points(skill.indirect_effect)
            reason += f", and by {effect} through the skills that it sets up"
        return reason

    def _describe_cost(self, name: str) -> str:
        if not (measure := self._policy.find_wasted_cost(name)):
            return ""
        return f"adds {self._skills[name].costs[measure].describe(measure)}"

    def _describe_misfire(self, name: str) -> str:
        skill = self._skills[name]
        if misuse := skill.misuse:
            return (
                f"Succeeds in {misuse.success_count} of {misuse.run_count} runs of tasks that can "
                f"be solved without it, and in {misuse.other_success_count} of "
                f"{misuse.other_run_count} others"
            )
        harm = f"{skill.by_type[skill.harms_in[0]]} {format_task_type_clause(skill.harms_in[0])}"
        if not skill.helps_in:
            return f"Changes success by {harm}, yet some tasks have never succeeded without it"
        context = skill.helps_in[0]
        gain = f"{format_points(skill.by_type[context].value)} {format_task_type_clause(context)}"
        return f"Changes success by {gain} but by {harm}"

    def _describe_idleness(self, name: str) -> str:
        runs = format_count(int(self._policy.coverage.offered.runs[self._usage.index[name]]), "run")
        days = format_count(self._policy.count_days_offered(name), "day")
        return f"On offer in {runs} over {days}, and never called"

    def _describe_missing_evidence(self, name: str) -> str:
        if not len(self._usage.runs):
            return "0 runs were read"
        if not (call_count := self._count_calls(name)):
            return self._describe_missing_calls(name)
        calls = format_count(call_count, "call")
        if failure_count := int(self._usage.failures[self._usage.index[name]]):
            calls += f" ({failure_count:,} failed)"
        if not self._has_outcomes:
            return f"{calls}, but no run has an outcome"
        return (
            f"{calls}, where it takes {self._policy.thresholds.min_runs} runs with an outcome, and "
            "others of the same task or type without it"
        )

    def _describe_missing_calls(self, name: str) -> str:
        if logged_name := self._policy.maybe_called.get(name):
            return (
                f"0 calls by its name, but '{logged_name}' may mean it, which an alias would settle"
            )
        coverage, column = self._policy.coverage, self._usage.index[name]
        no_calls = f"0 calls in {format_count(len(self._usage.runs), 'run')}"
        if use := coverage.explain_uncounted_use(name):
            return f"{no_calls}, but {use}"
        if not self._usage.offered.runs[column]:
            return f"{no_calls}, none of which records it as on offer"
        if not coverage.offered.runs[column]:
            gap = coverage.find_gap(name)
            cause = gap.describe() if gap else "no call was recognised while it was on offer"
            return f"{no_calls}, but {cause}"
        return f"{no_calls}, though a duplicate of it is called"

    def _describe_overlap(self, name: str) -> str:
        survivor, *absorbed = self._policy.groups[name]
        if name != survivor:
            return f"it duplicates {survivor}, but a merge now would hand calls to worse skills"
        pair = self._closest_pair.get(name)
        if absorbed or not pair or not (pair.survivors or self._skills[name].grade == "none"):
            return ""
        return f"it reads like {pair.skills[pair.skills[0] == name]} ({pair.similarity:.2f})"

    def _count_calls(self, name: str) -> int:
        return int(self._usage.calls[self._usage.index[name]])
