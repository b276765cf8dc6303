"""Set each tuned parameter to its ablated value, and score the scenario that depends on it most."""

from dataclasses import fields, replace
from functools import cache

import numpy as np

from skillwinnow.estimation.parameters import DEFAULT_PARAMETERS

from .harness import (
    DEFAULT_DATA_DIRECTORY,
    CacheOption,
    DataOption,
    SeedsOption,
    open_workspace,
    print_table,
)
from .scenarios import SCENARIOS, PlanScore, read_simulation, score_plan

# `omission_bias_sd` is measured by `curation-real`, and `stale_weight` and `false_discovery_rate`
# by tests; no scenario changes its library or shuffles its outcomes.
PARAMETERS_BY_SCENARIO = {
    "text": [
        "neighbor_factor",
        "resolution_factor",
        "context_bias_sd",
        "typical_rate",
        "inferred_min_weight",
    ],
    "workflow-no-types": ["base_term_weight"],
    "workflow": ["max_sole_selectivity"],
    "sampling": ["conflict_prior", "max_removal_z", "choice_bias_sd", "max_unproven_fraction"],
    "sampling-no-ids": ["min_co_call_lift"],
    "sampling-no-repeats": ["call_count_sd", "default_selectivity", "max_merge_cost", "min_effect"],
    "sampling-thin": [
        "effect_sd",
        "prior_skill_count",
        "pseudo_count",
        "min_displacement",
        "unfilled_fraction",
    ],
    "retrieval-deterministic": [
        "selection_bias_sd",
        "max_discrepancy",
        "max_selectivity",
        "forecast_error",
    ],
}


def format_score(score):
    return (
        f"{score.gain_fraction:.2f}, {score.worst_type_change:+.3f}, "
        f"{score.removed_count:.1f}, {score.lost_count:.1f}, {score.is_covered:.0%}"
    )


def measure_ablations(seeds, workspace, data_directory):
    @cache
    def load(scenario, seed):
        simulator, directory = SCENARIOS[scenario].prepare(seed, workspace, data_directory)
        return simulator, *read_simulation(directory)

    def measure(scenario, parameters):
        scores = [score_plan(*load(scenario, seed), parameters) for seed in seeds]
        return format_score(PlanScore(*np.mean(scores, axis=0)))

    declared = {field.name: field for field in fields(DEFAULT_PARAMETERS)}
    for scenario, names in PARAMETERS_BY_SCENARIO.items():
        result = measure(scenario, DEFAULT_PARAMETERS)
        yield {"Scenario": f"`{scenario}`", "Change": "none", "Result": result}
        for name in names:
            ablated = declared[name].metadata["ablated"]
            yield {
                "Change": f"`{name}` from {declared[name].default:g} to {ablated:g}",
                "Result": measure(scenario, replace(DEFAULT_PARAMETERS, **{name: ablated})),
            }


def main(
    seeds: SeedsOption = "201:204",
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    cache: CacheOption = None,
):
    """Print gain, worst type, useful skills removed and lost, and coverage, for each ablation."""
    with open_workspace(cache) as workspace:
        print_table(measure_ablations(seeds, workspace, data))
