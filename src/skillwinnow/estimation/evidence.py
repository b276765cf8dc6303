"""Run estimation: resolve names, infer contexts, pool duplicates, fit and summarize effects."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from skillwinnow.core.config import Thresholds
from skillwinnow.estimation.contexts.inference import infer_contexts
from skillwinnow.estimation.costs import estimate_cost_effects, measure_run_costs
from skillwinnow.estimation.model import EffectModel, fit_effect_model
from skillwinnow.estimation.pair_comparison import compare_pair_performance
from skillwinnow.estimation.parameters import DEFAULT_PARAMETERS, Parameters
from skillwinnow.estimation.results import Conflict, Estimate, InferredContext, create_estimate
from skillwinnow.estimation.shrinkage import CellRole
from skillwinnow.estimation.statistics import Array, apply_benjamini_hochberg, safe_divide
from skillwinnow.estimation.summaries import SkillEvidence, summarize_skills
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.estimation.versions import (
    VersionRegression,
    find_regressions,
    find_unmeasured_versions,
)
from skillwinnow.library import Library
from skillwinnow.runs.table import Runs
from skillwinnow.similarity import Duplicate, Overlap, choose_survivors

MIN_CONFLICT_FINDING_PROBABILITY = 0.85


@dataclass
class Evidence:
    usage: SkillUsage  # its runs have the inferred contexts as task types
    thresholds: Thresholds
    parameters: Parameters
    contexts: dict[str, InferredContext]  # by label
    duplicates: dict[str, Duplicate]
    survivor: Array  # by column: the column whose estimate includes its calls
    model: EffectModel | None  # None without calls
    skills: dict[str, SkillEvidence]
    regressions: dict[str, VersionRegression]
    unmeasured_versions: dict[str, str]
    conflicts: list[Conflict] = field(default_factory=list)  # the costliest first
    has_significant_effect: bool = False

    def get_context_thresholds(self, name: str) -> Array:
        """Return the value of the threshold `name` in each context."""
        return np.array([self.thresholds.of(label, name) for label in self.usage.runs.types])

    def count_runs_by_context(self) -> dict[str, int]:
        """Return each context's ordinary runs, the largest context first."""
        runs = self.usage.runs
        counts = self.model.counts.context_run_count if self.model else np.bincount(runs.type)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {runs.types[index]: int(counts[index]) for index in order}

    @cached_property
    def conflict_by_weaker_skill(self) -> dict[str, Conflict]:
        return {conflict.skills[0]: conflict for conflict in reversed(self.conflicts)}

    def list_joint_effects(self) -> list[tuple[list[str], str, Estimate]]:
        """Return the names, context and effect of each group that was only withheld together."""
        effects = self.model.estimates.randomized.joint_effects if self.model else []
        names = self.usage.names
        return [
            (
                [names[skill] for skill in effect.skills],
                self.usage.runs.types[effect.context],
                create_estimate(effect.mean, effect.precision**-0.5, effect.run_count, "tested"),
            )
            for effect in effects
        ]


def build_evidence(
    library: Library,
    runs: Runs,
    overlaps: Sequence[Overlap] = (),
    *,
    changed_at: float | None = None,
    thresholds: Thresholds | None = None,
    parameters: Parameters = DEFAULT_PARAMETERS,
) -> Evidence:
    """Build the evidence on a library's skills. Every command that reports an effect uses it.

    Args:
        library: The skills to evaluate.
        runs: The logged runs.
        overlaps: Pairs of similar skills. The duplicates among them pool their runs.
        changed_at: Runs before this time, in seconds since the epoch, get a lower weight.
        thresholds: Defaults to the preset and the `[thresholds]` table of the library.
        parameters: The tuned parameters, which only benchmarks replace.

    Returns:
        Contexts, usage, effects, costs, conflicts and version regressions.

    Raises:
        InputError: The library's preset or `[thresholds]` table is invalid.
    """
    thresholds = thresholds or library.config.get_thresholds()
    usage = SkillUsage(library, runs)
    contexts = infer_contexts(usage, parameters)
    usage.runs = contexts.runs
    pairs = [overlap for overlap in overlaps if overlap.survivors]
    call_counts = dict(zip(usage.names, usage.calls.tolist(), strict=False))
    duplicates = choose_survivors(pairs, compare_pair_performance(pairs, usage), call_counts)
    # Two columns per name: the second half holds the calls of outdated versions.
    survivor = np.arange(2 * len(usage.names))
    for name, duplicate in duplicates.items():
        survivor[usage.index[name]] = usage.index[duplicate.survivor]

    evidence = Evidence(
        usage=usage,
        thresholds=thresholds,
        parameters=parameters,
        contexts=contexts.inferred,
        duplicates=duplicates,
        survivor=survivor,
        model=fit_effect_model(usage, contexts, survivor, changed_at, parameters),
        skills={skill.name: SkillEvidence() for skill in library},
        regressions=find_regressions(library, usage, thresholds),
        unmeasured_versions=find_unmeasured_versions(library, usage, thresholds),
    )
    if evidence.model:
        _add_summaries(evidence, evidence.model)
    return evidence


def _add_summaries(evidence: Evidence, model: EffectModel) -> None:
    usage, parameters = evidence.usage, evidence.parameters
    skills = summarize_skills(model, usage, evidence.get_context_thresholds("min_runs"), parameters)
    for measure, cost in measure_run_costs(usage.runs):
        effects = estimate_cost_effects(model, cost, evidence.thresholds.min_runs, parameters)
        for index, effect in effects.items():
            if index < usage.skills:
                skills[usage.names[index]].costs[measure] = effect
    skills |= {name: skills[duplicate.survivor] for name, duplicate in evidence.duplicates.items()}
    evidence.skills = skills
    is_harm_shown = any(skill.is_harmful for skill in skills.values())
    evidence.has_significant_effect = is_harm_shown or _reject_global_null(model, parameters)
    if evidence.has_significant_effect:
        evidence.conflicts = _summarize_conflicts(evidence, model)


def _reject_global_null(model: EffectModel, parameters: Parameters) -> bool:
    """Test that no skill has an effect, by the largest z-scores and by a variance-component test.

    The second statistic weights each skill's squared z-score by its signal-to-total variance ratio
    under the prior, and has Satterthwaite's chi-squared approximation.
    """
    estimates, cluster = model.estimates, model.biases.cluster
    cell, experiment = estimates.within.multiply(estimates.between), estimates.randomized.call
    cell = cell.replace_where(experiment.precision > cell.precision / 2, experiment)
    cell_precision = cell.precision * (model.role != CellRole.INCIDENTAL)
    precision = np.bincount(cluster, cell_precision)
    z_scores = safe_divide(np.bincount(cluster, cell_precision * cell.mean), np.sqrt(precision))
    level = parameters.false_discovery_rate
    if apply_benjamini_hochberg(np.abs(z_scores), level / 4, precision > 0).any():
        return True
    weight = precision / (precision + parameters.effect_sd**-2)
    scale = safe_divide(weight @ weight, weight.sum())
    return bool(scale and chdtrc(weight.sum() / scale, weight @ z_scores**2 / scale) < 3 * level)


def _summarize_conflicts(evidence: Evidence, model: EffectModel) -> list[Conflict]:
    """Average each pair's interaction over the contexts in which it is a finding."""
    interactions, usage = model.interactions, evidence.usage
    weaker, stronger = model.order_interactions()
    is_finding = interactions.probability > MIN_CONFLICT_FINDING_PROBABILITY
    indices_by_pair = defaultdict(list)
    for index in np.flatnonzero(is_finding).tolist():
        indices_by_pair[usage.names[weaker[index]], usage.names[stronger[index]]].append(index)
    conflicts = []
    for names, indices in indices_by_pair.items():
        run_count = interactions.run_count[indices]
        weight = run_count / run_count.sum()
        is_matched = all(evidence.skills[name].grade in ("matched", "tested") for name in names)
        effect = create_estimate(
            weight @ interactions.effect[indices],
            float(np.linalg.norm(weight * interactions.standard_error[indices])),
            run_count.sum(),
            "matched" if is_matched else "associated",
        )
        contexts = model.cells.context[interactions.first[indices]]
        conflicts.append(Conflict(names, effect, [usage.runs.types[index] for index in contexts]))
    return sorted(conflicts, key=lambda conflict: conflict.effect.value * conflict.effect.runs)
