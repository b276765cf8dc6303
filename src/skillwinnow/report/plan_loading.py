"""Prepare a saved plan for display: open its library, and select a candidate."""

from pathlib import Path

from msgspec.structs import replace

from skillwinnow.core.errors import InputError
from skillwinnow.curation.listing_forecast import add_host_effects
from skillwinnow.curation.plan import Plan
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import Library


def is_plan_file(path: Path | str) -> bool:
    """Return whether `path` is a plan; a JSON file may also be a tool list or a log."""
    if not Path(path).is_file():
        return False
    try:
        Plan.load(path)
    except InputError:
        return False
    return True


def open_plan_library(plan: Plan) -> tuple[Plan, Library | None]:
    """Open the library of a saved plan.

    Returns:
        The plan, with a note prepended if the library has changed or is unreadable, and the
        library, or None if it is unreadable.
    """
    try:
        library = Library.open(plan.library, *plan.roots)
    except InputError as error:
        note = f"The library cannot be read, so skills' texts and needs are not shown: {error}."
        return replace(plan, notes=[note, *plan.notes]), None
    stale_names = [
        name
        for name, fingerprint in plan.fingerprints.items()
        if name not in library or library.fingerprint(name) != fingerprint
    ]
    if not stale_names:
        return plan, library
    names = format_name_list(stale_names)
    note = f"Changed or deleted since the plan was made, so apply will refuse it: {names}."
    return replace(plan, notes=[note, *plan.notes]), library


def select_candidate(plan: Plan, candidate_index: int, library: Library | None) -> Plan:
    """Call `Plan.select`, and predict the effects of its decisions in each host."""
    if not plan.candidates:
        raise InputError("this plan has no candidates to choose from")
    selected_plan = plan.select(candidate_index)
    return selected_plan if library is None else add_host_effects(selected_plan, library)
