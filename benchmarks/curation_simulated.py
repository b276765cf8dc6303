"""Score plans against the simulators' true effects."""

from typing import Annotated

import numpy as np
import typer

from .harness import (
    DEFAULT_DATA_DIRECTORY,
    CacheOption,
    DataOption,
    SeedsOption,
    format_fraction,
    open_workspace,
    print_table,
)
from .scenarios import SCENARIOS, PlanScore, read_simulation, score_plan


def measure_scenario(name, seeds, workspace, data_directory):
    scores = []
    for seed in seeds:
        simulator, directory = SCENARIOS[name].prepare(seed, workspace, data_directory)
        scores.append(score_plan(simulator, *read_simulation(directory)))
    mean = PlanScore(*np.mean(scores, axis=0))
    return {
        "Scenario": f"`{name}`",
        "Gain": f"{mean.gain_fraction:.2f}",
        "Worst": f"{mean.worst_type_change:+.3f}",
        "Removed": f"{mean.removed_count:.1f}",
        "Lost": f"{mean.lost_count:.1f}",
        "Merged": "" if np.isnan(mean.merged_fraction) else f"{mean.merged_fraction:.0%}",
        "True (predicted) points": f"{100 * mean.gain:.1f} ({100 * mean.predicted_gain:.1f})",
        "Covered": format_fraction(sum(score.is_covered for score in scores), len(scores)),
    }


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(SCENARIOS)}.")] = None,
    seeds: SeedsOption = "201:206",
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    cache: CacheOption = None,
):
    """Score `curate` on each scenario; all by default. Only the text scenarios read --data."""
    with open_workspace(cache) as workspace:
        print_table(measure_scenario(name, seeds, workspace, data) for name in names or SCENARIOS)
