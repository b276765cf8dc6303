"""The main workflow from end to end: curate, apply, roll back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import Struct

from skillwinnow.changes import apply, rollback
from skillwinnow.curation import Plan, curate
from skillwinnow.demo import create, measure_success_rate
from skillwinnow.library import Library
from skillwinnow.runs import Runs, read_runs


class TourResult(Struct, kw_only=True):
    simulated: bool = True
    plan: Plan
    looks_worst: tuple[str, float]  # the kept skill with the lowest raw success rate, and the rate
    before: float  # the agent's success rate
    after: float
    skills_after: int
    restored: bool  # the rollback restored every byte


def run_tour(directory: Path | str | None = None) -> TourResult:
    """Run the demo. Its files and plan remain in `directory`, if given; nothing else does."""
    with TemporaryDirectory() as temporary, _override_home(Path(temporary, "home")):
        directory = create(directory or Path(temporary, "shop"))
        library = Library.open(directory / "skills")
        runs = read_runs(directory / "logs.jsonl", library=library)
        plan = curate(library, runs)
        plan.save(directory / "plan.json", generated=True)
        original_files = _read_files(library.path)
        apply(plan, library=plan.library)
        remaining_count = len(Library.open(library.path))
        rollback(library)
        return TourResult(
            plan=plan,
            looks_worst=_find_lowest_success_rate(plan, runs),
            before=measure_success_rate(),
            after=measure_success_rate(plan.decisions),
            skills_after=remaining_count,
            restored=_read_files(library.path) == original_files,
        )


def _find_lowest_success_rate(plan: Plan, runs: Runs) -> tuple[str, float]:
    """Return the unchanged skill whose runs succeed least often, and their success rate."""
    step_outcomes = np.repeat(runs.outcome, np.diff(runs.start))
    rates = {
        runs.names[index]: float(step_outcomes[runs.skill == index].mean())
        for index in set(runs.skill)
    }
    names = [d.skill for d in plan.decisions if not d.changes and d.skill in rates]
    name = min(names, key=lambda name: rates[name])
    return name, rates[name]


def _read_files(root: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@contextmanager
def _override_home(directory: Path) -> Iterator[None]:
    """Set SKILLWINNOW_HOME, so that the demo's snapshot is not added to the user's history."""
    previous_home = os.environ.get("SKILLWINNOW_HOME", "")
    os.environ["SKILLWINNOW_HOME"] = str(directory)
    try:
        yield
    finally:
        os.environ["SKILLWINNOW_HOME"] = previous_home
