"""Turn matched runs into the table that the estimators read."""

import numpy as np
from scipy import sparse

from skillwinnow.estimation.contexts.inference import number_tasks
from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.statistics import Array, binarize_matrix, factorize_codes
from skillwinnow.estimation.tables import Cells, Observations
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.runs.table import Runs

MAX_PERIODS = 6
MIN_RUNS_PER_PERIOD = 500
MAX_MODELS = 30  # the less used models beyond these count as one
MAX_CELLS_PER_CONTEXT = 2000  # the less called skills beyond these get no estimate there
EPOCHS_PER_MODEL = MAX_PERIODS + 1  # a change to the library starts one more period


def build_observations(
    usage: SkillUsage,
    survivor: Array,
    tested_cells: tuple[Array, Array],
    changed_at: float | None,
    parameters: Parameters,
) -> Observations:
    """Index the calls by cell, and code each run's task, epoch and weight.

    Args:
        usage: The runs with their contexts, matched to a library.
        survivor: For each column of `usage.call_matrix`, the column that its calls count for.
        tested_cells: The contexts and skills of cells that must exist even if they have no call.
        changed_at: Runs before this time, in seconds since the epoch, get `stale_weight`.
        parameters: Supplies `stale_weight`.

    Returns:
        One observation for each run, with success as the outcome.
    """
    runs, calls = usage.runs, usage.call_matrix
    skill_count, context = calls.shape[1], runs.type.astype(np.int64)
    call_keys = np.repeat(context * skill_count, np.diff(calls.indptr)) + survivor[calls.indices]
    tested_keys = tested_cells[0] * skill_count + tested_cells[1]
    keys, cell = factorize_codes(np.concatenate([call_keys, tested_keys]))
    entries = np.ones(len(call_keys)), cell[: len(call_keys)].astype(np.int32), calls.indptr.copy()
    cell_calls = binarize_matrix(sparse.csr_array(entries, shape=(len(runs), len(keys))))
    if np.bincount(keys // skill_count).max(initial=0) > MAX_CELLS_PER_CONTEXT:
        retained = _select_most_called(keys // skill_count, cell_calls.sum(axis=0))
        keys, cell_calls = keys[retained], cell_calls[:, retained]

    model_rank = np.argsort(np.argsort(-np.bincount(runs.model), kind="stable"))
    model = np.minimum(model_rank, MAX_MODELS).astype(np.int32)[runs.model]
    return Observations(
        cells=Cells(keys // skill_count, keys % skill_count, len(runs.types), skill_count),
        calls=cell_calls,
        context=runs.type,
        task=factorize_codes(number_tasks(runs) * np.int64(len(runs.types)) + context)[1],
        epoch=model * EPOCHS_PER_MODEL + _assign_periods(runs, changed_at),
        weight=np.where(runs.time < (changed_at or -np.inf), parameters.stale_weight, 1.0),
        outcome=runs.outcome.astype(float),
    )


def _select_most_called(context: Array, call_count: Array) -> Array:
    order = np.lexsort((-call_count, context))
    rank = np.arange(len(order)) - np.searchsorted(context, context)
    return np.sort(order[rank < MAX_CELLS_PER_CONTEXT])


def _assign_periods(runs: Runs, changed_at: float | None) -> Array:
    """Split time into periods with equal numbers of runs. An undated run is in the last one."""
    times = runs.time[np.isfinite(runs.time)]
    period_count = min(MAX_PERIODS, len(times) // MIN_RUNS_PER_PERIOD)
    boundaries = [changed_at] if changed_at else []
    if period_count > 1:
        sample = times[:: len(times) // 50_000 + 1]
        boundaries += np.quantile(sample, np.arange(1, period_count) / period_count).tolist()
    return np.searchsorted(np.unique(boundaries), runs.time, side="right").astype(np.int32)
