"""Label logged requests with the skill that should have handled them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skillwinnow.library import Library
from skillwinnow.routing.labels import (
    find_failed_runs,
    find_successful_calls,
    get_corrected_skill,
    has_correction,
    is_disputed,
    resolve_skill_name,
)
from skillwinnow.runs import Runs
from skillwinnow.runs.redaction import redact_text
from skillwinnow.runs.table import ABSENT

_MAX_RUNS = 20_000
_MIN_SIGN_TEST_Z = 2.5
_MAX_CHARACTERS = 1000


@dataclass(frozen=True)
class LabeledRequest:
    """A request, its correct skill, and the skill that was wrongly called, if any."""

    request: str
    correct_skill: str
    wrong_skill: str | None


def read_labeled_requests(library: Library, runs: Runs) -> list[LabeledRequest]:
    """Return one entry for each distinct request whose correct skill is known.

    A user's correction takes precedence. Otherwise the correct skill is the first call of a
    successful run. The first call of a failed run of the same task is labelled wrong only if
    that pair of skills has the same result on significantly many tasks.
    """
    rows = np.flatnonzero(runs.has_query)
    rows = rows[np.argsort(np.nan_to_num(runs.time[rows]), kind="stable")][-_MAX_RUNS:]
    names = {name: resolve_skill_name(library, name) for name in runs.names}
    failed_runs, successful_calls = find_failed_runs(runs), find_successful_calls(runs)
    examples: dict[str, LabeledRequest] = {}
    corrections: dict[str, LabeledRequest] = {}
    successes: dict[int, dict[str, str]] = defaultdict(dict)  # requests by task and skill
    failures: dict[int, set[str]] = defaultdict(set)
    for row, run in zip(rows.tolist(), runs.records(rows), strict=True):
        request = " ".join(redact_text(run.query or "", _MAX_CHARACTERS).split())
        first_skill = names[runs.names[runs.skill[runs.start[row]]]] if run.steps else None
        if has_correction(run):
            if correct_skill := get_corrected_skill(library, run):
                corrections[request] = LabeledRequest(
                    request, correct_skill, first_skill if first_skill != correct_skill else None
                )
        elif first_skill and failed_runs[row]:
            failures[runs.task[row]].add(first_skill)
        elif first_skill and successful_calls[runs.start[row]] and not is_disputed(run):
            examples[request] = LabeledRequest(request, first_skill, None)
            if runs.outcome[row] >= 0.5 and runs.task[row] != ABSENT:
                successes[runs.task[row]][first_skill] = request
    for misroute in _find_misroutes(successes, failures):
        examples[misroute.request] = misroute
    return list((examples | corrections).values())


def _find_misroutes(
    successes: dict[int, dict[str, str]], failures: dict[int, set[str]]
) -> Iterator[LabeledRequest]:
    """Yield the requests of skill pairs in which one skill fails more tasks, by a sign test."""
    candidates = [
        LabeledRequest(request, correct_skill, wrong_skill)
        for task, requests_by_skill in successes.items()
        for correct_skill, request in requests_by_skill.items()
        for wrong_skill in sorted(failures[task] - requests_by_skill.keys())
        if correct_skill not in failures[task]
    ]
    task_counts = Counter((example.wrong_skill, example.correct_skill) for example in candidates)
    for example in candidates:
        count = task_counts[example.wrong_skill, example.correct_skill]
        reverse_count = task_counts[example.correct_skill, example.wrong_skill or ""]
        if count - reverse_count > _MIN_SIGN_TEST_Z * (count + reverse_count) ** 0.5:
            yield example
