"""The between-task design: different tasks of one context, with and without a call.

Estimand: as in the within-task design, whose estimate is independent of this one.
Assumption: within a context, model and period, a task's calls are independent of its difficulty,
except that difficult tasks may make more calls.
Reference: the between estimator; Wooldridge, "Econometric Analysis of Cross Section and Panel
Data", chapter 10.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.regression import (
    RegressionFit,
    RegressionProblem,
    estimate_noise_variance,
    fit_ridge,
)
from skillwinnow.estimation.statistics import Array, safe_divide, scale_rows, sum_entries, sum_rows
from skillwinnow.estimation.tables import Observations

MAX_WITHIN_FRACTION = 0.95  # of the variance; tasks are never assumed to be equally difficult


def estimate_between_tasks(
    observations: Observations, parameters: Parameters, groups: sparse.csr_array | None = None
) -> RegressionFit:
    """Regress each task's mean outcome on its mean calls, within contexts.

    Args:
        observations: Runs with a known outcome.
        parameters: Supplies the ridge priors, `effect_sd` and `call_count_sd`.
        groups: The substitution groups, as `fit_ridge` takes them.

    Returns:
        The fit of each cell's effect, without any allowance for bias.
    """
    runs, cells = observations, observations.cells
    if not len(runs.outcome):
        return RegressionFit.create_flat(len(cells))
    task_weight = np.bincount(runs.task, runs.weight)
    fraction = runs.weight / task_weight[runs.task]
    epoch_shape = len(task_weight), int(runs.epoch.max()) + 1
    epochs = sum_entries(runs.task, runs.epoch, fraction, epoch_shape)
    problem = RegressionProblem(
        treatments=sum_rows(scale_rows(runs.calls, fraction), runs.task),
        block=cells.context,
        covariates=epochs,
        covariate_sd=np.full(epochs.shape[1], parameters.effect_sd),
        stratum=runs.task_context,
        outcome=np.bincount(runs.task, fraction * runs.outcome),
        weight=task_weight / runs.task_size / _estimate_task_mean_variance(runs),
    )
    extra_calls = np.bincount(runs.task, fraction * np.maximum(np.diff(runs.calls.indptr) - 1, 0))
    adjusted = replace(
        problem,
        covariates=sparse.hstack([epochs, sparse.csr_array(extra_calls[:, None])], format="csr"),
        covariate_sd=np.append(problem.covariate_sd, parameters.call_count_sd),
    )
    fit = fit_ridge(adjusted, parameters.effect_sd, groups)
    # A positive coefficient is the skills' common benefit, and no sign of difficulty.
    if fit.covariate_coefficients[-1] > 0:
        fit = fit_ridge(problem, parameters.effect_sd, groups)
    return fit


def _estimate_task_mean_variance(runs: Observations) -> Array:
    """Estimate the variance of each task's mean outcome, from one-way variance components."""
    size = runs.cells.context_count
    total = estimate_noise_variance(runs.outcome, runs.context, runs.context, size)
    within = estimate_noise_variance(runs.outcome, runs.task, runs.context, size)
    repeats = runs.task_size[runs.task] > 1
    repeat_count = np.bincount(runs.context, repeats, size)
    within_fraction = min(
        float(safe_divide(within @ repeat_count, total @ repeat_count)), MAX_WITHIN_FRACTION
    )
    scale = 1 - within_fraction + within_fraction / runs.task_size
    return np.asarray(total[runs.task_context] * scale)
