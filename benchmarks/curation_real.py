"""Compare plans for public logs with what their publishers know about the skills."""

from collections import defaultdict
from statistics import mean
from typing import Annotated, Literal

import numpy as np
import typer
from scipy.stats import sem, spearmanr

from skillwinnow import Library, curate, read_runs

from .baselines import plan_by_thresholds
from .files import read_jsonl, write_json, write_jsonl
from .harness import (
    DEFAULT_DATA_DIRECTORY,
    DataOption,
    format_fraction,
    open_workspace,
    print_table,
)

LOSS_ACTIONS = ("remove", "merge")


def curate_data_set(directory):
    return curate(Library.open(directory / "catalog.json"), read_runs(directory / "runs.jsonl.gz"))


def measure_required_tools(directory):
    tasks = read_jsonl(directory / "tasks.jsonl.gz")
    required = {name for task in tasks for name in task["required"]}
    decisions = curate_data_set(directory).decisions
    actions = [decision.action for decision in decisions if decision.skill in required]
    recipe = plan_by_thresholds([], directory / "runs.jsonl.gz")
    return {
        "Logs": directory.name,
        "Required tools": len(required),
        "Lost": sum(action in LOSS_ACTIONS for action in actions),
        "Down-weighted": actions.count("downweight"),
        "Lost by the published recipe": sum(
            decision["skill"] in required and decision["action"] in LOSS_ACTIONS
            for decision in recipe
        ),
        "Trigger findings": ", ".join(d.skill for d in decisions if d.finding == "trigger"),
    }


def compute_paired_lifts(runs):
    """Return each skill's score differences between paired runs with and without it."""
    scores_by_pair = defaultdict(dict)
    for run in runs:
        scores_by_pair[run["task_type"], run["batch"], run["task_id"]][run["arm"]] = run["score"]
    lifts = defaultdict(list)
    for (name, _, _), scores in scores_by_pair.items():
        if {"skill_only", "no_skill"} <= scores.keys():
            lifts[name].append(scores["skill_only"] - scores["no_skill"])
    return lifts


def compare_with_lifts(label, plan, lifts):
    decisions = {decision.skill: decision for decision in plan.decisions}
    estimated = [name for name in lifts if name in plan.scores and plan.scores[name].utility]
    estimates = [plan.scores[name].utility.value for name in estimated]
    true_lifts = [mean(lifts[name]) for name in estimated]
    low, high = np.array(
        [(plan.scores[n].utility.low, plan.scores[n].utility.high) for n in estimated]
    ).T
    distance = np.abs(np.clip(true_lifts, low, high) - true_lifts)
    is_covered, interval_score = distance == 0, high - low + 2 / 0.1 * distance
    beneficial = [name for name, values in lifts.items() if mean(values) > 2 * sem(values)]
    kept_count = sum(not decisions[name].changes for name in beneficial)
    return {
        "Logs": label,
        "Estimated": format_fraction(len(estimated), len(lifts)),
        "Graded `tested`": sum(decisions[name].evidence == "tested" for name in lifts),
        "Rank correlation with the lift": f"{spearmanr(estimates, true_lifts).statistic:.3f}",
        "90% intervals that hold it": format_fraction(int(is_covered.sum()), len(estimated)),
        "Interval score": f"{interval_score.mean():.3f}",
        "Beneficial skills kept": format_fraction(kept_count, len(beneficial)),
        "Changes": ", ".join(f"{d.action} {d.skill}" for d in plan.decisions if d.changes),
    }


def measure_experiments(directory):
    lifts = compute_paired_lifts(read_jsonl(directory / "runs.jsonl.gz"))
    return compare_with_lifts(directory.name, curate_data_set(directory), lifts)


def measure_observational_half(directory):
    """Curate the treated runs of even batches; the truth is the paired lift in odd batches."""
    runs = [
        run
        for run in read_jsonl(directory / "runs.jsonl.gz")
        if run["kind"] == "invocable" and run["expectation"] == "active"
    ]
    logs, held_out = [], []
    for run in runs:
        if int(run["batch"].rpartition("/")[2]) % 2:
            if run["arm"] == "no_skill" or run["activated"]:
                held_out.append(run)
        elif run["arm"] == "skill_only":
            logs.append(run)
    names = sorted({run["task_type"] for run in runs})
    with open_workspace() as workspace:
        write_json(workspace / "catalog.json", [{"name": n, "description": n} for n in names])
        write_jsonl(workspace / "runs.jsonl.gz", logs)
        plan = curate_data_set(workspace)
    return compare_with_lifts(directory.name, plan, compute_paired_lifts(held_out))


def measure_costs(directory):
    """Compare each skill's estimated effect on cost with the difference between its paired arms."""
    runs = [run for run in read_jsonl(directory / "runs.jsonl.gz") if run["benchmark"]]
    for run in runs:
        seconds = run["duration_s"]
        run.update(
            tokens=run["total_tokens"], cost=run["cost_usd"], duration_ms=seconds and 1000 * seconds
        )
    names = sorted({run["task_type"] for run in runs})
    with open_workspace() as workspace:
        write_json(workspace / "catalog.json", [{"name": n, "description": n} for n in names])
        write_jsonl(workspace / "runs.jsonl.gz", runs)
        plan = curate_data_set(workspace)
    row = {"Logs": directory.name}
    for measure, key in (
        ("tokens", "total_tokens"),
        ("seconds", "duration_s"),
        ("money", "cost_usd"),
    ):
        differences = compute_arm_differences(runs, key)
        pairs = [
            (plan.scores[n].costs[measure], differences[n])
            for n in differences
            if measure in plan.scores[n].costs
        ]
        covered_count = sum(cost.low <= difference <= cost.high for cost, difference in pairs)
        correlation = spearmanr([(cost.value, difference) for cost, difference in pairs]).statistic
        row[f"{measure}: covered, rank correlation"] = (
            f"{format_fraction(covered_count, len(pairs))}, {correlation:.2f}"
        )
    return row


def compute_arm_differences(runs, key):
    """Return each skill's mean difference in `key` between its arms, within task and model."""
    arms = defaultdict(lambda: ([], []))
    for run in runs:
        if run[key] is not None:
            arms[run["task_type"], run["task_id"], run["model"]][not run["withheld"]].append(
                run[key]
            )
    differences = defaultdict(list)
    for (name, _, _), (control, treated) in arms.items():
        if control and treated:
            differences[name].append(mean(treated) - mean(control))
    return {name: mean(values) for name, values in differences.items()}


MEASUREMENTS = {
    "taubench-airline": measure_required_tools,
    "workbench": measure_required_tools,
    "dotnet-skills": measure_experiments,
    "dotnet-paired": measure_observational_half,
    "ethskills": measure_costs,
}


def main(
    name: Annotated[Literal[*MEASUREMENTS] | None, typer.Argument(help="Default: all.")] = None,
    data: DataOption = DEFAULT_DATA_DIRECTORY,
):
    """Curate public logs."""
    with open_workspace():
        for selected in [name] if name else MEASUREMENTS:
            print_table([MEASUREMENTS[selected](data / "runs" / selected)])
