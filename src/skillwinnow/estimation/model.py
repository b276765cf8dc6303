"""Fit the effect model: observations, substitution, design estimates, posterior, interactions."""

from dataclasses import dataclass, replace

import numpy as np

from skillwinnow.estimation.assignments import Experiment, find_experiments
from skillwinnow.estimation.combination import (
    BiasModel,
    DesignEstimates,
    assign_roles,
    declare_biases,
    estimate_effects,
)
from skillwinnow.estimation.contexts.inference import TaskContexts
from skillwinnow.estimation.counts import CellCounts, count_cells
from skillwinnow.estimation.interactions import (
    Interactions,
    estimate_interactions,
    estimate_mediation,
)
from skillwinnow.estimation.observations import build_observations
from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.shrinkage import Posterior, fit_posterior
from skillwinnow.estimation.statistics import Array
from skillwinnow.estimation.substitution import Substitution, estimate_substitution
from skillwinnow.estimation.tables import Cells, Observations
from skillwinnow.estimation.usage import SkillUsage

MIN_ORDINARY_RUNS = 20  # in a context with fewer, a trial's runs also count as ordinary use
MIN_SCALE = 0.3  # of 4p(1 - p), which scales the prior to a context's success rate p


@dataclass(frozen=True)
class EffectModel:
    observations: Observations
    experiments: list[Experiment]
    counts: CellCounts
    substitution: Substitution
    role: Array  # by cell: its `CellRole`
    is_inferred: Array  # by context
    is_recovery: Array  # by skill: it is mostly called right after another skill failed
    has_failure: Array  # by run
    biases: BiasModel
    estimates: DesignEstimates
    indirect_effect: Array  # by cell: through the later calls that it causes
    posterior: Posterior  # of the direct and indirect effect together
    interactions: Interactions

    @property
    def cells(self) -> Cells:
        return self.observations.cells

    def order_interactions(self) -> tuple[Array, Array]:
        """Return each interaction's skill with the lower mean effect, and the other."""
        cells, pairs = self.cells, self.interactions
        effect = cells.average_by_skill(self.posterior.mean, self.counts.call_count)
        first, second = cells.skill[pairs.first], cells.skill[pairs.second]
        is_ordered = effect[first] <= effect[second]
        return np.where(is_ordered, first, second), np.where(is_ordered, second, first)


def fit_effect_model(
    usage: SkillUsage,
    contexts: TaskContexts,
    survivor: Array,
    changed_at: float | None,
    parameters: Parameters,
) -> EffectModel | None:
    """Estimate the effect of each skill on success, in each context.

    Args:
        usage: The runs of `contexts`, matched to a library.
        contexts: The runs' contexts and neighborhoods.
        survivor: For each column of `usage.call_matrix`, the column that its calls count for.
        changed_at: Runs before this time, in seconds since the epoch, get a lower weight.
        parameters: The model's parameters.

    Returns:
        The fitted model, or None if the runs have no call and no experiment.
    """
    is_recovery = _find_recovery_skills(usage, survivor)
    experiments = find_experiments(usage, survivor, is_recovery)
    tested = [(e.context, skills[0]) for e in experiments for skills in e.skills]
    tested_context, tested_skill = np.array(tested, np.int64).reshape(-1, 2).T
    if not len(usage.step) and not tested:
        return None
    runs = build_observations(
        usage, survivor, (tested_context, tested_skill), changed_at, parameters
    )
    is_ordinary = _find_ordinary_runs(usage)
    cells, labeled, ordinary = runs.cells, runs.select_labeled(), runs.select_rows(is_ordinary)

    counts = count_cells(runs, labeled, ordinary)
    is_outdated = cells.skill >= len(usage.names)
    substitution = estimate_substitution(
        ordinary, contexts.neighborhood[is_ordinary], is_outdated, parameters
    )
    role = assign_roles(cells, counts, parameters)
    is_inferred = np.array([label in contexts.inferred for label in usage.runs.types])
    biases = declare_biases(
        cells,
        call_rate=counts.call_rate,
        substitution=substitution,
        role=role,
        is_inferred=is_inferred,
        is_unknown=np.array([not label for label in usage.runs.types]),
        parameters=parameters,
    )
    has_failure = np.bincount(usage.get_run_indices(usage.failed), minlength=len(usage.runs)) > 0
    recovery = is_recovery[cells.skill], has_failure
    estimates = estimate_effects(
        runs,
        labeled,
        experiments,
        biases=biases,
        substitution=substitution,
        recovery=recovery,
        parameters=parameters,
    )

    combined = estimates.combined
    benefit = np.maximum(combined.shrink(parameters.effect_sd).mean, 0)
    indirect_effect = estimate_mediation(ordinary, usage) @ benefit
    success_rate = counts.context_success_rate[cells.context]
    has_substitutes = cells.average_by_skill(substitution.displacement > 0, counts.call_count) > 0.5
    has_duplicates = np.bincount(survivor, minlength=len(survivor)) > 1
    posterior = fit_posterior(
        replace(combined, mean=combined.mean + indirect_effect),
        scale=np.maximum(4 * success_rate * (1 - success_rate), MIN_SCALE),
        skill=cells.skill,
        role=role,
        skill_class=np.select([has_duplicates, has_substitutes & ~is_recovery], [2, 1]),
        parameters=parameters,
    )
    is_testable = (cells.skill < usage.skills) & ~is_recovery[cells.skill]
    return EffectModel(
        observations=runs,
        experiments=experiments,
        counts=counts,
        substitution=substitution,
        role=role,
        is_inferred=is_inferred,
        is_recovery=is_recovery,
        has_failure=has_failure,
        biases=biases,
        estimates=estimates,
        indirect_effect=indirect_effect,
        posterior=posterior,
        interactions=estimate_interactions(labeled, posterior.mean, is_testable, parameters),
    )


def _find_recovery_skills(usage: SkillUsage, survivor: Array) -> Array:
    column = survivor[: len(usage.names)]
    after_failure = np.bincount(column, usage.after_failure, len(survivor))
    call_count = np.bincount(column, usage.calls, len(survivor))
    return np.asarray((after_failure >= 2) & (after_failure > 0.6 * call_count))


def _find_ordinary_runs(usage: SkillUsage) -> Array:
    """A trial picks its tasks and withholds skills, so it misrepresents the agent's choices."""
    runs = usage.runs
    is_ordinary = np.array([*(not len(names) for names in runs.offers), True])[runs.withheld]
    ordinary_count = np.bincount(runs.type, is_ordinary)
    return np.asarray(is_ordinary | (ordinary_count < MIN_ORDINARY_RUNS)[runs.type])
