"""Curation triggers from the library's size and age, and from change points in the logs."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

import numpy as np
from msgspec import Struct

from skillwinnow.core.config import TriggerKind, WatchSettings
from skillwinnow.estimation.contexts.inference import label_runs_by_request
from skillwinnow.estimation.results import format_count, format_iso_timestamp
from skillwinnow.estimation.statistics import SECONDS_PER_DAY, Z90, Array
from skillwinnow.library import Library
from skillwinnow.monitoring.change_points import (
    MIN_WINDOW_RUNS,
    ChangePoint,
    find_drop,
    find_shift,
)
from skillwinnow.monitoring.state import WatchState
from skillwinnow.monitoring.stratification import compute_group_moments, compute_stratified_drop
from skillwinnow.runs import Runs

UNDATED_RUNS_PER_DAY = 1000  # the assumed rate of a log without timestamps, in line order
REGROWTH_FACTOR = 1.05  # the growth after which an oversized library triggers curation again
MIN_ADDED_SKILLS = 5  # for the growth trigger
MIN_TASK_MIX_DAYS = 7  # shorter shifts may be a weekly cycle
MIN_MODEL_SHIFT = 0.5  # total variation distance
RECENT_RUN_COUNT = 3000
RECENT_RUNS_PER_TYPE = 100
type Detection = tuple[ChangePoint, str] | None  # a change point and the start of its message


class Trigger(Struct, kw_only=True):
    """A reason to curate the library.

    Attributes:
        kind: The condition that holds.
        message: A description with the measured values.
        new: False if an earlier call of `watch` has handled the trigger.
        since: The ISO time at which the condition began, if the logs show it.
        skills: The skills that the trigger concerns.
    """

    kind: TriggerKind
    message: str
    new: bool = True
    since: str | None = None
    skills: list[str] = []


class RunStream:
    """The production runs of the last `days` days of the logs, in chronological order.

    `rows` indexes into `runs`; the other arrays have one element for each of `rows`. Given a
    `library`, untyped runs have their inferred contexts as task types.
    """

    def __init__(self, runs: Runs, days: float, library: Library | None = None):
        self._logged_runs = runs
        self.runs = runs = runs if library is None else label_runs_by_request(library, runs)
        self.has_timestamps = bool(2 * np.isfinite(runs.time).sum() > len(runs))
        times = runs.time
        if not self.has_timestamps:
            times = np.arange(len(runs)) * (SECONDS_PER_DAY / UNDATED_RUNS_PER_DAY)
        # Runs with randomly withheld skills, as in a trial, do not represent production.
        has_withheld_skills = np.array([*map(len, runs.offers), 0])[runs.withheld] > 0
        rows = np.flatnonzero(np.isfinite(times) & ~has_withheld_skills)
        rows = rows[np.argsort(times[rows], kind="stable")]
        # The 99.9th percentile, so that an outlier in the future does not move the window.
        self.end_time = float(times[rows[-1 - len(rows) // 1000]]) if len(rows) else 0.0
        self.rows = rows[np.abs(times[rows] - self.end_time) <= days * SECONDS_PER_DAY]
        self.times = times[self.rows]
        self.outcomes = runs.outcome[self.rows].astype(float)
        self.types = runs.type[self.rows]
        self.models = runs.model[self.rows]
        self.has_outcome = np.isfinite(self.outcomes)

    def select_recent_runs(self) -> Runs:
        """Return the newest runs overall, together with the newest runs of each task type."""
        order = np.argsort(self.types, kind="stable")
        sorted_types = self.types[order]
        recency_ranks = np.searchsorted(sorted_types, sorted_types, "right") - np.arange(len(order))
        rows_by_type = self.rows[order[recency_ranks <= RECENT_RUNS_PER_TYPE]]
        return self._logged_runs.take(np.union1d(self.rows[-RECENT_RUN_COUNT:], rows_by_type))

    def compute_moments(self, mask: Array) -> Array:
        """Return the outcome moments, by task type, of the runs that `mask` selects."""
        mask = mask & self.has_outcome
        return compute_group_moments(self.types[mask], self.outcomes[mask], len(self.runs.types))


def detect_library_triggers(
    skill_count: int, stream: RunStream, state: WatchState, settings: WatchSettings
) -> Iterator[Trigger]:
    """Yield the `size`, `age` and `growth` triggers that hold."""
    previous_count = state.min_skill_count
    if skill_count > settings.max_skills:
        limit = settings.max_skills
        has_regrown = skill_count > previous_count * REGROWTH_FACTOR
        yield Trigger(
            kind="size",
            message=f"The library has {skill_count:,} skills; the limit is {limit:,}.",
            new="size" not in state.handled_until or has_regrown,
        )
    age_days = (time.time() - state.curated_at) / SECONDS_PER_DAY
    if age_days >= settings.max_age_days:
        message = f"The library has not been curated for {format_count(int(age_days), 'day')}."
        yield Trigger(kind="age", message=message)
    growth_limit = previous_count * (1 + settings.max_growth)
    if skill_count < max(growth_limit, previous_count + MIN_ADDED_SKILLS):
        return
    is_after = stream.times > state.handled_until.get("growth", state.curated_at)
    before, after = stream.compute_moments(~is_after), stream.compute_moments(is_after)
    drop, standard_error = compute_stratified_drop(before, after)
    if min(before[0].sum(), after[0].sum()) >= MIN_WINDOW_RUNS and -drop < Z90 * standard_error:
        message = (
            f"The library grew from {previous_count:,} to {skill_count:,} skills, and success did "
            f"not measurably rise ({-100 * drop:+.1f} points)."
        )
        yield Trigger(kind="growth", message=message)


def detect_log_triggers(
    stream: RunStream, state: WatchState, settings: WatchSettings
) -> Iterator[Trigger]:
    """Yield the `success_drop`, `task_mix` and `model` triggers that hold.

    Detection uses only the logs; `state` determines whether a trigger is new.
    """
    runs = stream.runs
    detectors: dict[TriggerKind, Callable[[Array], Detection]] = {
        "success_drop": partial(_detect_drop, stream, settings),
        "task_mix": partial(
            _detect_shift,
            stream,
            stream.types,
            runs.types,
            settings.max_mix_shift,
            MIN_TASK_MIX_DAYS,
        ),
        "model": partial(_detect_shift, stream, stream.models, runs.models, MIN_MODEL_SHIFT, 0),
    }
    max_age = settings.max_age_days * SECONDS_PER_DAY
    for kind, detect in detectors.items():
        handled_until = state.handled_until.get(kind, -np.inf)
        detection = detect(stream.times > handled_until)
        is_new = detection is not None
        if not is_new and stream.end_time - handled_until < max_age:
            detection = detect(np.ones(len(stream.times), bool))
        if not detection:
            continue
        change, subject = detection
        since = format_iso_timestamp(change.time) if stream.has_timestamps else None
        date_clause = f", since {since[:10]}" if since else ""
        message = (
            f"{subject} from {change.before:.0%} to {change.after:.0%} over the last "
            f"{format_count(change.run_count, 'run')}{date_clause}."
        )
        yield Trigger(kind=kind, message=message, new=is_new, since=since)


def _detect_drop(stream: RunStream, settings: WatchSettings, mask: Array) -> Detection:
    mask = mask & stream.has_outcome
    times, types, outcomes = stream.times[mask], stream.types[mask], stream.outcomes[mask]
    change = find_drop(times, types, outcomes, settings.max_drop, settings.false_alarms)
    return (change, "On the same mix of tasks, success fell") if change else None


def _detect_shift(
    stream: RunStream, codes: Array, names: list[str], margin: float, min_days: float, mask: Array
) -> Detection:
    if len(names) < 2:
        return None
    is_named = np.array([bool(name) for name in names], bool)
    mask = mask & is_named[codes]
    change = find_shift(stream.times[mask], codes[mask], margin, min_days)
    return (change, f"The share of runs with '{names[change.category]}' rose") if change else None


def parse_timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
