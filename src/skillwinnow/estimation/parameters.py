"""Every tuned parameter of estimation, the forecast and the search.

`python -m benchmarks ablation` sets each one to its `ablated` value in turn, and
docs/benchmarks.md lists the results. Users' settings are in `thresholds.py`. Constants elsewhere
are conventions (a 90% interval, a majority, a minimum count) or limits on time and memory.
"""

from dataclasses import dataclass, field
from typing import Literal

type Source = Literal["simulation", "real experiments", "convention"]


def _declare(default: float, unit: str, source: Source, *, ablated: float) -> float:
    return field(default=default, metadata={"unit": unit, "source": source, "ablated": ablated})


@dataclass(frozen=True)
class Parameters:
    # Contexts

    #: A request's neighbors in the similarity graph, per square root of the sample size.
    neighbor_factor: float = _declare(0.28, "neighbors", "simulation", ablated=0.07)
    #: The modularity resolution for that graph, per neighbor; at least 1 in total.
    resolution_factor: float = _declare(0.25, "ratio", "simulation", ablated=0)
    #: A term's weight, before its strongest correlation with a call is added.
    base_term_weight: float = _declare(0.2, "correlation", "simulation", ablated=100)
    #: How much more often than expected two skills are co-called, to seed a context.
    min_co_call_lift: float = _declare(3, "ratio", "simulation", ablated=1)

    # Estimates

    #: The prior standard deviation of an effect, in the regressions and the default prior.
    effect_sd: float = _declare(0.2, "success", "simulation", ablated=1)
    #: The prior standard deviation of the difficulty that each additional call indicates.
    call_count_sd: float = _declare(0.05, "success", "simulation", ablated=1e-6)
    #: The weight of a run from before the last change to the library.
    stale_weight: float = _declare(0.3, "runs", "simulation", ablated=1)

    # Posterior

    #: The bias of any comparison in which the agent chose the calls.
    choice_bias_sd: float = _declare(0.015, "success", "simulation", ablated=0)
    #: The further bias, times the squared call rate, where the alternative to a call is no call.
    omission_bias_sd: float = _declare(0.19, "success", "real experiments", ablated=0)
    #: The further bias between tasks, per unit of selectivity.
    selection_bias_sd: float = _declare(0.06, "success", "simulation", ablated=0)
    #: The further bias between tasks of an inferred context, in a skill's primary cells.
    context_bias_sd: float = _declare(0.04, "success", "simulation", ablated=0)
    #: The disagreement between two designs above which the weaker one's bias is widened.
    max_discrepancy: float = _declare(2, "standard errors", "convention", ablated=100)
    #: The weight of the default prior against the library's own effects.
    prior_skill_count: float = _declare(3, "skills", "simulation", ablated=1000)
    #: The prior probability that a primary or general cell has its skill's typical effect.
    typical_rate: float = _declare(0.85, "probability", "simulation", ablated=0.5)
    #: The weight of a pooled value against one cell's own, for rates and correlations.
    pseudo_count: float = _declare(8, "observations", "simulation", ablated=0.01)
    #: The selectivity that is assumed where no two tasks are known to be alike.
    default_selectivity: float = _declare(0.2, "correlation", "simulation", ablated=0)
    #: The smallest effect that counts as help, at a success rate of 50%.
    min_effect: float = _declare(0.06, "success", "convention", ablated=0.8)
    #: The prior probability that two co-called skills conflict.
    conflict_prior: float = _declare(0.005, "probability", "simulation", ablated=1e-300)
    #: The error rate of each family of findings; the test of any effect has three times this.
    false_discovery_rate: float = _declare(0.01, "probability", "convention", ablated=0.5)

    # Forecast

    #: The mean displacement above which the skills of a context replace each other.
    min_displacement: float = _declare(0.2, "calls per call", "simulation", ablated=1)
    #: The fraction of measured non-displacement that is real; run length also varies by chance.
    unfilled_fraction: float = _declare(0.3, "fraction", "simulation", ablated=1)
    #: The standard deviation of the choice model's error, relative to the predicted change.
    forecast_error: float = _declare(0.2, "fraction", "simulation", ablated=0)

    # Blockers and search

    #: The selectivity above which some tasks may need a skill that has shown substitutes.
    max_selectivity: float = _declare(0.75, "correlation", "simulation", ablated=1)
    #: The same for any other skill.
    max_sole_selectivity: float = _declare(0.3, "correlation", "simulation", ablated=1)
    #: The z-score of an unshrunk effect above which a skill is not removed.
    max_removal_z: float = _declare(0.7, "standard errors", "simulation", ablated=100)
    #: The lowest weight that associations in inferred contexts support, short of shown harm.
    inferred_min_weight: float = _declare(0.4, "weight", "simulation", ablated=0.1)
    #: What a merge may cost a context, if the freed calls would go to unproven skills.
    max_merge_cost: float = _declare(0.003, "success", "simulation", ablated=1)
    #: The fraction of a substitution group's calls above which its skills count as unproven.
    max_unproven_fraction: float = _declare(0.45, "fraction", "simulation", ablated=0)


DEFAULT_PARAMETERS = Parameters()
