"""Turn a chosen library into one decision for each skill."""

from functools import cache

from msgspec.structs import replace

from skillwinnow.curation.blockers import MIN_WEIGHT, BlockerCode, RemovalBlocker
from skillwinnow.curation.forecast import Forecast
from skillwinnow.curation.plan import Decision, Substitute
from skillwinnow.curation.reasons import ReasonWriter
from skillwinnow.curation.removal_policy import RemovalPolicy
from skillwinnow.curation.search import CandidateSolution
from skillwinnow.curation.versions import VersionChange
from skillwinnow.estimation.results import Grade
from skillwinnow.similarity import Overlap


class DecisionBuilder:
    """Converts the weights and merges of a `CandidateSolution` to decisions with reasons."""

    def __init__(
        self,
        policy: RemovalPolicy,
        forecast: Forecast | None,
        overlaps: list[Overlap],
        versions: dict[str, VersionChange],
    ):
        self._policy, self._forecast, self._versions = policy, forecast, versions
        self._library, self._skills = policy.library, policy.evidence.skills
        self._reasons = ReasonWriter(policy, overlaps)
        self._get_keep = cache(self._create_keep)  # the same in every candidate

    def build_decisions(self, solution: CandidateSolution, *, maintain: bool) -> list[Decision]:
        """Return a decision for every skill.

        Args:
            solution: The library to reach.
            maintain: Whether to add the changes that no objective covers: versions, and restoring
                the weight of a skill that is shown to help.
        """
        groups, index = self._policy.groups, self._policy.usage.index
        comparisons = self._describe_comparisons(solution)
        removed_names = {
            name for name, group in groups.items() if not solution.weight[index[group[0]]]
        }
        decisions = []
        for name, (survivor, *_) in groups.items():
            column = index[survivor]
            if name != survivor and solution.is_merged[column] and name not in removed_names:
                reason = self._reasons.explain_merge(name)
                decision = Decision(
                    skill=name, action="merge", into=survivor, evidence="content", reason=reason
                )
            elif solution.weight[column] < self._library.weight(name):
                decision = self._create_cut(
                    name, solution, comparisons.get(survivor), removed_names
                )
            else:
                decision = self._get_keep(name)
                if comparison := comparisons.get(survivor):
                    decision = replace(
                        decision, probability=comparison[0], substitute=comparison[1]
                    )
            if maintain and decision.action in ("keep", "downweight"):
                decision = self._add_maintenance(decision)
            decisions.append(decision)
        return decisions

    def _describe_comparisons(
        self, solution: CandidateSolution
    ) -> dict[str, tuple[float, Substitute]]:
        """For each skill with an estimate: the probability that it is worse, and than what."""
        forecast, prediction, names = self._forecast, solution.prediction, self._policy.usage.names
        if not (forecast and prediction and solution.comparison):
            return {}
        exposure = forecast.traffic[forecast.cells.context] * prediction.full_rate
        effect = (
            forecast.cells.average_by_skill(prediction.substitute_effect, exposure)
            .round(4)
            .tolist()
        )
        substitute, fraction = forecast.find_main_substitutes(prediction)
        probability = solution.comparison.probability.round(4).tolist()
        return {
            name: (
                probability[column],
                Substitute(
                    skill=names[substitute[column] % len(names)]
                    if substitute[column] >= 0
                    else None,
                    fraction=round(float(fraction[column]), 2),
                    effect=effect[column],
                ),
            )
            for column, (name, skill) in enumerate(self._skills.items())
            if skill.utility
        }

    def _get_grade(self, name: str) -> Grade:
        return "idle" if self._policy.is_idle(name) else self._skills[name].grade

    def _create_keep(self, name: str) -> Decision:
        blockers = self._policy.list_effect_blockers(name) if self._skills[name].utility else []
        finding, reason = self._reasons.explain_keep(name, blockers)
        return Decision(
            skill=name,
            action="keep",
            evidence=self._get_grade(name),
            finding=finding,
            reason=reason,
            blockers=blockers,
        )

    def _create_cut(
        self,
        name: str,
        solution: CandidateSolution,
        comparison: tuple[float, Substitute] | None,
        removed_names: set[str],
    ) -> Decision:
        policy = self._policy
        column = policy.usage.index[policy.groups[name][0]]
        weight = float(solution.weight[column])
        probability, substitute = comparison or (None, None)
        effect_blockers = (
            policy.list_effect_blockers(name, probability or 0) if comparison and weight else []
        )
        blockers = list(effect_blockers)
        if weight and (context := solution.endangered_context[column]) >= 0:
            label = policy.usage.runs.types[context]
            limit = policy.thresholds.of(label, "max_type_drop")
            blockers.insert(
                0, RemovalBlocker(BlockerCode.CONTEXT_AT_RISK, "", label, None, limit, weight)
            )
        if weight and (blocker := policy.find_blocker(name, removed_names)):
            blockers.append(blocker)
        threshold = policy.get_confidence(name, "remove_confidence")
        if weight and probability is not None and probability < threshold:
            blockers.append(
                RemovalBlocker(
                    BlockerCode.LOW_CONFIDENCE, "", None, probability, threshold, MIN_WEIGHT
                )
            )
        decision = Decision(
            skill=name,
            action="downweight" if weight else "remove",
            weight=weight or None,
            evidence=self._get_grade(name),
            limited=bool(effect_blockers),
            probability=probability,
            substitute=substitute,
            blockers=blockers,
        )
        finding, reason = self._reasons.explain_cut(decision)
        return replace(decision, finding=finding, reason=reason)

    def _add_maintenance(self, decision: Decision) -> Decision:
        name, skill = decision.skill, self._skills[decision.skill]
        if name in self._library.pinned:
            return decision
        is_proven = skill.helps_in and skill.grade in ("matched", "tested") and not decision.finding
        if is_proven and self._library.weight(name) < 1 and decision.action == "keep":
            decision = decision.with_clause("back to full weight", weight=1.0)
        return self._versions[name].add_to(decision) if name in self._versions else decision
