"""Estimate from logs how often one skill is used in the same run as another."""

import numpy as np

from skillwinnow.library import Library
from skillwinnow.routing.labels import find_successful_calls, resolve_skill_name
from skillwinnow.runs import Runs

_MIN_SHARED_RUNS = 2
_PSEUDO_COUNT = 2  # runs without the companion, which shrink the estimates of rarely used skills
_MIN_PROBABILITY = 0.4


def estimate_co_use(library: Library, runs: Runs) -> dict[str, dict[str, float]]:
    """Estimate P(companion is called | skill is called), over the runs that did not fail.

    Args:
        library: Resolves the logged names.
        runs: The logged runs.

    Returns:
        `{skill: {companion: probability}}`, for the frequent companions only.
    """
    from scipy.sparse import csr_array

    names = [skill.name for skill in library]
    indices: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    logged_indices = [indices.get(resolve_skill_name(library, name), -1) for name in runs.names]
    columns = np.array(logged_indices, int)[runs.skill]
    rows = np.repeat(np.arange(len(runs)), np.diff(runs.start))
    is_counted = find_successful_calls(runs) & (columns >= 0)
    calls = csr_array(
        (np.ones(is_counted.sum(), bool), (rows[is_counted], columns[is_counted])),
        shape=(len(runs), len(names)),
    ).astype(np.int32)
    shared = (calls.T @ calls).tocoo()
    probabilities = shared.data / (shared.diagonal()[shared.row] + _PSEUDO_COUNT)
    is_kept = (shared.row != shared.col) & (shared.data >= _MIN_SHARED_RUNS)
    co_use: dict[str, dict[str, float]] = {}
    for index in np.flatnonzero(is_kept & (probabilities >= _MIN_PROBABILITY)):
        companions = co_use.setdefault(names[shared.row[index]], {})
        companions[names[shared.col[index]]] = float(probabilities[index])
    return co_use
