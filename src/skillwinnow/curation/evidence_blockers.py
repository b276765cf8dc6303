"""The blockers that come from the runs: what an estimate cannot rule out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skillwinnow.curation.blockers import MILD_WEIGHT, MIN_WEIGHT, BlockerCode, RemovalBlocker
from skillwinnow.estimation.evidence import Evidence
from skillwinnow.estimation.model import EffectModel
from skillwinnow.estimation.shrinkage import CellRole
from skillwinnow.estimation.statistics import (
    MIN_COUNT,
    Z90,
    Array,
    compute_group_maxima,
    safe_divide,
)
from skillwinnow.estimation.summaries import find_matched_cells, find_selective_cells

NEED_EFFECT = 0.25  # an experiment that excludes a benefit this large excludes a need
MIN_CONTROL_RATE = 0.25  # of a context's runs; with fewer controls, their number is checked


class _CellRule(NamedTuple):
    code: BlockerCode
    min_weight: float
    mask: Array
    statistic: Array
    threshold: Array | float


def find_evidence_blockers(evidence: Evidence) -> dict[str, list[RemovalBlocker]]:
    """Apply every rule to every skill.

    Args:
        evidence: The fitted evidence.

    Returns:
        Each skill's blockers, the most restrictive first. A rule that holds in several contexts
        names the one with the most calls.
    """
    names, blockers = evidence.usage.names, defaultdict(list)
    if model := evidence.model:
        for name, blocker in (
            *_find_cell_blockers(evidence, model),
            *_find_conflict_blockers(evidence, model),
        ):
            blockers[name].append(blocker)
        has_substitutes = model.cells.average_by_skill(
            model.substitution.displacement > 0, model.counts.call_count
        )
    result = {}
    for index, name in enumerate(names[: evidence.usage.skills]):
        competes = bool(model and has_substitutes[index] > 0.5)
        found = [*_find_skill_blockers(evidence, name, competes=competes), *blockers[name]]
        result[name] = sorted(found, key=lambda blocker: -blocker.min_weight)
    return result


def _find_skill_blockers(
    evidence: Evidence, name: str, *, competes: bool
) -> Iterator[RemovalBlocker]:
    skill = evidence.skills[name]
    # A removal archives every version, so harm by the newest one alone does not justify it.
    if regression := evidence.regressions.get(name):
        yield RemovalBlocker(BlockerCode.BETTER_VERSION, regression.older)
    elif version := evidence.unmeasured_versions.get(name):
        yield RemovalBlocker(BlockerCode.UNMEASURED_VERSION, version)
    if not skill.utility:
        yield RemovalBlocker(BlockerCode.NO_EVIDENCE, min_weight=1)
        return
    conflict = evidence.conflict_by_weaker_skill.get(name)
    is_harm_shown = skill.is_harmful or conflict is not None
    for context in skill.helps_in:
        if not conflict or context not in conflict.task_types:
            effect = skill.by_type[context].value
            yield RemovalBlocker(BlockerCode.HELPS, "", context, effect, 0, min_weight=1)
            break
    if skill.misuse:
        yield RemovalBlocker(BlockerCode.MISUSED, min_weight=1)
    # Without shown harm, only crowding out a better skill is a reason for a change.
    if not is_harm_shown and not (competes and evidence.has_significant_effect):
        yield RemovalBlocker(BlockerCode.NOT_SIGNIFICANT, min_weight=1)
    if skill.grade == "associated":
        yield RemovalBlocker(BlockerCode.ASSOCIATION_ONLY)
        if skill.by_type.keys() <= evidence.contexts.keys():
            min_weight = evidence.parameters.inferred_min_weight
            yield RemovalBlocker(BlockerCode.INFERRED_CONTEXT, min_weight=min_weight)
    elif skill.compared_task_count < MIN_COUNT:
        task_count = skill.compared_task_count
        yield RemovalBlocker(BlockerCode.FEW_TASKS, statistic=task_count, threshold=MIN_COUNT)


def _find_cell_blockers(
    evidence: Evidence, model: EffectModel
) -> Iterator[tuple[str, RemovalBlocker]]:
    cells, usage = model.cells, evidence.usage
    by_calls = np.argsort(-model.counts.call_count, kind="stable")
    by_calls = by_calls[cells.skill[by_calls] < usage.skills]
    for rule in _list_cell_rules(evidence, model):
        matches = by_calls[rule.mask[by_calls]]
        thresholds = np.broadcast_to(rule.threshold, len(cells))
        for cell in matches[np.unique(cells.skill[matches], return_index=True)[1]].tolist():
            blocker = RemovalBlocker(
                rule.code,
                context=usage.runs.types[cells.context[cell]],
                statistic=round(float(rule.statistic[cell]), 3),
                threshold=float(thresholds[cell]),
                min_weight=rule.min_weight,
            )
            yield usage.names[cells.skill[cell]], blocker


def _list_cell_rules(evidence: Evidence, model: EffectModel) -> list[_CellRule]:
    cells, counts, substitution = model.cells, model.counts, model.substitution
    parameters, posterior = evidence.parameters, model.posterior
    min_runs = evidence.get_context_thresholds("min_runs")[cells.context]
    max_drop = evidence.get_context_thresholds("max_type_drop")[cells.context]
    # Only a cell with a call rate above `max_drop` can cost its context more than that.
    is_main = (counts.call_rate > max_drop) & (model.role != CellRole.INCIDENTAL)
    is_matched = find_matched_cells(model)

    experiment = model.estimates.randomized.call
    may_be_needed = experiment.z_score + Z90 > NEED_EFFECT * np.sqrt(experiment.precision)
    may_be_needed &= counts.call_count >= MIN_COUNT
    irreplaceable = safe_divide(
        counts.success_count - counts.replaceable_success_count, counts.success_count
    )
    # Where tasks decide nearly all calls, as with tools, a few irreplaceable successes show a need.
    overall = substitution.overall_selectivity
    max_irreplaceable = round(1 - overall, 2) if overall > parameters.max_selectivity else 0.5
    is_needed = find_selective_cells(model, parameters) & (irreplaceable > max_irreplaceable)
    is_needed &= may_be_needed & (model.role != CellRole.INCIDENTAL)
    is_unverified = may_be_needed & substitution.is_unverified
    is_inferred = model.is_inferred[cells.context]
    lacks_controls = (counts.call_rate > 1 - MIN_CONTROL_RATE) & (counts.control_count < min_runs)
    is_best = posterior.mean == compute_group_maxima(posterior.mean, substitution.group)
    matched_fraction = safe_divide(counts.matched_count, counts.labeled_count)
    is_unmatched = (
        is_main & (counts.call_count >= MIN_COUNT) & ~is_matched & (matched_fraction < 0.5)
    )
    z_score = model.estimates.combined.z_score
    may_help = is_main & (z_score > parameters.max_removal_z)
    return [
        _CellRule(
            BlockerCode.NEEDED, 1, counts.needing_task_count > 0, counts.needing_task_count, 0
        ),
        _CellRule(BlockerCode.POSSIBLE_NEED, 1, is_needed, irreplaceable, max_irreplaceable),
        _CellRule(
            BlockerCode.NO_CONTROLS,
            1,
            may_be_needed & lacks_controls,
            counts.control_count,
            min_runs,
        ),
        _CellRule(
            BlockerCode.BEST_ALTERNATIVE, 1, substitution.is_exclusive & is_best, posterior.mean, 0
        ),
        _CellRule(
            BlockerCode.UNVERIFIED_SUBSTITUTE,
            1,
            is_unverified & is_inferred,
            counts.call_rate,
            max_drop,
        ),
        _CellRule(
            BlockerCode.UNVERIFIED_SUBSTITUTE,
            MILD_WEIGHT,
            is_unverified & ~is_inferred,
            counts.call_rate,
            max_drop,
        ),
        _CellRule(BlockerCode.UNMATCHED_CONTEXT, MIN_WEIGHT, is_unmatched, matched_fraction, 0.5),
        _CellRule(BlockerCode.MAY_HELP, MIN_WEIGHT, may_help, z_score, parameters.max_removal_z),
    ]


def _find_conflict_blockers(
    evidence: Evidence, model: EffectModel
) -> Iterator[tuple[str, RemovalBlocker]]:
    """A skill's average effect includes its conflicts, which end with the weaker partner."""
    names, interactions, cells = evidence.usage.names, model.interactions, model.cells
    weaker, stronger = model.order_interactions()
    for index, probability in enumerate(interactions.probability.tolist()):
        is_probable = probability > 0.5
        blocker = RemovalBlocker(
            BlockerCode.STRONGER_IN_CONFLICT if is_probable else BlockerCode.POSSIBLE_CONFLICT,
            detail=names[weaker[index]],
            context=evidence.usage.runs.types[cells.context[interactions.first[index]]],
            statistic=round(probability, 3),
            min_weight=1 if is_probable else MIN_WEIGHT,
        )
        yield names[stronger[index]], blocker
