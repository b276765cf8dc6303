"""Simple curation rules to compare with. Each maps skill names and a log file to decisions."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from benchmarks.files import read_json, read_jsonl

MIN_UTILITY = 0.05
MIN_REDUNDANCY = 0.85
MIN_CONFLICT = 0.1


def read_calls(log_path, stratum_field="task_type"):
    """Yield each run's stratum, outcome and called skills. Runs with no outcome are skipped."""
    for run in read_jsonl(log_path):
        if run["task_success"] is not None:
            called = [step["skill"] for step in run["steps"]]
            yield run.get(stratum_field), run["task_success"], called


def count_calls(log_path):
    return Counter(step["skill"] for run in read_jsonl(log_path) for step in run["steps"])


def create_removals(names):
    return [{"skill": name, "action": "remove"} for name in names]


def plan_by_thresholds(names, log_path):
    """Apply the published recipe, including its defects.

    Utility is a skill's success rate minus the overall rate. Redundancy is the cosine similarity
    of co-occurrence rows, and conflict is a shortfall of co-occurrence. Uncalled skills are kept.
    """
    call_counts, success_counts, outcome_counts = Counter(), Counter(), Counter()
    successors = defaultdict(Counter)
    for _, success, called in read_calls(log_path):
        outcome_counts[success] += 1
        for position, name in enumerate(called):
            call_counts[name] += 1
            success_counts[name] += success
            for successor in called[position + 1 :]:
                successors[name][successor] += 1
    called_names = list(call_counts)
    cooccurrence = np.array([[successors[a][b] for b in called_names] for a in called_names], float)
    counts = np.array([call_counts[name] for name in called_names])
    rates = np.array([success_counts[name] for name in called_names]) / counts
    is_useful = rates - outcome_counts[True] / outcome_counts.total() > MIN_UTILITY
    norms = np.maximum(np.linalg.norm(cooccurrence, axis=1, keepdims=True), 1e-12)
    unit_rows = cooccurrence / norms
    redundancy = unit_rows @ unit_rows.T - np.eye(len(called_names))
    expected = np.outer(rates, rates)
    actual = cooccurrence / counts[:, None]
    shortfall = np.triu((cooccurrence >= 5) & (actual < 0.8 * expected), 1) * (expected - actual)
    conflict = shortfall.sum(axis=0) + shortfall.sum(axis=1)

    decisions, kept_indexes = [], set()
    for index, name in enumerate(called_names):
        nearest = int(redundancy[index].argmax())
        is_redundant = redundancy[index, nearest] >= MIN_REDUNDANCY
        if not is_useful[index]:
            decisions += create_removals([name])
        elif is_redundant and nearest in kept_indexes:
            decisions.append({"skill": name, "action": "merge", "into": called_names[nearest]})
        else:
            kept_indexes.add(index)
            if not is_redundant and conflict[index] >= MIN_CONFLICT:
                decisions.append({"skill": name, "action": "downweight", "weight": 0.5})
    return decisions


def plan_by_task_type(names, log_path, stratum_field="task_type"):
    """Remove uncalled skills, and those whose stratified difference in means is not positive."""
    stratum_runs, stratum_successes = Counter(), Counter()
    skill_runs, skill_successes = Counter(), Counter()
    for stratum, success, called in read_calls(log_path, stratum_field):
        stratum_runs[stratum] += 1
        stratum_successes[stratum] += success
        for name in set(called):
            skill_runs[stratum, name] += 1
            skill_successes[stratum, name] += success
    lift = Counter()
    for (stratum, name), run_count in skill_runs.items():
        if control_count := stratum_runs[stratum] - run_count:
            success_count = skill_successes[stratum, name]
            control_successes = stratum_successes[stratum] - success_count
            lift[name] += success_count - run_count * control_successes / control_count
    called_names = {name for _, name in skill_runs}
    return create_removals(
        name for name in names if name not in called_names or lift.get(name, 1) <= 0
    )


def plan_by_task_id(names, log_path):
    """Apply `plan_by_task_type` with each task as a stratum."""
    return plan_by_task_type(names, log_path, "task_id")


def plan_by_disuse(names, log_path):
    """Remove uncalled skills."""
    call_counts = count_calls(log_path)
    return create_removals(name for name in names if not call_counts[name])


def plan_by_frequency(names, log_path):
    """Keep the 30% of skills with the most calls."""
    call_counts = count_calls(log_path)
    ranked_names = sorted(names, key=lambda name: -call_counts[name])
    return create_removals(ranked_names[int(0.3 * len(names)) :])


BASELINES = {
    "thresholds": plan_by_thresholds,
    "stratified": plan_by_task_type,
    "matched": plan_by_task_id,
    "unused": plan_by_disuse,
    "frequency": plan_by_frequency,
}


def main(
    rule: Literal[*BASELINES],
    library: Annotated[Path, typer.Argument(exists=True, help="A directory or a JSON tool list.")],
    logs: Annotated[Path, typer.Argument(exists=True, help="A JSONL file of run records.")],
):
    """Print the plan of a simple rule as JSON."""
    if library.is_dir():
        names = sorted(path.parent.name for path in library.rglob("SKILL.md"))
    else:
        names = [tool["name"] for tool in read_json(library)]
    print(json.dumps({"decisions": BASELINES[rule](names, logs)}))
