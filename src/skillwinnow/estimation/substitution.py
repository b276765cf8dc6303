"""How the agent chooses: which skills replace each other, and how far the task decides a call.

A substitution group is a set of cells of one context whose calls replace each other. Skills that
serve the same tasks and are never called in one run form an exclusive group, like two tools for
one step of a workflow. The other skills of a context form one more group.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.statistics import (
    MIN_COUNT,
    Array,
    encode_one_hot,
    factorize_codes,
    find_connected_components,
    get_entries,
    safe_divide,
    scale_rows,
    sum_rows,
)
from skillwinnow.estimation.tables import Observations

MIN_EXPECTED_CO_CALLS = 4  # under independence; observing none then has a probability below 2%
MAX_EXCLUSIVE_RATIO = 0.05  # of observed to expected co-calls


@dataclass(frozen=True)
class Substitution:
    """Each array has one entry per cell."""

    group: Array
    group_weights: sparse.csr_array  # cells by groups: the calls of each cell that has substitutes
    is_exclusive: Array  # its group is an exclusive one
    displacement: Array  # the group's other calls that one call replaces; 0 if it has no substitute
    is_additional: Array  # it replaces no call, in a group where the others do
    # It is never called with the skills of most other runs, and may serve different tasks.
    is_unverified: Array
    selectivity: Array  # the correlation of its call between two runs of a neighborhood
    overall_selectivity: float  # the same for the whole log


@dataclass(frozen=True)
class _NeighborCounts:
    """Each run that has neighbors has a weight of 1, which its pairs with them share."""

    run_count: Array  # by cell: such runs in its context
    call_count: Array  # by cell: those that call it
    pair_count: sparse.csr_array  # cells by cells: one run of a pair calls each


def estimate_substitution(
    runs: Observations, neighborhood: Array, is_outdated: Array, parameters: Parameters
) -> Substitution:
    """Estimate the choice model from calls alone.

    Args:
        runs: Ordinary runs, with or without an outcome.
        neighborhood: By run, a code that runs of the same or nearly the same task share.
        is_outdated: The cells of old versions, which leave with their skill and so replace none.
        parameters: Supplies `pseudo_count`, `min_displacement` and `default_selectivity`.

    Returns:
        The groups, and each cell's displacement and selectivity.
    """
    neighbors = _count_neighbors(runs, neighborhood)
    first, second = _find_exclusive_pairs(runs)
    is_current = ~is_outdated[first] & ~is_outdated[second]
    first, second = first[is_current], second[is_current]
    is_measured = neighbors.call_count > MIN_COUNT
    cell_count = len(runs.cells)
    other_runs = runs.context_size[runs.cells.context] - runs.call_count
    rival_calls = np.bincount(first, runs.call_count[second], cell_count)
    is_unverified = ~is_measured & (rival_calls > other_runs / 2)
    linked = is_measured[first] & is_measured[second] & _share_tasks(neighbors, first, second)
    linked |= is_unverified[first] & is_unverified[second]  # a trial can tell, if it keeps one
    component = find_connected_components(first[linked], second[linked], cell_count)
    is_exclusive = np.bincount(component, minlength=cell_count)[component] > 1
    context_group = cell_count + runs.cells.context
    group = factorize_codes(np.where(is_exclusive | is_outdated, component, context_group))[1]

    displacement, is_additional = _estimate_displacement(runs, group, is_exclusive, parameters)
    is_member = (displacement > 0) & (np.bincount(group, displacement > 0)[group] > 1)
    selectivity, overall_selectivity = _estimate_selectivity(neighbors, parameters)
    return Substitution(
        group=group,
        group_weights=scale_rows(
            encode_one_hot(np.where(is_member, group, -1), cell_count), runs.call_count
        ),
        is_exclusive=is_exclusive,
        displacement=displacement,
        is_additional=is_additional,
        is_unverified=is_unverified,
        selectivity=selectivity,
        overall_selectivity=overall_selectivity,
    )


def _count_neighbors(runs: Observations, neighborhood: Array) -> _NeighborCounts:
    cells = runs.cells
    neighborhood = factorize_codes(neighborhood * np.int64(cells.context_count) + runs.context)[1]
    size = np.bincount(neighborhood)
    calls = sum_rows(runs.calls, np.where(size[neighborhood] > 1, neighborhood, -1), len(size))
    weighted = scale_rows(calls, safe_divide(size > 1, size - 1))
    same_run = sparse.diags_array(weighted.sum(axis=0), dtype=float)
    run_count = np.bincount(runs.context, size[neighborhood] > 1, cells.context_count)
    pair_count = calls.T.tocsr() @ weighted - same_run
    return _NeighborCounts(run_count[cells.context], calls.sum(axis=0), pair_count)


def _find_exclusive_pairs(runs: Observations) -> tuple[Array, Array]:
    """Return the pairs of cells, in both orders, that are almost never called in one run."""
    cells = runs.cells
    scaled_count = safe_divide(runs.call_count, np.sqrt(runs.context_size[cells.context]))
    context = np.where(runs.call_count >= MIN_EXPECTED_CO_CALLS, cells.context, -1)
    by_context = scale_rows(encode_one_hot(context, cells.context_count), scaled_count)
    expected = (by_context @ by_context.T).tocoo()
    is_testable = (expected.data >= MIN_EXPECTED_CO_CALLS) & (expected.row != expected.col)
    first, second = expected.row[is_testable], expected.col[is_testable]
    observed = get_entries(runs.co_calls, first, second)
    is_exclusive = observed <= MAX_EXCLUSIVE_RATIO * expected.data[is_testable]
    return first[is_exclusive], second[is_exclusive]


def _share_tasks(neighbors: _NeighborCounts, first: Array, second: Array) -> Array:
    """Whether a run that calls one has neighbors that call the other, relative to itself."""
    count = neighbors.call_count
    own_affinity = safe_divide(neighbors.pair_count.diagonal(), count**2)
    affinity = safe_divide(
        get_entries(neighbors.pair_count, first, second), count[first] * count[second]
    )
    return np.asarray(affinity > np.maximum(own_affinity[first], own_affinity[second]) / 2)


def _estimate_displacement(
    runs: Observations, group: Array, is_exclusive: Array, parameters: Parameters
) -> tuple[Array, Array]:
    """Regress the number of the group's other calls on each call; the slope is -displacement."""
    call_count, run_count = runs.call_count, runs.context_size[runs.cells.context]
    co_calls = runs.co_calls.tocoo()
    in_group = group[co_calls.row] == group[co_calls.col]
    observed = np.bincount(co_calls.row, co_calls.data * in_group, len(group))
    expected = safe_divide(call_count * np.bincount(group, call_count)[group], run_count)
    information = safe_divide(call_count * (run_count - call_count), run_count)
    displaced = information - (observed - expected)

    weight = parameters.pseudo_count
    overall = _shrink(displaced.sum(), information.sum(), 0, weight)
    group_totals = np.bincount(group, displaced), np.bincount(group, information)
    typical = _shrink(*group_totals, overall, weight**2)[group]
    displacement = _shrink(displaced, information, typical, weight)
    has_rivals = np.bincount(group, call_count > 0)[group] > 1
    has_rivals &= (typical > parameters.min_displacement) & (call_count > 0) & ~is_exclusive
    is_additional = has_rivals & (displacement < typical / 3)
    displacement = displacement * (has_rivals & ~is_additional)
    displacement = np.where(is_exclusive, safe_divide(displaced, information), displacement)
    return np.clip(displacement, 0, 1), is_additional


def _estimate_selectivity(
    neighbors: _NeighborCounts, parameters: Parameters
) -> tuple[Array, float]:
    """Estimate each cell's pairwise intraclass correlation, and the log's, to which it shrinks."""
    call_count, run_count = neighbors.call_count, neighbors.run_count
    by_chance = safe_divide(call_count * (call_count - 1), run_count - 1)
    covariance = neighbors.pair_count.diagonal() - by_chance
    variance = call_count * (1 - safe_divide(call_count, run_count))
    weight = parameters.pseudo_count
    overall = _shrink(covariance.sum(), variance.sum(), parameters.default_selectivity, weight)
    return np.clip(_shrink(covariance, variance, overall, weight), 0, 1), float(overall)


def _shrink(total: Array, weight: Array, prior_mean: Array | float, prior_weight: float) -> Array:
    return np.asarray((total + prior_weight * prior_mean) / (weight + prior_weight))
