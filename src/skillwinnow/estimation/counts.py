"""Descriptive counts for each cell and context. They involve no model."""

from dataclasses import dataclass

import numpy as np

from skillwinnow.estimation.observations import EPOCHS_PER_MODEL
from skillwinnow.estimation.statistics import Array, safe_divide, scale_rows, sum_rows
from skillwinnow.estimation.tables import Observations

# A run without a skill can be the control for this many of the task's runs with it ...
MAX_RUNS_PER_CONTROL = 4
SUFFICIENT_CONTROLS = 10  # ... and this many are enough for any number.
NEED_LEVEL = 0.01  # of the Bonferroni-corrected test that a task needs a skill


@dataclass(frozen=True)
class CellCounts:
    """By cell, unless the name says otherwise. Graded scores count as fractions of a success."""

    call_count: Array  # runs that call it
    call_rate: Array  # the fraction of ordinary runs that call it, since the skill first appeared
    labeled_count: Array  # runs that call it and have an outcome
    success_count: Array
    control_count: Array  # runs with an outcome that do not call it
    matched_count: Array  # labeled runs whose task has enough controls
    matched_task_count: Array  # tasks that ran both with and without it
    replaceable_count: Array  # labeled runs whose task has also succeeded without it
    replaceable_success_count: Array
    exclusive_success_count: Array  # in tasks that also ran without it, and always failed then
    needing_task_count: Array  # such tasks with too many successes for chance
    context_repeat_rate: Array  # the success rate of a task's other runs, given one success
    context_run_count: Array  # ordinary runs
    context_success_rate: Array


def count_cells(runs: Observations, labeled: Observations, ordinary: Observations) -> CellCounts:
    """Count calls and outcomes.

    Args:
        runs: All runs.
        labeled: Those with an outcome.
        ordinary: Those that represent normal use, which a trial's runs do not.

    Returns:
        The counts.
    """
    cells = runs.cells
    task_calls = labeled.task_calls.tocoo()
    # One more than the outcome, so that a cell with no success keeps its entry.
    shifted = sum_rows(scale_rows(labeled.calls, labeled.outcome + 1), labeled.task)
    success_count = shifted.data - task_calls.data
    control_count = labeled.task_size[task_calls.row] - task_calls.data
    control_successes = np.bincount(labeled.task, labeled.outcome)[task_calls.row] - success_count
    is_replaceable = control_successes >= 0.5
    capacity = np.where(
        control_count >= SUFFICIENT_CONTROLS, np.inf, MAX_RUNS_PER_CONTROL * control_count
    )

    def sum_by_cell(values: Array) -> Array:
        return np.bincount(task_calls.col, values, len(cells))

    # The hypergeometric probability, approximately, that all of a task's successes have the call.
    offset = np.maximum(success_count - 1, 0) / 2
    p_value = (
        (task_calls.data - offset) / (task_calls.data + control_count - offset)
    ) ** success_count
    test_count = sum_by_cell((control_count > 0) & (success_count + control_successes >= 2))
    is_needed = ~is_replaceable & (p_value * np.maximum(test_count, 1)[task_calls.col] < NEED_LEVEL)

    context_successes = np.bincount(labeled.context, labeled.outcome, cells.context_count)
    rate, overall_rate = (
        _compute_call_rate(ordinary),
        safe_divide(runs.call_count, runs.context_size[cells.context]),
    )
    return CellCounts(
        call_count=runs.call_count,
        call_rate=np.select(
            [ordinary.call_count > 0, runs.call_count > 0], [rate, overall_rate], 1
        ),
        labeled_count=labeled.call_count,
        success_count=sum_by_cell(success_count),
        control_count=labeled.context_size[cells.context] - labeled.call_count,
        matched_count=sum_by_cell(np.minimum(task_calls.data, capacity)),
        matched_task_count=sum_by_cell(control_count > 0),
        replaceable_count=sum_by_cell(task_calls.data * is_replaceable),
        replaceable_success_count=sum_by_cell(success_count * is_replaceable),
        exclusive_success_count=sum_by_cell(success_count * ~is_replaceable * (control_count > 0)),
        needing_task_count=sum_by_cell(is_needed),
        context_repeat_rate=_compute_repeat_rate(labeled),
        context_run_count=ordinary.context_size,
        context_success_rate=(context_successes + 1) / (labeled.context_size + 2),
    )


def _compute_repeat_rate(runs: Observations) -> Array:
    success_count, size = np.bincount(runs.task, runs.outcome), runs.cells.context_count
    is_solved = success_count >= 1
    return safe_divide(
        np.bincount(runs.task_context, is_solved * (success_count - 1), size),
        np.bincount(runs.task_context, is_solved * (runs.task_size - 1), size),
    )


def _compute_call_rate(runs: Observations) -> Array:
    """Divide each cell's calls by its context's runs since the period of the skill's first call."""
    cells, period = runs.cells, runs.epoch % EPOCHS_PER_MODEL
    shape = cells.context_count, EPOCHS_PER_MODEL
    run_count = np.bincount(runs.context * EPOCHS_PER_MODEL + period, minlength=np.prod(shape))
    remaining_runs = np.cumsum(run_count.reshape(shape)[:, ::-1], axis=1)[:, ::-1]
    calls = sum_rows(runs.calls, period).tocoo()
    first_period = np.full(cells.skill_count, EPOCHS_PER_MODEL - 1)
    np.minimum.at(first_period, cells.skill[calls.col], calls.row)
    return safe_divide(runs.call_count, remaining_runs[cells.context, first_period[cells.skill]])
