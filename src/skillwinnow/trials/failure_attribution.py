"""Attribute a failed verification to decisions, and remove them from the plan."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import msgspec

from skillwinnow.curation import Decision, Plan
from skillwinnow.estimation.results import format_count, format_name_list
from skillwinnow.trials.comparison import PairedComparison
from skillwinnow.trials.gates import RolloutPair


def _list_failed_gates(
    comparison: PairedComparison,
) -> Iterator[tuple[list[RolloutPair], list[float], float]]:
    """Yield each failed gate's pairs, the loss in each pair and the acceptable mean loss."""
    tests, limits = comparison.build_tests(), comparison.limits
    pairs = comparison.traffic_sample.pairs
    if tests.success.state == "fail":
        yield pairs, [-pair.change for pair in pairs], limits.max_drop
    if tests.steps.state == "fail":
        margin = limits.max_extra_steps * sum(pair.before.step_count for pair in pairs) / len(pairs)
        yield pairs, [pair.after.step_count - pair.before.step_count for pair in pairs], margin
    for task_type, test in tests.by_type.items():
        if test.state == "fail":
            pairs = comparison.type_samples[task_type].pairs
            yield pairs, [-pair.change for pair in pairs], limits.max_type_drop


def attribute_failure(comparison: PairedComparison, causes: Mapping[str, set[str]]) -> list[str]:
    """Greedily select the skills whose rollout pairs account for each failed gate's loss.

    Args:
        comparison: A comparison with at least one failed gate.
        causes: For each affected skill, the skills whose decisions affect it.

    Returns:
        The skills whose decisions probably caused the failure, largest loss first per gate.
    """
    attributed: list[str] = []
    for pairs, losses, margin in _list_failed_gates(comparison):
        unexplained = [
            (pair.before.called_skills | pair.after.called_skills, loss)
            for pair, loss in zip(pairs, losses, strict=True)
        ]
        # On equal losses, the skill with fewer calls is the likelier cause.
        calls = Counter(skill for called, _ in unexplained for skill in called)
        while sum(loss for _, loss in unexplained) > margin * len(pairs):
            loss_by_skill = dict.fromkeys(sorted(calls, key=lambda s: (calls[s], s)), 0.0)
            for called, loss in unexplained:
                for skill in called:
                    loss_by_skill[skill] += loss
            worst = max(loss_by_skill, key=loss_by_skill.__getitem__, default=None)
            if worst is None or loss_by_skill[worst] <= 0:
                break
            attributed += sorted(causes[worst])
            unexplained = [(called, loss) for called, loss in unexplained if worst not in called]
    return list(dict.fromkeys(attributed))


def drop_decisions(plan: Plan, skills: Collection[str], reason: str) -> Plan:
    """Return `plan` with `skills` unchanged. An added skill and its merges are dropped together."""
    added = {decision.skill for decision in plan.decisions if decision.action in ("add", "restore")}
    dropped = added & {
        *skills,
        *(decision.into for decision in plan.decisions if decision.skill in skills),
    }
    decisions = [
        Decision(skill=decision.skill, action="keep", reason=reason)
        if decision.skill in skills or decision.into in dropped
        else decision
        for decision in plan.decisions
        if decision.skill not in dropped
    ]
    if decisions == plan.decisions:
        return plan
    change_count = sum(decision.changes for decision in decisions)
    summary = (
        f"Change {format_count(change_count, 'skill')}, and leave "
        f"{format_name_list(sorted(skills))} alone."
    )
    return msgspec.structs.replace(
        plan, decisions=decisions, summary=summary if change_count else "Change nothing."
    )
