"""Collect the evidence on one skill, a pair of skills, or a whole plan."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from skillwinnow.core.errors import InputError
from skillwinnow.curation import Decision, Plan, curate
from skillwinnow.curation.plan import Score
from skillwinnow.estimation.profiles import SkillProfile, profile
from skillwinnow.estimation.results import Conflict
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import Library
from skillwinnow.report.plan_loading import is_plan_file, open_plan_library
from skillwinnow.report.plan_summary import get_merge_targets
from skillwinnow.report.rerouting import Rerouting, compute_rerouting
from skillwinnow.report.samples import RunSample, build_run_sample
from skillwinnow.runs import Runs, from_records, read_runs
from skillwinnow.similarity import Overlap

MAX_RUN_SAMPLES = 10
# The cells of a pair's contingency table, by which skills a run called.
_BOTH, _FIRST_ONLY, _SECOND_ONLY, _NEITHER = range(4)
_CELL_COUNT = 4


class SkillExplanation(Struct, kw_only=True):
    """The decision on one skill, and the evidence for it."""

    skill: str
    description: str
    truncated: dict[str, str]  # by host: the description as the model gets it, where it is cut
    decision: Decision | None
    score: Score | None
    profile: SkillProfile | None  # None without runs
    absorbs: list[str]
    conflicts: list[Conflict]
    overlaps: list[Overlap]
    notes: list[str]


class ContingencyCell(Struct):
    """The runs of one task type that called both skills, only one of them, or neither."""

    runs: int
    outcomes: int
    success: float | None


class PairExplanation(Struct, kw_only=True):
    """How two skills interact.

    Attributes:
        pooled: Maps each duplicate to the skill of the pair that its calls count for.
        by_type: For each task type, the cells for both, only the first, only the second, neither.
        together: The newest runs that called both skills, failures first.
    """

    skills: tuple[str, str]
    conflict: Conflict | None
    overlap: Overlap | None
    decisions: list[Decision]
    pooled: dict[str, str]
    by_type: dict[str, list[ContingencyCell]]
    together: list[RunSample]
    runs: int
    notes: list[str]


def explain(
    subject: Library | Plan | Path | str,
    *skills: str,
    runs: Runs | None = None,
    quote: bool = False,
) -> SkillExplanation | PairExplanation | Rerouting:
    """Explain one skill, a pair of skills, or the requests that a plan reroutes.

    Args:
        subject: A plan, a library, or the path of either. A library is curated first.
        *skills: Up to two skill names.
        runs: The logged runs; by default, the ingested ones.
        quote: Include the text of logged requests, with secrets masked.

    Returns:
        A `SkillExplanation` for one skill, a `PairExplanation` for two, a `Rerouting` for none.

    Raises:
        InputError: If `subject` cannot be read, a skill is unknown, or more than two are given.
    """
    if len(skills) > 2:
        raise InputError(f"name one skill or two, not {len(skills)}")
    if isinstance(subject, Path | str):
        subject = Plan.load(subject) if is_plan_file(subject) else Library.open(subject)
    plan, library = open_plan_library(subject) if isinstance(subject, Plan) else (None, subject)
    if runs is None:
        runs = from_records([]) if library is None else read_runs(library=library)
    names = [_resolve_name(skill, plan, library) for skill in skills]
    if plan is None:
        assert library is not None
        plan = curate(library, runs)
    if not names:
        return compute_rerouting(plan, runs, quote)
    if len(set(names)) == 1:
        return _explain_skill(names[0], plan, library, runs)
    return _explain_pair((names[0], names[1]), plan, library, runs, quote)


def _resolve_name(name: str, plan: Plan | None, library: Library | None) -> str:
    if plan and any(decision.skill == name for decision in plan.decisions):
        return name
    if library is None:
        raise InputError(f"the plan has no skill called {name}")
    return library.find(name).name


def _get_truncated_descriptions(name: str, plan: Plan, library: Library | None) -> dict[str, str]:
    return {
        listing.host: listing.truncated[installation.name]
        for installation in (library.installations.get(name, []) if library else [])
        for listing in plan.listings
        if listing.host == installation.host and installation.name in listing.truncated
    }


def _explain_skill(name: str, plan: Plan, library: Library | None, runs: Runs) -> SkillExplanation:
    description = ""
    profiles = []
    if library is not None and name in library:
        description = library[name].description
        profiles = profile(library, runs).skills if len(runs) else []
    return SkillExplanation(
        skill=name,
        description=description,
        truncated=_get_truncated_descriptions(name, plan, library),
        decision=next((decision for decision in plan.decisions if decision.skill == name), None),
        score=plan.scores.get(name),
        profile=next((entry for entry in profiles if entry.name == name), None),
        absorbs=[decision.skill for decision in plan.decisions if decision.into == name],
        conflicts=[conflict for conflict in plan.conflicts if name in conflict.skills],
        overlaps=[overlap for overlap in plan.overlaps if name in overlap.skills],
        notes=_filter_notes(plan, library, {name}),
    )


def _explain_pair(
    names: tuple[str, str], plan: Plan, library: Library | None, runs: Runs, quote: bool
) -> PairExplanation:
    # A conflict's estimate pools each skill with its duplicates, so this table must too.
    pooled = {
        name: target
        for name, target in get_merge_targets(plan).items()
        if target in names and name not in names
    }
    cells = _assign_cells(names, pooled, library, runs)
    rows = np.flatnonzero(cells == _BOTH)[::-1]
    is_failure = runs.outcome[rows] < 0.5
    rows = rows[np.lexsort((-runs.time[rows], ~is_failure))]
    return PairExplanation(
        skills=names,
        conflict=next((pair for pair in plan.conflicts if set(pair.skills) == set(names)), None),
        overlap=next((pair for pair in plan.overlaps if set(pair.skills) == set(names)), None),
        decisions=[decision for decision in plan.decisions if decision.skill in names],
        pooled=pooled,
        by_type=_tabulate_by_task_type(cells, runs),
        together=[build_run_sample(run, quote) for run in runs.records(rows[:MAX_RUN_SAMPLES])],
        runs=len(runs),
        notes=_filter_notes(plan, library, set(names)),
    )


def _assign_cells(
    names: tuple[str, str], pooled: dict[str, str], library: Library | None, runs: Runs
) -> NDArray[np.intp]:
    """Return each run's cell of the contingency table."""
    called = np.zeros((2, len(runs)), dtype=bool)
    if library is not None and len(runs):
        usage = SkillUsage(library, runs)
        for position, name in enumerate(names):
            columns = [i for skill, i in usage.index.items() if pooled.get(skill, skill) == name]
            called[
                position, usage.get_run_indices(np.flatnonzero(np.isin(usage.step, columns)))
            ] = True
    first, second = called
    return np.select([first & second, first, second], [_BOTH, _FIRST_ONLY, _SECOND_ONLY], _NEITHER)


def _tabulate_by_task_type(cells: NDArray[np.intp], runs: Runs) -> dict[str, list[ContingencyCell]]:
    """Tabulate the task types in which both skills are called, most joint calls first."""

    def sum_by_cell(weights: NDArray[Any] | None) -> Any:
        sums = np.bincount(_CELL_COUNT * runs.type + cells, weights, _CELL_COUNT * len(runs.types))
        return sums.reshape(-1, _CELL_COUNT).tolist()

    has_outcome = np.isfinite(runs.outcome)
    run_counts = sum_by_cell(None)
    outcome_counts = sum_by_cell(has_outcome)
    outcome_sums = sum_by_cell(np.where(has_outcome, runs.outcome, 0))
    tables = {}
    for index in sorted(range(len(run_counts)), key=lambda index: -run_counts[index][_BOTH]):
        counts = run_counts[index]
        if counts[_BOTH] or (counts[_FIRST_ONLY] and counts[_SECOND_ONLY]):
            totals = zip(counts, outcome_counts[index], outcome_sums[index], strict=True)
            tables[runs.types[index]] = [_build_cell(*cell_totals) for cell_totals in totals]
    return tables


def _build_cell(run_count: float, outcome_count: float, outcome_sum: float) -> ContingencyCell:
    success_rate = round(outcome_sum / outcome_count, 4) if outcome_count else None
    return ContingencyCell(int(run_count), int(outcome_count), success_rate)


def _filter_notes(plan: Plan, library: Library | None, names: set[str]) -> list[str]:
    """Return the plan's notes, except those that mention only other skills."""
    notes = []
    for note in plan.notes:
        mentioned_names = library.find_mentioned_skills(note) if library else set()
        if not mentioned_names or mentioned_names & names:
            notes.append(note)
    return notes
