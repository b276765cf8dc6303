"""The within-task design: runs of one task with and without a call.

Estimand: the change in the outcome from one call, with the run's other calls held fixed.
Assumption: within a task, model and period, a call is independent of how the run would have gone.
Reference: the fixed-effects estimator; Wooldridge, "Econometric Analysis of Cross Section and
Panel Data", chapter 10.
"""

import numpy as np
from scipy import sparse

from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.regression import (
    RegressionFit,
    RegressionProblem,
    estimate_noise_variance,
    fit_ridge,
)
from skillwinnow.estimation.statistics import encode_one_hot
from skillwinnow.estimation.tables import Observations


def estimate_within_task(
    observations: Observations, parameters: Parameters, groups: sparse.csr_array | None = None
) -> RegressionFit:
    """Estimate each cell's effect from the tasks that ran more than once.

    Args:
        observations: Runs with a known outcome.
        parameters: Supplies the ridge prior, `effect_sd`.
        groups: The substitution groups, as `fit_ridge` takes them.

    Returns:
        The fit of each cell's effect, without any allowance for bias.
    """
    cells = observations.cells
    runs = observations.select_rows(observations.task_size[observations.task] > 1)
    if not len(runs.outcome):
        return RegressionFit.create_flat(len(cells))
    variance = estimate_noise_variance(runs.outcome, runs.task, runs.context, cells.context_count)
    epoch_count = int(runs.epoch.max()) + 1
    problem = RegressionProblem(
        treatments=runs.calls,
        block=cells.context,
        covariates=encode_one_hot(runs.epoch, epoch_count),
        covariate_sd=np.full(epoch_count, parameters.effect_sd),
        stratum=runs.task,
        outcome=runs.outcome,
        weight=runs.weight / variance[runs.context],
    )
    return fit_ridge(problem, parameters.effect_sd, groups)
