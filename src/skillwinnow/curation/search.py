"""Choose the recommended library, and the other libraries on the Pareto front."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from skillwinnow.curation.blockers import MILD_WEIGHT, MIN_WEIGHT
from skillwinnow.curation.forecast import Comparison, Forecast, Prediction
from skillwinnow.estimation.statistics import Array, safe_divide

MAX_ROUNDS = 8  # each cut improves the other skills' substitutes, which may justify more
RISK_Z = NormalDist().inv_cdf(0.8)  # a context is at risk of what it loses one time in five
PARTIAL_FRACTIONS = (0.6, 0.3, 0.1)  # of the recommended cuts, in the front's smaller plans


@dataclass(frozen=True)
class SearchConstraints:
    """What the blockers and the library's settings allow. Arrays are by skill, unless noted."""

    min_weight: Array  # 1 where a skill stays as it is, 0 where it may be removed
    uncertain_min_weight: Array  # the same, at a probability below `remove_confidence`
    current_weight: Array
    idle_weight: Array  # the weight that its idleness alone gives it
    confidence: Array  # the probability that a down-weight needs
    remove_confidence: Array
    survivor: Array  # the skill that it would merge into, or itself
    is_costly: Array  # it raises costs much, and is shown not to help
    relative_cost: Array  # of one call, as a fraction of a run's cost
    dependencies: Array  # rows of two skills: the second stays as long as the first does
    overlaps: Array  # rows of two skills
    similarity: Array  # by row of `overlaps`
    max_drop: Array  # by context
    is_gain_predictable: bool  # some effect stands out from chance

    @property
    def has_duplicates(self) -> Array:
        return np.asarray(np.bincount(self.survivor, minlength=len(self.survivor)) > 1)


@dataclass(frozen=True)
class CandidateSolution:
    weight: Array  # by skill: 1 is no change, and 0 a removal
    is_merged: Array  # by survivor
    endangered_context: Array  # by skill: the context whose risk limited its cut, or -1
    prediction: Prediction | None
    comparison: Comparison | None
    redundancy: float
    change_count: int
    # Lower is better in each: loss of success, redundancy, conflict, idle weight, cost, changes.
    objectives: tuple[float, ...]


def find_front(
    forecast: Forecast | None, constraints: SearchConstraints
) -> list[CandidateSolution]:
    """Solve for the recommended library and its non-dominated variants.

    Args:
        forecast: None if the runs show no effect at all.
        constraints: The allowed changes.

    Returns:
        The recommended library, then the others by predicted gain. One of them changes nothing.
    """
    search = _Search(forecast, constraints)
    recommended = search.recommend()
    variants = [search.evaluate(*variant) for variant in search.list_variants(recommended)]
    distinct = {solution.objectives: solution for solution in (*variants, recommended)}
    points = np.array(list(distinct))
    others = [
        solution
        for point, solution in zip(points, distinct.values(), strict=True)
        if solution is not recommended
        and not np.any(np.all(points <= point, axis=1) & np.any(points < point, axis=1))
    ]
    return [recommended, *sorted(others, key=lambda solution: solution.objectives)]


class _Search:
    def __init__(self, forecast: Forecast | None, constraints: SearchConstraints):
        self.forecast, self.constraints = forecast, constraints
        self.no_merges = np.zeros(len(constraints.survivor), bool)

    def recommend(self) -> CandidateSolution:
        weight, forecast = self.constraints.idle_weight, self.forecast
        if not forecast:
            return self.evaluate(weight, self.constraints.has_duplicates)
        for _ in range(MAX_ROUNDS):
            comparison = forecast.compare_with_substitutes(forecast.predict(weight, self.no_merges))
            supported = self._find_supported_weights(comparison)
            if np.all(supported >= weight):
                break
            weight = np.minimum(weight, supported)
        # Less redundancy never justifies a predicted loss, though the front offers that trade.
        for is_merged in (*self._list_merge_choices(forecast, weight), self.no_merges):
            solution = self.evaluate(weight, is_merged)
            if solution.objectives[0] <= 0 or not self.constraints.is_gain_predictable:
                return solution
        return self.evaluate(self.constraints.idle_weight, self.no_merges)

    def list_variants(self, recommended: CandidateSolution) -> Iterator[tuple[Array, Array]]:
        """Yield weights and merges that favor one objective, or make fewer changes."""
        constraints, weight = self.constraints, recommended.weight
        unchanged = np.ones(len(weight))
        yield unchanged, self.no_merges
        yield unchanged, constraints.has_duplicates
        yield weight, self.no_merges
        yield weight, constraints.has_duplicates
        if constraints.is_costly.any():
            yield (
                np.minimum(weight, np.where(constraints.is_costly, MIN_WEIGHT, 1)),
                recommended.is_merged,
            )
        if recommended.comparison:
            cuts = np.flatnonzero(weight < constraints.idle_weight)
            cuts = cuts[np.argsort(recommended.comparison.value[cuts], kind="stable")]
            for fraction in PARTIAL_FRACTIONS:
                is_selected = np.isin(
                    np.arange(len(weight)), cuts[: int(np.ceil(fraction * len(cuts)))]
                )
                yield np.where(is_selected, weight, 1), self.no_merges

    def _find_supported_weights(self, comparison: Comparison) -> Array:
        """Return the lowest weights that the probabilities and the blockers allow.

        A down-weight is the ratio of a cut's expected loss to its expected gain, so a skill that
        might be valuable keeps more of its calls.
        """
        constraints, loss = self.constraints, comparison.expected_loss
        ratio = np.clip(
            safe_divide(loss, loss - comparison.value).round(1), MIN_WEIGHT, MILD_WEIGHT
        )
        ratio = np.maximum(ratio, constraints.uncertain_min_weight)
        conditions = [
            (comparison.value >= 0) | (comparison.probability < constraints.confidence),
            comparison.probability >= constraints.remove_confidence,
        ]
        weight = np.maximum(np.select(conditions, [1, 0], ratio), constraints.min_weight)
        return np.where(weight < constraints.current_weight, weight, 1)

    def _list_merge_choices(self, forecast: Forecast, weight: Array) -> tuple[Array, Array]:
        """Return the preferred merges, and those that cost nothing.

        A merge is deferred if it would hand a useful skill's calls to skills not shown to help.
        """
        cells, has_duplicates = forecast.cells, self.constraints.has_duplicates
        prediction = forecast.predict(weight, has_duplicates)
        advantage = prediction.effect - prediction.substitute_effect
        cost = (prediction.unmerged_rate - prediction.full_rate) * advantage
        remaining_calls = forecast.call_rate * forecast.has_substitutes * (weight[cells.skill] > 0)
        unproven_calls = remaining_calls * (1 - forecast.model.posterior.help_probability)
        unproven = safe_divide(
            forecast.sum_by_group(unproven_calls), forecast.sum_by_group(remaining_calls)
        )
        parameters = forecast.parameters
        is_costly = (cost > parameters.max_merge_cost) & (
            unproven > parameters.max_unproven_fraction
        )
        # Merging a mildly down-weighted skill would cut its calls further than the evidence allows.
        is_affordable = (weight == 1) & ~cells.any_by_skill(is_costly)
        preferred = has_duplicates & ((weight <= MIN_WEIGHT) | is_affordable)
        return preferred, preferred & ~cells.any_by_skill(cost > 0)

    def evaluate(self, weight: Array, is_merged: Array) -> CandidateSolution:
        """Relax the changes until every constraint holds in the library that they leave."""
        constraints, forecast = self.constraints, self.forecast
        weight, is_merged = weight.copy(), is_merged.copy()
        endangered_context = np.full(len(weight), -1)
        prediction = comparison = None
        self._keep_dependencies(weight)
        while forecast:
            prediction = forecast.predict(weight, is_merged)
            skills, contexts = self._find_riskiest_changes(
                forecast, prediction, (weight < 1) | is_merged
            )
            if len(skills):
                endangered_context[skills] = contexts
                is_merged[skills] = False
                weight[skills] = np.where(weight[skills] < MILD_WEIGHT, MILD_WEIGHT, 1)
            else:
                comparison = forecast.compare_with_substitutes(prediction)
                supported = np.minimum(
                    self._find_supported_weights(comparison), constraints.idle_weight
                )
                supported[constraints.is_costly] = np.minimum(
                    supported[constraints.is_costly], MIN_WEIGHT
                )
                if np.all(weight >= supported):
                    break
                weight = np.maximum(weight, supported)
            weight[weight >= constraints.current_weight] = 1
            self._keep_dependencies(weight)

        is_absorbed = is_merged[constraints.survivor] & (
            constraints.survivor != np.arange(len(weight))
        )
        remaining = np.where(is_absorbed, 0, weight[constraints.survivor])
        redundancy = float(constraints.similarity @ remaining[constraints.overlaps].prod(axis=1))
        gain = conflict = cost = 0.0
        if forecast and prediction:
            gain, conflict = forecast.estimate_gain(prediction)[0], prediction.conflict_loss
            cost = float(forecast.predict_call_change(prediction) @ constraints.relative_cost)
        idle_weight, change_count = (
            float(remaining[constraints.idle_weight < 1].sum()),
            int(np.sum(remaining != 1)),
        )
        objectives = -gain, redundancy, conflict, idle_weight, cost, change_count
        return CandidateSolution(
            weight=weight,
            is_merged=is_merged,
            endangered_context=endangered_context,
            prediction=prediction,
            comparison=comparison,
            redundancy=redundancy,
            change_count=change_count,
            objectives=tuple(round(value, 5) for value in objectives),
        )

    def _find_riskiest_changes(
        self, forecast: Forecast, prediction: Prediction, is_changed: Array
    ) -> tuple[Array, Array]:
        """For each context at risk, however rare, return the skill whose change adds most to it."""
        cells = forecast.cells
        pessimistic = forecast.saturate(
            prediction.context_change - RISK_Z * prediction.context_error
        )
        is_at_risk = pessimistic < -self.constraints.max_drop - 1e-9
        changed = np.flatnonzero(is_at_risk[cells.context] & is_changed[cells.skill])
        lost_calls = prediction.unmerged_rate - prediction.call_rate
        variance = lost_calls**2 * forecast.model.posterior.variance
        risk = lost_calls * (prediction.effect - prediction.substitute_effect)
        risk += RISK_Z * safe_divide(variance, prediction.context_error[cells.context])
        changed = changed[np.lexsort((-risk[changed], cells.context[changed]))]
        contexts, first = np.unique(cells.context[changed], return_index=True)
        return cells.skill[changed[first]], contexts

    def _keep_dependencies(self, weight: Array) -> None:
        dependent, required = self.constraints.survivor[self.constraints.dependencies].T
        while (is_missing := (weight[dependent] > 0) & (weight[required] == 0)).any():
            weight[required[is_missing]] = MIN_WEIGHT
