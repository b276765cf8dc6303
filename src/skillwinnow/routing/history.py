"""Select the logged requests that the router learns from."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skillwinnow.library import Library
from skillwinnow.routing.labels import (
    find_successful_calls,
    get_corrected_skill,
    has_correction,
    is_disputed,
    resolve_skill_name,
)
from skillwinnow.routing.requests import normalize_request
from skillwinnow.runs import Run, Runs
from skillwinnow.runs.table import ABSENT

type Indices = NDArray[np.int64]

_MIN_EXAMPLES_PER_SKILL = 2
_MAX_EXAMPLES_PER_SKILL = 50
_MAX_EXAMPLES = 10_000
_MAX_FEEDBACK_RUNS = 1000
_MAX_STEPS_PER_RUN = 3  # later steps depend on earlier results more than on the request
_MAX_DEPENDENCY_DISTANCE = 4  # steps between a skill's call and its calls to dependencies


@dataclass(frozen=True, order=True)
class Example:
    """A logged request and the skill that is correct for it."""

    skill_index: int  # index in `library.skills`
    request: str
    corrected: bool = False  # whether a user named the skill


def select_examples(library: Library, runs: Runs) -> list[Example]:
    """Return each skill's newest distinct requests and corrections, sorted by skill."""
    skill_indices: dict[str | None, int] = {skill.name: i for i, skill in enumerate(library)}
    skill_indices[None] = ABSENT
    recency_rank = np.empty(len(runs), int)  # 0 is the newest; undated runs keep their order
    recency_rank[np.argsort(np.nan_to_num(runs.time), kind="stable")[::-1]] = np.arange(len(runs))
    rows, skills = _find_correct_selections(library, runs, skill_indices)

    # Records are slow to fetch, so select rows first. Twice the limit allows for duplicates.
    limit = _MAX_EXAMPLES // max(len(np.unique(skills)), 1)
    limit = min(max(limit, _MIN_EXAMPLES_PER_SKILL), _MAX_EXAMPLES_PER_SKILL)
    order = np.argsort(skills * len(runs) + recency_rank[rows])
    rows, skills = rows[order], skills[order]
    is_recent = _rank_within_groups(skills) < 2 * limit
    rows, skills = rows[is_recent], skills[is_recent]
    feedback_rows = np.flatnonzero(runs.has_feedback & runs.has_query)
    feedback_rows = feedback_rows[np.argsort(recency_rank[feedback_rows])][:_MAX_FEEDBACK_RUNS]
    fetched_rows = np.union1d(rows, feedback_rows)
    records = dict(zip(fetched_rows.tolist(), runs.records(fetched_rows), strict=True))

    corrections = _read_corrections(library, (records[row] for row in feedback_rows.tolist()))
    requests_by_skill: dict[int, dict[str, None]] = {}
    for row, skill in zip(rows.tolist(), skills.tolist(), strict=True):
        request = normalize_request(records[row].query or "")
        if not is_disputed(records[row]) and request not in corrections:
            requests_by_skill.setdefault(skill, {})[request] = None
    examples = [
        Example(skill, request)
        for skill, requests in requests_by_skill.items()
        for request in list(requests)[:limit]
    ]
    examples += [
        Example(skill_indices[name], request, corrected=True)
        for request, name in corrections.items()
        if name
    ]
    return sorted(example for example in examples if example.request)


def _read_corrections(library: Library, newest_first: Iterable[Run]) -> dict[str, str | None]:
    """Map each corrected request to the skill of its newest correction."""
    corrections: dict[str, str | None] = {}
    for run in filter(has_correction, newest_first):
        corrections.setdefault(
            normalize_request(run.query or ""), get_corrected_skill(library, run)
        )
    return corrections


def _find_correct_selections(
    library: Library, runs: Runs, skill_indices: dict[str | None, int]
) -> tuple[Indices, Indices]:
    """Return the run row and skill index of each early, successful call that the agent chose."""
    logged_skills = [skill_indices[resolve_skill_name(library, name)] for name in runs.names]
    rows = np.repeat(np.arange(len(runs)), np.diff(runs.start))
    skills = np.array(logged_skills, int)[runs.skill]
    is_selected = skills != ABSENT
    # A skill's calls to its dependencies are logged right after it, and are not the agent's.
    dependency_edges = [
        index * len(library) + skill_indices[dependency.name]
        for index, skill in enumerate(library)
        for dependency in library.dependencies(skill)
    ]
    if dependency_edges:
        for distance in range(1, _MAX_DEPENDENCY_DISTANCE + 1):
            edges = skills[:-distance] * len(library) + skills[distance:]
            in_same_run = rows[:-distance] == rows[distance:]
            is_selected[distance:] &= ~(np.isin(edges, dependency_edges) & in_same_run)
    rows, skills = rows[is_selected], skills[is_selected]
    is_correct = find_successful_calls(runs)[is_selected] & runs.has_query[rows]
    is_correct &= _rank_within_groups(rows) < _MAX_STEPS_PER_RUN
    return rows[is_correct], skills[is_correct]


def _rank_within_groups(sorted_keys: Indices) -> Indices:
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
