"""The result of a verification: estimates, resolved margins, the verdict and its summary."""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from skillwinnow.changes.verdicts import Outcome, ResolvedMargins
from skillwinnow.curation import Plan
from skillwinnow.estimation.results import format_name_list
from skillwinnow.trials.comparison import GateTests, PairedComparison
from skillwinnow.trials.confidence_sequence import compute_lower_bound, estimate_sample_size
from skillwinnow.trials.gates import GateState, NonInferiorityTest, RolloutPair

MAX_FAILURES_IN_SUMMARY = 3


class SuccessEstimate(Struct, frozen=True):
    """Success rates and their change with its 90% interval, all from the same `pairs`."""

    before: float
    after: float
    change: float
    low: float
    high: float
    resolved_margin: float  # A larger drop is ruled out with 95% confidence.
    pairs: int
    state: GateState


class MetricChange(Struct, frozen=True):
    before: float
    after: float


class Verification(Struct, kw_only=True):
    verdict: Outcome
    rollouts: int = 0
    summary: str
    notes: list[str] = []
    success: SuccessEstimate | None = None  # From the traffic sample.
    by_type: dict[str, SuccessEstimate] = {}
    untested_types: list[str] = []  # In the logs or the tasks, but with no result.
    steps: MetricChange | None = None  # The mean per run, from the traffic sample.
    step_cap: int | None = None
    skills: MetricChange | None = None
    tokens: MetricChange | None = None  # Of the listing.
    routing_ms: MetricChange | None = None
    applies_weights: bool | None = None  # None if the plan changes no weight, or if unknown.
    unexercised: list[str] = []  # Changed skills whose change the rollouts cannot test.
    rollouts_needed: int | None = None  # The approximate budget that would decide the verdict.
    blamed: list[str] = []
    amended: Plan | None = None  # The plan without the blamed or untestable decisions.
    winner: Plan | None = None  # In a race, the candidate that the verdict is about.

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def margins(self) -> ResolvedMargins:
        return ResolvedMargins(
            overall=self.success.resolved_margin if self.success else None,
            by_type={name: estimate.resolved_margin for name, estimate in self.by_type.items()},
            untested_types=self.untested_types,
        )


def summarize_comparison(
    comparison: PairedComparison, changed_skills: Sequence[str]
) -> Verification:
    """Derive the verdict and the estimates from the pairs that were run."""
    tests = comparison.build_tests()
    result = _collect_estimates(comparison, tests)
    if "" in result.by_type:
        result.notes.append("Tasks without a task_type were judged as one type.")
    uncalled_skills = [name for name in changed_skills if name not in comparison.called_skills]
    if uncalled_skills and result.by_type:
        result.notes.append(f"No rollout called {format_name_list(uncalled_skills)}.")

    is_unresolved = tests.has_state("open")
    if tests.has_state("fail"):
        result.verdict = "fail"
        result.summary = " ".join(_describe_failures(result, tests)[:MAX_FAILURES_IN_SUMMARY])
    elif unexercised := comparison.coverage.get_unexercised_skills(unreachable_only=is_unresolved):
        result.unexercised = sorted(unexercised)
        uses = [
            f"{name} (in {format_name_list(types)})" if types else name
            for name, types in unexercised.items()
        ]
        result.summary = (
            f"No task exercised {format_name_list(uses)} as the logs do. Add tasks that do."
        )
    elif comparison.lacks_task_types:
        untested = comparison.untested_traffic
        result.summary = (
            f"There is no task of type {format_name_list(sorted(untested))} "
            f"({sum(untested.values()):.1%} of the logged runs), and a skill can affect tasks "
            "that never call it. Add such tasks, or raise max_untested_traffic under [verify]."
        )
    elif missing := comparison.detect_differential_attrition():
        result.summary = (
            f"The runner gave no result {missing[1]} times on the plan's library and {missing[0]} "
            "times on the current one, which could hide a drop. Find the cause, then verify again."
        )
    elif is_unresolved:
        result.rollouts_needed = _estimate_budget(tests)
        result.summary = (
            f"Not settled: {'; '.join(_describe_open_tests(result, tests))}. A budget of about "
            f"{result.rollouts_needed:,} rollouts should settle it, as would wider limits under "
            "[verify]."
        )
    else:
        result.verdict = "pass"
        result.summary = _describe_pass(result)
    return result


def format_margin(margin: float) -> str:
    """Format a margin in points, rounded up so that it claims no more than was resolved."""
    return f"{math.ceil(round(1000 * margin, 6)) / 10:.1f}"


def _collect_estimates(comparison: PairedComparison, tests: GateTests) -> Verification:
    result = Verification(verdict="inconclusive", summary="", step_cap=comparison.step_cap)
    for task_type, sample in comparison.type_samples.items():
        if sample.pairs:
            result.by_type[task_type] = _estimate_success(sample.pairs, tests.by_type[task_type])
    known_types = {*comparison.type_samples, *comparison.untested_traffic}
    result.untested_types = sorted(known_types - result.by_type.keys())
    if pairs := comparison.traffic_sample.pairs:
        result.success = _estimate_success(pairs, tests.success)
        result.steps = MetricChange(
            before=round(fmean(pair.before.step_count for pair in pairs), 3),
            after=round(fmean(pair.after.step_count for pair in pairs), 3),
        )
    return result


def _estimate_success(pairs: Sequence[RolloutPair], test: NonInferiorityTest) -> SuccessEstimate:
    return SuccessEstimate(
        before=round(fmean(pair.before.outcome for pair in pairs), 4),
        after=round(fmean(pair.after.outcome for pair in pairs), 4),
        change=round(float(test.changes.mean()), 4),
        low=round(compute_lower_bound(test.changes), 4),
        high=round(-compute_lower_bound(-test.changes), 4),
        resolved_margin=round(test.compute_resolved_margin(), 4),
        pairs=len(pairs),
        state=test.state,
    )


def _describe_rates(estimate: SuccessEstimate) -> str:
    return f"from {estimate.before:.0%} to {estimate.after:.0%} over {estimate.pairs} pairs"


def _describe_pass(result: Verification) -> str:
    assert result.success
    type_margin = max(estimate.resolved_margin for estimate in result.by_type.values())
    summary = (
        f"Success went {_describe_rates(result.success)}. The outcomes rule out a drop of over "
        f"{format_margin(result.success.resolved_margin)} points overall, and of over "
        f"{format_margin(type_margin)} in each task type that was run ({len(result.by_type)})."
    )
    if result.untested_types:
        summary += f" Not tested, for lack of tasks: {format_name_list(result.untested_types)}."
    return summary


def _describe_failures(result: Verification, tests: GateTests) -> list[str]:
    sentences = []
    if result.success and tests.success.state == "fail":
        sentences.append(f"Success fell {_describe_rates(result.success)}.")
    if (steps := result.steps) and tests.steps.state == "fail":
        sentences.append(f"Steps rose from {steps.before:.2f} to {steps.after:.2f} a run.")
    for task_type, estimate in result.by_type.items():
        if estimate.state == "fail":
            subject = f"Success in {task_type}" if task_type else "Success"
            sentences.append(f"{subject} fell {_describe_rates(estimate)}.")
    return sentences


def _describe_open_tests(result: Verification, tests: GateTests) -> list[str]:
    clauses = []
    if not result.success:
        clauses.append("there is no overall result")
    elif tests.success.state == "open":
        clauses.append(
            f"an overall drop of over {format_margin(result.success.resolved_margin)} points is "
            f"ruled out, not yet one of {100 * tests.success.margin:g}"
        )
    if (steps := result.steps) and tests.steps.state == "open":
        clauses.append(
            f"steps ({steps.before:.2f} to {steps.after:.2f} a run, tested with step_cap = "
            f"{result.step_cap}) are not shown to be within max_extra_steps"
        )
    if empty_types := [name or "untyped tasks" for name in tests.by_type.keys() - result.by_type]:
        clauses.append(f"there is no result for {format_name_list(sorted(empty_types))}")
    if open_types := [name for name, each in result.by_type.items() if each.state == "open"]:
        margin = max(result.by_type[name].resolved_margin for name in open_types)
        clauses.append(
            f"in {format_name_list([name or 'untyped tasks' for name in open_types])} "
            "a drop of over "
            f"{format_margin(margin)} points is ruled out, "
            f"not yet one of {100 * tests.by_type[open_types[0]].margin:g}"
        )
    return clauses


def _estimate_budget(tests: GateTests) -> int:
    """Estimate the total rollouts that would resolve every test, to two significant digits."""

    def count_missing_pairs(test: NonInferiorityTest) -> int:
        if test.state != "open":
            return 0
        return max(0, estimate_sample_size(test.changes, -test.margin) - len(test.changes))

    completed = sum(len(test.changes) for test in tests.by_type.values())
    missing = max(count_missing_pairs(tests.success), count_missing_pairs(tests.steps))
    missing += sum(map(count_missing_pairs, tests.by_type.values()))
    rollout_count = 2 * max(completed + missing, 1.5 * completed)
    return int(float(f"{rollout_count:.2g}"))
