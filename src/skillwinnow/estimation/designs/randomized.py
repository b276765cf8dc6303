"""The randomized design: the same tasks with a skill on offer and withheld.

Estimands: the intention-to-treat effect of the offer, and the effect of one call, for which the
offer is an instrument.
Assumptions: within a stratum the offer is random. For the effect of a call, the offer acts only
through calls: the skill's own, and those that it replaces.
Reference: Angrist, Imbens and Rubin, "Identification of causal effects using instrumental
variables" (1996).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skillwinnow.estimation.assignments import Experiment, count_comparisons
from skillwinnow.estimation.regression import RegressionProblem, estimate_noise_variance, fit_ridge
from skillwinnow.estimation.statistics import MIN_COUNT, Array, safe_divide, sum_rows
from skillwinnow.estimation.tables import Likelihood, Observations

FLAT_PRIOR_SD = 10.0  # it only keeps the normal matrix invertible


class JointEffect(NamedTuple):
    """The effect of offering several skills that were only assigned together."""

    context: int
    skills: list[int]
    mean: float
    precision: float
    run_count: int


@dataclass(frozen=True)
class RandomizedEstimates:
    """Each array and likelihood has one entry per cell."""

    offer: Likelihood
    call: Likelihood
    run_count: Array  # runs in the strata that have both arms
    task_count: Array
    joint_effects: list[JointEffect]


def estimate_offer_effects(
    treatments: sparse.csr_array, stratum: Array, outcome: Array
) -> Likelihood:
    """Regress the outcome on all treatments at once, by least squares within strata.

    Args:
        treatments: Rows by treatments; see `Experiment.treatments`.
        stratum: Each row's stratum.
        outcome: Each row's outcome.

    Returns:
        Each treatment's effect. It is flat with fewer than `MIN_COUNT` comparisons.
    """
    row_count, width = treatments.shape
    problem = RegressionProblem(
        treatments=treatments,
        block=np.zeros(width, int),
        covariates=sparse.csr_array((row_count, 0)),
        covariate_sd=np.zeros(0),
        stratum=stratum,
        outcome=outcome,
        weight=np.ones(row_count),
    )
    unscaled = fit_ridge(problem, FLAT_PRIOR_SD).likelihood
    residual = outcome - treatments @ unscaled.shrink(FLAT_PRIOR_SD).mean
    freedom = max(row_count - len(np.unique(stratum)), 1)
    variance = estimate_noise_variance(residual, stratum, np.zeros(row_count, int), 1)[0]
    variance *= freedom / max(freedom - width, 1)
    is_compared = count_comparisons(treatments, stratum) >= MIN_COUNT
    return Likelihood(unscaled.mean, is_compared * unscaled.precision / variance)


def find_compared_rows(treatments: sparse.csr_array, stratum: Array) -> Array:
    """Return a mask of rows by treatments: whether the row's stratum has both arms."""
    treated_count = abs(sum_rows(treatments, stratum)).toarray()
    has_both_arms = (treated_count > 0) & (treated_count < np.bincount(stratum)[:, None])
    return np.asarray(has_both_arms[stratum])


def estimate_randomized(
    observations: Observations, experiments: Sequence[Experiment], initial_effect: Array
) -> RandomizedEstimates:
    """Estimate the effect of each randomized offer, and of the calls that it causes.

    Args:
        observations: All runs, in the order that `Experiment.rows` indexes.
        experiments: The randomized offers.
        initial_effect: By cell, an estimate of a call's effect. The instrumental-variable
            estimate is this plus the offer's effect on the residuals, divided by the uptake.

    Returns:
        The estimates. Cells with no experiment have flat likelihoods.
    """
    cells = observations.cells
    offer, call = Likelihood.create_flat(len(cells)), Likelihood.create_flat(len(cells))
    result = RandomizedEstimates(offer, call, np.zeros(len(cells)), np.zeros(len(cells)), [])
    for experiment in experiments:
        _add_experiment(result, observations, experiment, initial_effect)
    return result


def _add_experiment(
    result: RandomizedEstimates, runs: Observations, experiment: Experiment, initial_effect: Array
) -> None:
    is_labeled = np.isfinite(runs.outcome[experiment.rows])
    if not is_labeled.any():
        return
    rows, stratum = experiment.rows[is_labeled], experiment.stratum[is_labeled]
    treatments, outcome, calls = (
        experiment.treatments[is_labeled],
        runs.outcome[rows],
        runs.calls[rows],
    )
    offer = estimate_offer_effects(treatments, stratum, outcome)
    residual = estimate_offer_effects(treatments, stratum, outcome - calls @ initial_effect)
    is_compared, call_count = find_compared_rows(treatments, stratum), calls.sum(axis=0)
    treatment_total = treatments.sum(axis=0)
    offer_count = np.where(treatment_total < 0, len(rows) + treatment_total, treatment_total)
    first_skills = np.array([skills[0] for skills in experiment.skills])
    cell_indices = runs.cells.find_indices(experiment.context, first_skills)
    for index in np.flatnonzero(offer.precision).tolist():
        skills, cell = experiment.skills[index], cell_indices[index]
        compared_rows = rows[is_compared[:, index]]
        if len(skills) > 1:
            effect = offer.mean[index], offer.precision[index], len(compared_rows)
            result.joint_effects.append(JointEffect(experiment.context, skills, *effect))
        elif cell >= 0:
            # Where no call of the skill is logged at all, the offer itself is the treatment.
            uptake = (
                safe_divide(call_count[cell], offer_count[index]) if runs.call_count[cell] else 1
            )
            result.offer.mean[cell] = offer.mean[index]
            result.offer.precision[cell] = offer.precision[index]
            result.call.mean[cell] = initial_effect[cell] + residual.mean[index] / (uptake or 1)
            result.call.precision[cell] = residual.precision[index] * uptake**2
            result.run_count[cell] = len(compared_rows)
            result.task_count[cell] = len(np.unique(runs.task[compared_rows]))
