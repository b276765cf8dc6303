"""The one rule that selects among runs with the same run_id.

It applies to the whole run table, whatever the formats of the logs and whether they are read
directly or from the store. Earlier stages do not choose between runs: `merge_episodes` assembles
one run from its fragments, and the store keeps every distinct version of a run record.
"""

import logging

import numpy as np
from numpy.typing import NDArray

from skillwinnow.runs.table import ABSENT, Runs, drop_rows, find_rows_with_keys


def deduplicate_runs(runs: Runs) -> Runs:
    """Keep one row per run_id: prefer more steps, then an outcome, then the later row.

    The columns of `runs` are reused, so it is invalid afterwards.
    """
    repeated_keys = _find_repeated_keys(runs.run_key)
    if not len(repeated_keys):
        return runs
    rows = find_rows_with_keys(runs.run_key, repeated_keys)
    step_counts = runs.start[rows + 1] - runs.start[rows]
    has_outcome = ~np.isnan(runs.outcome[rows])
    rows = rows[np.lexsort((has_outcome, step_counts, runs.run_key[rows]))]
    is_superseded = runs.run_key[rows[:-1]] == runs.run_key[rows[1:]]
    superseded_rows = rows[:-1][is_superseded]
    _warn_task_conflicts(runs.task[superseded_rows], runs.task[rows[1:][is_superseded]])
    return drop_rows(runs, superseded_rows)


def _find_repeated_keys(run_keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    keys = run_keys[run_keys != 0]
    keys.sort()
    repeated_keys: NDArray[np.uint64] = keys[1:][keys[1:] == keys[:-1]]
    return repeated_keys


def _warn_task_conflicts(
    superseded_tasks: NDArray[np.int32], superseding_tasks: NDArray[np.int32]
) -> None:
    is_conflict = (superseded_tasks != superseding_tasks) & (superseded_tasks != ABSENT)
    if conflict_count := np.count_nonzero(is_conflict):
        logging.getLogger(__name__).warning(
            "dropped %s records that share a run_id with a run of another task; "
            "a run_id must identify one attempt",
            f"{conflict_count:,}",
        )
