"""Apply later outcomes, task types and feedback to a run table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from skillwinnow.runs.keys import compute_id_key
from skillwinnow.runs.record import Amendment, Feedback, Run, get_outcome
from skillwinnow.runs.table import RecordLoader, Runs, find_rows_with_keys
from skillwinnow.runs.table_builder import encode_categories

_AmendmentsByRow = dict[int, list[Amendment]]


def amend_runs(runs: Runs, amendments: list[Amendment]) -> Runs:
    """Apply each amendment, in order, to the run with its run_id, if `runs` has it."""
    if not amendments:
        return runs
    amendments_by_key = _group_by_key(amendments)
    rows = find_rows_with_keys(runs.run_key, np.array(sorted(amendments_by_key), np.uint64))
    return _amend_rows(runs, rows, runs.run_key[rows], amendments_by_key)


def amend_tasks(runs: Runs, amendments: list[Amendment]) -> Runs:
    """Apply each amendment, in order, to all runs whose task_id is its `amends`."""
    if not amendments:
        return runs
    amendments_by_key = _group_by_key(amendments)
    task_codes = find_rows_with_keys(runs.tasks, np.array(sorted(amendments_by_key), np.uint64))
    rows = np.flatnonzero(np.isin(runs.task, task_codes))
    return _amend_rows(runs, rows, runs.tasks[runs.task[rows]], amendments_by_key)


def _group_by_key(amendments: Iterable[Amendment]) -> dict[int, list[Amendment]]:
    amendments_by_key: dict[int, list[Amendment]] = {}
    for amendment in amendments:
        amendments_by_key.setdefault(compute_id_key(amendment.amends), []).append(amendment)
    return amendments_by_key


def _amend_rows(
    runs: Runs,
    rows: NDArray[np.int64],
    row_keys: NDArray[np.uint64],
    amendments_by_key: dict[int, list[Amendment]],
) -> Runs:
    amendments_by_row = {
        row: amendments_by_key[key]
        for row, key in zip(rows.tolist(), row_keys.tolist(), strict=True)
    }
    outcome = runs.outcome.copy()
    has_feedback = runs.has_feedback.copy()
    task_types_by_row = {}
    for row, amendments in amendments_by_row.items():
        for amendment in amendments:
            if (new_outcome := get_outcome(amendment)) is not None:
                outcome[row] = new_outcome
            if amendment.feedback:
                has_feedback[row] = True
            if amendment.task_type:
                task_types_by_row[row] = amendment.task_type
    return replace(
        _set_task_types(runs, task_types_by_row),
        outcome=outcome,
        has_feedback=has_feedback,
        records=partial(_iterate_amended_records, runs.records, amendments_by_row),
    )


def _set_task_types(runs: Runs, task_types_by_row: dict[int, str]) -> Runs:
    """Set the task types of some rows, and drop the categories that become unused."""
    if not task_types_by_row:
        return runs
    types, codes = encode_categories([*runs.types, *task_types_by_row.values()])
    type_column = codes[runs.type]
    type_column[list(task_types_by_row)] = codes[len(runs.types) :]
    used_codes, new_codes = np.unique(type_column, return_inverse=True)
    used_types = [types[code] for code in used_codes]
    return replace(runs, types=used_types, type=new_codes.astype(np.int32))


def _iterate_amended_records(
    load_records: RecordLoader, amendments_by_row: _AmendmentsByRow, rows: NDArray[np.integer]
) -> Iterator[Run]:
    for row, run in zip(np.asarray(rows).tolist(), load_records(rows), strict=True):
        for amendment in amendments_by_row.get(row, ()):
            run = _amend_record(run, amendment)
        yield run


def _amend_record(run: Run, amendment: Amendment) -> Run:
    amended = structs.replace(run, task_type=amendment.task_type or run.task_type)
    if get_outcome(amendment) is not None:
        amended.score = amendment.score
        amended.task_success = amendment.task_success
    if amendment.feedback:
        fields = structs.asdict(amendment.feedback)
        changes = {name: value for name, value in fields.items() if value}
        amended.feedback = structs.replace(run.feedback or Feedback(), **changes)
    return amended
