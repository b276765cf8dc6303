"""Detect skills whose newest version performs worse than an earlier one."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from skillwinnow.core.config import Thresholds
from skillwinnow.estimation.assignments import assign_strata, count_tasks
from skillwinnow.estimation.designs.randomized import estimate_offer_effects, find_compared_rows
from skillwinnow.estimation.results import Estimate, Grade, create_estimate
from skillwinnow.estimation.statistics import Array, encode_one_hot
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import Library
from skillwinnow.library.versions import get_version_key, parse_version
from skillwinnow.runs.table import ABSENT, SUCCESS

MIN_REGRESSION_Z = 2.5
MIN_CALLS = 6  # of an earlier version, for it to be a baseline


@dataclass(frozen=True)
class VersionRegression:
    """A significant decrease in success from version `older` to version `newest`."""

    newest: str
    older: str
    measure: str  # "tasks" or "calls": the unit whose success rate decreased
    change: Estimate

    def describe(self) -> str:
        """Return a clause that starts with the newest version's number."""
        return (
            f"{self.newest} changes the success of its {self.measure} by {self.change} "
            f"against {self.older}"
        )


def group_steps_by_version(
    library: Library, usage: SkillUsage, name: str, steps: Array | None = None
) -> dict[str, Array]:
    """Group a skill's calls by logged version, merging spellings such as `v2.0` and `2.0.0`.

    Args:
        library: The library that holds the skill.
        usage: The runs, matched to that library.
        name: The skill's name.
        steps: The indices of the skill's calls, if the caller has them; this saves a scan.

    Returns:
        Step indices by version, omitting calls without one. A version that the library holds has
        the library's spelling; any other has one of the spellings in the logs.
    """
    runs = usage.runs
    if runs.version is None:
        return {}
    if steps is None:
        steps = np.flatnonzero(usage.step == usage.index[name])
    step_codes = runs.version[steps]
    spellings = {
        parse_version(skill.version) or skill.version: skill.version
        for skill in library.versions(name)
        if skill.version
    }
    codes_by_version = defaultdict(list)
    for code in np.unique(step_codes[step_codes != ABSENT]).tolist():
        logged = runs.versions[code]
        spelling = spellings.setdefault(parse_version(logged) or logged, logged)
        codes_by_version[spelling].append(code)
    return {
        version: steps[np.isin(step_codes, codes)] for version, codes in codes_by_version.items()
    }


def find_regressions(
    library: Library, usage: SkillUsage, thresholds: Thresholds
) -> dict[str, VersionRegression]:
    """Find the skills whose newest version does measurably worse than an earlier one.

    The newest version is compared with its predecessor in the logs, and then with the earlier
    versions that the library holds, so that two bad releases in a row are detected too.

    Args:
        library: The skills and their versions.
        usage: The runs, matched to that library.
        thresholds: A comparison needs `min_runs` runs with either version.

    Returns:
        By skill name, the regression against the most recent version that does better.
    """
    regressions = {}
    for column in np.unique(usage.step[usage.outdated]).tolist():
        name = usage.names[column]
        newest = str(library[name].version)
        steps = group_steps_by_version(library, usage, name)
        if newest not in steps:
            continue
        for older in _list_baseline_versions(library, name, steps):
            if result := _compare_versions(usage, steps[newest], steps[older], thresholds):
                regressions[name] = VersionRegression(newest, older, *result)
                break
    return regressions


def find_unmeasured_versions(
    library: Library, usage: SkillUsage, thresholds: Thresholds
) -> dict[str, str]:
    """Find the skills whose logs describe the newest version, and not the one before it.

    Args:
        library: The skills and their versions.
        usage: The runs, matched to that library.
        thresholds: A version with fewer than `min_runs` calls is unmeasured.

    Returns:
        By skill name, the unmeasured version.
    """
    unmeasured = {}
    for skill in library:
        *older, _ = library.versions(skill.name)
        if not older or not (previous := older[-1].version):
            continue
        steps = group_steps_by_version(library, usage, skill.name)
        if skill.version in steps and len(steps.get(previous, ())) < thresholds.min_runs:
            unmeasured[skill.name] = previous
    return unmeasured


def _list_baseline_versions(library: Library, name: str, steps: dict[str, Array]) -> list[str]:
    """Return the versions to compare the newest one with, most recent first."""
    newest = get_version_key(library[name])
    earlier = {
        version: parsed
        for version, calls in steps.items()
        if (parsed := parse_version(version)) and parsed < newest and len(calls) >= MIN_CALLS
    }
    ordered = sorted(earlier, key=earlier.__getitem__, reverse=True)
    installed = {skill.version for skill in library.versions(name)}
    # An installed version comes first, because a plan can only revert to one of those.
    baselines = [version for version in ordered if version in installed]
    return list(dict.fromkeys(baselines + ordered[:1]))


def _compare_versions(
    usage: SkillUsage, newest_steps: Array, older_steps: Array, thresholds: Thresholds
) -> tuple[str, Estimate] | None:
    """Return the measure on which the newest version is worse, and the estimated change."""
    runs = usage.runs
    steps = np.union1d(newest_steps, older_steps)
    rows, first_in_run = np.unique(usage.get_run_indices(steps), return_index=True)
    steps = steps[first_in_run]
    is_newest = np.isin(steps, newest_steps)
    min_runs = np.array([thresholds.of(task_type, "min_runs") for task_type in runs.types])
    outcomes = {"tasks": runs.outcome[rows], "calls": (runs.status[steps] == SUCCESS) * 1.0}
    for measure, outcome in outcomes.items():
        labeled = np.isfinite(outcome)
        run_counts = np.bincount(runs.type[rows[labeled]], minlength=len(runs.types))
        if np.sum(run_counts / min_runs) < 1:
            continue
        if change := _estimate_success_drop(
            usage, rows[labeled], is_newest[labeled], outcome[labeled]
        ):
            return measure, change
    return None


def _estimate_success_drop(
    usage: SkillUsage, rows: Array, is_newest: Array, outcome: Array
) -> Estimate | None:
    """Return the stratified difference from the older version, if it is significantly negative."""
    treatment, stratum = encode_one_hot(is_newest - 1, 1), assign_strata(usage.runs, rows)
    effect = estimate_offer_effects(treatment, stratum, outcome)
    if effect.z_score[0] >= -MIN_REGRESSION_Z:
        return None
    compared = rows[find_compared_rows(treatment, stratum)[:, 0]]
    is_matched = count_tasks(usage.runs, compared) <= len(compared) / 2
    grade: Grade = "matched" if is_matched else "associated"
    return create_estimate(effect.mean[0], effect.precision[0] ** -0.5, len(compared), grade)
