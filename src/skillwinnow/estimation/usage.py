"""Match logged names to a library's skills, and count each skill's calls and offers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skillwinnow.estimation.results import format_count, format_name_list
from skillwinnow.estimation.statistics import (
    Array,
    binarize_matrix,
    scale_rows,
    sum_entries,
    sum_rows,
)
from skillwinnow.library import Library
from skillwinnow.library.names import is_external
from skillwinnow.library.versions import parse_version
from skillwinnow.runs.table import ABSENT, SUCCESS, Runs

_CHUNK_RUNS = 500_000  # bounds the memory of per-step temporary arrays


@dataclass(frozen=True)
class EventSpan:
    """For each column, an event count and the times of the first and last event (or NaN)."""

    runs: Array
    first: Array
    last: Array


class SkillUsage:
    """The calls and offers in a run table, matched to a library.

    Per-skill arrays are indexed by column: the library's skills first, then the logged names that
    do not resolve to exactly one skill.

    Attributes:
        names: The name of each column.
        index: The column of each of the library's skills.
        skills: The number of the library's skills.
        step: The column of each step.
        failed: The indices of the steps that failed or timed out.
        calls: The call count of each column.
        failures: The failed call count of each column.
        ambiguous: The matching skills of each called name that has several.
        external: The called names that belong to another host, project, plugin or MCP server.
        unknown: The other unmatched names, most called first, each with the nearest skill name.
    """

    def __init__(self, library: Library, runs: Runs):
        self.runs = runs
        self.names = [skill.name for skill in library]
        self.index = {name: column for column, name in enumerate(self.names)}
        self.skills = len(self.names)
        self.ambiguous: dict[str, list[str]] = {}
        self._columns_by_code = np.array(
            [self._resolve_column(library, name) for name in runs.names], np.int32
        )
        self.step = self._columns_by_code[runs.skill]
        self.failed = np.flatnonzero(runs.status != SUCCESS)
        self.calls = np.zeros(len(self.names), np.int64)
        np.add.at(self.calls, self.step, 1)  # bincount would first widen a copy of every step
        self.failures = np.bincount(self.step[self.failed], minlength=len(self.names))
        unmatched = [
            self.names[column]
            for column in np.argsort(-self.calls, kind="stable")
            if column >= self.skills and self.calls[column]
        ]
        self.external = [name for name in unmatched if is_external(name)]
        internal = [name for name in unmatched if not is_external(name)]
        self.ambiguous = {name: self.ambiguous[name] for name in internal if name in self.ambiguous}
        self.unknown = {
            name: library.suggest_name(name) for name in internal if name not in self.ambiguous
        }
        self._newest_versions = [skill.version for skill in library]

    def _resolve_column(self, library: Library, logged: str) -> int:
        matches = [skill.name for skill in library.resolve(logged)]
        if len(matches) == 1:
            return self.index[matches[0]]
        if matches:
            self.ambiguous[logged] = matches
        self.names.append(logged)
        return len(self.names) - 1

    def notes(self) -> list[str]:
        """Return notes on skipped log lines and on names that do not match exactly one skill."""
        notes, skipped = [], self.runs.skipped
        if skipped:
            notes.append(
                f"Skipped {format_count(len(skipped), 'log line')}: {format_name_list(skipped, 3)}"
            )
        for logged, names in self.ambiguous.items():
            notes.append(f"'{logged}' in the logs may mean {' or '.join(names)}; set an alias.")
        names = [
            f"{name} (nearest: {nearest})" if nearest else name
            for name, nearest in self.unknown.items()
        ]
        if names:
            notes.append(
                f"No skill matches {format_count(len(names), 'called name')}: "
                f"{format_name_list(names)}."
            )
        if self.external:
            notes.append(
                "Calls of a namesake in another host, project, plugin or MCP server were not "
                f"counted: {format_name_list(self.external)}."
            )
        return notes

    def get_run_indices(self, steps: Array) -> Array:
        """Return the row of the run that contains each of `steps`."""
        return np.searchsorted(self.runs.start, steps, side="right") - 1

    @cached_property
    def outdated(self) -> Array:
        """The steps that called a version other than the library's newest, as after a revert."""
        if self.runs.version is None:
            return np.empty(0, np.int64)
        steps = np.flatnonzero((self.runs.version != ABSENT) & (self.step < self.skills))
        size = len(self.runs.versions)
        keys = self.step[steps].astype(np.int64) * size + self.runs.version[steps]
        outdated_keys = [
            key
            for key in np.unique(keys).tolist()
            if _is_other_version(self.runs.versions[key % size], self._newest_versions[key // size])
        ]
        return np.asarray(steps[np.isin(keys, outdated_keys)])

    @cached_property
    def call_matrix(self) -> sparse.csr_array:
        """Runs by columns, with a 1 where the run made a call.

        Calls of an outdated version fall in a second set of columns, after those of `names`.
        """
        column, width = self.step.copy(), len(self.names)
        column[self.outdated] += width
        entries = np.ones(len(column), np.int8), column, self.runs.start.astype(np.int32)
        return binarize_matrix(sparse.csr_array(entries, shape=(len(self.runs), 2 * width)))

    def sum_by_context(self, values: Array) -> sparse.csr_array:
        """Return columns by task types: the sum of `values` over the runs with a call."""
        calls = scale_rows(self.call_matrix, values)
        return sum_rows(calls, self.runs.type, len(self.runs.types)).T.tocsr()

    @cached_property
    def used(self) -> EventSpan:
        """The calls of each column. `runs` counts calls, of which a run may have several."""
        first, last = np.full((2, len(self.names)), np.nan)
        start = self.runs.start
        for offset in range(0, len(self.runs), _CHUNK_RUNS):
            bounds = start[offset : offset + _CHUNK_RUNS + 1]
            times = np.repeat(self.runs.time[offset : offset + _CHUNK_RUNS], np.diff(bounds))
            np.fmin.at(first, self.step[bounds[0] : bounds[-1]], times)
            np.fmax.at(last, self.step[bounds[0] : bounds[-1]], times)
        return EventSpan(self.calls, first, last)

    @cached_property
    def offers(self) -> sparse.csr_array:
        """A row for each distinct offer, with a 1 for each column in it."""
        offer_sets = self.runs.offers
        start = np.cumsum([0, *map(len, offer_sets)])
        columns = self._columns_by_code[np.concatenate([np.empty(0, np.int32), *offer_sets])]
        shape = (len(offer_sets), len(self.names))
        return binarize_matrix(
            sparse.csr_array((np.ones(len(columns)), columns, start), shape=shape)
        )

    @cached_property
    def offered(self) -> EventSpan:
        """The offers of each column in all runs."""
        return self.count_offers(np.ones(len(self.runs), bool))

    def count_offers(self, mask: Array) -> EventSpan:
        """Count each column's offers in the runs that `mask` selects."""
        recorded = mask & (self.runs.offer != ABSENT)
        offer, time = self.runs.offer[recorded], self.runs.time[recorded]
        entries = self.offers.tocoo()
        extrema = []
        for reducer in (np.fmin, np.fmax):
            by_offer = np.full(len(self.runs.offers), np.nan)
            reducer.at(by_offer, offer, time)
            extrema.append(np.full(len(self.names), np.nan))
            reducer.at(extrema[-1], entries.col, by_offer[entries.row])
        counts = self.offers.T @ np.bincount(offer, minlength=len(self.runs.offers))
        return EventSpan(counts.astype(np.int64), *extrema)

    def _get_next_steps(self, steps: Array) -> Array:
        """Return the successor of each of `steps` that is not the last step of its run."""
        is_run_start = np.zeros(len(self.step) + 1, bool)
        is_run_start[self.runs.start] = True
        next_steps: Array = steps + 1
        return np.asarray(next_steps[~is_run_start[next_steps]])

    @cached_property
    def after_failure(self) -> Array:
        """For each column, the number of calls directly after a failed call of another skill."""
        steps = self._get_next_steps(self.failed)
        steps = steps[self.step[steps] != self.step[steps - 1]]
        return np.bincount(self.step[steps], minlength=len(self.names))

    @cached_property
    def follows(self) -> sparse.csr_array:
        """Entry (a, b) counts the calls of b that directly follow a call of a."""
        steps = self._get_next_steps(np.arange(len(self.step), dtype=np.int32))
        size = len(self.names)
        return sum_entries(self.step[steps - 1], self.step[steps], None, (size, size))


def _is_other_version(logged: str, newest: str | None) -> bool:
    logged_key, newest_key = parse_version(logged), parse_version(newest)
    return logged_key is not None and newest_key is not None and logged_key != newest_key
