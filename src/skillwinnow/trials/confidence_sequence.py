"""Anytime-valid tests and confidence bounds for the mean of values in [-1, 1].

The method is the betting confidence sequence of Waudby-Smith and Ramdas, "Estimating means of
bounded random variables by betting" (2024), with a uniform mixture of constant betting fractions.
For independent values whose mean is at most `threshold`, each product of
`1 + fraction * (value - threshold) / (1 + threshold)` is a nonnegative supermartingale, and so is
their mixture. By Ville's inequality it ever reaches `1 / alpha` with probability at most `alpha`,
so the result may be inspected after every value.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ALPHA = 0.05  # One-sided, so two-sided intervals have 90% coverage.
# Small fractions have the most power near the threshold, and large ones far from it.
_BETTING_FRACTIONS = np.array([0.05, 0.12, 0.2, 0.3, 0.45, 0.65, 0.95])
_MAX_LOG_MARTINGALE = 50  # Prevents overflow; far above any rejection threshold.
_BOUND_TOLERANCE = 0.0005
_MIN_VALUES_FOR_ESTIMATE = 30


def is_mean_above(values: Floats, threshold: float, alpha: float = ALPHA) -> bool:
    """Test the null hypothesis that the mean is at most `threshold`.

    Args:
        values: Observations in [-1, 1], in the order in which they were sampled.
        threshold: The largest mean under the null hypothesis.
        alpha: The type I error rate, over all sample sizes together.

    Returns:
        True if any prefix of `values` rejects the null hypothesis.
    """
    if not len(values):
        return False
    if threshold <= -1:
        return True
    returns = np.outer((values - threshold) / (1 + threshold), _BETTING_FRACTIONS)
    log_martingales = np.minimum(np.log1p(returns).cumsum(axis=0), _MAX_LOG_MARTINGALE)
    return bool(np.exp(log_martingales).mean(axis=1).max() >= 1 / alpha)


def compute_lower_bound(values: Floats) -> float:
    """Invert `is_mean_above` by bisection.

    Args:
        values: Observations in [-1, 1], in the order in which they were sampled.

    Returns:
        A 95% lower confidence bound for the mean, at most the sample mean; -1 with no values.
    """
    low = -1.0
    high = float(values.mean()) if len(values) else low
    while high - low > _BOUND_TOLERANCE:
        middle = (low + high) / 2
        if is_mean_above(values, middle):
            low = middle
        else:
            high = middle
    return low


def estimate_sample_size(values: Floats, threshold: float) -> int:
    """Extrapolate the sample size at which the test against `threshold` would reject.

    Args:
        values: The observations so far.
        threshold: The largest mean under the null hypothesis.

    Returns:
        An approximate total number of values, for planning only.
    """
    if len(values) < _MIN_VALUES_FOR_ESTIMATE:
        values = np.array([-1.0, 0.0, 0.0, 1.0])  # The difference of two fair Bernoulli trials.
    # A sample mean on the threshold would need infinitely many values, but is probably noise.
    standard_error = min(values.std() / len(values) ** 0.5, abs(threshold))
    minimum_distance = max(abs(threshold) / 2 or values.std() / 10, 0.005)
    distance = max(abs(values.mean() - threshold), standard_error, minimum_distance)
    log_target = np.log(1 / ALPHA) + 1  # The mixture costs about one nat.
    return int(log_target * max(2 * values.var() / distance**2, 1 / distance))
