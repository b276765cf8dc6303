"""Count a skill's offers and calls by host and project."""

# The `os.path` predicates return False for a directory that cannot be read or a malformed path.
# ruff: noqa: PTH112

import os
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skillwinnow.estimation.statistics import SECONDS_PER_DAY
from skillwinnow.estimation.usage import EventSpan, SkillUsage
from skillwinnow.library.hosts.locations import find_repository, get_canonical_path
from skillwinnow.library.names import mark_external


class OfferCount(NamedTuple):
    runs: int
    days: int  # whole days from the first offer to the last


class LoggedCall(NamedTuple):
    """A run that calls a skill."""

    time: float  # NaN if unknown
    project: Path | None  # None if unknown, or in another host


class HostActivity:
    """Every run that a host's transcripts list a skill in counts, unlike in `LogCoverage`.

    A user may go weeks without calling any skill, and that is when the listing is most wasteful.
    """

    def __init__(self, usage: SkillUsage):
        self._usage = usage
        self._runs = usage.runs
        self._get_offers = cache(self._count_all_offers)

    @cached_property
    def end_time(self) -> float:
        """The time of the last run, or NaN."""
        return float(np.fmax.reduce(self._runs.time, initial=np.nan))

    def count_offers(
        self, name: str, host: str, excluded_project: Path | None = None
    ) -> OfferCount:
        """Count the runs of `host` that list the skill `name`, apart from those in one project."""
        offers, column = self._get_offers(host, excluded_project), self._usage.index[name]
        seconds = np.nan_to_num(offers.last[column] - offers.first[column])
        return OfferCount(int(offers.runs[column]), int(seconds // SECONDS_PER_DAY))

    def get_calls(self, name: str, host: str) -> list[LoggedCall]:
        """Return the runs that call the skill `name`, with the projects of those in `host`."""
        column = self._usage.index[name]
        if not self._usage.calls[column]:
            return []
        calls = []
        for row in np.unique(
            self._usage.get_run_indices(np.flatnonzero(self._usage.step == column))
        ):
            code = self._runs.provenance[row]
            is_in_host = code >= 0 and self._runs.provenances[code].host == host
            calls.append(
                LoggedCall(self._runs.time[row], self._projects[code] if is_in_host else None)
            )
        return calls

    def is_called(self, logged_name: str) -> bool:
        """Return whether a run calls `logged_name`, which need not be a skill's name."""
        return not self._called_names.isdisjoint([logged_name, mark_external(logged_name)])

    def _count_all_offers(self, host: str, excluded_project: Path | None) -> EventSpan:
        is_selected = [
            provenance.host == host
            and not (excluded_project and self._projects[code] == excluded_project)
            for code, provenance in enumerate(self._runs.provenances)
        ]
        # Run records have the code ABSENT (-1), which selects the last entry.
        return self._usage.count_offers(np.array([*is_selected, False])[self._runs.provenance])

    @cached_property
    def _called_names(self) -> set[str]:
        names = {self._runs.names[code] for code in np.unique(self._runs.skill).tolist()}
        return names.union(*(provenance.attempted for provenance in self._runs.provenances))

    @cached_property
    def _projects(self) -> list[Path | None]:
        return [
            _find_project(provenance.working_directory) for provenance in self._runs.provenances
        ]


def _find_project(working_directory: str) -> Path | None:
    """Return a session's repository, or else its directory, unless that contains the home."""
    if not os.path.isdir(working_directory):
        return None
    directory = get_canonical_path(Path(working_directory))
    candidates = [find_repository(directory), directory]
    return next(
        (path for path in candidates if path and not Path.home().resolve().is_relative_to(path)),
        None,
    )
