"""Compare the gain per rollout of `trial` with leave-one-out replay.

Every method starts from the same logs, in which no task repeats. Leave-one-out runs a task with the
whole library, then again without each skill that it called. Its rollouts are analyzed in two ways:
by `curate` together with the logs, and by mean differences that override the plan from the logs.
"""

import math
import random
from collections import Counter, defaultdict
from contextlib import contextmanager, nullcontext
from statistics import mean
from unittest import mock

from skillwinnow import Library, curate, read_runs, trial
from skillwinnow.changes import StagedLibrary
from skillwinnow.runs import concat, from_records

from .harness import PlotOption, SeedsOption, format_counts, open_workspace, print_table
from .plots import plot_trials
from .simulators import SIMULATORS

TRIAL = "trial"
REPLAY_CURATED = "leave-one-out, curated"
REPLAY_MEANS = "leave-one-out, by means"
MIN_REPLAY_COUNT = 10


@contextmanager
def open_rollout_workspace():
    """Yield a workspace in which rollouts stage no files, since simulators read none."""
    with (
        open_workspace() as workspace,
        mock.patch.object(StagedLibrary, "variant", lambda stage, without: nullcontext(stage.path)),
    ):
        yield workspace


def replay_leave_one_out(simulator, names, budget, seed):
    """Return run records, and (rollouts so far, skill, loss of success) for each replay."""
    rng, tasks = random.Random(seed), simulator.list_tasks()
    records, losses = [], []

    def run_task(task, task_seed, withheld):
        offered = [name for name in names if name not in withheld]
        skills = [{"name": name} for name in offered]
        run = simulator({"task": task, "seed": task_seed, "skills": skills})
        records.append(run | {"available": offered, "withheld": withheld})
        return run

    while len(records) < budget:
        task, task_seed = rng.choice(tasks), rng.getrandbits(31)
        baseline = run_task(task, task_seed, [])
        for name in dict.fromkeys(step["skill"] for step in baseline["steps"]):
            loss = baseline["task_success"] - run_task(task, task_seed, [name])["task_success"]
            losses.append((len(records), name, loss))
    return records, losses


def override_by_mean_loss(plan, losses, budget):
    losses_by_skill = defaultdict(list)
    for rollout_count, name, loss in losses:
        if rollout_count <= budget:
            losses_by_skill[name].append(loss)
    merged = {name for d in plan.decisions if d.into for name in (d.skill, d.into)}
    for decision in plan.decisions:
        values = losses_by_skill[decision.skill]
        if len(values) >= MIN_REPLAY_COUNT and decision.skill not in merged:
            yield {"skill": decision.skill, "action": "keep" if mean(values) > 0 else "remove"}
        else:
            yield decision


def run_methods(simulator, directory, budgets, seed):
    """Yield (method, budget, decisions)."""
    simulator.write(directory)
    library, runs = Library.open(directory / "skills"), read_runs(directory / "logs.jsonl")
    plan = curate(library, runs)
    for method in TRIAL, REPLAY_CURATED, REPLAY_MEANS:
        yield method, 0, plan.decisions
    for budget in budgets:
        result = trial(library, simulator, simulator.list_tasks(), budget, runs=runs, seed=seed)
        yield TRIAL, budget, result.plan.decisions
    replay_budgets = [*budgets, 2 * budgets[-1], 4 * budgets[-1]]
    names = [skill.name for skill in library]
    records, losses = replay_leave_one_out(simulator, names, replay_budgets[-1], seed)
    for budget in replay_budgets:
        all_runs = concat(runs, from_records(records[:budget]))
        yield REPLAY_CURATED, budget, curate(library, all_runs).decisions
        yield REPLAY_MEANS, budget, list(override_by_mean_loss(plan, losses, budget))


def interpolate_rollout_count(curve, gain):
    """Return the first rollout count at which the piecewise linear `curve` reaches `gain`."""
    points = sorted(curve.items())
    for (x0, y0), (x1, y1) in zip([points[0], *points], points, strict=False):
        if y1 >= gain:
            return x0 + (x1 - x0) * (gain - y0) / (y1 - y0) if y1 > y0 else x0
    return math.inf


def compare_rollout_counts(curves):
    for name, methods in curves.items():
        for budget, gain in methods[TRIAL].items():
            replay_curves = methods[REPLAY_CURATED], methods[REPLAY_MEANS]
            count = min(interpolate_rollout_count(curve, gain) for curve in replay_curves)
            text = round(count) if count < math.inf else f"over {max(replay_curves[0]):,}"
            yield {"Simulator": name, "Trial rollouts": budget, "Leave-one-out, same gain": text}


def main(
    seeds: SeedsOption = "101:107", budget: list[int] = (1000, 2000, 4000), plot: PlotOption = None
):
    """Measure the gain at each --budget. Gains are means over seeds; lost skills are sums."""
    scores = defaultdict(list)
    for name in "world", "retrieval-world":
        for seed in seeds:
            simulator = SIMULATORS[name](seed=seed, repeat=False)
            with open_rollout_workspace() as workspace:
                for method, count, decisions in run_methods(simulator, workspace, budget, seed):
                    scores[name, method, count].append(simulator.score(decisions))
    curves, rows = defaultdict(lambda: defaultdict(dict)), []
    for (name, method, count), results in sorted(scores.items()):
        gains = [score["share_of_oracle_gain"] for score in results]
        curves[name][method][count] = mean(gains)
        lost = sum((Counter(score["useful_jobs_lost"]) for score in results), Counter())
        rows.append(
            {
                "Simulator": name,
                "Method": method,
                "Rollouts": count,
                "Fraction of oracle gain": f"{mean(gains):.3f}",
                "Worst seed": f"{min(gains):.3f}",
                "Worst type": f"{min(score['worst_type_change'] for score in results):+.3f}",
                "Useful skills lost": format_counts(lost),
            }
        )
    print_table(rows)
    print_table(compare_rollout_counts(curves))
    if plot:
        plot_trials(curves, plot)
