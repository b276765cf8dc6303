"""Decide where the absence of a skill's calls from the logs is evidence that it is unused."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from skillwinnow.estimation.results import format_count, format_iso_timestamp
from skillwinnow.estimation.statistics import SECONDS_PER_DAY, Array
from skillwinnow.estimation.usage import EventSpan, SkillUsage
from skillwinnow.library import Library
from skillwinnow.library.hosts import SkillInstallation, get_installations
from skillwinnow.library.hosts.locations import (
    find_project_skills,
    get_canonical_path,
    is_loaded_in,
)
from skillwinnow.library.hosts.state import read_last_uses
from skillwinnow.library.names import is_external
from skillwinnow.runs.table import Provenance

_RUN_RECORDS = Provenance(source="run record")


class CoverageGapKind(Enum):
    """Why the logs may be missing calls of a skill."""

    UNRECOGNISED_SOURCE = auto()
    TOO_FEW_HOST_RUNS = auto()
    NO_HOST_RUNS = auto()


@dataclass(frozen=True)
class CoverageGap:
    """A part of a skill's use that the logs do not cover.

    Attributes:
        kind: The cause.
        source: The log source or the host that lacks coverage.
        run_count: The number of that host's runs that list the skill.
    """

    kind: CoverageGapKind
    source: str
    run_count: int = 0

    def describe(self) -> str:
        """Return the gap as a clause of a decision's reason."""
        match self.kind:
            case CoverageGapKind.UNRECOGNISED_SOURCE:
                return f"no call of any skill was recognised in the {self.source} logs"
            case CoverageGapKind.TOO_FEW_HOST_RUNS:
                run_count = format_count(self.run_count, "run")
                return f"the logs of {self.source} list it in only {run_count}"
            case CoverageGapKind.NO_HOST_RUNS:
                return f"{self.source} loads it, and no log shows its use there"


class LogCoverage:
    """The runs in which each skill was offered and a call of it would have been recognised.

    A source is one log format from one host. Its reader is known to recognise calls only from the
    first to the last call of a skill that it found; run records state their calls explicitly, so
    one call validates all of them.
    """

    def __init__(self, library: Library, usage: SkillUsage):
        self._library, self._usage = library, usage
        # Run records have the code ABSENT (-1), which selects the last entry.
        self._provenances = [*usage.runs.provenances, _RUN_RECORDS]
        self._is_loaded_in = cache(is_loaded_in)
        self._find_project_skills = cache(find_project_skills)
        self._get_host_offers = cache(self._count_host_offers)

    @cached_property
    def offered(self) -> EventSpan:
        """For each column of `usage`, the offers that count as evidence of idleness."""
        hosts = {provenance.host for provenance in self._provenances}
        spans = [self._get_host_offers(host) for host in hosts]
        return EventSpan(
            np.sum([span.runs for span in spans], axis=0),
            np.fmin.reduce([span.first for span in spans]),
            np.fmax.reduce([span.last for span in spans]),
        )

    @cached_property
    def unrecognised_sources(self) -> list[str]:
        """The sources that have runs and no recognised call of a skill."""
        return [name for name, rows in self._sources.items() if not self._observed[rows].any()]

    def explain_uncounted_use(self, name: str) -> str:
        """Return a clause on a sign of use that is not a counted call, or "" if there is none."""
        if name in self._attempted_skills:
            return "a call that was refused or not recognised names it"
        first_offer = self._usage.offered.first[self._usage.index[name]]
        for host, time in self._last_uses.get(name, ()):
            if time >= first_offer:
                return f"{host} records a use on {format_iso_timestamp(time)[:10]}"
        return ""

    def find_gap(self, name: str, min_runs: int = 1, min_days: int = 0) -> CoverageGap | None:
        """Find a use of a skill that the logs do not cover.

        Args:
            name: The skill's name in the library.
            min_runs: The number of runs that must list an uncalled skill in each of its hosts.
            min_days: The number of days that those runs must span.

        Returns:
            The first gap, or None if the coverage is complete.
        """
        column = self._usage.index[name]
        for source, offers in self._unrecognised_offers.items():
            if offers.runs[column] or not self._observed.any():
                return CoverageGap(CoverageGapKind.UNRECOGNISED_SOURCE, source)
        hosts = sorted({entry.host for entry in self._installations.get(name, ()) if entry.in_use})
        for host in hosts:
            # Logs that name no host are attributed to the skill's host only if it has a single one.
            log_hosts = [host, ""] if len(hosts) == 1 else [host]
            if not any(self._is_covered(entry, column, min_runs, min_days) for entry in log_hosts):
                if run_count := int(self._get_host_offers(host).runs[column]):
                    return CoverageGap(CoverageGapKind.TOO_FEW_HOST_RUNS, host, run_count)
                return CoverageGap(CoverageGapKind.NO_HOST_RUNS, host)
        return None

    def _is_covered(self, host: str, column: int, min_runs: int, min_days: int) -> bool:
        if column in self._called_columns.get(host, ()):
            return True
        offers = self._get_host_offers(host)
        days = np.nan_to_num(offers.last[column] - offers.first[column]) // SECONDS_PER_DAY
        return bool(offers.runs[column] >= min_runs and days >= min_days)

    def _select_runs(self, codes: list[int]) -> Array:
        """Return a mask of the runs whose provenance has one of these indices."""
        selected = np.zeros(len(self._provenances), bool)
        selected[codes] = True
        return np.asarray(selected[self._usage.runs.provenance])

    def _group_runs(self, field: str) -> dict[str, Array]:
        """Return a mask of runs for each value of a provenance field that some run has."""
        codes = defaultdict(list)
        for code, provenance in enumerate(self._provenances):
            codes[getattr(provenance, field)].append(code)
        masks = {value: self._select_runs(group) for value, group in codes.items()}
        return {value: mask for value, mask in masks.items() if mask.any()}

    @cached_property
    def _sources(self) -> dict[str, Array]:
        return self._group_runs("source")

    @cached_property
    def _called_columns(self) -> dict[str, set[int]]:
        usage, step_counts = self._usage, np.diff(self._usage.runs.start)
        return {
            host: set(np.unique(usage.step[np.repeat(rows, step_counts)]).tolist())
            for host, rows in self._group_runs("host").items()
        }

    @cached_property
    def _observed(self) -> Array:
        """A mask of the runs in which the reader is known to recognise calls."""
        usage, runs = self._usage, self._usage.runs
        is_skill = (usage.offered.runs > 0) | np.array([*map(is_external, usage.names)], bool)
        is_skill[: usage.skills] = True
        has_steps = runs.start[1:] > runs.start[:-1]
        has_call = np.zeros(len(runs), bool)
        has_call[has_steps] = np.logical_or.reduceat(
            is_skill[usage.step], runs.start[:-1][has_steps]
        )
        observed = np.zeros(len(runs), bool)
        for source, rows in self._sources.items():
            call_times = runs.time[rows & has_call]
            if not len(call_times):
                continue
            if source != _RUN_RECORDS.source:
                first, last = np.fmin.reduce(call_times), np.fmax.reduce(call_times)
                rows = rows & ~(runs.time < first) & ~(runs.time > last)  # keeps undated runs
            observed |= rows
        return observed

    @cached_property
    def _unrecognised_offers(self) -> dict[str, EventSpan]:
        return {
            source: self._usage.count_offers(self._sources[source])
            for source in self.unrecognised_sources
        }

    def _count_host_offers(self, host: str) -> EventSpan:
        """Count the observed offers in one host's logs; a project's skills only in that project."""
        codes = [code for code, entry in enumerate(self._provenances) if entry.host == host]
        offers = self._usage.count_offers(self._observed & self._select_runs(codes))
        if not host or not codes:
            return offers
        logged_directories = {self._provenances[code].working_directory for code in codes}
        directories = {text: Path(text) if text else None for text in logged_directories}
        columns_by_scope = defaultdict(list)
        for name, installations in self._installations.items():
            scope = frozenset(
                text
                for text, directory in directories.items()
                for entry in installations
                if entry.host == host and self._owns_offers(entry, directory)
            )
            columns_by_scope[scope].append(self._usage.index[name])
        for scope, columns in columns_by_scope.items():
            scope_codes = [c for c in codes if self._provenances[c].working_directory in scope]
            scope_offers = self._usage.count_offers(self._observed & self._select_runs(scope_codes))
            offers.runs[columns] = scope_offers.runs[columns]
            offers.first[columns] = scope_offers.first[columns]
            offers.last[columns] = scope_offers.last[columns]
        return offers

    def _owns_offers(self, installation: SkillInstallation, directory: Path | None) -> bool:
        """Return whether a listing in `directory` means this skill and not a project's own."""
        if not self._is_loaded_in(installation.root, directory):
            return False
        if directory is None:
            return True
        paths = self._find_project_skills(installation.host, directory).get(installation.name)
        return not paths or paths == {get_canonical_path(installation.path)}

    @cached_property
    def _installations(self) -> dict[str, list[SkillInstallation]]:
        return get_installations(self._library)

    @cached_property
    def _attempted_skills(self) -> set[str]:
        codes = np.unique(self._usage.runs.provenance).tolist()
        names = {name for code in codes for name in self._provenances[code].attempted}
        return {skill.name for name in names for skill in self._library.resolve(name)}

    @cached_property
    def _last_uses(self) -> dict[str, list[tuple[str, float]]]:
        last_uses = defaultdict(list)
        for name, host, time in read_last_uses(self._library):
            last_uses[name].append((host, time))
        return last_uses
