"""Each skill's effect on what a run costs. It uses the estimators for success, and no outcome."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skillwinnow.estimation.combination import estimate_effects
from skillwinnow.estimation.model import EffectModel
from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.results import CostEffect, CostMeasure
from skillwinnow.estimation.statistics import Z90, Array, safe_divide
from skillwinnow.estimation.summaries import report_cells
from skillwinnow.runs.table import Runs

MAX_RUNS = 100_000  # a larger log is sampled; costs vary far less than outcomes do
SCALE = 4  # standard deviations of a cost that correspond to the range of success


def measure_run_costs(runs: Runs) -> Iterator[tuple[CostMeasure, Array]]:
    """Yield each measure with every run's cost: its own total, else its steps', else NaN."""
    yield "tokens", _fill_from_steps(runs, runs.run_tokens, runs.tokens)
    yield "seconds", _fill_from_steps(runs, runs.run_duration_ms, runs.duration_ms) / 1000
    yield "money", runs.run_cost


def _fill_from_steps(runs: Runs, totals: Array, step_values: Array | None) -> Array:
    """The two are never mixed, as a run's total also covers the work between its steps."""
    if step_values is None or np.isfinite(totals).any():
        return totals
    step_count = np.diff(runs.start)
    sums = np.bincount(np.repeat(np.arange(len(runs)), step_count), step_values, len(runs))
    return np.where(step_count > 0, sums, np.nan)


def estimate_cost_effects(
    model: EffectModel, cost: Array, min_runs: int, parameters: Parameters
) -> dict[int, CostEffect]:
    """Estimate how each skill changes one measure of cost.

    Args:
        model: Supplies the calls, the experiments and the declared biases.
        cost: By run; NaN where unknown.
        min_runs: The runs with a call and a cost that an estimate needs.
        parameters: Supplies the priors, which apply to the cost in units of `SCALE` standard
            deviations.

    Returns:
        The effects, by skill.
    """
    is_known = np.isfinite(cost)
    if is_known.sum() > MAX_RUNS:
        is_known &= np.random.default_rng(0).random(len(cost)) < MAX_RUNS / is_known.sum()
    if is_known.sum() < min_runs or not (unit := SCALE * float(cost[is_known].std())):
        return {}
    runs = replace(
        model.observations, outcome=np.where(is_known, cost.astype(float) / unit, np.nan)
    )
    cells, labeled = runs.cells, runs.select_labeled()
    recovery = model.is_recovery[cells.skill], model.has_failure
    estimates = estimate_effects(
        runs,
        labeled,
        model.experiments,
        biases=model.biases,
        substitution=model.substitution,
        recovery=recovery,
        parameters=parameters,
    )
    control_count = labeled.context_size[cells.context] - labeled.call_count
    report = report_cells(estimates, labeled.call_count, control_count, np.zeros(len(cells), bool))
    effect = report.average_by_skill(cells)
    context_total = np.bincount(labeled.context, labeled.outcome, cells.context_count)
    control_total = context_total[cells.context] - labeled.calls.T @ labeled.outcome
    baseline = cells.average_by_skill(safe_divide(control_total, control_count), report.weight)
    run_count = cells.sum_by_skill(report.run_count * (report.weight > 0))

    effects = {}
    for skill in np.flatnonzero(run_count >= min_runs).tolist():
        mean, margin = effect.mean[skill], Z90 * effect.precision[skill] ** -0.5
        values = mean, mean - margin, mean + margin, baseline[skill]
        value, low, high, control_cost = (float(f"{unit * number:.4g}") for number in values)
        effects[skill] = CostEffect(value, low, high, int(run_count[skill]), control_cost)
    return effects
