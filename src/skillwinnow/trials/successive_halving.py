"""Rank several libraries under one budget, by successive halving."""

import math
from collections.abc import Sequence

import numpy as np

from skillwinnow.trials.confidence_sequence import is_mean_above
from skillwinnow.trials.rollouts import Rollout, RolloutExecutor, get_outcome
from skillwinnow.trials.tasks import Task, cycle_shuffled_tasks
from skillwinnow.trials.variants import LibraryVariant

BATCH_SIZE = 16  # tasks between interim analyses
INCUMBENT_BONUS = 1.0  # about 1.5 standard errors, to offset selection among candidates


def rank_variants(
    executor: RolloutExecutor,
    variants: Sequence[LibraryVariant],
    tasks: Sequence[Task],
    budget: int,
) -> list[int]:
    """Rank variants by successive halving on shared tasks.

    A variant is eliminated when a sequential test shows it to be worse than the leader, or when it
    is in the lower half at the end of a stage. Only the test can eliminate the incumbent before the
    last stage, in which it gets a bonus.

    Args:
        executor: Runs the rollouts.
        variants: The candidates, with the incumbent first.
        tasks: The tasks to sample.
        budget: The maximum number of rollouts.

    Returns:
        Indexes into `variants`, best first.
    """
    task_stream = cycle_shuffled_tasks(tasks, executor.seed, "race", executor.requested_count)
    active = list(range(len(variants)))
    eliminated = list[int]()
    scores: dict[int, list[float]] = {index: [] for index in active}
    request_limit = executor.requested_count + budget
    while len(active) > 1:
        stage_budget = (request_limit - executor.requested_count) // math.ceil(
            math.log2(len(active))
        )
        stage_end = executor.requested_count + stage_budget
        survivor_count = math.ceil(len(active) / 2)
        while len(active) > survivor_count and (
            count := min(BATCH_SIZE, (stage_end - executor.requested_count) // len(active))
        ):
            draws = [next(task_stream) for _ in range(count)]
            runs = executor.run_batch(
                [Rollout(*draw, variants[index]) for draw in draws for index in active]
            )
            for start in range(0, len(runs), len(active)):
                outcomes = [get_outcome(run) for run in runs[start : start + len(active)] if run]
                if len(outcomes) == len(active):
                    for index, score in zip(active, outcomes, strict=True):
                        scores[index].append(score)
            leader_scores = np.array(max((scores[index] for index in active), key=sum))
            bonus = (
                INCUMBENT_BONUS * math.sqrt(len(leader_scores)) if survivor_count == 1 else math.inf
            )
            active.sort(key=lambda index: (-sum(scores[index]) - (0 if index else bonus), index))
            inferior = [
                index for index in active if is_mean_above(leader_scores - scores[index], 0)
            ]
            active = [index for index in active if index not in inferior]
            eliminated = inferior + eliminated
        active, eliminated = active[:survivor_count], active[survivor_count:] + eliminated
    return active + eliminated
