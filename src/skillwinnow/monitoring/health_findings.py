"""`health`: find problems with a library's skills in the logs, each with a next step."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct

from skillwinnow.curation.removal_policy import find_mergeable_pairs
from skillwinnow.estimation.evidence import build_evidence
from skillwinnow.estimation.results import (
    format_count,
    format_iso_timestamp,
    format_name_list,
    format_points,
    format_task_type_clause,
)
from skillwinnow.estimation.statistics import (
    apply_benjamini_hochberg,
    compute_binomial_z,
)
from skillwinnow.estimation.summaries import SkillEvidence
from skillwinnow.library import Library
from skillwinnow.monitoring.confusion import find_confusions
from skillwinnow.monitoring.failure_rates import ALPHA, find_high_failure_rates
from skillwinnow.monitoring.feedback import read_feedback
from skillwinnow.monitoring.revisions import find_revision_times
from skillwinnow.runs import Runs, read_runs
from skillwinnow.similarity import find_overlap

MAX_BAD_RATING_FRACTION = 0.25  # caps the baseline against which a skill's ratings are tested
MAX_REPORTED_SKILLS = 3
FindingKind = Literal["failing", "confused", "misfiring", "revised", "feedback", "regression"]


class HealthFinding(Struct):
    """One problem with a skill or a pair of skills.

    Attributes:
        kind: The type of problem.
        skills: The skills that it concerns.
        cost: The approximate number of affected calls or runs.
        message: The evidence.
        next_step: The recommended action.
    """

    kind: FindingKind
    skills: list[str]
    cost: int
    message: str
    next_step: str


class HealthReport(Struct):
    """The result of `health`.

    Attributes:
        runs: The number of runs that were read.
        findings: The problems, in descending order of cost.
        notes: What could not be evaluated, and why.
    """

    runs: int
    findings: list[HealthFinding]
    notes: list[str]


def health(library: Library | Path | str, runs: Runs | None = None) -> HealthReport:
    """Find failing, confused, misfiring and badly rated skills. Nothing is modified.

    Args:
        library: The library, or its path.
        runs: The logged runs, by default the ingested ones.

    Returns:
        The findings, costliest first, and notes on what could not be evaluated.
    """
    library = library if isinstance(library, Library) else Library.open(library)
    runs = read_runs(library=library) if runs is None else runs
    if not len(runs):
        return HealthReport(0, [], ["No runs were read, so nothing was evaluated; pass --logs."])
    analyzer = _HealthAnalyzer(library, runs)
    findings = [
        *analyzer.find_failures(),
        *analyzer.find_regressions(),
        *analyzer.find_confused_pairs(),
        *analyzer.find_misfires(),
        *analyzer.find_bad_ratings(),
    ]
    findings.sort(key=lambda finding: -finding.cost)
    return HealthReport(len(runs), findings, analyzer.build_notes())


class _HealthAnalyzer:
    def __init__(self, library: Library, runs: Runs):
        self._library = library
        self._runs = runs
        self._settings = library.config.health
        self._overlaps = find_overlap(library).pairs
        thresholds = library.config.get_thresholds()
        self._mergeable_pairs = find_mergeable_pairs(library, self._overlaps, thresholds)
        self._evidence = build_evidence(library, runs, self._mergeable_pairs)
        self._usage = self._evidence.usage
        self._failure_rates = find_high_failure_rates(self._usage, self._settings)
        self._feedback = read_feedback(library, self._usage)

    def find_failures(self) -> Iterator[HealthFinding]:
        for rate in self._failure_rates:
            if not rate.is_significant:
                continue
            calls, failures, timeouts = rate.counts
            message = (
                f"{failures:,} of {format_count(calls, 'call')} failed ({failures / calls:.0%})"
            )
            if rate.is_recent_only:
                message += f" in the last {self._settings.recent_days:g} days"
            if timeouts:
                message += f", {timeouts:,} by timing out"
            if 2 * timeouts > failures:
                next_step = "Find out what it waits for, or increase its timeout."
            else:
                next_step = "Read its failed calls in the logs, and fix the skill or its inputs."
            yield HealthFinding("failing", [rate.skill], failures, f"{message}.", next_step)

    def find_regressions(self) -> Iterator[HealthFinding]:
        usage = self._usage
        for name, regression in self._evidence.regressions.items():
            older = regression.older
            if any(skill.version == older for skill in self._library.versions(name)):
                next_step = f"Revert to {older}; `skillwinnow curate` proposes that if possible."
            else:
                next_step = f"Compare it with {older}, which is not in the library."
            column = usage.index[name]
            current_calls = usage.calls[column] - np.sum(usage.step[usage.outdated] == column)
            cost = round(-regression.change.value * current_calls)
            yield HealthFinding(
                "regression", [name], cost, f"Version {regression.describe()}.", next_step
            )

    def find_confused_pairs(self) -> Iterator[HealthFinding]:
        corrections = Counter(
            (correction.wrong_skill, correction.correct_skill)
            for correction in self._feedback.corrections
        )
        similar_pairs = [overlap.skills for overlap in self._overlaps]
        duplicate_pairs = {overlap.skills for overlap in self._mergeable_pairs if overlap.survivors}
        min_cases = self._settings.min_cases
        for signals, better_skills in find_confusions(
            self._usage, similar_pairs, corrections, min_cases
        ):
            pair, wrong_skill = signals[0].pair, max(signals).wrong_skill
            evidence = self._evidence.skills[wrong_skill]
            if pair in duplicate_pairs:
                next_step = "They are duplicates: merge them with `skillwinnow curate`."
            elif evidence.is_harmful and not evidence.helps_in:
                next_step = f"{wrong_skill} is harmful; `skillwinnow curate` evaluates its removal."
            else:
                next_step = "Add exclusions to both descriptions; `skillwinnow rewrite` can help."
            message = "; ".join(signal.clause for signal in signals)
            if better_skills:
                names = format_name_list(better_skills, MAX_REPORTED_SKILLS)
                message += f"; it also does worse than {names}"
            message = f"{message[0].upper()}{message[1:]}."
            cost = sum(signal.cost for signal in signals)
            yield HealthFinding("confused", list(pair), cost, message, next_step)

    def find_misfires(self) -> Iterator[HealthFinding]:
        revision_times = find_revision_times(self._library, self._usage)
        for name, evidence in self._evidence.skills.items():
            if name in revision_times:
                yield from self._find_misfires_since(name, revision_times[name])
            elif self._is_misfiring(name, evidence):
                cost, clause = _describe_misfire(evidence)
                message = f"Its trigger is too broad: {clause}."
                next_step = "Add exclusions to its description; `skillwinnow rewrite` can help."
                yield HealthFinding("misfiring", [name], cost, message, next_step)

    def _find_misfires_since(self, name: str, revised_at: float) -> Iterator[HealthFinding]:
        is_after = self._runs.time >= revised_at
        evidence = self._evidence.skills[name]
        if evidence.misfires:  # possibly only before the revision
            later_runs = self._runs.take(is_after)
            evidence = build_evidence(self._library, later_runs, self._mergeable_pairs).skills[name]
        correction_count = sum(
            correction.wrong_skill == name and bool(is_after[correction.row])
            for correction in self._feedback.corrections
        )
        if self._is_misfiring(name, evidence):
            cost, clause = _describe_misfire(evidence)
        elif correction_count >= self._settings.min_cases:
            cost = correction_count
            clause = f"users corrected its selection in {format_count(correction_count, 'run')}"
        else:
            return
        date = format_iso_timestamp(revised_at)[:10]
        message = f"Its description was revised on {date}, and since then {clause}."
        next_step = "Rewording was insufficient: split the skill, or lower its weight."
        yield HealthFinding("revised", [name], cost, message, next_step)

    def _is_misfiring(self, name: str, evidence: SkillEvidence) -> bool:
        return (
            bool(evidence.utility and evidence.misfires) and name not in self._evidence.duplicates
        )

    def find_bad_ratings(self) -> Iterator[HealthFinding]:
        usage, ratings = self._usage, self._feedback.ratings
        skill_names = usage.names[: usage.skills]
        names = [name for name in skill_names if ratings[name, "bad"] >= self._settings.min_cases]
        bad_counts = np.array([ratings[name, "bad"] for name in names])
        run_counts = np.array([self._count_runs(name) for name in names])
        # The baseline is the rate in runs without the skill, so a ubiquitous skill is not flagged.
        other_bad_counts = self._feedback.bad_run_count - bad_counts
        baseline_rates = (other_bad_counts + 0.5) / (len(self._runs) - run_counts + 1)
        null_rates = np.minimum(baseline_rates, MAX_BAD_RATING_FRACTION)
        z_scores = compute_binomial_z(bad_counts, run_counts, null_rates, min_rate=1e-6)
        for index in np.flatnonzero(apply_benjamini_hochberg(z_scores, ALPHA)).tolist():
            name = names[index]
            bad_count, run_count = int(bad_counts[index]), int(run_counts[index])
            message = (
                f"Users rated {bad_count:,} of its {format_count(run_count, 'run')} bad, "
                f"and {ratings[name, 'good']:,} good."
            )
            next_step = "Read their comments in the logs, and revise its instructions."
            yield HealthFinding("feedback", [name], bad_count, message, next_step)

    def _count_runs(self, name: str) -> int:
        steps = np.flatnonzero(self._usage.step == self._usage.index[name])
        return len(np.unique(self._usage.get_run_indices(steps)))

    def build_notes(self) -> list[str]:
        notes = []
        inconclusive = [
            f"{rate.skill} ({rate.counts.failures:,} of {rate.counts.calls:,})"
            for rate in self._failure_rates
            if not rate.is_significant
        ]
        if inconclusive:
            notes.append(
                f"Failure rate above {100 * self._settings.max_failure_rate:g}%, but not "
                f"statistically significant: {format_name_list(inconclusive)}."
            )
        if np.isnan(self._runs.outcome).all():
            notes.append("No run has an outcome, so misfires cannot be detected.")
        if not self._runs.has_feedback.any():
            notes.append("No run has user feedback.")
        return notes + self._usage.notes()


def _describe_misfire(evidence: SkillEvidence) -> tuple[int, str]:
    """Return the approximate number of runs that misfires cost, and a clause on the evidence."""
    if evidence.misuse:
        success_count, run_count, other_success_count, other_run_count = evidence.misuse
        expected_count = round(run_count * other_success_count / max(other_run_count, 1))
        clause = (
            f"it succeeds in {success_count:,} of {run_count:,} runs of tasks that can be solved "
            f"without it, and in {other_success_count:,} of {other_run_count:,} others"
        )
        return max(expected_count - success_count, 0), clause
    effects = [evidence.by_type[task_type] for task_type in evidence.harms_in]
    cost = round(-sum(effect.value * effect.runs for effect in effects))
    harm = f"{effects[0]} {format_task_type_clause(evidence.harms_in[0])}"
    if not evidence.helps_in:
        return cost, f"it changes success by {harm}, yet some tasks have never succeeded without it"
    helped_type = evidence.helps_in[0]
    gain = format_points(evidence.by_type[helped_type].value)
    return (
        cost,
        f"it changes success by {gain} {format_task_type_clause(helped_type)}, but by {harm}",
    )
