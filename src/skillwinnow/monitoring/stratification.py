"""The stratified difference in means, which compares two samples of runs on the same tasks."""

import numpy as np

from skillwinnow.estimation.statistics import Array, safe_divide

MIN_VARIANCE = 1e-9


def compute_group_moments(groups: Array, outcomes: Array, group_count: int) -> Array:
    """Return three rows: the count, sum and sum of squares of `outcomes` in each group."""
    return np.array([np.bincount(groups, outcomes**power, group_count) for power in range(3)])


def compute_stratified_difference(first: Array, second: Array) -> tuple[float, Array]:
    """Compute the difference in means of two samples, with Cochran-Mantel-Haenszel weights.

    Args:
        first: The first sample's moments by stratum: counts in row 0 and sums in row 1.
        second: The same for the second sample.

    Returns:
        The first mean minus the second, and the weight of each stratum. A stratum that is empty in
        either sample has weight 0; if all are, the difference is 0.
    """
    weights = first[0] * second[0] / np.maximum(first[0] + second[0], 1)
    if not weights.any():
        return 0.0, weights
    differences = safe_divide(first[1], first[0]) - safe_divide(second[1], second[0])
    return float(weights @ differences / weights.sum()), weights


def compute_stratified_drop(before: Array, after: Array) -> tuple[float, float]:
    """Estimate the stratified decrease in the mean outcome, with its standard error.

    Args:
        before: The result of `compute_group_moments` for the earlier runs.
        after: The same for the later runs.

    Returns:
        The decrease and its standard error, or (0, 1) if the samples share no stratum.
    """
    is_shared = (before[0] > 0) & (after[0] > 0)
    if not is_shared.any():
        return 0.0, 1.0
    before, after = before[:, is_shared], after[:, is_shared]
    drop, weights = compute_stratified_difference(before, after)
    # If failures are rare, the pooled variance is too small for a short window.
    pooled_variance = weights @ _compute_variances(before + after)
    unpooled_variance = weights**2 @ (
        _compute_variances(before) / before[0] + _compute_variances(after) / after[0]
    )
    variance = max(pooled_variance, unpooled_variance, MIN_VARIANCE)
    return drop, float(np.sqrt(variance) / weights.sum())


def _compute_variances(moments: Array) -> Array:
    counts, sums, squares = moments
    squared_deviations = np.maximum(squares - sums**2 / counts, 0)
    return np.asarray(squared_deviations / np.maximum(counts - 1, 1))
