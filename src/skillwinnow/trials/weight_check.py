"""A manipulation check: does the runner call a skill less often when its weight is lowered?

A runner that ignores weights behaves identically in both arms, so any down-weight would pass.
The check sets one skill's weight to almost zero and reruns the tasks that called it. Wald's
sequential probability ratio test then compares two hypotheses about a call of that skill: it is
equally likely in both arms, or at most `MAX_CALL_RATIO` times as likely at the low weight.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice

from skillwinnow.changes import Offer
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.curation import Decision
from skillwinnow.library import Library
from skillwinnow.runs import Run
from skillwinnow.trials.rollouts import Rollout, RolloutExecutor
from skillwinnow.trials.tasks import Task, cycle_shuffled_tasks
from skillwinnow.trials.usage import LoggedUsage
from skillwinnow.trials.variants import LibraryVariant

PROBE_WEIGHT = 0.001  # Sent in the request.
MIN_CONFIG_WEIGHT = 0.1  # The lowest weight that the staged skillwinnow.toml accepts.
MAX_CALL_RATIO = 0.2
ERROR_RATE = 0.01  # For each hypothesis and probed skill.
DISCOVERY_ROLLOUTS = 24
# A skill with no substitute may be called at any weight, so one skill is not enough.
MAX_PROBED_SKILLS = 3
MAX_PAIRS_PER_SKILL = 60
PAIRS_PER_BATCH = 4

# The log-likelihood ratio of "ignored" to "applied" that one call adds, by arm.
_BASELINE_CALL_EVIDENCE = math.log((1 + MAX_CALL_RATIO) / 2)
_PROBE_CALL_EVIDENCE = math.log((1 + MAX_CALL_RATIO) / (2 * MAX_CALL_RATIO))


def find_reweighted_skills(baseline: LibraryVariant, variant: LibraryVariant) -> list[str]:
    """Return the skills that both variants offer, at different weights."""
    weights = {offer.name: offer.weight for offer in baseline.offers}
    return [o.name for o in variant.offers if weights.get(o.name, o.weight) != o.weight]


def check_runner_weights(
    rollouts: RolloutExecutor,
    reweighted_skills: Collection[str],
    tasks: Sequence[Task],
    usage: LoggedUsage,
) -> bool | None:
    """Test whether the runner applies weights, in at most half of the remaining budget.

    A definite result is kept in `rollouts.applies_weights`, so it is paid for once.

    Args:
        rollouts: The open trial.
        reweighted_skills: The skills to probe first; other called skills serve as a fallback.
        tasks: The tasks to run.
        usage: Tells which task types call `reweighted_skills`.

    Returns:
        True if the calls of any probed skill fell, False if they were shown not to, and None if
        the runner reported too few calls to tell.
    """
    if rollouts.applies_weights is not None:
        return rollouts.applies_weights
    rollout_limit = rollouts.requested_count + rollouts.remaining_budget // 2
    logged_types = {label for name in reweighted_skills for label in usage.call_rates.get(name, ())}
    likely_tasks = [task for task in tasks if task.type in logged_types] or tasks
    callers = _find_calling_tasks(rollouts, likely_tasks)
    names = sorted(callers, key=lambda s: (s not in reweighted_skills, -len(callers[s]), s))
    probes = ((name, probe) for name in names if (probe := _stage_probe(rollouts, name)))
    for name, probe in islice(probes, MAX_PROBED_SKILLS):
        responds = _probe_skill(rollouts, name, probe, callers[name], rollout_limit)
        if responds is not None:
            rollouts.applies_weights = responds
        if responds:
            break
    return rollouts.applies_weights


def _get_called_skills(library: Library, run: Run) -> set[str]:
    return {skill.name for step in run.steps for skill in library.resolve(step.skill)}


def _find_calling_tasks(rollouts: RolloutExecutor, tasks: Sequence[Task]) -> dict[str, list[Task]]:
    """Map each called skill to the tasks that called it, on the current library."""
    draws = cycle_shuffled_tasks(tasks, rollouts.seed, "weights", rollouts.requested_count)
    baseline = rollouts.get_variant()
    count = min(DISCOVERY_ROLLOUTS, rollouts.remaining_budget // 8)
    batch = [Rollout(task, seed, baseline) for task, seed in islice(draws, count)]
    callers: dict[str, list[Task]] = {}
    for rollout, run in zip(batch, rollouts.run_batch(batch), strict=True):
        for name in _get_called_skills(rollouts.library, run) if run else ():
            callers.setdefault(name, []).append(rollout.task)
    return callers


def _stage_probe(rollouts: RolloutExecutor, name: str) -> LibraryVariant | None:
    """Return the library with `name` at `PROBE_WEIGHT`, or None if its weight cannot change."""
    decision = Decision(skill=name, action="downweight", weight=MIN_CONFIG_WEIGHT)
    try:
        variant = rollouts.get_variant([decision])
    except InputError, RefusedError:
        return None
    overrides = [Offer(name, PROBE_WEIGHT, o.absorbs) for o in variant.offers if o.name == name]
    return replace(variant, offer_overrides=tuple(overrides))


def _probe_skill(
    rollouts: RolloutExecutor,
    name: str,
    probe: LibraryVariant,
    tasks: Sequence[Task],
    rollout_limit: int,
) -> bool | None:
    """Return whether the low weight reduces the calls of `name`, or None if undecided."""
    draws = cycle_shuffled_tasks(tasks, rollouts.seed, "probe", rollouts.requested_count)
    variants = rollouts.get_variant(), probe
    rollout_limit = min(rollout_limit, rollouts.requested_count + 2 * MAX_PAIRS_PER_SKILL)
    log_ratio = 0.0
    while (pair_count := min(PAIRS_PER_BATCH, (rollout_limit - rollouts.requested_count) // 2)) > 0:
        runs = rollouts.run_batch(
            [Rollout(*draw, variant) for draw in islice(draws, pair_count) for variant in variants]
        )
        for baseline_run, probe_run in zip(runs[::2], runs[1::2], strict=True):
            if not (baseline_run and probe_run):
                continue
            if name in _get_called_skills(rollouts.library, baseline_run):
                log_ratio += _BASELINE_CALL_EVIDENCE
            if name in _get_called_skills(rollouts.library, probe_run):
                log_ratio += _PROBE_CALL_EVIDENCE
        if abs(log_ratio) >= -math.log(ERROR_RATE):
            return log_ratio < 0
    return None
