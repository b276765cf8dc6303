"""Attribute user feedback on logged runs to the skills that those runs called."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import Library
from skillwinnow.routing.labels import get_corrected_skill

MAX_FEEDBACK_RUNS = 20_000


class Correction(NamedTuple):
    """A run in which the user named the skill that the agent should have called."""

    row: int
    wrong_skill: str
    correct_skill: str


@dataclass
class FeedbackSummary:
    """The ratings and corrections in a run table."""

    ratings: Counter[tuple[str, str]]  # run counts by (skill, rating)
    bad_run_count: int
    corrections: list[Correction]


def read_feedback(library: Library, usage: SkillUsage) -> FeedbackSummary:
    """Summarize the newest `MAX_FEEDBACK_RUNS` runs that have feedback."""
    runs = usage.runs
    summary = FeedbackSummary(Counter(), 0, [])
    corrected_runs = []
    rows = np.flatnonzero(runs.has_feedback)
    rows = rows[np.argsort(np.nan_to_num(runs.time[rows]), kind="stable")][-MAX_FEEDBACK_RUNS:]
    for row, run in zip(rows.tolist(), runs.records(rows), strict=True):
        if not (feedback := run.feedback):
            continue
        columns = dict.fromkeys(usage.step[runs.start[row] : runs.start[row + 1]].tolist())
        called_names = [usage.names[column] for column in columns if column < usage.skills]
        if feedback.rating:
            summary.ratings.update((name, feedback.rating) for name in called_names)
        if feedback.rating == "bad":
            summary.bad_run_count += 1
        correct = get_corrected_skill(library, run)
        if correct and (candidates := [name for name in called_names if name != correct]):
            corrected_runs.append((row, candidates, correct))
    summary.corrections = _attribute_corrections(usage, corrected_runs)
    return summary


def _attribute_corrections(
    usage: SkillUsage, corrected_runs: list[tuple[int, list[str], str]]
) -> list[Correction]:
    """Attribute each correction to the called skill with the highest correction rate.

    Feedback names the correct skill, but not which of the run's calls was wrong.
    """
    counts = Counter(
        (name, correct) for _, candidates, correct in corrected_runs for name in candidates
    )
    corrections = []
    for row, candidates, correct in corrected_runs:
        rates = [counts[name, correct] / usage.calls[usage.index[name]] for name in candidates]
        corrections.append(Correction(row, candidates[int(np.argmax(rates))], correct))
    return corrections
