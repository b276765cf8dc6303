"""Verify a plan on fresh, paired rollouts of the user's own agent."""

import logging
import time
from collections.abc import Sequence, Set
from functools import cache
from pathlib import Path
from typing import Unpack

from skillwinnow.changes import open_plan, save_verdict, validate_decisions
from skillwinnow.changes.verdicts import describe_failure
from skillwinnow.core.errors import InputError
from skillwinnow.curation import Decision, Plan
from skillwinnow.estimation.results import format_name_list as format_list
from skillwinnow.library import Library, count_listing_tokens
from skillwinnow.runs import Run, Runs, read_runs
from skillwinnow.runs.keys import compute_digest
from skillwinnow.trials.comparison import PairedComparison
from skillwinnow.trials.contexts import assign_inferred_contexts
from skillwinnow.trials.failure_attribution import attribute_failure, drop_decisions
from skillwinnow.trials.gates import ArmResult
from skillwinnow.trials.results import MetricChange, Verification, summarize_comparison
from skillwinnow.trials.rollouts import (
    Rollout,
    RolloutExecutor,
    RolloutOptions,
    RunnerError,
    get_outcome,
    open_rollouts,
)
from skillwinnow.trials.runners import Runner
from skillwinnow.trials.successive_halving import rank_variants
from skillwinnow.trials.tasks import Task, TaskSource, read_tasks
from skillwinnow.trials.usage import LoggedUsage
from skillwinnow.trials.variants import LibraryVariant
from skillwinnow.trials.weight_check import check_runner_weights, find_reweighted_skills

log = logging.getLogger(__name__)


def verify(
    plan: Plan | Path | str,
    runner: Runner,
    tasks: TaskSource,
    budget: int,
    *,
    runs: Runs | None = None,
    race: bool = False,
    **options: Unpack[RolloutOptions],
) -> Verification:
    """Compare the current library with the plan's in paired rollouts, and store the verdict.

    Args:
        plan: The plan, or the path of its file.
        runner: The agent, as a command or a callable.
        tasks: A JSON Lines file, or task dictionaries.
        budget: The maximum number of rollouts.
        runs: Show where the changed skills are used; by default, the plan's logs or the ingested
            runs.
        race: Whether to rank the plan's candidates first, and verify the best.
        **options: `seed`, `workers`, `timeout` and `executor`.

    Returns:
        The verdict of sequential non-inferiority tests, with estimates and intervals.

    Raises:
        InputError: If the plan, tasks, runner or budget are invalid.
        RefusedError: If a skill changed after curation, or a decision is unsafe.
    """
    plan = plan if isinstance(plan, Plan) else Plan.load(plan)
    if race and not plan.candidates:
        raise InputError("this plan has no candidates to race")
    library = open_plan(plan)
    validate_decisions(library, plan.decisions)  # fail before spending the budget
    if library.config.verify.trust_steps:
        log.warning("[verify] trust_steps has no effect: every task type is judged on outcomes")
    if not runs and plan.task_types:
        usage = LoggedUsage.from_plan(plan)
    else:
        usage = LoggedUsage.from_runs(library, runs or read_runs(library=library))
    task_list = read_tasks(tasks, usage.run_counts)
    task_list, usage = assign_inferred_contexts(plan, task_list, usage)
    purpose = "verify", plan.digest(), race
    try:
        with open_rollouts(library, runner, task_list, budget, purpose, **options) as executor:
            result = (_verify_best_candidate if race else verify_plan)(
                executor, plan, task_list, usage
            )
    except RunnerError as error:
        result = Verification(verdict="inconclusive", summary=f"Stopped, as {error}")
    result.rollouts = executor.started_count
    return result


def _verify_best_candidate(
    executor: RolloutExecutor, plan: Plan, tasks: Sequence[Task], usage: LoggedUsage
) -> Verification:
    """Rank candidates with a third of the budget, then verify on independent rollouts."""
    candidate_indexes = [i for i, candidate in enumerate(plan.candidates) if candidate.decisions]
    pareto_plans = [
        plan,
        *map(plan.select, candidate_indexes),
    ]  # the current library is the control
    digests = [other.digest() for other in pareto_plans]
    plans = [pareto_plans[digests.index(item)] for item in dict.fromkeys(digests)]
    variants = [executor.get_variant(other.decisions) for other in plans]
    limits = executor.library.config.verify
    reweighted = [find_reweighted_skills(executor.get_variant(), variant) for variant in variants]
    skills = {name for names in reweighted for name in names}
    checks_weights = bool(skills) and limits.check_weights
    if checks_weights and check_runner_weights(executor, skills, tasks, usage) is False:
        # Candidates that change weights cannot be ranked. `verify_plan` reports it.
        indexes = [0] if reweighted[0] else [i for i, names in enumerate(reweighted) if not names]
        plans = [plans[i] for i in indexes]
        variants = [variants[i] for i in indexes]
    for rank_index in rank_variants(executor, variants, tasks, executor.remaining_budget // 3):
        result = verify_plan(executor, plans[rank_index], tasks, usage)
        result.winner = plans[rank_index]
        if result.verdict != "fail" or executor.remaining_budget < 2:
            break
    return result


def verify_plan(
    executor: RolloutExecutor, plan: Plan, tasks: Sequence[Task], usage: LoggedUsage
) -> Verification:
    """Verify `plan` with an open `executor`, and store the verdict."""
    library = executor.library
    changes = [decision for decision in plan.decisions if decision.changes]
    if not changes:
        return Verification(verdict="pass", summary="The plan changes nothing.")
    limits = library.config.verify
    variants = executor.get_variant(), executor.get_variant(changes)
    changed_skills = [decision.skill for decision in changes]
    seed = executor.seed, executor.requested_count
    comparison = PairedComparison(changed_skills, tasks, usage, limits, seed)
    reweighted = find_reweighted_skills(*variants)
    checks_weights = bool(reweighted) and limits.check_weights and not comparison.lacks_tasks
    applies_weights = None
    if checks_weights:
        applies_weights = check_runner_weights(executor, reweighted, tasks, usage)

    if applies_weights is False:
        result = _report_ignored_weights(plan, reweighted)
    else:
        causes = _map_affected_skills(library, changes)
        _run_comparison(executor, comparison, variants, causes.keys())
        result = summarize_comparison(comparison, changed_skills)
        if result.verdict == "fail":
            # A loss that no call explains is attributed to the changed skills with no calls.
            uncalled = [name for name in changed_skills if name not in comparison.called_skills]
            result.blamed = attribute_failure(comparison, causes) or uncalled or changed_skills
            result.amended = drop_decisions(
                plan, result.blamed, "Left as it is: it failed verification."
            )
        elif checks_weights and applies_weights is None:
            result.summary += (
                " Too few calls were reported to check that the runner applies weights."
            )
    result.applies_weights = applies_weights
    task_digests = sorted(compute_digest(task.line) for task in tasks)
    _store_verdict(plan, result, compute_digest(executor.runner_identity, task_digests, limits))
    libraries = library, variants[1].stage.library
    result.skills = MetricChange(*map(len, libraries))
    result.tokens = MetricChange(*(sum(map(count_listing_tokens, item)) for item in libraries))
    result.routing_ms = MetricChange(*(_measure_routing_ms(item, tasks) for item in libraries))
    return result


def _store_verdict(plan: Plan, result: Verification, setup_digest: str) -> None:
    """Store the verdict. A pass that contradicts a stored failure becomes inconclusive."""
    stored = save_verdict(
        plan, result.verdict, result.summary, result.margins, setup_digest=setup_digest
    )
    if result.verdict == "pass" and stored.verdict == "fail":
        result.verdict = "inconclusive"
        result.summary = f"These rollouts passed, but {describe_failure(plan, stored)}"


def _run_comparison(
    executor: RolloutExecutor,
    comparison: PairedComparison,
    variants: tuple[LibraryVariant, LibraryVariant],
    affected_skills: Set[str],
) -> None:
    """Run rounds of pairs until the verdict is decided or the budget is spent."""

    @cache
    def resolve_affected(logged_name: str) -> Set[str]:
        names = {logged_name, *(skill.name for skill in executor.library.resolve(logged_name))}
        return affected_skills & names

    def to_arm_result(run: Run | None) -> ArmResult | None:
        if run is None:
            return None
        called = frozenset(name for step in run.steps for name in resolve_affected(step.skill))
        return ArmResult(get_outcome(run), len(run.steps), called)

    while requests := comparison.draw_round(executor.remaining_budget // 2):
        runs = executor.run_batch([Rollout(r.task, r.seed, v) for r in requests for v in variants])
        for request, before, after in zip(requests, runs[::2], runs[1::2], strict=True):
            comparison.add_results(request, to_arm_result(before), to_arm_result(after))


def _report_ignored_weights(plan: Plan, reweighted_skills: list[str]) -> Verification:
    amended = drop_decisions(plan, reweighted_skills, "Left as it is: the runner ignores weights.")
    return Verification(
        verdict="inconclusive",
        summary=(
            "The runner ignores weights: it kept calling skills whose weight was almost 0, so it "
            f"cannot test the weight of {format_list(reweighted_skills)}. Make it apply each "
            "`weight` in the request's `skills`, or verify the plan without those changes."
        ),
        unexercised=reweighted_skills,
        amended=amended if any(decision.changes for decision in amended.decisions) else None,
    )


def _map_affected_skills(library: Library, changes: Sequence[Decision]) -> dict[str, set[str]]:
    """Map each skill whose calls can change to the skills whose decisions affect it."""
    causes = {decision.skill: {decision.skill} for decision in changes}
    for decision in changes:
        if decision.into:
            causes.setdefault(decision.into, set()).add(decision.skill)
    changed = set(causes)
    for skill in library:
        if skill.name not in changed and (
            needed := library.get_required_skills(skill.name) & changed
        ):
            causes[skill.name] = {cause for name in needed for cause in causes[name]}
    return causes


def _measure_routing_ms(library: Library, tasks: Sequence[Task]) -> float:
    """Return the warm router's median latency on a sample of `tasks`."""
    from skillwinnow.routing import Router

    router, times = Router(library), []
    queries = [task.query or task.type or task.id for task in tasks[:: len(tasks) // 9 + 1]]
    router.route_many(queries, 5)
    for query in queries:
        start = time.perf_counter()
        router.route(query)
        times.append(1000 * (time.perf_counter() - start))
    return round(sorted(times)[len(times) // 2], 3)
