"""Predict each context's success in a changed library.

A skill is called with probability 1 - exp(-intensity), and its weight scales its intensity. Within
a substitution group, the calls that one skill gives up go to the others in proportion to their
intensity, or to no skill. This is Luce's choice axiom, with saturation at one call per run.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from skillwinnow.estimation.evidence import Evidence
from skillwinnow.estimation.model import EffectModel
from skillwinnow.estimation.statistics import Array, compute_group_maxima, safe_divide

MAX_CALL_RATE = 0.97  # keeps the intensity finite
MIN_OUTSIDE_OPTION = 0.01  # some freed calls always go to no skill
MAX_BOOST = 50
NEWTON_ITERATIONS = 8


@dataclass(frozen=True)
class Prediction:
    """One library as predicted. Arrays are by cell, unless the name says otherwise."""

    call_rate: Array
    full_rate: Array  # the call rate if this skill alone had its full weight
    unmerged_rate: Array  # the same, if its duplicates were not merged either
    effect: Array  # of a call, with its conflicts at their new frequency
    absorption: Array  # the fraction of its group's next freed call that it would take
    substitute_effect: Array  # of what would be called in its place, which may be nothing
    context_change: Array  # the sum of the changes in success, before saturation
    context_error: Array
    conflict_loss: float  # the fraction of all runs that fail through conflicts


@dataclass(frozen=True)
class Comparison:
    """Each skill against what would be called in its place. Arrays are by skill."""

    value: Array  # the expected overall success that it adds
    probability: Array  # that this value is negative
    expected_loss: Array  # the expectation of the value's positive part, which a cut would lose


class Forecast:
    def __init__(self, evidence: Evidence, model: EffectModel):
        """Calibrate the choice model to the logged call rates.

        Args:
            evidence: Supplies the duplicates, `unfilled_fraction` and `forecast_error`.
            model: Its fitted effects.
        """
        parameters, merged_fraction = evidence.parameters, _compute_merged_fraction(evidence, model)
        self.model, self.cells, self.parameters = model, model.cells, parameters
        counts, displacement = model.counts, model.substitution.displacement
        self.group, self.has_substitutes = model.substitution.group, displacement > 0
        self.traffic = counts.context_run_count / counts.context_run_count.sum()
        self.call_rate = np.minimum(counts.call_rate, MAX_CALL_RATE)
        self._intensity = -np.log1p(-self.call_rate)
        merged_rate = self.call_rate * np.where(self.has_substitutes, merged_fraction, 1)
        self._merged_intensity = -np.log1p(-merged_rate)
        unfilled = parameters.unfilled_fraction * safe_divide(1 - displacement, displacement)
        sensitivity = self.has_substitutes * (1 - self.call_rate) * self._intensity
        self._outside_option = self.sum_by_group(unfilled * sensitivity) + MIN_OUTSIDE_OPTION

    def sum_by_group(self, values: Array) -> Array:
        """Return, for each cell, the sum of `values` over its substitution group."""
        return np.asarray(np.bincount(self.group, values)[self.group])

    def predict(self, weight: Array, is_merged: Array) -> Prediction:
        """Predict the library with these weights and merges, by skill. Weight 0 is a removal."""
        cells, posterior, pairs = self.cells, self.model.posterior, self.model.interactions
        full_intensity = np.where(is_merged[cells.skill], self._merged_intensity, self._intensity)
        boost, call_rate, absorption = self._redistribute_calls(
            full_intensity * weight[cells.skill]
        )
        rate_change = call_rate - self.call_rate

        interaction = pairs.probability * pairs.effect
        shift = np.bincount(pairs.first, interaction * rate_change[pairs.second], len(cells))
        shift = shift + np.bincount(
            pairs.second, interaction * rate_change[pairs.first], len(cells)
        )
        effect = posterior.mean + shift
        change = cells.sum_by_context(rate_change * (posterior.mean + shift / 2))
        variance = cells.sum_by_context(rate_change**2 * posterior.variance)
        variance += (self.parameters.forecast_error * change) ** 2
        co_call_rate = call_rate[pairs.first] * call_rate[pairs.second]
        others_effect = self.sum_by_group(absorption * effect) - absorption * effect
        return Prediction(
            call_rate=call_rate,
            full_rate=-np.expm1(-full_intensity * boost),
            unmerged_rate=-np.expm1(-self._intensity * boost),
            effect=effect,
            absorption=absorption,
            substitute_effect=self.has_substitutes * others_effect / (1 - absorption),
            context_change=change,
            context_error=np.sqrt(variance),
            conflict_loss=-float(
                self.traffic[cells.context[pairs.first]] @ (interaction * co_call_rate)
            ),
        )

    def _redistribute_calls(self, intensity: Array) -> tuple[Array, Array, Array]:
        """Solve by Newton's method for the boost in each group that conserves its choices."""
        boost = np.ones(len(intensity))
        for _ in range(NEWTON_ITERATIONS):
            own_boost = np.where(self.has_substitutes, boost, 1)
            call_rate = -np.expm1(-intensity * own_boost)
            slope = self.has_substitutes * intensity * (1 - call_rate)
            total_slope = self.sum_by_group(slope) + self._outside_option / boost
            freed_calls = self.sum_by_group(self.has_substitutes * (self.call_rate - call_rate))
            freed_calls = freed_calls - self._outside_option * np.log(boost)
            boost = np.minimum(boost + freed_calls / total_slope, MAX_BOOST)
        return own_boost, call_rate, slope / total_slope

    def compare_with_substitutes(self, prediction: Prediction) -> Comparison:
        """Value each skill at full weight in the predicted library, over all of its contexts."""
        cells, posterior = self.cells, self.model.posterior
        exposure = self.traffic[cells.context] * prediction.full_rate
        advantage = prediction.effect - prediction.substitute_effect
        probability, expected_loss = np.zeros((2, cells.skill_count))
        # Of two equally good alternatives, chance always puts one behind.
        margin = self.parameters.min_effect * self.model.substitution.is_exclusive
        by_row = posterior.compare(exposure, bounds=posterior.mean - advantage - margin)
        probability[posterior.skills], expected_loss[posterior.skills] = by_row
        return Comparison(cells.sum_by_skill(exposure * advantage), probability, expected_loss)

    def find_main_substitutes(self, prediction: Prediction) -> tuple[Array, Array]:
        """Find each skill's main substitute, in the context that calls the skill most.

        Returns:
            By skill: the skill that would take most of its calls (or -1), and that fraction.
        """
        cells, absorption = self.cells, prediction.absorption
        order = np.lexsort((-absorption, self.group))
        group_start = np.searchsorted(self.group[order], self.group)
        best, second_best = order[group_start], order[np.minimum(group_start + 1, len(order) - 1)]
        rival = np.where(best == np.arange(len(cells)), second_best, best)
        call_count = self.model.counts.call_count
        mask = self.has_substitutes & (call_count == compute_group_maxima(call_count, cells.skill))
        mask &= (self.group[rival] == self.group) & (cells.skill[rival] != cells.skill)
        mask &= absorption[rival] > 0
        skill, fraction = np.full(cells.skill_count, -1), np.zeros(cells.skill_count)
        skill[cells.skill[mask]] = cells.skill[rival[mask]]
        fraction[cells.skill[mask]] = (absorption[rival] / (1 - absorption))[mask]
        return skill, fraction

    def saturate(self, change: Array) -> Array:
        """Average each context's `change` as applied on the linear and on the logit scale.

        Agents saturate to different degrees, and the logs do not show how much.
        """
        rate = self.model.counts.context_success_rate
        saturated = expit(logit(rate) + change / (rate * (1 - rate)))
        return np.asarray((np.clip(rate + change, 0, 1) + saturated) / 2 - rate)

    def estimate_context_gains(self, prediction: Prediction) -> tuple[Array, Array]:
        """Return each context's change in success and its standard error."""
        change, error = prediction.context_change, prediction.context_error
        return self.saturate(change), (
            self.saturate(change + error) - self.saturate(change - error)
        ) / 2

    def estimate_gain(self, prediction: Prediction) -> tuple[float, float]:
        """Return the overall change in success and its standard error.

        A skill's effect is taken to err in the same direction in all of its contexts, and the
        choice model's error is common to all contexts.
        """
        cells = self.cells
        gain = float(self.traffic @ self.saturate(prediction.context_change))
        exposure = self.traffic[cells.context] * (prediction.call_rate - self.call_rate)
        skill_error = cells.sum_by_skill(exposure * np.sqrt(self.model.posterior.variance))
        return gain, float(
            np.hypot(np.linalg.norm(skill_error), self.parameters.forecast_error * gain)
        )

    def predict_call_change(self, prediction: Prediction) -> Array:
        """Return the change in each skill's calls per run."""
        rate_change = prediction.call_rate - self.call_rate
        return self.cells.sum_by_skill(self.traffic[self.cells.context] * rate_change)


def _compute_merged_fraction(evidence: Evidence, model: EffectModel) -> Array:
    """By cell: the fraction of its calls that its most called duplicate has, and a merge keeps."""
    if not evidence.duplicates:
        return np.ones(len(model.cells))
    calls = evidence.usage.sum_by_context(np.ones(len(evidence.usage.runs))).tocoo()
    cell = model.cells.find_indices(calls.col, evidence.survivor[calls.row])
    largest = np.zeros(len(model.cells))
    np.maximum.at(largest, cell[cell >= 0], calls.data[cell >= 0])
    return safe_divide(largest, model.counts.call_count)
