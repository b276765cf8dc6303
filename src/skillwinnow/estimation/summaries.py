"""Summarize each skill's cells as graded estimates and findings."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skillwinnow.estimation.combination import DesignEstimates
from skillwinnow.estimation.model import EffectModel
from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.results import CostEffect, CostMeasure, Estimate, Grade, create_estimate
from skillwinnow.estimation.shrinkage import CellRole
from skillwinnow.estimation.statistics import (
    MIN_COUNT,
    Z90,
    Array,
    apply_benjamini_hochberg,
    compute_binomial_z,
    safe_divide,
)
from skillwinnow.estimation.tables import Cells, Likelihood
from skillwinnow.estimation.usage import SkillUsage

GRADES: list[Grade] = ["none", "associated", "matched", "tested"]
NONE, ASSOCIATED, MATCHED, TESTED = range(len(GRADES))
MIN_GRADE_FRACTION = 0.7  # of a skill's runs, for a grade to hold
MIN_TESTED_FRACTION = 0.25  # of a cell's precision, for its experiment to be what is reported
MAX_TESTED_ERROR = 0.25  # the standard error of a call's effect, for an experiment to count
REPORTING_PRIOR_SD = 0.5  # reported effects are shrunk only this lightly, so that intervals hold


class Misuse(NamedTuple):
    """A skill's runs in tasks that have succeeded without it, and its other runs."""

    success_count: int
    run_count: int
    other_success_count: int
    other_run_count: int


@dataclass
class SkillEvidence:
    """What the runs show about one skill. Duplicates share the instance of their survivor."""

    utility: Estimate | None = None
    by_type: dict[str, Estimate] = field(default_factory=dict)
    call_rates: dict[str, float] = field(default_factory=dict)  # by context
    costs: dict[CostMeasure, CostEffect] = field(default_factory=dict)
    indirect_effect: float = 0.0
    compared_task_count: int = 0
    is_offer_effect: bool = False  # `utility` is mostly the effect of the offer, not of a call
    is_harmful: bool = False
    is_recovery: bool = False
    helps_in: list[str] = field(default_factory=list)
    harms_in: list[str] = field(default_factory=list)
    misuse: Misuse | None = None
    is_needed: bool = False  # some task succeeds with it and never without, beyond chance

    @property
    def grade(self) -> Grade:
        return self.utility.grade if self.utility else "none"

    @property
    def misfires(self) -> bool:
        """Whether it serves some requests and harms others, so that its trigger is too wide."""
        return bool(self.misuse or ((self.helps_in or self.is_needed) and self.harms_in))


@dataclass(frozen=True)
class CellReport:
    """What is reported for each cell."""

    grade: Array  # an index into `GRADES`
    effect: Likelihood
    is_offer_effect: Array  # an experiment dominates, so `effect` is the offer's and not a call's
    run_count: Array
    weight: Array  # in the skill's average

    def average_by_skill(self, cells: Cells) -> Likelihood:
        total = cells.sum_by_skill(self.weight)
        variance = safe_divide(cells.sum_by_skill(self.weight**2 / self.effect.precision), total**2)
        mean = cells.average_by_skill(self.effect.mean, self.weight)
        return Likelihood(mean, safe_divide(total > 0, variance))


def report_cells(
    estimates: DesignEstimates, labeled_count: Array, control_count: Array, is_matched: Array
) -> CellReport:
    """Choose each cell's grade and its reported effect.

    Args:
        estimates: The estimates for one outcome.
        labeled_count: By cell, the runs that call it and have that outcome.
        control_count: By cell, the other runs of its context that have that outcome.
        is_matched: By cell, whether the same tasks ran with and without it.

    Returns:
        The report. Its weights are those of the Mantel-Haenszel estimator, n₁·n₀/n.
    """
    randomized, combined = estimates.randomized, estimates.combined
    is_dominant = randomized.call.precision > MIN_TESTED_FRACTION * combined.precision
    is_tested = is_dominant | (randomized.call.precision > MAX_TESTED_ERROR**-2)
    is_informed = combined.precision > 0
    is_compared = is_informed & (np.minimum(labeled_count, control_count) >= MIN_COUNT)
    conditions = [is_tested, is_compared & is_matched, is_compared]
    comparisons = safe_divide(labeled_count * control_count, labeled_count + control_count)
    return CellReport(
        grade=np.select(conditions, [TESTED, MATCHED, ASSOCIATED]),
        effect=combined.add_variance(estimates.level_variance)
        .replace_where(is_dominant, randomized.offer)
        .shrink(REPORTING_PRIOR_SD),
        run_count=np.where(is_dominant, randomized.run_count / 2, labeled_count),
        weight=np.where(is_dominant, randomized.run_count / 4, is_informed * comparisons),
        is_offer_effect=is_dominant,
    )


def find_matched_cells(model: EffectModel) -> Array:
    """Mark the cells whose runs mostly have controls in the same task, or in an experiment."""
    counts = model.counts
    is_matched = counts.matched_count >= np.maximum(MIN_GRADE_FRACTION * counts.labeled_count, 1)
    return np.asarray(
        is_matched | (model.estimates.randomized.call.precision > MAX_TESTED_ERROR**-2)
    )


def find_selective_cells(model: EffectModel, parameters: Parameters) -> Array:
    """Mark the cells whose calls the task decides, as it does for a skill that some tasks need."""
    substitution = model.substitution
    has_substitutes = substitution.displacement > 0
    # Displacement alone does not show that the same task can be served by another skill.
    is_interchangeable = substitution.is_exclusive | (model.counts.matched_task_count > 0)
    limit = np.where(
        has_substitutes & is_interchangeable,
        parameters.max_selectivity,
        parameters.max_sole_selectivity,
    )
    selectivity = np.maximum(substitution.selectivity, substitution.overall_selectivity)
    is_depended_on = ~has_substitutes & (
        model.counts.exclusive_success_count
        >= np.maximum(model.counts.success_count / 2, MIN_COUNT)
    )
    return np.asarray(substitution.is_additional | (selectivity > limit) | is_depended_on)


def summarize_skills(
    model: EffectModel, usage: SkillUsage, min_runs: Array, parameters: Parameters
) -> dict[str, SkillEvidence]:
    """Grade each skill, average its cells, and test for harm.

    Args:
        model: The fitted model.
        usage: Supplies the names.
        min_runs: By context, the runs with an outcome that an estimate needs.
        parameters: Supplies `false_discovery_rate`.

    Returns:
        The evidence on each of the library's skills, by name.
    """
    cells, counts = model.cells, model.counts
    is_matched = find_matched_cells(model)
    report = report_cells(model.estimates, counts.labeled_count, counts.control_count, is_matched)
    grade = _grade_skills(cells, report, is_matched, min_runs)
    effect = report.average_by_skill(cells)
    is_graded = (grade > NONE) & (np.arange(len(grade)) < usage.skills)
    is_harmful = apply_benjamini_hochberg(
        -effect.z_score, parameters.false_discovery_rate, is_graded
    )
    run_count = cells.sum_by_skill(report.run_count * (report.weight > 0))
    indirect_effect = cells.average_by_skill(model.indirect_effect, report.weight)
    offer_fraction = cells.average_by_skill(report.is_offer_effect, report.weight)
    task_count = np.maximum(model.estimates.randomized.task_count, counts.matched_task_count)
    task_count = cells.sum_by_skill(task_count)

    skills = [SkillEvidence(is_recovery=bool(flag)) for flag in model.is_recovery[: usage.skills]]
    for index in np.flatnonzero(is_graded).tolist():
        skill, standard_error = skills[index], effect.precision[index] ** -0.5
        skill.utility = create_estimate(
            effect.mean[index], standard_error, run_count[index], GRADES[grade[index]]
        )
        skill.is_offer_effect = bool(offer_fraction[index] > 0.5)
        skill.is_harmful = bool(is_harmful[index])
        skill.indirect_effect = float(indirect_effect[index])
        skill.compared_task_count = int(task_count[index])
    _add_contexts(skills, model, report, usage, parameters)
    _add_misuse(skills, model, parameters)
    return dict(zip(usage.names, skills, strict=False))


def _grade_skills(cells: Cells, report: CellReport, is_matched: Array, min_runs: Array) -> Array:
    def holds_mostly(mask: Array) -> Array:
        return cells.average_by_skill(mask, report.run_count) >= MIN_GRADE_FRACTION

    is_tested = report.grade == TESTED
    conditions = [holds_mostly(is_tested), holds_mostly(is_tested | is_matched)]
    progress = report.run_count * (report.weight > 0) / min_runs[cells.context]
    has_enough = (cells.sum_by_skill(progress) > 1 - 1e-9) & cells.any_by_skill(report.grade > NONE)
    return np.asarray(has_enough * np.select(conditions, [TESTED, MATCHED], ASSOCIATED))


def _add_contexts(
    skills: list[SkillEvidence],
    model: EffectModel,
    report: CellReport,
    usage: SkillUsage,
    parameters: Parameters,
) -> None:
    cells, counts, z_score = model.cells, model.counts, report.effect.z_score
    is_skill = cells.skill < len(skills)
    is_graded = is_skill & (report.grade > NONE)
    effect = model.estimates.combined
    harms = apply_benjamini_hochberg(-effect.z_score, parameters.false_discovery_rate, is_graded)
    harms &= effect.mean < -parameters.min_effect
    # The prior must not be the only evidence for help, nor overrule strong evidence.
    is_credible = (model.posterior.help_probability > 0.5) & (model.role != CellRole.INCIDENTAL)
    credible_z = effect.z_score + model.indirect_effect * np.sqrt(effect.precision)
    helps = is_graded & ((is_credible & (credible_z > 1)) | (z_score > 2 * Z90))
    for cell in np.flatnonzero(is_skill).tolist():
        skill, label = skills[cells.skill[cell]], usage.runs.types[cells.context[cell]]
        if counts.call_count[cell]:
            skill.call_rates[label] = float(f"{counts.call_rate[cell]:.3g}")
        if is_graded[cell]:
            skill.by_type[label] = create_estimate(
                report.effect.mean[cell],
                report.effect.precision[cell] ** -0.5,
                report.run_count[cell],
                GRADES[report.grade[cell]],
            )
        skill.is_needed |= bool(counts.needing_task_count[cell])
        if helps[cell]:
            skill.helps_in.append(label)
        if harms[cell]:
            skill.harms_in.append(label)


def _add_misuse(skills: list[SkillEvidence], model: EffectModel, parameters: Parameters) -> None:
    """Find skills that harm the tasks that can do without them, and succeed more in the others."""
    cells, counts = model.cells, model.counts
    run_count, success_count = counts.replaceable_count, counts.replaceable_success_count
    other_runs = counts.labeled_count - run_count
    other_successes = counts.success_count - success_count
    expected_rate = counts.context_repeat_rate[cells.context]
    z_scores = -compute_binomial_z(success_count, run_count, expected_rate)
    is_tested = (cells.skill < len(skills)) & (run_count >= MIN_COUNT)
    is_misused = apply_benjamini_hochberg(z_scores, parameters.false_discovery_rate, is_tested)
    is_misused &= find_selective_cells(model, parameters)
    is_misused &= other_successes >= np.maximum(success_count, MIN_COUNT)
    is_misused &= other_successes * run_count > success_count * other_runs
    for cell in np.flatnonzero(is_misused).tolist():
        totals = success_count[cell], run_count[cell], other_successes[cell], other_runs[cell]
        skills[cells.skill[cell]].misuse = Misuse(*map(round, totals))
