"""Combine the designs: each measures the effect plus a bias with a declared prior variance."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from skillwinnow.estimation.assignments import Experiment
from skillwinnow.estimation.counts import CellCounts
from skillwinnow.estimation.designs.between_tasks import estimate_between_tasks
from skillwinnow.estimation.designs.randomized import RandomizedEstimates, estimate_randomized
from skillwinnow.estimation.designs.within_task import estimate_within_task
from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.shrinkage import CellRole
from skillwinnow.estimation.statistics import Array, compute_group_maxima, safe_divide
from skillwinnow.estimation.substitution import Substitution
from skillwinnow.estimation.tables import Cells, Likelihood, Observations


@dataclass(frozen=True)
class BiasModel:
    """The prior standard deviation of each observational design's bias, by cell."""

    shared_sd: Array  # of both designs
    between_sd: Array  # of the between-task design, in addition
    cluster: Array  # cells with the same code share one bias, so it does not average out


@dataclass(frozen=True)
class DesignEstimates:
    within: Likelihood  # without the bias
    between: Likelihood
    randomized: RandomizedEstimates
    combined: Likelihood  # with the biases
    level_variance: Array  # common to a substitution group, so comparisons within it omit it


def assign_roles(cells: Cells, counts: CellCounts, parameters: Parameters) -> Array:
    """Return each cell's `CellRole`, from its call rate against the skill's in other contexts."""
    run_count = counts.context_run_count[cells.context]
    call_count = np.minimum(counts.call_count, counts.call_rate * run_count)
    other_calls = cells.sum_by_skill(call_count)[cells.skill] - call_count
    expected = run_count * (other_calls + 1) / (counts.context_run_count.sum() - run_count + 1)
    is_concentrated = call_count > 2 * (expected + np.sqrt(expected)) + 1
    rate = call_count / (run_count + parameters.pseudo_count)
    is_incidental = rate < compute_group_maxima(is_concentrated * rate, cells.skill) / 2
    roles = [CellRole.INCIDENTAL, CellRole.PRIMARY]
    return np.select([is_incidental, is_concentrated], roles, CellRole.GENERAL)


def declare_biases(
    cells: Cells,
    *,
    call_rate: Array,
    substitution: Substitution,
    role: Array,
    is_inferred: Array,
    is_unknown: Array,
    parameters: Parameters,
) -> BiasModel:
    """State how far each observational comparison may mislead.

    A choice between substitutes is close to random. Omitting a skill that is nearly always called
    is not: on real paired experiments, such runs differ from the others in unlogged ways.

    Args:
        cells: The cells.
        call_rate: By cell.
        substitution: The choice model.
        role: By cell, its `CellRole`.
        is_inferred: By context: whether it was inferred, and may hold misassigned runs.
        is_unknown: By context: whether it holds the runs with no context, whose tasks are
            not comparable.
        parameters: Supplies the standard deviations.

    Returns:
        The bias model.
    """
    omission_sd = parameters.omission_bias_sd * call_rate**2 * (substitution.displacement == 0)
    shared_sd = np.hypot(parameters.choice_bias_sd, omission_sd)
    is_primary = role == CellRole.PRIMARY
    context_sd = parameters.context_bias_sd * is_primary * is_inferred[cells.context]
    selection_sd = parameters.selection_bias_sd * substitution.selectivity
    between_sd = np.sqrt(omission_sd**2 + selection_sd**2 + context_sd**2)
    between_sd[is_unknown[cells.context]] = np.inf
    return BiasModel(shared_sd, between_sd, cluster=2 * cells.skill + is_primary)


def estimate_effects(
    runs: Observations,
    labeled: Observations,
    experiments: Sequence[Experiment],
    *,
    biases: BiasModel,
    substitution: Substitution,
    recovery: tuple[Array, Array],
    parameters: Parameters,
) -> DesignEstimates:
    """Run all three designs on one outcome, and combine them.

    Args:
        runs: All runs.
        labeled: Those with an outcome.
        experiments: The randomized offers.
        biases: The declared biases.
        substitution: The groups within which effects are compared.
        recovery: A mask of the cells that are called after a failed step, and a mask of the runs
            with such a step. Those cells are estimated from those runs alone.
        parameters: Supplies the priors.

    Returns:
        Each design's estimates, and their combination.
    """
    groups = substitution.group_weights
    with ThreadPoolExecutor(2) as executor:  # sparse products release the interpreter lock
        designs = estimate_within_task, estimate_between_tasks
        fits = list(executor.map(lambda estimate: estimate(labeled, parameters, groups), designs))
    within, between = fits[0].likelihood, fits[1].likelihood
    level_variance = np.nan_to_num(
        np.minimum(fits[0].level_variance, fits[1].level_variance), posinf=0
    )
    # Runs rarely omit a whole exclusive group, so its members' effects are relative to its mean.
    level_variance[substitution.is_exclusive] = 0
    is_recovery, has_failure = recovery
    if is_recovery.any():
        failed = runs.select_rows(has_failure).select_labeled()
        within = within.replace_where(
            is_recovery, estimate_within_task(failed, parameters).likelihood
        )
        between = between.replace_where(
            is_recovery, estimate_between_tasks(failed, parameters).likelihood
        )

    biased_between = _add_bias(between, biases.between_sd, biases.cluster)

    def combine_observational(within_precision: Array) -> Likelihood:
        trusted = Likelihood(within.mean, within_precision)
        pooled = combine_likelihoods(trusted, biased_between, parameters.max_discrepancy)
        return _add_bias(pooled, biases.shared_sd, biases.cluster)

    initial = combine_observational(within.precision).shrink(parameters.effect_sd)
    randomized = estimate_randomized(runs, experiments, initial.mean)
    # The within-task estimate includes the randomized variation, which must not count twice.
    observational = combine_observational(
        np.maximum(within.precision - randomized.call.precision, 0)
    )
    combined = combine_likelihoods(randomized.call, observational, parameters.max_discrepancy)
    return DesignEstimates(within, between, randomized, combined, level_variance)


def combine_likelihoods(
    trusted: Likelihood, other: Likelihood, max_discrepancy: float
) -> Likelihood:
    """Multiply two likelihoods, after widening `other` where it contradicts `trusted`.

    Args:
        trusted: From the stronger design.
        other: From the weaker design.
        max_discrepancy: In standard errors. The squared difference beyond this is added to the
            variance of `other`, which makes the prior on its bias heavy-tailed.

    Returns:
        The product.
    """
    variance = safe_divide(1, trusted.precision) + safe_divide(1, other.precision)
    excess = (trusted.mean - other.mean) ** 2 - max_discrepancy**2 * variance
    return trusted.multiply(other.add_variance(np.maximum(excess, 0)))


def _add_bias(likelihood: Likelihood, bias_sd: Array, cluster: Array) -> Likelihood:
    """Scale the precisions, so that a cluster's total stays below 1 / `bias_sd`²."""
    is_usable = np.isfinite(bias_sd)
    precision = likelihood.precision * is_usable
    bias_variance = np.where(is_usable, bias_sd, 0) ** 2
    total = np.bincount(cluster, precision)[cluster]
    return Likelihood(likelihood.mean, precision / (1 + bias_variance * total))
