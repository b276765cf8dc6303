"""Skills that act through each other: conflicts, and one call leading to another."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.regression import center, compute_centered_gram, estimate_noise_variance
from skillwinnow.estimation.statistics import Z90, Array, get_entries, safe_divide, scale_rows
from skillwinnow.estimation.tables import Observations
from skillwinnow.estimation.usage import SkillUsage

MIN_CO_CALLS = 10
FEW_PAIRS = 50
MIN_TASK_SIZE = 10  # runs; centering a smaller task would absorb part of an interaction
MIN_CONFLICT_PROBABILITY = 0.05  # below this a pair is ignored
MIN_MEDIATION_Z = 4.0  # conservative, as every pair is tested
MIN_ORDER_RATIO = 3  # of "first, then second" to the reverse order
CONTRAST = np.array([1, -1, -1, 1])  # of both skills, only the first, only the second, and neither


@dataclass(frozen=True)
class Interactions:
    """Pairs of cells that may do worse together than their separate effects predict."""

    first: Array
    second: Array
    effect: Array  # the interaction term, as a change in success
    standard_error: Array
    run_count: Array  # runs that called both
    probability: Array  # that the pair is a conflict


def estimate_interactions(
    runs: Observations, effect: Array, is_eligible: Array, parameters: Parameters
) -> Interactions:
    """Compute each co-called pair's difference in differences, adjusted for the other calls.

    Args:
        runs: Runs with a known outcome.
        effect: The additive effect of each cell.
        is_eligible: The cells whose pairs are tested.
        parameters: Supplies the prior.

    Returns:
        The pairs that may conflict. Two skills that help in the same way do not add up either, so
        a pair must also do worse than one of its skills alone, and no better than the other.
    """
    cells = runs.cells
    pairs = sparse.triu(runs.co_calls, 1).tocoo()
    is_tested = (pairs.data >= MIN_CO_CALLS) & is_eligible[pairs.row] & is_eligible[pairs.col]
    first, second = pairs.row[is_tested], pairs.col[is_tested]
    context, stratum = cells.context[first], _stratify(runs, MIN_TASK_SIZE)
    residual = center(runs.outcome - runs.calls @ effect, stratum, runs.weight)

    def tabulate(sums: sparse.csr_array, values: Array | None) -> Array:
        """Sum over the runs with both skills, only the first, only the second, and neither."""
        total = np.bincount(runs.context, values, cells.context_count)[context]
        both, each = get_entries(sums, first, second), sums.diagonal()
        only_first, only_second = each[first] - both, each[second] - both
        return np.array([both, only_first, only_second, total - both - only_first - only_second])

    run_count = tabulate(runs.co_calls, None)
    residual_sums = runs.calls.T.tocsr() @ scale_rows(runs.calls, residual)
    mean = safe_divide(tabulate(residual_sums, residual) * (run_count > 0), run_count)
    mean[:3] += [effect[first] + effect[second], effect[first], effect[second]]
    noise = estimate_noise_variance(runs.outcome, stratum, runs.context, cells.context_count)
    variance = safe_divide(noise[context], run_count)
    interaction = CONTRAST @ mean

    context_rate = safe_divide(np.bincount(runs.context, runs.outcome), np.bincount(runs.context))
    success_rate = (
        mean - np.vecdot(run_count, mean, axis=0) / run_count.sum(axis=0) + context_rate[context]
    )
    probability = _compute_conflict_probability(success_rate, run_count, parameters)
    shortfall_z = (mean[1:3] - mean[0]) / np.sqrt(variance[1:3] + variance[0])
    mask = (probability > MIN_CONFLICT_PROBABILITY) & (interaction < 0)
    mask &= (shortfall_z.max(axis=0) > Z90) & (shortfall_z.min(axis=0) > -Z90)
    return Interactions(
        first=first[mask],
        second=second[mask],
        effect=interaction[mask],
        standard_error=np.sqrt(variance.sum(axis=0)[mask]),
        run_count=run_count[0, mask],
        probability=probability[mask],
    )


def _compute_conflict_probability(
    success_rate: Array, run_count: Array, parameters: Parameters
) -> Array:
    """Weigh no interaction against a negative one, by the log odds ratio of Woolf's test.

    On that scale, low success rates hide no conflict, and high ones feign none. The alternative is
    a Gaussian around -2 `effect_sd`. Its prior weight is `conflict_prior`, and proportionally
    more if fewer than `FEW_PAIRS` pairs are tested.
    """
    success_rate = (np.clip(success_rate, 0, 1) * run_count + 0.5) / (run_count + 1)
    interaction = CONTRAST @ logit(success_rate) / 4  # as a change in success at a rate of 50%
    variance = safe_divide(1, 16 * run_count * success_rate * (1 - success_rate)).sum(axis=0)
    slab_variance = variance + parameters.effect_sd**2
    log_bayes_factor = interaction**2 / variance + np.log(variance / slab_variance)
    log_bayes_factor -= (interaction + 2 * parameters.effect_sd) ** 2 / slab_variance
    prior = parameters.conflict_prior * max(1, FEW_PAIRS / (len(interaction) + 1))
    return np.asarray(expit(logit(prior) + log_bayes_factor / 2))


def estimate_mediation(runs: Observations, usage: SkillUsage) -> sparse.csr_array:
    """Estimate how much a call of one cell raises the probability of a later call of another.

    Args:
        runs: Ordinary runs. They are compared within tasks, so that two skills that merely suit
            the same tasks are not linked.
        usage: Supplies the order of calls.

    Returns:
        Cells by cells: the regression coefficient of the second's call on the first's.
    """
    cells, call_count = runs.cells, runs.call_count
    pairs = runs.co_calls.tocoo()
    run_count = runs.context_size[cells.context[pairs.row]]
    excess = pairs.data - call_count[pairs.row] * call_count[pairs.col] / run_count
    variance = call_count * (1 - safe_divide(call_count, runs.context_size[cells.context]))
    standard_error = np.sqrt(variance[pairs.row] * variance[pairs.col] / run_count) + 1
    mask = (excess > MIN_MEDIATION_Z * standard_error) & (pairs.row != pairs.col)
    mask &= np.maximum(cells.skill[pairs.row], cells.skill[pairs.col]) < usage.skills
    first, second, standard_error = pairs.row[mask], pairs.col[mask], standard_error[mask]
    if not len(first):
        return sparse.csr_array(pairs.shape)

    columns, (row, column) = np.unique([first, second], return_inverse=True)
    linked = runs.select_rows(np.isin(runs.context, cells.context[columns]))
    gram = compute_centered_gram(
        linked.calls[:, columns], _stratify(linked, 2), np.ones(len(linked.task))
    )
    covariance = gram[row, column]
    in_order = usage.follows[cells.skill[first], cells.skill[second]]
    reversed_order = usage.follows[cells.skill[second], cells.skill[first]]
    is_linked = covariance > MIN_MEDIATION_Z * standard_error
    is_linked &= in_order >= MIN_ORDER_RATIO * reversed_order
    slope = np.minimum(safe_divide(covariance, gram.diagonal()[row]), 1)
    return sparse.csr_array((is_linked * slope, (first, second)), pairs.shape)


def _stratify(runs: Observations, min_task_size: int) -> Array:
    """Give each task with `min_task_size` runs a stratum, and pool the others by context."""
    is_large = runs.task_size[runs.task] >= min_task_size
    return np.where(is_large, runs.cells.context_count + runs.task, runs.context)
