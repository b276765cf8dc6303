"""Test the call failure rate of each skill's current version against a limit."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc

from skillwinnow.core.config import HealthSettings
from skillwinnow.estimation.statistics import SECONDS_PER_DAY, Array
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.runs.table import SUCCESS, TIMEOUT

ALPHA = 0.05


class CallCounts(NamedTuple):
    """A skill's calls in one period. `failures` includes `timeouts`."""

    calls: int
    failures: int
    timeouts: int

    @property
    def failure_rate(self) -> float:
        return self.failures / max(self.calls, 1)


class FailureRate(NamedTuple):
    """A skill whose observed failure rate exceeds the limit."""

    skill: str
    counts: CallCounts
    is_significant: bool
    is_recent_only: bool = False  # `counts` omits calls older than `recent_days`


def find_high_failure_rates(usage: SkillUsage, settings: HealthSettings) -> list[FailureRate]:
    """Run one-sided binomial tests on all calls and on recent calls of each skill.

    Args:
        usage: The runs, matched to the library.
        settings: The failure rate limit, the minimum failure count and the recent period.

    Returns:
        The skills above the limit, except those whose recent calls show a recovery.
    """
    runs = usage.runs
    is_current = np.ones(len(usage.step), bool)
    is_current[usage.outdated] = False
    cutoff = np.fmax.reduce(runs.time, initial=0) - settings.recent_days * SECONDS_PER_DAY
    is_recent = np.repeat(runs.time >= cutoff, np.diff(runs.start))
    overall_counts = _count_calls(usage, is_current)
    recent_counts = _count_calls(usage, is_current & is_recent)
    results = (
        _test_failure_rate(name, overall, recent, settings)
        for name, overall, recent in zip(
            usage.names[: usage.skills], overall_counts, recent_counts, strict=False
        )
    )
    return [result for result in results if result]


def _count_calls(usage: SkillUsage, step_mask: Array) -> list[CallCounts]:
    status = usage.runs.status
    masks = step_mask, step_mask & (status != SUCCESS), step_mask & (status == TIMEOUT)
    counts = [np.bincount(usage.step[mask], minlength=len(usage.names)) for mask in masks]
    return [CallCounts(*row) for row in np.transpose(counts).tolist()]


def _test_failure_rate(
    name: str, overall: CallCounts, recent: CallCounts, settings: HealthSettings
) -> FailureRate | None:
    limit = settings.max_failure_rate

    def exceeds_limit(counts: CallCounts) -> bool:
        return counts.failures >= settings.min_cases and _exceeds_rate(counts, limit)

    is_within_limit = recent.failures <= limit * recent.calls
    if is_within_limit and bdtr(recent.failures, recent.calls, overall.failure_rate) < ALPHA:
        return None
    if exceeds_limit(recent) and (
        _exceeds_rate(recent, overall.failure_rate) or not exceeds_limit(overall)
    ):
        is_recent_only = recent.calls < overall.calls
        return FailureRate(name, recent, is_significant=True, is_recent_only=is_recent_only)
    if overall.failure_rate > limit or exceeds_limit(overall):
        return FailureRate(name, overall, is_significant=exceeds_limit(overall))
    return None


def _exceeds_rate(counts: CallCounts, rate: float) -> bool:
    return bool(bdtrc(counts.failures - 1, counts.calls, rate) < ALPHA)
