"""Change-point detection for the success rate and for categorical distributions of runs.

A scan statistic compares trailing windows of many sizes with the runs before them. The critical
value of a window grows with the number of such windows in a month, so the monthly false alarm
probability does not depend on how often the scan runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from skillwinnow.estimation.statistics import SECONDS_PER_DAY, Array
from skillwinnow.monitoring.stratification import (
    MIN_VARIANCE,
    compute_group_moments,
    compute_stratified_drop,
)

MIN_WINDOW_RUNS = 15  # on each side of a change point
WINDOW_GROWTH_FACTOR = 2**0.2  # the ratio of consecutive window sizes
# Offsets in the list of sizes, which give baselines of 1 and 7 times the window's length.
BASELINE_OFFSETS = (5, 15)
# The effective number of tests among overlapping windows, per disjoint window.
WINDOW_OVERLAP_FACTOR = 50
MIN_SHIFT_Z = 4
DAYS_PER_MONTH = 30
MIN_DAILY_BATCHES = 11  # shorter logs are split into FALLBACK_BATCH_COUNT equal batches
FALLBACK_BATCH_COUNT = 20


@dataclass(frozen=True)
class ChangePoint:
    """A detected change.

    Attributes:
        time: The time of the first run after the change.
        run_count: The number of runs after the change.
        before: The success rate, or the frequency of `category`, before the change.
        after: The same value after the change.
        category: For a distribution shift, the category whose frequency increased most.
    """

    time: float
    run_count: int
    before: float
    after: float
    category: int = 0


def find_drop(
    times: Array, groups: Array, outcomes: Array, margin: float, false_alarms: float
) -> ChangePoint | None:
    """Find the most significant persistent drop in success, with a stratified scan statistic.

    Args:
        times: Run times in seconds, ascending.
        groups: The stratum of each run, so that a shift to harder tasks is not a drop.
        outcomes: The outcome of each run.
        margin: The minimum drop to report.
        false_alarms: The target probability of a false alarm per month.

    Returns:
        The change point, or None.
    """
    if len(times) < 2 * MIN_WINDOW_RUNS:
        return None
    span = _scan_for_drop(times, groups, outcomes, margin, false_alarms)
    if span is None:
        return None
    times, groups, outcomes = times[-span:], groups[-span:], outcomes[-span:]
    split = _find_split_index(-_compute_residuals(groups, outcomes))
    group_count = groups.max() + 1
    baseline = compute_group_moments(groups[:split], outcomes[:split], group_count)

    def compute_drop_from(start: int) -> float:
        moments = compute_group_moments(groups[start:], outcomes[start:], group_count)
        return compute_stratified_drop(baseline, moments)[0]

    drop = compute_drop_from(split)
    last_third_start = split + 2 * (span - split) // 3
    has_recovered = compute_drop_from(last_third_start) < drop / 3
    if drop <= margin or has_recovered:
        return None
    rate_after = float(outcomes[split:].mean())
    return ChangePoint(float(times[split]), span - split, min(rate_after + drop, 1.0), rate_after)


def find_shift(
    times: Array, categories: Array, margin: float, min_days: float
) -> ChangePoint | None:
    """Find the most significant shift in a categorical distribution, by total variation distance.

    Args:
        times: Run times in seconds, ascending.
        categories: The category of each run.
        margin: The minimum distance to report.
        min_days: The minimum duration on each side, capped at a third of the log.

    Returns:
        The change point and the category whose frequency increased most, or None.
    """
    if len(times) < 2 * MIN_WINDOW_RUNS:
        return None
    if not (shift := _scan_for_shift(times, categories, margin, min_days)):
        return None
    span, frequency_changes = shift
    times, categories = times[-span:], categories[-span:]
    category = int(frequency_changes.argmax())
    split = _find_split_index(np.sign(frequency_changes)[categories])
    before = float((categories[:split] == category).mean())
    after = float((categories[split:] == category).mean())
    return ChangePoint(float(times[split]), span - split, before, after, category)


def estimate_overdispersion(times: Array, groups: Array, outcomes: Array) -> float:
    """Estimate day-to-day overdispersion from the mean squared successive difference.

    The two largest differences are excluded, because they may be the change under test.

    Args:
        times: Run times in seconds, ascending.
        groups: The stratum of each run.
        outcomes: The outcome of each run.

    Returns:
        The factor, at least 1, by which to inflate a standard error that assumes independent runs.
    """
    residuals = _compute_residuals(groups, outcomes)
    days, batches = np.unique(times // SECONDS_PER_DAY, return_inverse=True)
    if len(days) < MIN_DAILY_BATCHES:
        batches = np.arange(len(times)) * FALLBACK_BATCH_COUNT // len(times)
    counts = np.bincount(batches)
    batch_means = np.bincount(batches, residuals) / counts
    squared_differences = np.diff(batch_means) ** 2 / (1 / counts[1:] + 1 / counts[:-1])
    trimmed_mean = np.sort(squared_differences)[:-2].mean()
    return float(np.sqrt(max(1, trimmed_mean / max(residuals.var(), MIN_VARIANCE))))


def get_critical_z(alpha: float) -> float:
    """Return the critical value of a one-sided z-test at significance level `alpha`."""
    return -NormalDist().inv_cdf(alpha)


def _scan_for_drop(
    times: Array, groups: Array, outcomes: Array, margin: float, false_alarms: float
) -> int | None:
    """Return the run count of the most significant window plus its baseline, or None."""
    sizes = _list_window_sizes(len(times))
    moments = np.stack(
        [_sum_trailing_windows(sizes, groups, outcomes**power) for power in range(3)], axis=1
    )
    overdispersion = estimate_overdispersion(times, groups, outcomes)
    duration = max(times[-1] - times[0], SECONDS_PER_DAY)
    runs_per_month = len(times) * DAYS_PER_MONTH * SECONDS_PER_DAY / duration
    tests_per_window = WINDOW_OVERLAP_FACTOR * np.log2(len(times) / MIN_WINDOW_RUNS)
    best_z, best_span = 0.0, None
    for window, span in _iterate_windows(sizes):
        baseline = moments[span] - moments[window]
        drop, standard_error = compute_stratified_drop(baseline, moments[window])
        standard_error *= overdispersion
        test_count = tests_per_window * max(runs_per_month / sizes[window], 1)
        required_z = max(get_critical_z(false_alarms / test_count), best_z)
        if drop > max(required_z * standard_error, margin + standard_error):
            best_z, best_span = drop / standard_error, sizes[span]
    return best_span


def _scan_for_shift(
    times: Array, categories: Array, margin: float, min_days: float
) -> tuple[int, Array] | None:
    """Return the run count of the most significant span, and each category's frequency change."""
    sizes = _list_window_sizes(len(times))
    counts = _sum_trailing_windows(sizes, categories, None)
    min_duration = min(min_days * SECONDS_PER_DAY, (times[-1] - times[0]) / 3)
    best_z, best_shift = 0.0, None
    for window, span in _iterate_windows(sizes):
        split_time, start_time = times[-sizes[window]], times[-sizes[span]]
        if min(times[-1] - split_time, split_time - start_time) < min_duration:
            continue
        baseline_size = sizes[span] - sizes[window]
        changes = counts[window] / sizes[window] - (counts[span] - counts[window]) / baseline_size
        frequencies = counts[span] / sizes[span]
        variance_factor = 1 / sizes[window] + 1 / baseline_size
        variances = frequencies * (1 - frequencies) * variance_factor
        null_distance = np.sqrt(variances / (2 * np.pi)).sum()
        distance = np.abs(changes).sum() / 2 - null_distance
        z_score = 2 * distance / np.sqrt(variance_factor)  # uses the largest possible variance
        if distance > margin and z_score > max(best_z, MIN_SHIFT_Z):
            best_z, best_shift = z_score, (sizes[span], changes)
    return best_shift


def _list_window_sizes(run_count: int) -> Array:
    exponents = np.arange(np.log(run_count / MIN_WINDOW_RUNS) / np.log(WINDOW_GROWTH_FACTOR))
    return np.append((MIN_WINDOW_RUNS * WINDOW_GROWTH_FACTOR**exponents).astype(int), run_count)


def _iterate_windows(sizes: Array) -> Iterator[tuple[int, int]]:
    """Yield pairs of indices into `sizes`: a window, and the span of it plus its baseline."""
    for window, size in enumerate(sizes):
        for span in {min(window + offset, len(sizes) - 1) for offset in BASELINE_OFFSETS}:
            if sizes[span] - size >= MIN_WINDOW_RUNS:
                yield window, span


def _sum_trailing_windows(sizes: Array, groups: Array, values: Array | None) -> Array:
    """Sum `values` by group over the last `size` runs, with one row for each of `sizes`."""
    smallest_window = np.repeat(np.arange(len(sizes)), np.diff(sizes, prepend=0))[::-1]
    group_count = int(groups.max()) + 1
    sums = np.bincount(smallest_window * group_count + groups, values, len(sizes) * group_count)
    return sums.reshape(-1, group_count).cumsum(axis=0)


def _compute_residuals(groups: Array, outcomes: Array) -> Array:
    means = np.bincount(groups, outcomes) / np.maximum(np.bincount(groups), 1)
    return np.asarray(outcomes - means[groups])


def _find_split_index(signal: Array) -> int:
    """Return the index of the most likely upward step in `signal`, by standardized CUSUM."""
    splits = np.arange(MIN_WINDOW_RUNS, len(signal) - MIN_WINDOW_RUNS + 1)
    cusum = -np.cumsum(signal - signal.mean())[splits - 1]
    return int(splits[(cusum / np.sqrt(splits * (len(signal) - splits))).argmax()])
