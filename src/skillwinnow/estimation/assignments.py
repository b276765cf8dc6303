"""Find the runs in which a skill was offered or withheld independently of the task's outcome.

A record's `withheld` states a random assignment. A varying `available` counts as one too, if the
task repeats and neither the date nor a retriever decided the offer.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skillwinnow.estimation.statistics import (
    MIN_COUNT,
    Array,
    binarize_matrix,
    encode_one_hot,
    safe_divide,
    sum_rows,
)
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.runs.table import ABSENT, Runs

MAX_TREATMENTS = 1000  # in one context; those with the fewest comparisons are omitted
# Tests that an offer was not randomized. They separate the cases by a wide margin.
MIN_SWITCHES, MIN_SWITCH_RATE = 4, 0.02
MIN_OFFER_GROWTH = 0.6  # skills added to the offer, for each skill that is offered
MAX_TASK_CORRELATION = 0.1


@dataclass(frozen=True)
class Experiment:
    """Runs of one context with randomized offers."""

    context: int
    rows: Array
    stratum: Array  # by row
    skills: list[list[int]]  # by treatment; several if they were only assigned together
    # Rows by treatments: 1 if offered and otherwise 0, or -1 if withheld and otherwise 0.
    treatments: sparse.csr_array


def assign_strata(runs: Runs, rows: Array) -> Array:
    """Runs of one task on one model share a stratum; unrepeated tasks share their context's."""
    _, task, run_count = np.unique(runs.task[rows], return_inverse=True, return_counts=True)
    is_single = (run_count[task] < 2) | (runs.task[rows] == ABSENT)
    group = np.where(is_single, runs.type[rows], len(runs.types) + task).astype(np.int64)
    return np.unique(group * len(runs.models) + runs.model[rows], return_inverse=True)[1]


def count_tasks(runs: Runs, rows: Array) -> int:
    task = runs.task[rows]
    return len(np.unique(task[task != ABSENT])) + int(np.sum(task == ABSENT))


def count_comparisons(treatments: sparse.csr_array, stratum: Array) -> Array:
    """Return each treatment's effective sample size: the sum of n₁·n₀/n over the strata."""
    treated = abs(sum_rows(treatments, stratum))
    return np.asarray(
        treated.sum(axis=0) - treated.power(2).T @ safe_divide(1, np.bincount(stratum))
    )


def find_experiments(usage: SkillUsage, survivor: Array, is_recovery: Array) -> list[Experiment]:
    """Find the randomized offers in each context.

    Args:
        usage: The runs with their contexts, matched to a library.
        survivor: For each column, the column that it counts for.
        is_recovery: By column. Such a skill is offered after a failure, which is not random.

    Returns:
        Experiments with disjoint rows. No skill has two treatments in one context.
    """
    runs = usage.runs
    if len(runs.offers) < 2:
        return []
    pooling = encode_one_hot(survivor[: len(usage.names)], len(survivor))
    withheld_sets = usage.offers @ pooling
    offer_sets = binarize_matrix(withheld_sets.copy()).multiply(~is_recovery).tocsr()
    # A group of duplicates is withheld only if all of them are.
    withheld_sets.data = -1.0 * (withheld_sets.data == pooling.sum(axis=0)[withheld_sets.indices])
    offer_sets.eliminate_zeros()
    withheld_sets.eliminate_zeros()

    is_repeated = (np.bincount(runs.task + 1)[runs.task + 1] > 1) & (runs.task != ABSENT)
    candidates = np.flatnonzero((runs.withheld != ABSENT) | (is_repeated & (runs.offer != ABSENT)))
    candidates = candidates[np.argsort(runs.type[candidates], kind="stable")]
    experiments = []
    for rows in np.split(candidates, np.flatnonzero(np.diff(runs.type[candidates])) + 1):
        stated, logged = rows[runs.withheld[rows] != ABSENT], rows[runs.withheld[rows] == ABSENT]
        is_eligible = np.ones(len(survivor), bool)
        if len(stated) >= 4 * MIN_COUNT:
            treatments = withheld_sets[runs.withheld[stated]]
            experiments.append(_create_experiment(runs, stated, treatments, is_eligible))
            is_eligible[[skill for group in experiments[-1].skills for skill in group]] = False
        if len(logged) >= 4 * MIN_COUNT and np.ptp(runs.offer[logged]):
            varying = np.flatnonzero(_is_interleaved(runs, logged, offer_sets))
            treatments = offer_sets[:, varying] @ encode_one_hot(varying, len(survivor))
            treatments = treatments[runs.offer[logged]]
            offer_size = np.diff(offer_sets.indptr)[runs.offer[logged]]
            is_eligible &= ~_is_retrieved(treatments, assign_strata(runs, logged), offer_size)
            experiments.append(_create_experiment(runs, logged, treatments, is_eligible))
    return [experiment for experiment in experiments if experiment.skills]


def _create_experiment(
    runs: Runs, rows: Array, treatments: sparse.csr_array, is_eligible: Array
) -> Experiment:
    stratum = assign_strata(runs, rows)
    comparisons = count_comparisons(treatments, stratum) * is_eligible
    # Skills that were assigned to exactly the same runs have the same signature.
    signature = treatments.T @ np.random.default_rng(0).random(len(rows))
    groups = defaultdict(list)
    for skill in np.argsort(-comparisons, kind="stable")[: np.sum(comparisons >= MIN_COUNT)]:
        groups[signature[skill]].append(int(skill))
    skills = list(groups.values())[:MAX_TREATMENTS]
    columns = [group[0] for group in skills]
    return Experiment(int(runs.type[rows[0]]), rows, stratum, skills, treatments[:, columns])


def _is_interleaved(runs: Runs, rows: Array, offer_sets: sparse.csr_array) -> Array:
    """Whether each column entered and left the offer many times, unlike one added on a date."""
    shuffled = np.random.default_rng(0).permutation(rows)  # equal times are in no order
    offer = runs.offer[shuffled[np.argsort(runs.time[shuffled], kind="stable")]].astype(np.int64)
    set_count = offer_sets.shape[0]
    transitions, frequency = np.unique(offer[:-1] * set_count + offer[1:], return_counts=True)
    differences = offer_sets[transitions // set_count] - offer_sets[transitions % set_count]
    switch_count = abs(differences).T @ frequency
    offer_count = offer_sets.T @ np.bincount(offer, minlength=set_count)
    smaller_arm = np.minimum(offer_count, len(rows) - offer_count)
    return np.asarray(switch_count >= np.maximum(MIN_SWITCHES, MIN_SWITCH_RATE * smaller_arm))


def _is_retrieved(treatments: sparse.csr_array, stratum: Array, offer_size: Array) -> Array:
    """Whether another skill fills each column's slot, or some tasks are offered it more often."""
    size, width = np.bincount(stratum), treatments.shape[1]
    excess_size = offer_size - (np.bincount(stratum, offer_size) / size)[stratum]
    growth = safe_divide(treatments.T @ excess_size, count_comparisons(treatments, stratum))

    offered = sum_rows(treatments, stratum).tocoo()
    run_count = size[offered.row]
    is_mixed = offered.data < run_count
    pair_count = np.bincount(offered.col, is_mixed * run_count * (run_count - 1), width)
    first_offered = np.bincount(offered.col, is_mixed * offered.data * (run_count - 1), width)
    both_offered = np.bincount(offered.col, is_mixed * offered.data * (offered.data - 1), width)
    rate = safe_divide(first_offered, pair_count)
    correlation = safe_divide(safe_divide(both_offered, pair_count) - rate**2, rate * (1 - rate))
    return np.asarray((growth <= MIN_OFFER_GROWTH) | (correlation >= MAX_TASK_CORRELATION))
