"""The run table: runs as integer-coded columns, which are the input of all statistics."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skillwinnow.runs.record import Run

SUCCESS, FAILURE, TIMEOUT = range(3)
ABSENT = -1
RecordLoader = Callable[[NDArray[np.integer]], Iterator[Run]]
RUN_COLUMNS = (
    *("task", "type", "model", "time", "outcome", "offer", "withheld"),
    *("has_query", "has_feedback", "run_key", "provenance"),
    *("run_tokens", "run_cost", "run_duration_ms"),
)
STEP_COLUMNS = ("skill", "status", "version", "duration_ms", "tokens", "toolset")


class Provenance(NamedTuple):
    """The origin of a run in another program's log, and the calls that are not among its steps."""

    source: str  # the host's name if known, else the log format
    host: str = ""
    working_directory: str = ""
    attempted: tuple[str, ...] = ()  # skills named by a refused or unrecognised call
    gaps: tuple[tuple[str, str], ...] = ()  # the kind and name of call-like records not understood


@dataclass(frozen=True, kw_only=True)
class Runs:
    """A columnar table of runs and their steps, in which strings are integer codes.

    A table is a value: it can be pickled, and does not depend on the logs that it was read from.
    `records(rows)` iterates over the whole `Run` records at the given row indices.
    """

    # The categories. Each list is sorted, so codes do not depend on the order of lines.
    names: list[str]  # skill names as logged, in steps or on offer
    types: list[str]  # "" for runs without a task type
    models: list[str]  # "" for runs without a model
    versions: list[str]
    offers: list[NDArray[np.int32]]  # each distinct `available` or `withheld` set, as name codes
    toolsets: list[tuple[str, ...]]  # each distinct list of tools that a step used
    provenances: list[Provenance]
    tasks: NDArray[np.uint64]  # a hash of each task_id or request

    # One entry for each run.
    task: NDArray[np.int32]  # index into `tasks`, or ABSENT
    type: NDArray[np.int32]
    model: NDArray[np.int32]
    time: NDArray[np.float64]  # seconds since the epoch, or NaN
    outcome: NDArray[np.float32]  # the score, else 1 or 0 for task_success, else NaN
    offer: NDArray[np.int32]  # index into `offers`, or ABSENT
    withheld: NDArray[np.int32]  # index into `offers`, or ABSENT
    has_query: NDArray[np.bool_]
    has_feedback: NDArray[np.bool_]
    run_key: NDArray[np.uint64]  # a hash of the run_id, or 0
    provenance: NDArray[np.int32]  # index into `provenances`, or ABSENT for a run record
    run_tokens: NDArray[np.float32]  # the record's `tokens`, or NaN
    run_cost: NDArray[np.float32]  # its `cost`, or NaN
    run_duration_ms: NDArray[np.float32]  # its `duration_ms`, or NaN
    start: NDArray[np.int64]  # run i has steps start[i]:start[i + 1]

    # One entry for each step. Optional columns are None where no step has a value.
    skill: NDArray[np.int32]
    status: NDArray[np.int8]
    version: NDArray[np.int32] | None  # or ABSENT
    duration_ms: NDArray[np.float32] | None  # or NaN
    tokens: NDArray[np.float32] | None  # or NaN
    toolset: NDArray[np.int32] | None  # or ABSENT

    skipped: list[str]  # one "file:line: cause" for each line that could not be read
    records: RecordLoader

    def __len__(self) -> int:
        return len(self.type)

    @cached_property
    def tools(self) -> dict[str, dict[str, int]]:
        """For each logged skill name, how often it used each tool."""
        tool_counts: dict[str, Counter[str]] = defaultdict(Counter)
        if self.toolset is not None:
            pairs = self.skill.astype(np.int64) * len(self.toolsets) + self.toolset
            distinct_pairs, counts = np.unique(pairs[self.toolset != ABSENT], return_counts=True)
            for pair, count in zip(distinct_pairs.tolist(), counts.tolist(), strict=True):
                skill, toolset = divmod(pair, len(self.toolsets))
                for tool in self.toolsets[toolset]:
                    tool_counts[self.names[skill]][tool] += count
        return {name: dict(sorted(counts.items())) for name, counts in tool_counts.items()}

    def take(self, rows: ArrayLike) -> Runs:
        """Select rows.

        Args:
            rows: Row indices in any order, or a boolean mask.

        Returns:
            A table of those runs, with the same categories and codes.
        """
        indices = np.asarray(rows)
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.int64)
        counts = np.diff(self.start)[indices]
        start = np.concatenate([[0], np.cumsum(counts)])
        steps = np.repeat(self.start[:-1][indices] - start[:-1], counts)
        steps += np.arange(start[-1], dtype=np.int32)
        columns = {name: getattr(self, name)[indices] for name in RUN_COLUMNS}
        for name in STEP_COLUMNS:
            column = getattr(self, name)
            columns[name] = None if column is None else column[steps]
        return replace(
            self, start=start, records=partial(_select_records, self.records, indices), **columns
        )


def find_rows_with_keys(
    keys: NDArray[np.uint64], sorted_keys: NDArray[np.uint64]
) -> NDArray[np.int64]:
    """Return the indices of the `keys` that are in `sorted_keys`, in less memory than `np.isin`."""
    return np.flatnonzero(sorted_keys.take(sorted_keys.searchsorted(keys), mode="clip") == keys)


def drop_rows(runs: Runs, rows: NDArray[np.integer]) -> Runs:
    """Remove `rows` in place to save memory. `runs` is invalid afterwards."""
    keep_mask = np.ones(len(runs), bool)
    keep_mask[rows] = False
    counts = np.diff(runs.start)
    masks = dict.fromkeys(RUN_COLUMNS, keep_mask)
    masks |= dict.fromkeys(STEP_COLUMNS, np.repeat(keep_mask, counts))
    start = np.require(runs.start[: len(runs) - len(rows) + 1], requirements="W")
    np.cumsum(counts[keep_mask], out=start[1:])
    del counts
    columns = {}
    for name, mask in masks.items():
        if (column := getattr(runs, name)) is not None:
            # An array from a remote worker may be read-only, and is then copied.
            columns[name] = np.require(column[: np.count_nonzero(mask)], requirements="W")
            columns[name][:] = column[mask]
    records = partial(_select_records, runs.records, np.flatnonzero(keep_mask))
    return replace(runs, start=start, records=records, **columns)


def _select_records(
    records: RecordLoader, source_rows: NDArray[np.int64], rows: NDArray[np.integer]
) -> Iterator[Run]:
    return records(source_rows[np.asarray(rows, np.int64)])
