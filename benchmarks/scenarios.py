"""The simulated logs on which plans are scored, and the measures of a plan."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from skillwinnow import Library, read_runs
from skillwinnow.curation.pipeline import build_plan
from skillwinnow.estimation.parameters import DEFAULT_PARAMETERS

from .simulators import RetrievalWorld, TextWorld, WorkflowWorld, World
from .simulators.world import USELESS_KINDS

LOST_WEIGHT = 0.25


class PlanScore(NamedTuple):
    gain_fraction: float  # Of the oracle's gain.
    worst_type_change: float
    removed_count: int  # Useful skills of whose job no skill remains.
    lost_count: int  # The same, where a weight below `LOST_WEIGHT` does not count as remaining.
    merged_fraction: float  # Of the duplicates; NaN if there are none.
    gain: float
    predicted_gain: float
    is_covered: bool  # The predicted gain's 90% interval holds the true gain.


@dataclass(frozen=True)
class Scenario:
    simulator_type: type
    run_count: int
    fields: dict = field(default_factory=dict)
    omit: tuple[str, ...] = ()

    def prepare(self, seed, workspace: Path, data_directory: Path):
        """Return the simulator and the directory of its files."""
        data_field = {"data": data_directory} if self.simulator_type is TextWorld else {}
        simulator = self.simulator_type(seed=seed, **self.fields, **data_field)
        return simulator, simulator.write_cached(workspace, self.run_count, self.omit)


SCENARIOS = {
    "text": Scenario(TextWorld, 5_000),
    "text-noisy": Scenario(TextWorld, 5_000, {"label_rate": 0.5, "label_noise": 0.15}),
    "sampling": Scenario(World, 20_000),
    "sampling-thin": Scenario(World, 2_000),
    "sampling-no-repeats": Scenario(World, 20_000, {"repeat": False}),
    "sampling-no-types": Scenario(World, 20_000, omit=("task_type",)),
    "sampling-no-ids": Scenario(World, 20_000, omit=("task_type", "task_id")),
    "retrieval": Scenario(RetrievalWorld, 20_000),
    "retrieval-thin": Scenario(RetrievalWorld, 2_000),
    "retrieval-no-repeats": Scenario(RetrievalWorld, 20_000, {"repeat": False, "queries": False}),
    "retrieval-offers": Scenario(RetrievalWorld, 20_000, {"available": True}),
    "retrieval-deterministic": Scenario(RetrievalWorld, 20_000, {"noise": 0.0}),
    "retrieval-no-types": Scenario(RetrievalWorld, 20_000, omit=("task_type", "task_id")),
    "workflow": Scenario(WorkflowWorld, 4_000),
    "workflow-no-types": Scenario(WorkflowWorld, 4_000, omit=("task_type",)),
    "workflow-chinese": Scenario(WorkflowWorld, 4_000, {"chinese": True}, ("task_type",)),
    "workflow-no-requests": Scenario(WorkflowWorld, 4_000, omit=("query",)),
    "workflow-calls-only": Scenario(WorkflowWorld, 4_000, omit=("task_type", "query")),
}


def read_simulation(directory):
    return Library.open(directory / "skills"), read_runs(directory / "logs.jsonl")


def score_plan(simulator, library, runs, parameters=DEFAULT_PARAMETERS) -> PlanScore:
    plan, _ = build_plan(library, runs, parameters=parameters)
    score, predicted = simulator.score(plan.decisions), plan.candidates[0].gain
    gain = score["after"] - score["before"]
    if "duplicates" in score:
        decisions = msgspec.to_builtins(plan.decisions)
        removed_count = count_lost_jobs(simulator, decisions, min_weight=1e-9)
        lost_count = count_lost_jobs(simulator, decisions, LOST_WEIGHT)
        merged_fraction = 1 - score["duplicates_left"] / score["duplicates"]
    else:
        removed_count, lost_count = score["useful_skills_removed"], score["useful_skills_lost"]
        merged_fraction = float("nan")
    return PlanScore(
        gain_fraction=score["share_of_oracle_gain"],
        worst_type_change=score["worst_type_change"],
        removed_count=removed_count,
        lost_count=lost_count,
        merged_fraction=merged_fraction,
        gain=gain,
        predicted_gain=predicted.value,
        is_covered=predicted.low <= gain <= predicted.high,
    )


def count_lost_jobs(simulator, decisions, min_weight):
    """Count the useful skills of whose job no skill keeps `min_weight`."""
    remaining = {
        decision["skill"]
        for decision in decisions
        if decision["action"] in ("keep", "downweight") and decision.get("weight", 1) >= min_weight
    }
    remaining_jobs = {skill.job for skill in simulator.skills if skill.name in remaining}
    return sum(
        skill.kind not in (*USELESS_KINDS, "duplicate") and skill.job not in remaining_jobs
        for skill in simulator.skills
    )
