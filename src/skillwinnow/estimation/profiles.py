"""Each skill's profile: what triggers it, how it runs, what it does, and what it meets."""

from collections import Counter, defaultdict

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict
from scipy import sparse

from skillwinnow.estimation.evidence import build_evidence
from skillwinnow.estimation.results import CostEffect, CostMeasure, Estimate, format_iso_timestamp
from skillwinnow.estimation.statistics import Array, binarize_matrix, encode_one_hot, scale_rows
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.estimation.versions import group_steps_by_version
from skillwinnow.library import Library
from skillwinnow.runs.source_summary import SourceSummary, summarize_sources
from skillwinnow.runs.table import SUCCESS, TIMEOUT, Runs

MAX_RELATED_SKILLS = 5  # how many other skills a profile lists


class TriggerStats(Struct):
    task_type: str
    runs: int  # that called the skill
    share: float  # of the type's runs
    type_success: float | None  # how easy the type is: the success of all its runs
    effect: Estimate | None


class SkillRelation(Struct):
    skill: str
    runs: int  # that called both
    success: float | None


class ExecutionStats(Struct, kw_only=True):
    calls: int = 0
    failures: int = 0  # timeouts too
    timeouts: int = 0
    failure_rate: float | None = None
    timeout_rate: float | None = None
    mean_ms: float | None = None
    p95_ms: float | None = None
    mean_tokens: float | None = None
    first_used: str | None = None
    last_used: str | None = None


class SkillProfile(ExecutionStats, kw_only=True):
    name: str
    offered: int  # runs that record it as on offer
    success: float | None  # of the runs that called it; says more of its tasks than of it
    effect: Estimate | None
    indirect_effect: float  # through the skills that it sets up
    costs: dict[CostMeasure, CostEffect]  # its effect on a run's cost
    triggers: list[TriggerStats]
    preceded_by: dict[str, int]
    after_failure: int  # calls that came right after another skill had failed
    tools: dict[str, int]
    relations: list[SkillRelation]
    versions: dict[str, ExecutionStats]


class Profile(Struct):
    runs: int
    outcomes: int  # runs whose outcome is known
    success: float | None
    skills: list[SkillProfile]
    unknown: dict[str, str | None]  # called names that match no skill, each with its nearest
    ambiguous: dict[str, list[str]]
    skipped: list[str]
    notes: list[str]
    sources: list[SourceSummary]


def profile(library: Library, runs: Runs) -> Profile:
    """Summarize each skill's usage, execution statistics, effect and related skills.

    Args:
        library: The skills to profile.
        runs: The logged runs.

    Returns:
        One profile per skill.
    """
    evidence = build_evidence(library, runs)
    usage, runs = evidence.usage, evidence.usage.runs
    is_labeled, outcome = np.isfinite(runs.outcome), np.nan_to_num(runs.outcome)
    run_counts = usage.sum_by_context(np.ones(len(runs)))
    labeled_count, success_count = (
        usage.call_matrix.T @ (1.0 * is_labeled),
        usage.call_matrix.T @ outcome,
    )
    type_size = np.bincount(runs.type)
    type_success = [
        *map(
            _compute_rate,
            np.bincount(runs.type, outcome),
            np.bincount(runs.type, is_labeled),
            strict=True,
        )
    ]
    sorted_steps = np.argsort(
        usage.step.astype(np.min_scalar_type(len(usage.names))), kind="stable"
    )
    steps_by_skill = np.split(sorted_steps, np.cumsum(usage.calls))
    step_time = np.repeat(runs.time, np.diff(runs.start))
    relations, predecessors = _find_relations(usage), usage.follows.T.tocsr()
    tools: dict[str, Counter[str]] = defaultdict(Counter)
    for logged_name, tool_counts in runs.tools.items():
        if len(matches := library.resolve(logged_name)) == 1:
            tools[matches[0].name].update(tool_counts)

    skills = []
    for column, (name, skill) in enumerate(evidence.skills.items()):
        steps = steps_by_skill[column]
        triggers = [
            TriggerStats(
                task_type=runs.types[context],
                runs=run_count,
                share=round(float(run_count / type_size[context]), 4),
                type_success=type_success[context],
                effect=skill.by_type.get(runs.types[context]),
            )
            for context, run_count in _get_largest_entries(run_counts, column)
        ]
        preceding = _get_largest_entries(predecessors, column, MAX_RELATED_SKILLS)
        versions = group_steps_by_version(library, usage, name, steps)
        skills.append(
            SkillProfile(
                name=name,
                **asdict(_summarize_execution(runs, steps, step_time)),
                offered=int(usage.offered.runs[column]),
                success=_compute_rate(success_count[column], labeled_count[column]),
                effect=skill.utility,
                indirect_effect=round(skill.indirect_effect, 4),
                costs=skill.costs,
                triggers=triggers,
                preceded_by={usage.names[other]: call_count for other, call_count in preceding},
                after_failure=int(usage.after_failure[column]),
                tools=dict(tools[name].most_common()),
                relations=relations[column],
                versions={
                    version: _summarize_execution(runs, version_steps, step_time)
                    for version, version_steps in versions.items()
                },
            )
        )
    success = _compute_rate(outcome.sum(dtype=float), int(is_labeled.sum()))
    unmatched = usage.unknown, usage.ambiguous, runs.skipped, usage.notes()
    return Profile(
        len(runs), int(is_labeled.sum()), success, skills, *unmatched, summarize_sources(runs)
    )


def _compute_rate(part: float, whole: float) -> float | None:
    return round(float(part / whole), 4) if whole else None


def _get_largest_entries(
    matrix: sparse.csr_array, row: int, most: int | None = None
) -> list[tuple[int, int]]:
    span = slice(matrix.indptr[row], matrix.indptr[row + 1])
    columns, values = matrix.indices[span], matrix.data[span]
    order = np.lexsort((columns, -values))[:most]
    return list(zip(columns[order].tolist(), values[order].astype(int).tolist(), strict=True))


def _summarize_execution(runs: Runs, steps: Array, times: Array) -> ExecutionStats:
    def known(values: Array | None) -> Array:
        own = np.empty(0) if values is None else values[steps]
        return np.asarray(own[np.isfinite(own)])

    status, time, duration, tokens = (
        runs.status[steps],
        *map(known, (times, runs.duration_ms, runs.tokens)),
    )
    failures, timeouts = int(np.sum(status != SUCCESS)), int(np.sum(status == TIMEOUT))
    return ExecutionStats(
        calls=len(steps),
        failures=failures,
        timeouts=timeouts,
        failure_rate=_compute_rate(failures, len(steps)),
        timeout_rate=_compute_rate(timeouts, len(steps)),
        mean_ms=_compute_rate(duration.sum(dtype=float), len(duration)),
        p95_ms=round(float(np.quantile(duration, 0.95)), 1) if len(duration) else None,
        mean_tokens=_compute_rate(tokens.sum(dtype=float), len(tokens)),
        first_used=format_iso_timestamp(time.min()) if len(time) else None,
        last_used=format_iso_timestamp(time.max()) if len(time) else None,
    )


def _find_relations(usage: SkillUsage) -> list[list[SkillRelation]]:
    """For each skill, list those that it is called with most, in any version."""
    width, outcome = len(usage.names), usage.runs.outcome
    calls = binarize_matrix(usage.call_matrix @ encode_one_hot(np.arange(2 * width) % width, width))
    transposed = calls.T.tocsr()
    run_count = transposed @ calls
    run_count = run_count - sparse.diags_array(run_count.diagonal())
    labeled_count = transposed @ scale_rows(calls, np.isfinite(outcome))
    success_count = transposed @ scale_rows(calls, np.nan_to_num(outcome))
    return [
        [
            SkillRelation(
                usage.names[other],
                co_call_count,
                _compute_rate(success_count[column, other], labeled_count[column, other]),
            )
            for other, co_call_count in _get_largest_entries(run_count, column, MAX_RELATED_SKILLS)
        ]
        for column in range(usage.skills)
    ]
