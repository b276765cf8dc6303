"""Choose the tasks and withheld skills for one round of a trial. No I/O."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skillwinnow.curation import Decision, Plan
from skillwinnow.estimation.results import Estimate
from skillwinnow.runs import Run
from skillwinnow.trials.tasks import Task, group_by_context
from skillwinnow.trials.usage import LoggedUsage

TreatmentAssignment = tuple[Task, frozenset[str], frozenset[str]]  # a task and two withheld sets

MIN_CALL_RATE = 0.02  # below this rate, test the skill in a type that calls it more
MIN_USEFUL_EFFECT = 0.05  # below this effect, a skill may displace a better one
CONFOUNDED_EFFECT_BOUND = 0.4  # the possible benefit of a skill that only hard tasks call
RESOLVED_INTERVAL_WIDTH = 0.1  # more rollouts would not usefully narrow this interval
PRIOR_CALL_COUNT = 4  # the weight of the logs, in pseudo-calls
PRIOR_OFFER_COUNT = 1.5  # the weight of a type's call rate, in pseudo-offers per task
TASK_REUSE_HALF_VALUE = 8  # assignments that halve a task's gain, which spreads the sample
MIN_SUBSTITUTE_FRACTION = 0.4  # of a skill's calls; a skill that would take these stays available
MAX_TASKS_PER_TYPE = 2000  # candidates per round


class _DecisionRisk(NamedTuple):
    loss_per_run: float  # the success probability that the decision may lose
    call_rate: float  # of the type's runs that call the skill


def _bound_loss_per_call(decision: Decision, effect: Estimate | None) -> float:
    """Return a pessimistic bound on the success probability that `decision` loses per call."""
    if effect is None:
        return 2 * MIN_USEFUL_EFFECT
    if effect.grade == "associated":
        if decision.action == "downweight":
            return CONFOUNDED_EFFECT_BOUND
    elif effect.high - effect.low < RESOLVED_INTERVAL_WIDTH:
        return 0
    return max(
        effect.high / 2 if decision.action == "remove" else MIN_USEFUL_EFFECT - effect.low, 0
    )


def compute_decision_risks(
    plan: Plan, excluded: Collection[str]
) -> dict[str, dict[str, _DecisionRisk]]:
    """Map each logged task type to the skills to test in it, with their decision risks."""
    risks: dict[str, dict[str, _DecisionRisk]] = defaultdict(dict)
    for decision in plan.decisions:
        if decision.action == "merge" or decision.skill in excluded:
            continue
        score = plan.scores[decision.skill]
        for task_type, call_rate in score.use.items():
            loss_bound = _bound_loss_per_call(decision, score.by_type.get(task_type))
            if loss_bound and call_rate >= min(MIN_CALL_RATE, max(score.use.values())):
                risks[task_type][decision.skill] = _DecisionRisk(call_rate * loss_bound, call_rate)
    return risks


class _AdaptiveTaskSampler:
    """Greedily samples the tasks of one type that most reduce the decision risk.

    Only calls are informative, so tasks are ranked by expected calls. Using outcomes would bias the
    estimates.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        skill_risks: Mapping[str, _DecisionRisk],
        traffic: float,
        duplicate_groups: Mapping[str, set[str]],
        substitutes: Mapping[str, str],
        previous_runs: Sequence[Run],
    ):
        self.substitutes = [substitutes.get(name) for name in skill_risks]
        self.tasks = tasks
        self.groups = [duplicate_groups[name] for name in skill_risks]
        loss_per_run, call_rate = np.array(list(skill_risks.values())).T
        rows = {task.id: row for row, task in enumerate(tasks)}
        offered, called = np.zeros((2, len(tasks), len(skill_risks)))
        self.assignment_counts = np.zeros(len(tasks))
        for run in previous_runs:
            if run.task_id in rows:
                row = rows[run.task_id]
                called_skills = {step.skill for step in run.steps}
                offered[row] += [group.isdisjoint(run.withheld or ()) for group in self.groups]
                called[row] += [not group.isdisjoint(called_skills) for group in self.groups]
                self.assignment_counts[row] += 0.5
        self.loss_weights = traffic * loss_per_run
        self.call_counts = PRIOR_CALL_COUNT + called.sum(axis=0)
        self.call_probabilities = (called + PRIOR_OFFER_COUNT * call_rate) / (
            offered + PRIOR_OFFER_COUNT
        )
        self._rank_tasks()

    def _rank_tasks(self) -> None:
        # The standard error is proportional to calls**-0.5, so its slope is to calls**-1.5.
        gains = (
            self.call_probabilities
            @ (self.loss_weights * self.call_counts**-1.5)
            / (1 + self.assignment_counts / TASK_REUSE_HALF_VALUE)
        )
        self.best_index = int(gains.argmax())
        self.best_gain = float(gains.max())

    def draw_assignment(self, rng: random.Random) -> TreatmentAssignment:
        task = self.tasks[self.best_index]
        halves = (set[str](), set[str]())
        tested, required = set[str](), set[str | None]()
        for index in rng.sample(range(len(self.groups)), len(self.groups)):
            group, substitute = self.groups[index], self.substitutes[index]
            # Without its substitute, a skill's harm and its value as a fallback would cancel.
            if substitute not in tested and required.isdisjoint(group):
                rng.choice(halves).update(group)
                tested.update(group)
                required.add(substitute)
        self.call_counts += self.call_probabilities[self.best_index]
        self.assignment_counts[self.best_index] += 1
        self._rank_tasks()
        return task, frozenset(halves[0]), frozenset(halves[1])


def draw_assignments(
    plan: Plan,
    tasks: Sequence[Task],
    excluded: Collection[str],
    previous_runs: Sequence[Run],
    count: int,
    rng: random.Random,
) -> list[TreatmentAssignment]:
    """Draw randomized assignments for a paired design.

    Each assignment splits the tested skills at random into two sets. Its task runs twice, with one
    set withheld each time, so each skill is available in exactly one run. A skill and its main
    substitute are never tested in the same assignment.

    Args:
        plan: The current decisions and their estimates.
        tasks: The tasks to choose from.
        excluded: Skills that must not be withheld.
        previous_runs: This trial's runs so far.
        count: The number of assignments.
        rng: The source of randomness.

    Returns:
        `count` assignments, or none if no decision is uncertain.
    """
    groups = group_by_context(tasks, plan.contexts)
    risks_by_type = compute_decision_risks(plan, excluded)
    traffic = LoggedUsage.from_plan(plan).compute_traffic_fractions(
        {task_type: len(group) for task_type, group in groups.items()}
    )
    duplicate_groups = {name: {name} for name in plan.scores}
    for decision in plan.decisions:
        if decision.into and decision.skill not in excluded:
            duplicate_groups[decision.into].add(decision.skill)  # if available, it would substitute
    substitutes = {
        decision.skill: substitute.skill
        for decision in plan.decisions
        if (substitute := decision.substitute)
        and substitute.skill
        and substitute.fraction >= MIN_SUBSTITUTE_FRACTION
    }
    used_task_ids = {run.task_id for run in previous_runs}
    samplers = []
    for task_type, group in groups.items():
        # If the tasks or logs are untyped, any task may call a skill.
        source_types = ("", task_type) if task_type else risks_by_type
        pairs = [
            pair
            for source_type in source_types
            for pair in risks_by_type.get(source_type, {}).items()
        ]
        if skill_risks := dict(sorted(pairs, key=lambda pair: pair[1])):
            order = sorted(
                rng.sample(group, len(group)), key=lambda task: task.id not in used_task_ids
            )
            samplers.append(
                _AdaptiveTaskSampler(
                    order[:MAX_TASKS_PER_TYPE],
                    skill_risks,
                    traffic[task_type],
                    duplicate_groups,
                    substitutes,
                    previous_runs,
                )
            )
    return [
        max(samplers, key=lambda sampler: sampler.best_gain).draw_assignment(rng)
        for _ in range(count if samplers else 0)
    ]
