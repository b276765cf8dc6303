"""Measure the error rates and the cost of `verify` on simulated agents.

By default, the sampler and tests of `verify` receive rollouts that are simulated in batches.
`--end-to-end` calls `verify` itself, one rollout at a time, and is about 20 times slower.
"""

import os
import random
import statistics
from collections import Counter, defaultdict
from unittest import mock

import numpy as np

from skillwinnow import Decision, Library, Plan, read_runs, verify
from skillwinnow.core.config import VerificationLimits
from skillwinnow.trials.comparison import PairedComparison
from skillwinnow.trials.gates import ArmResult
from skillwinnow.trials.results import summarize_comparison
from skillwinnow.trials.rollouts import Rollout, open_rollouts
from skillwinnow.trials.tasks import read_tasks
from skillwinnow.trials.usage import LoggedUsage

from .harness import SeedsOption, format_milliseconds, open_workspace, print_table, time_call
from .simulators import RetrievalWorld, World
from .trials import open_rollout_workspace

HIDDEN_LOSS = 0.30
RECORDS_PER_BATCH = 300


class Scenario:
    """A plan for a `World`, which may also cause a loss that no call reveals.

    With `loss_type`, the plan removes a never-called skill that acts through its description.
    Tasks of that type then call no skill in either arm, and lose `HIDDEN_LOSS` without it.
    """

    def __init__(self, agent, decisions, loss_type=None):
        self.agent = agent
        self.decisions = decisions
        self.loss_type = loss_type
        self._batches = defaultdict(list)

    def simulate_hidden_loss(self, has_plan, rng):
        success_rate = 0.65 - HIDDEN_LOSS if has_plan else 0.65  # Near the highest variance.
        return {"steps": [], "task_success": rng.random() < success_rate}

    def run_request(self, request):
        if request["task"]["task_type"] != self.loss_type:
            return self.agent(request)
        has_plan = len(request["skills"]) < len(self.agent.skills)
        return self.simulate_hidden_loss(has_plan, random.Random(f"{request['seed']} {has_plan}"))

    def sample_record(self, task, has_plan, rng):
        if task.type == self.loss_type:
            return self.simulate_hidden_loss(has_plan, rng)
        if not self._batches[task.id, has_plan]:
            self._simulate_batch(task.type, has_plan, rng)
        return self._batches[task.id, has_plan].pop()

    def _simulate_batch(self, task_type, has_plan, rng):
        world = self.agent
        type_index = world.types.index(task_type)
        difficulty = world.get_task_difficulties(type_index)
        task_indexes = np.resize(
            np.arange(len(difficulty)), max(RECORDS_PER_BATCH, len(difficulty))
        )
        affinity, weights = world.apply_decisions(self.decisions if has_plan else [])
        records = world.create_records(
            type_index, affinity[type_index], weights, difficulty[task_indexes], rng
        )
        for task_index, record in zip(task_indexes, records, strict=True):
            self._batches[f"task-{type_index}-{task_index}", has_plan].append(record)


def build_scenarios(agent, seed):
    def remove_first(kind):
        name = next(skill.name for skill in agent.skills if skill.kind == kind)
        return [{"skill": name, "action": "remove"}]

    oracle, unused = agent.get_oracle_decisions(), remove_first("unused")
    loss_type = agent.types[seed % len(agent.types)]
    return {
        "The oracle's": Scenario(agent, oracle),
        "The oracle's, with the hidden loss": Scenario(agent, oracle, loss_type),
        "Removing one never-called skill, with the hidden loss": Scenario(agent, unused, loss_type),
        "The oracle's, less a rare vital skill": Scenario(agent, oracle + remove_first("vital")),
        "Removing one never-called skill": Scenario(agent, unused),
    }


def run_comparison(tasks, budget, seed, simulate_arm):
    """Drive the sampler and tests of `verify` with `simulate_arm(task, has_plan)`."""
    comparison = PairedComparison([], tasks, LoggedUsage({}, {}), VerificationLimits(), seed)
    rollout_count = 0
    while requests := comparison.draw_round((budget - rollout_count) // 2):
        for request in requests:
            before, after = simulate_arm(request.task, False), simulate_arm(request.task, True)
            comparison.add_results(request, before, after)
        rollout_count += 2 * len(requests)
    result = summarize_comparison(comparison, [])
    result.rollouts = rollout_count
    return result


def verify_in_batches(agent, seed, budget):
    tasks = read_tasks(agent.list_tasks())
    rng = np.random.default_rng([seed, 1])
    for label, scenario in build_scenarios(agent, seed).items():

        def simulate_arm(task, has_plan, scenario=scenario):
            record = scenario.sample_record(task, has_plan, rng)
            return ArmResult(float(record["task_success"]), len(record["steps"]), frozenset())

        yield label, run_comparison(tasks, budget, f"{seed} {label}", simulate_arm)


def verify_end_to_end(agent, seed, budget):
    """Verify the first two scenarios, with 20,000 logged runs."""
    with open_rollout_workspace() as directory:
        agent.write(directory, 20_000)
        tasks, runs = directory / "tasks.jsonl", read_runs(directory / "logs.jsonl")
        for label, scenario in list(build_scenarios(agent, seed).items())[:2]:
            decisions = [Decision(**decision) for decision in scenario.decisions]
            plan = Plan(library=str(directory / "skills"), decisions=decisions)
            # The logs have calls in the hidden loss's type, which its runner never makes.
            logs = None if scenario.loss_type else runs
            yield label, verify(plan, scenario.run_request, tasks, budget, runs=logs, seed=seed)


def verify_bernoulli_agent(
    seed, budget, *, common=0.0, rare=0.0, step_ratio=1.0, runaway_rate=0.0, timeout_rate=0.0
):
    """Verify a plan on five task types at 60% success, one of which is 1% of the tasks.

    Args:
        seed: Seeds the agent and the sampler.
        budget: The maximum number of rollouts.
        common: The plan's change in the success rate of the four common types.
        rare: Its change in the rare type.
        step_ratio: Its factor on the mean of 3 steps.
        runaway_rate: The fraction of its rollouts that take 100 steps.
        timeout_rate: The fraction of its rollouts in the rare type that give no result.
    """
    rng = random.Random(seed)
    sizes = {"a": 40, "b": 30, "c": 20, "d": 9, "rare": 1}
    lines = [{"task_id": f"{t}{i}", "task_type": t} for t, n in sizes.items() for i in range(n)]

    def simulate_arm(task, has_plan):
        if not has_plan:
            return ArmResult(float(rng.random() < 0.6), rng.binomialvariate(10, 0.3), frozenset())
        if task.type == "rare" and rng.random() < timeout_rate:
            return None
        success_rate = 0.6 + (rare if task.type == "rare" else common)
        is_runaway = rng.random() < runaway_rate
        step_count = 100 if is_runaway else rng.binomialvariate(10, 0.3 * step_ratio)
        return ArmResult(float(rng.random() < success_rate), step_count, frozenset())

    return run_comparison(read_tasks(lines), budget, seed, simulate_arm)


LIMIT_CASES = {
    "+10 points everywhere": {"common": 0.1, "rare": 0.1},
    "No change": {},
    "-2 points overall (the limit)": {"common": -0.0202},
    "+10, but -10 in a rare type (the limit)": {"common": 0.1, "rare": -0.1},
    "+10, but -15 in a rare type": {"common": 0.1, "rare": -0.15},
    "+10, but 25% of a rare type times out": {"common": 0.1, "timeout_rate": 0.25},
    "+10, but 10% more steps (the limit)": {"common": 0.1, "rare": 0.1, "step_ratio": 1.1},
    "+10, but 1% of runs take 100 steps": {"common": 0.1, "rare": 0.1, "runaway_rate": 0.01},
}


def summarize_verdicts(label, results):
    counts = Counter(result.verdict for result in results)
    return {
        "Plan": label,
        **{verdict.capitalize(): counts[verdict] for verdict in ("pass", "fail", "inconclusive")},
        "Median rollouts": round(statistics.median(result.rollouts for result in results)),
    }


def measure_scenarios(verify_scenarios, seeds, budget):
    results_by_label = defaultdict(list)
    for seed in seeds:
        for label, result in verify_scenarios(World(seed=seed), seed, budget):
            results_by_label[label].append(result)
    return [summarize_verdicts(*item) for item in results_by_label.items()]


def measure_limits(seeds, budget):
    for label, case in LIMIT_CASES.items():
        results = [verify_bernoulli_agent(seed, budget, **case) for seed in seeds]
        yield summarize_verdicts(label, results)


def measure_overhead(count):
    """Measure CPU time around a runner that does nothing, with its library staged on disk."""
    rng, response = random.Random(1), {"steps": [], "task_success": True}
    with open_workspace() as workspace:
        directory = RetrievalWorld().write_cached(workspace, 1)
        library, tasks = Library.open(directory / "skills"), read_tasks(directory / "tasks.jsonl")
        with open_rollouts(library, lambda request: response, tasks, 3 * count, "") as rollouts:
            baseline, names = rollouts.get_variant(), [skill.name for skill in library]
            rollouts.run_batch([Rollout(tasks[0], -1, baseline)])  # Creates the worker's copy.
            for withheld_count in 0, 5:
                batch = [
                    Rollout(
                        tasks[0], seed, baseline.withhold_skills(rng.sample(names, withheld_count))
                    )
                    for seed in range(count)
                ]
                seconds = time_call(rollouts.run_batch, batch).cpu_seconds / count
                yield {
                    "Withheld of 200 skills": withheld_count,
                    "CPU per rollout, ms": format_milliseconds(seconds),
                }


def main(
    seeds: SeedsOption = "3001:3101", trials: int = 40, budget: int = 5000, end_to_end: bool = False
):
    """Verify simulated plans, then plans at each limit (--trials times), then time a rollout."""
    verify_scenarios = verify_end_to_end if end_to_end else verify_in_batches
    with mock.patch.dict(os.environ, SKILLWINNOW_EMBEDDINGS="none"):
        print_table(measure_scenarios(verify_scenarios, seeds, budget))
        if trials:
            print_table(measure_limits(range(seeds.start, seeds.start + trials), budget))
            print_table(measure_overhead(min(budget, 1000)))
