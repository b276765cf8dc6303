"""Detect pairs of skills between which the agent selects incorrectly."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from skillwinnow.estimation.results import format_count, format_points
from skillwinnow.estimation.statistics import Array
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.monitoring.change_points import get_critical_z
from skillwinnow.monitoring.stratification import compute_stratified_difference
from skillwinnow.runs.table import ABSENT, SUCCESS

FAMILY_ALPHA = 0.02  # the family-wise error rate of each kind of signal, over all pairs
MAX_OUTCOME_DEVIATION = 0.5  # the largest standard deviation of an outcome in [0, 1]
type SkillPair = tuple[str, str]


class ConfusionSignal(NamedTuple):
    """One piece of evidence that `wrong_skill` is selected in place of the other of `pair`."""

    cost: int  # the approximate number of affected runs
    pair: SkillPair
    wrong_skill: str
    clause: str


class Confusion(NamedTuple):
    """The signals for one pair, and further similar skills that outperform its wrong skill."""

    signals: list[ConfusionSignal]
    better_skills: list[str]


def find_confusions(
    usage: SkillUsage,
    similar_pairs: list[SkillPair],
    corrections: Counter[SkillPair],
    min_cases: int,
) -> list[Confusion]:
    """Find confused pairs from user corrections, fallbacks and outcomes on shared tasks.

    Args:
        usage: The runs, matched to the library.
        similar_pairs: The pairs to test, with a Bonferroni correction for their number.
        corrections: The number of user corrections for each (wrong skill, correct skill).
        min_cases: The minimum number of affected runs for a pair.

    Returns:
        One entry per confused pair; a skill that only underperforms has one entry in total.
    """
    detector = _ConfusionDetector(usage, min_cases, len(similar_pairs))
    similar = set(similar_pairs)
    dissimilar_pairs = {
        (min(pair), max(pair)) for pair in corrections if not {pair, pair[::-1]} & similar
    }
    confusions, unconfirmed_gaps = [], []
    for pair in (*similar_pairs, *sorted(dissimilar_pairs)):
        signals = list(_find_corrections(pair, corrections))
        gaps: list[ConfusionSignal] = []
        if pair in similar:
            signals += detector.find_fallbacks(pair)
            gaps += detector.compare_shared_tasks(pair)
        if sum(signal.cost for signal in signals + gaps) < min_cases:
            continue
        if signals:
            confusions.append(Confusion(signals + gaps, []))
        else:
            unconfirmed_gaps += gaps
    return confusions + _group_by_wrong_skill(unconfirmed_gaps)


def _find_corrections(
    pair: SkillPair, corrections: Counter[SkillPair]
) -> Iterator[ConfusionSignal]:
    for wrong, correct in (pair, pair[::-1]):
        if count := corrections[wrong, correct]:
            clause = f"users expected {correct} in {format_count(count, 'run')} that called {wrong}"
            yield ConfusionSignal(count, pair, wrong, clause)


def _group_by_wrong_skill(signals: list[ConfusionSignal]) -> list[Confusion]:
    """Keep each skill's costliest signal, because a weak skill underperforms all similar ones."""
    confusions: dict[str, Confusion] = {}
    for signal in sorted(signals, reverse=True):
        if confusion := confusions.get(signal.wrong_skill):
            first, second = signal.pair
            confusion.better_skills.append(second if first == signal.wrong_skill else first)
        else:
            confusions[signal.wrong_skill] = Confusion([signal], [])
    return list(confusions.values())


class _RepeatedTasks(NamedTuple):
    """A skill's runs of tasks that ran more than once."""

    rows: Array
    tasks: Array
    moments: Array  # the run count and the success count of each task


class _ConfusionDetector:
    def __init__(self, usage: SkillUsage, min_cases: int, pair_count: int):
        runs = usage.runs
        self._usage = usage
        self._min_cases = min_cases
        self._alpha = FAMILY_ALPHA / max(pair_count, 1)
        self._critical_z = get_critical_z(self._alpha / 2)
        order = np.argsort(usage.step.astype(np.min_scalar_type(len(usage.names))), kind="stable")
        step_groups = np.split(order, np.cumsum(usage.calls))
        self._steps_by_skill = dict(zip(usage.names, step_groups, strict=False))
        self._step_rows = np.repeat(np.arange(len(runs)), np.diff(runs.start))
        # For each step, the column of the next call in the same run if that call succeeded.
        is_same_run = self._step_rows[1:] == self._step_rows[:-1]
        next_succeeded = is_same_run & (runs.status[1:] == SUCCESS)
        self._next_columns = np.full_like(usage.step, ABSENT)
        self._next_columns[:-1] = np.where(next_succeeded, usage.step[1:], ABSENT)
        is_labeled = np.isfinite(runs.outcome) & (runs.task != ABSENT)
        attempt_counts = np.bincount(runs.task[is_labeled], minlength=1)
        self._is_repeated = is_labeled & (attempt_counts[np.where(is_labeled, runs.task, 0)] > 1)
        self._get_repeated_tasks = cache(self._collect_repeated_tasks)

    def find_fallbacks(self, pair: SkillPair) -> Iterator[ConfusionSignal]:
        """Yield a signal for each skill whose failures are followed by a success of the other."""
        for name, fallback in pair, pair[::-1]:
            if count := self._count_fallbacks(name, fallback):
                clause = f"{format_count(count, 'time')} {name} failed and {fallback} then worked"
                yield ConfusionSignal(count, pair, name, clause)

    def compare_shared_tasks(self, pair: SkillPair) -> Iterator[ConfusionSignal]:
        """Yield a signal if one skill does significantly worse on tasks that ran with each."""
        first, second = map(self._get_repeated_tasks, pair)
        tasks, first_indices, second_indices = np.intersect1d(
            first.tasks, second.tasks, assume_unique=True, return_indices=True
        )
        if len(tasks) < self._min_cases:
            return
        rows_with_both = np.intersect1d(first.rows, second.rows, assume_unique=True)
        joint_moments = self._count_outcomes(rows_with_both, tasks)
        first_moments = first.moments[:, first_indices] - joint_moments
        second_moments = second.moments[:, second_indices] - joint_moments
        difference, weights = compute_stratified_difference(first_moments, second_moments)
        gap, task_count = abs(difference), int(np.count_nonzero(weights))
        z_score = gap * np.sqrt(weights.sum()) / MAX_OUTCOME_DEVIATION
        if task_count < self._min_cases or z_score <= self._critical_z:
            return
        worse, moments = (pair[0], first_moments) if difference < 0 else (pair[1], second_moments)
        clause = (
            f"{format_count(task_count, 'task')} ran with each of the two, and selecting {worse} "
            f"changes their success by {format_points(-gap)}"
        )
        yield ConfusionSignal(round(gap * moments[0][weights > 0].sum()), pair, worse, clause)

    def _count_fallbacks(self, name: str, fallback: str) -> int:
        """Count successes of `fallback` directly after a failure of `name`.

        The result is 0 unless a binomial test shows a higher rate than after successes of `name`.
        """
        steps = self._steps_by_skill[name]
        is_followed = self._next_columns[steps] == self._usage.index[fallback]
        failed = self._usage.runs.status[steps] != SUCCESS
        count = int(is_followed[failed].sum())
        if count < self._min_cases:
            return 0
        smoothed_base_rate = (is_followed[~failed].sum() + 0.5) / ((~failed).sum() + 5)
        p_value = bdtrc(count - 1, int(failed.sum()), smoothed_base_rate)
        return count if p_value < self._alpha else 0

    def _collect_repeated_tasks(self, name: str) -> _RepeatedTasks:
        rows = self._step_rows[self._steps_by_skill[name]]
        is_first_call = np.diff(rows, prepend=-1) > 0
        rows = rows[self._is_repeated[rows] & is_first_call]
        tasks = np.unique(self._usage.runs.task[rows])
        return _RepeatedTasks(rows, tasks, self._count_outcomes(rows, tasks))

    def _count_outcomes(self, rows: Array, tasks: Array) -> Array:
        """Return the run count and the success count in `rows` for each of the sorted `tasks`."""
        runs = self._usage.runs
        task_indices = np.searchsorted(tasks, runs.task[rows])
        run_counts = np.bincount(task_indices, minlength=len(tasks))
        return np.array([run_counts, np.bincount(task_indices, runs.outcome[rows], len(tasks))])
