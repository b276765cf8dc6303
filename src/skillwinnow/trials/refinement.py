"""Alternate trials, proposals and verification under one budget."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import msgspec
from msgspec import Struct

from skillwinnow.core.errors import InputError
from skillwinnow.curation import Decision, Plan
from skillwinnow.curation.rewrites import rewrite
from skillwinnow.library import Library
from skillwinnow.runs import Run, Runs, read_runs
from skillwinnow.runs.keys import compute_digest
from skillwinnow.trials import pruning
from skillwinnow.trials.experiment import run_adaptive_rounds
from skillwinnow.trials.failure_attribution import drop_decisions
from skillwinnow.trials.rollouts import RolloutExecutor, RolloutOptions, open_rollouts
from skillwinnow.trials.runners import Runner
from skillwinnow.trials.successive_halving import rank_variants
from skillwinnow.trials.tasks import Task, TaskSource, group_by_type, read_tasks
from skillwinnow.trials.usage import LoggedUsage
from skillwinnow.trials.verification import verify_plan

# Fractions of the remaining budget. Verification may use the rest, and stops early.
TRIAL_FRACTION = 1 / 4
PRUNING_FRACTION = 1 / 2
RACE_FRACTION = 1 / 5


class RefinementRound(Struct):
    outcome: str  # "pass", "fail", "inconclusive" or "no change"
    rollouts: int
    summary: str


class Refinement(Struct):
    plan: Plan  # the last that passed; if none did, one that changes nothing
    rounds: list[RefinementRound]
    rollouts: int
    records: list[Run]  # of the trials, for `curate` to read with the logs


def refine(
    library: Library | Path | str,
    runner: Runner,
    tasks: TaskSource,
    budget: int,
    *,
    runs: Runs | None = None,
    rounds: int = 3,
    prune: Sequence[str] = (),
    **options: Unpack[RolloutOptions],
) -> Refinement:
    """Improve a library in rounds until no new plan beats the best one. No skill is changed.

    Half of the tasks are used to propose plans, and the other half to verify them.

    Args:
        library: The library or its path.
        runner: The agent, as a command or a callable.
        tasks: A JSON Lines file, or task dictionaries.
        budget: The maximum number of rollouts.
        runs: The logged runs; by default, the ingested ones.
        rounds: The maximum number of rounds.
        prune: Skills whose sections or steps are also tested by ablation.
        **options: `seed`, `workers`, `timeout` and `executor`.

    Returns:
        The last plan that passed verification, and each round's result.

    Raises:
        InputError: If an argument is invalid, or no task type has two tasks.
        RunnerError: If the runner fails repeatedly.
    """
    library = library if isinstance(library, Library) else Library.open(library)
    runs = read_runs(library=library) if runs is None else runs
    task_list = read_tasks(tasks, runs.types)
    to_prune = [library.find(name) for name in prune]
    for skill in to_prune:
        if skill.name in library.pinned or not pruning.split_body(skill.body):
            raise InputError(f"{skill.name} is pinned, or has no sections or steps to prune")
    if rounds < 1:
        raise InputError("refining takes at least one round")
    proposal_tasks, held_out_tasks = _split_tasks(task_list)
    usage = LoggedUsage.from_runs(library, runs)
    rejected_skills = set[str]()
    completed_rounds = list[RefinementRound]()
    best: Plan | None = None
    with open_rollouts(
        library, runner, task_list, budget, ("refine", prune), **options
    ) as executor:
        available_budget = int(executor.remaining_budget * PRUNING_FRACTION) // max(
            len(to_prune), 1
        )
        pruned = [
            d
            for skill in to_prune
            if (d := pruning.prune_skill(executor, skill, proposal_tasks, available_budget))
        ]
        while not completed_rounds or (
            len(completed_rounds) < rounds and executor.remaining_budget >= 2
        ):
            runs, curated = run_adaptive_rounds(
                executor, proposal_tasks, runs, int(executor.remaining_budget * TRIAL_FRACTION)
            )
            plan = rewrite(library, _add_pruning_edits(curated, pruned), runs)
            plan = drop_decisions(
                plan, rejected_skills, "Left as it is: the change did not pass verification."
            )
            outcome = "no change"
            summary = "Nothing new did better, so no change wins."
            if _should_verify(executor, plan, best, held_out_tasks):
                result = verify_plan(executor, plan, held_out_tasks, usage)
                outcome = result.verdict
                summary = f"{result.verdict}. {result.summary}"
                best = plan if result.passed else best
                rejected_skills.update(result.blamed, result.unexercised)
            completed_rounds.append(
                RefinementRound(
                    outcome,
                    executor.requested_count
                    - sum(completed.rollouts for completed in completed_rounds),
                    summary,
                )
            )
            if outcome == "no change":
                break
    changed_skills = [decision.skill for decision in curated.decisions if decision.changes]
    best = best or drop_decisions(
        curated, changed_skills, "Left as it is: no plan that changes it passed."
    )
    records = [run for run in executor.records if run.withheld is not None]
    return Refinement(best, completed_rounds, executor.started_count, records)


def _split_tasks(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """Split each task type deterministically into a proposal half and a held-out half."""
    held_out = {
        task_id
        for group in group_by_type(tasks).values()
        for task_id in sorted({task.id for task in group}, key=compute_digest)[::2]
    }
    if not (proposal_tasks := [task for task in tasks if task.id not in held_out]):
        raise InputError("refining needs two tasks of a type: one to propose on, one to verify on")
    return proposal_tasks, [task for task in tasks if task.id in held_out]


def _add_pruning_edits(plan: Plan, pruned: Sequence[Decision]) -> Plan:
    """Add the `pruned` decisions for skills that `plan` does not otherwise change."""
    edited = {decision.skill: decision for decision in pruned}
    decisions = [
        decision if decision.changes else edited.get(decision.skill, decision)
        for decision in plan.decisions
    ]
    if not (names := [decision.skill for decision in pruned if decision in decisions]):
        return plan
    summary = f"{plan.summary} Prune {', '.join(names)}."
    return msgspec.structs.replace(plan, decisions=decisions, summary=summary, next_command="")


def _should_verify(
    executor: RolloutExecutor, plan: Plan, best: Plan | None, tasks: Sequence[Task]
) -> bool:
    """Return whether `plan` changes a skill and outranks `best`."""
    if not any(decision.changes for decision in plan.decisions):
        return False
    if best is None or plan.digest() == best.digest():
        return best is None
    variants = [executor.get_variant(candidate.decisions) for candidate in (best, plan)]
    return (
        rank_variants(executor, variants, tasks, int(executor.remaining_budget * RACE_FRACTION))[0]
        == 1
    )
