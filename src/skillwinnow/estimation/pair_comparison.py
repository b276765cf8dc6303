"""Compare the logged performance of two duplicates, before their runs are pooled."""

from collections.abc import Sequence

import numpy as np

from skillwinnow.estimation.statistics import safe_divide
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.similarity import Overlap


def compare_pair_performance(pairs: Sequence[Overlap], usage: SkillUsage) -> list[float]:
    """Test whether the first skill of each pair does better than the second.

    Args:
        pairs: The duplicates.
        usage: The runs with their contexts.

    Returns:
        For each pair, the larger in magnitude of two z-scores: the Cochran-Mantel-Haenszel
        statistic for success within contexts, and the two-proportion test for failed calls.
    """
    if not pairs:
        return []
    outcome = usage.runs.outcome
    labeled = usage.sum_by_context(np.isfinite(outcome))
    successes = usage.sum_by_context(np.nan_to_num(outcome))
    first, second = np.array([[usage.index[name] for name in pair.skills] for pair in pairs]).T
    inverse_total = labeled[first] + labeled[second]
    inverse_total.data = safe_divide(1, inverse_total.data)
    difference = successes[first] * labeled[second] - successes[second] * labeled[first]
    variance = (labeled[first] * labeled[second] * inverse_total).sum(axis=1) / 4
    success_z = safe_divide((difference * inverse_total).sum(axis=1), np.sqrt(variance))

    calls, failures = usage.calls.astype(float), usage.failures
    call_total = calls[first] + calls[second]
    rate = safe_divide(failures[first] + failures[second], call_total)
    variance = calls[first] * calls[second] * call_total * rate * (1 - rate)
    difference = failures[second] * calls[first] - failures[first] * calls[second]
    failure_z = safe_divide(difference, np.sqrt(variance))
    return [float(max(z_scores, key=abs)) for z_scores in zip(success_z, failure_z, strict=True)]
