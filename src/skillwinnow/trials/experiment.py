"""Run a randomized trial on the decisions that the logs leave uncertain."""

import itertools
import logging
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import msgspec

from skillwinnow import curation
from skillwinnow.curation import Plan
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import Library
from skillwinnow.runs import Run, Runs, concat, from_records, read_runs
from skillwinnow.trials.design import compute_decision_risks, draw_assignments
from skillwinnow.trials.rollouts import Rollout, RolloutExecutor, RolloutOptions, open_rollouts
from skillwinnow.trials.runners import Runner
from skillwinnow.trials.tasks import (
    Task,
    TaskSource,
    cycle_shuffled_tasks,
    group_by_type,
    read_tasks,
)

log = logging.getLogger(__name__)

ROUND_COUNT = 4  # the estimates are updated after each
MIN_ROUND_ROLLOUTS = 60
MIN_RUNS_PER_TYPE = 20  # enough to show which skills a task type calls


@dataclass(frozen=True)
class Trial:
    """The result of `trial`."""

    records: list[Run]
    rollouts: int  # including those without a result
    plan: Plan  # curated from the logs and the records together

    @property
    def tested(self) -> list[str]:
        """The names of the skills that were withheld in at least one run."""
        return sorted({name for run in self.records for name in run.withheld or ()})


def trial(
    library: Library | Path | str,
    runner: Runner,
    tasks: TaskSource,
    budget: int,
    *,
    runs: Runs | None = None,
    out: Path | str | None = None,
    **options: Unpack[RolloutOptions],
) -> Trial:
    """Withhold skills at random where the result could change a decision.

    Args:
        library: The library or its path.
        runner: The agent, as a command or a callable.
        tasks: A JSON Lines file, or task dictionaries.
        budget: The maximum number of rollouts.
        runs: The logged runs; by default, the ingested ones.
        out: A file that receives each run record as it completes.
        **options: `seed`, `workers`, `timeout` and `executor`.

    Returns:
        The new run records, and the plan that accounts for them.

    Raises:
        InputError: If the tasks, runner or budget are invalid.
        RunnerError: If the runner fails repeatedly.
    """
    library = library if isinstance(library, Library) else Library.open(library)
    logs = read_runs(library=library) if runs is None else runs
    task_list = read_tasks(tasks, logs.types)
    purpose = "trial", out and Path(out).resolve()
    with ExitStack() as stack:
        executor = stack.enter_context(
            open_rollouts(library, runner, task_list, budget, purpose, **options)
        )
        if out:
            stack.enter_context(_stream_records(executor, Path(out)))
        _, plan = run_adaptive_rounds(executor, task_list, logs, budget)
    types = {task.type for task in task_list}
    if types != {""} and (
        missing := sorted(
            compute_decision_risks(plan, library.pinned).keys() - types - {"", *plan.contexts}
        )
    ):
        log.warning(
            "no task has the task_type %s, where decisions are uncertain", format_name_list(missing)
        )
    if not executor.started_count:
        log.warning("no rollout was needed: these tasks cannot resolve any uncertain decision")
    return Trial(executor.records, executor.started_count, plan)


def run_adaptive_rounds(
    executor: RolloutExecutor, tasks: Sequence[Task], runs: Runs, budget: int
) -> tuple[Runs, Plan]:
    """Run a trial's rounds, and return `runs` with the new runs added, and their plan."""
    library = executor.library
    baseline = executor.get_variant()
    request_limit = executor.requested_count + budget
    rng = random.Random(f"{executor.seed} {executor.requested_count}")
    groups = group_by_type(tasks)
    plan = curation.curate(library, runs)
    previous_runs = list[Run]()
    # Withholding a dependency would also affect its dependents.
    excluded = library.pinned.union(*(library.get_required_skills(skill.name) for skill in library))

    def run_and_recurate(batch: Sequence[Rollout]) -> None:
        nonlocal runs, plan
        records = [run for run in executor.run_batch(batch) if run]
        previous_runs.extend(records)
        runs = concat(runs, from_records(records))
        plan = curation.curate(library, runs)

    if batch := _draw_pilot_tasks(plan, groups, budget // ROUND_COUNT, rng):
        run_and_recurate([Rollout(task, seed, baseline) for task, seed in batch])
    for rounds_left in range(ROUND_COUNT, 0, -1):
        available_budget = min(request_limit - executor.requested_count, executor.remaining_budget)
        count = min(available_budget, max(available_budget // rounds_left, MIN_ROUND_ROLLOUTS)) // 2
        if not (assignments := draw_assignments(plan, tasks, excluded, previous_runs, count, rng)):
            break
        seeded = [
            (task, rng.getrandbits(31), withheld_sets) for task, *withheld_sets in assignments
        ]
        run_and_recurate(
            [
                Rollout(task, seed, baseline.withhold_skills(withheld))
                for task, seed, pair in seeded
                for withheld in pair
            ]
        )
    return runs, plan


def _draw_pilot_tasks(
    plan: Plan, groups: dict[str, list[Task]], available_budget: int, rng: random.Random
) -> list[tuple[Task, int]]:
    """Draw tasks of rarely logged types, to observe which skills they call."""
    untyped_count = plan.task_types.get("", 0)
    task_streams = []
    for task_type, group in groups.items():
        logged_count = plan.task_types.get(task_type, 0) + untyped_count if task_type else plan.runs
        if logged_count < MIN_RUNS_PER_TYPE:
            size = max(MIN_RUNS_PER_TYPE, min(len(group), available_budget // len(groups)))
            task_streams.append(itertools.islice(cycle_shuffled_tasks(group, rng.random()), size))
    return [draw for row in itertools.zip_longest(*task_streams) for draw in row if draw][
        :available_budget
    ]


@contextmanager
def _stream_records(executor: RolloutExecutor, out: Path) -> Iterator[None]:
    """Write existing and new records to `out`, after renaming another trial's file."""
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as existing_file:
            is_same_trial = executor.journal.id.encode() in existing_file.readline()
        if not is_same_trial:
            names = (out.with_stem(f"{out.stem}.{index}") for index in itertools.count(1))
            backup_path = out.rename(next(name for name in names if not name.exists()))
            log.warning("%s already existed, and was renamed to %s", out, backup_path)
    out.touch(0o600)
    with out.open("wb", buffering=0) as file:
        executor.on_result = lambda run: file.write(msgspec.json.encode(run) + b"\n")
        for run in executor.records:
            executor.on_result(run)
        try:
            yield
        finally:
            executor.on_result = lambda run: None
