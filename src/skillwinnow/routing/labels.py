"""The rule for which skill was correct for a logged request.

A user's correction (`should_have_been`) is authoritative. Without one, a call is correct if it
succeeded, in a run that neither failed nor was rated bad. An unknown outcome is not a failure.
"""

import numpy as np
from numpy.typing import NDArray

from skillwinnow.library import Library
from skillwinnow.runs import Run, Runs
from skillwinnow.runs.table import SUCCESS

_MIN_PASSING_OUTCOME = 0.5


def resolve_skill_name(library: Library, logged_name: str) -> str | None:
    """Return the current name of the skill called `logged_name`, if there is exactly one."""
    candidates = library.resolve(logged_name)
    return candidates[0].name if len(candidates) == 1 else None


def has_correction(run: Run) -> bool:
    """Return whether the user named the correct skill for `run`."""
    return bool(run.feedback and run.feedback.should_have_been)


def get_corrected_skill(library: Library, run: Run) -> str | None:
    """Return the skill that the user named as correct for `run`, if `library` has it."""
    if run.feedback and run.feedback.should_have_been:
        return resolve_skill_name(library, run.feedback.should_have_been)
    return None


def is_disputed(run: Run) -> bool:
    """Return whether user feedback says that the calls of `run` were not the correct ones."""
    return has_correction(run) or bool(run.feedback and run.feedback.rating == "bad")


def find_failed_runs(runs: Runs) -> NDArray[np.bool_]:
    """Return, for each run, whether its outcome is known and is a failure."""
    return np.asarray(runs.outcome < _MIN_PASSING_OUTCOME)


def find_successful_calls(runs: Runs) -> NDArray[np.bool_]:
    """Return, for each step, whether it succeeded in a run that did not fail.

    Feedback is not in the run table, so callers also exclude runs for which `is_disputed` holds.
    """
    in_failed_run = np.repeat(find_failed_runs(runs), np.diff(runs.start))
    return np.asarray((runs.status == SUCCESS) & ~in_failed_run)
