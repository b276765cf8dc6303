"""Cluster tasks by the skills that they call, for logs with no task types and no requests.

Pairs of skills that are co-called far more often than the current clusters explain seed new
clusters. Classification EM for a multinomial mixture then reassigns every task. A second round
finds the rare clusters that the first merged into common ones.

Reference: Celeux and Govaert, "A classification EM algorithm for clustering" (1992).
"""

import numpy as np
from scipy import sparse

from skillwinnow.estimation.contexts.communities import detect_communities
from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.statistics import (
    Array,
    encode_one_hot,
    factorize_codes,
    find_row_maxima,
    get_entries,
    safe_divide,
    scale_rows,
    sum_rows,
)

ROUNDS = 2
EM_ITERATIONS = 2
SMOOTHING = 0.05  # calls that are added for each skill in each cluster


def cluster_by_calls(calls: sparse.csr_array, run_count: Array, parameters: Parameters) -> Array:
    """Cluster tasks by their calls.

    Args:
        calls: Tasks by skills: how many of the task's runs called the skill. No row is empty.
        run_count: The number of runs of each task.
        parameters: Supplies `min_co_call_lift`.

    Returns:
        Each task's cluster, numbered from 0.
    """
    co_calls = (calls.T @ scale_rows(calls, 1 / run_count)).tocoo()
    cluster = np.zeros(len(run_count), np.int64)
    for _ in range(ROUNDS):
        totals = sum_rows(calls, cluster)
        rates = scale_rows(totals, safe_divide(1, np.bincount(cluster, run_count)))
        expected = get_entries((totals.T @ rates).tocsr(), co_calls.row, co_calls.col)
        is_excess = co_calls.data > parameters.min_co_call_lift * expected + 2
        is_excess &= co_calls.row != co_calls.col
        if not is_excess.any():
            break
        lift = co_calls.data[is_excess] / (expected[is_excess] + 1)
        edges = co_calls.row[is_excess], co_calls.col[is_excess]
        seed = _find_seed(calls, sparse.csr_array((lift, edges), co_calls.shape))
        cluster = np.where(seed >= 0, cluster.max() + 1 + seed, cluster)
        for _ in range(EM_ITERATIONS):
            cluster = _reassign_tasks(calls, run_count, factorize_codes(cluster)[1])
    return factorize_codes(cluster)[1]


def _find_seed(calls: sparse.csr_array, graph: sparse.csr_array) -> Array:
    """Return the community of skills that takes most of each task's calls, or -1."""
    # Coarser levels of the hierarchy would merge rare clusters into common ones.
    community = detect_communities(graph, resolution=1, max_levels=1)
    community[np.bincount(community)[community] == 1] = -1
    seed, call_count = find_row_maxima(calls @ encode_one_hot(community, len(community)))
    return np.where((call_count >= 2) & (call_count > calls.sum(axis=1) / 2), seed, -1)


def _reassign_tasks(calls: sparse.csr_array, run_count: Array, cluster: Array) -> Array:
    """Move each task to the likeliest of the clusters that share a skill with it."""
    totals = sum_rows(calls, cluster)
    log_total = np.log(totals.sum(axis=1) + SMOOTHING * calls.shape[1])
    log_prior = np.log(np.bincount(cluster, run_count))
    totals.data = np.log1p(totals.data / SMOOTHING)
    score = calls @ totals.T.tocsr()
    call_count = np.repeat(calls.sum(axis=1), np.diff(score.indptr))
    score.data += log_prior[score.indices] - call_count * log_total[score.indices]
    return find_row_maxima(score)[0]
