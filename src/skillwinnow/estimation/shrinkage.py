"""The empirical-Bayes prior: what effects look like in this library.

Each skill has a typical effect, drawn from a distribution on a grid that is learned for its class
of skills. In a context, its effect is either the typical one or an independent draw from a second
learned distribution. The distributions and mixing rates are fitted by expectation-maximization.

Reference: Efron, "Empirical Bayes deconvolution estimates" (2016).
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import ndtr, softmax

from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.statistics import Array, encode_one_hot, factorize_codes
from skillwinnow.estimation.tables import Likelihood

GRID = np.linspace(-0.8, 0.8, 33)  # changes in success, at a success rate of 50%
GRID_VARIANCE = 0.025**2  # of the Gaussian at each grid point: half of the grid's spacing
EM_ITERATIONS = 30


class CellRole(IntEnum):
    INCIDENTAL = 0  # the skill is called far more readily in another context
    GENERAL = 1  # it is called about as readily as anywhere
    PRIMARY = 2  # it is called far more readily than elsewhere


@dataclass(frozen=True)
class Posterior:
    """Given its skill's typical effect, each cell's effect is independent of all others."""

    skills: Array  # the skills that have cells
    skill_row: Array  # by cell: its index in `skills`
    typical: Array  # `skills` by grid points: the probability of each typical effect
    conditional_mean: Array  # cells by grid points: given that typical effect
    conditional_variance: Array
    mean: Array  # by cell
    variance: Array
    help_probability: Array  # by cell: the probability of an effect above `min_effect`

    def compare(self, weights: Array, bounds: Array) -> tuple[Array, Array]:
        """Describe each skill's sum of `weights` · (effect - `bounds`) over its cells.

        Args:
            weights: By cell.
            bounds: By cell.

        Returns:
            For each of `skills`: the probability that the sum is negative, and the expectation of
            its positive part.
        """
        totals = encode_one_hot(self.skill_row, len(self.skills)).T
        mean = totals @ (weights[:, None] * (self.conditional_mean - bounds[:, None]))
        sd = np.sqrt(totals @ (weights[:, None] ** 2 * self.conditional_variance) + 1e-30)
        probability = ndtr(-mean / sd)
        density = np.exp(-((mean / sd) ** 2) / 2) / np.sqrt(2 * np.pi)
        positive_part = mean * (1 - probability) + sd * density
        return np.vecdot(self.typical, probability), np.vecdot(self.typical, positive_part)


def fit_posterior(
    likelihood: Likelihood,
    *,
    scale: Array,
    skill: Array,
    role: Array,
    skill_class: Array,
    parameters: Parameters,
) -> Posterior:
    """Fit the prior to all cells, and return their posterior.

    Args:
        likelihood: Each cell's effect, with the biases included.
        scale: By cell, the factor from the grid to its effects.
        skill: By cell, its skill.
        role: By cell, its `CellRole`. Each role has its own rate of typical effects.
        skill_class: By skill, a code. Each class has its own distribution of typical effects.
        parameters: Supplies the default prior and its weight.

    Returns:
        The posterior at the fitted prior.
    """
    estimate, precision = (
        (likelihood.mean / scale)[:, None],
        (likelihood.precision * scale**2)[:, None],
    )
    shrinkage = 1 / (1 + precision * GRID_VARIANCE)
    density = softmax(-precision * shrinkage * (estimate - GRID) ** 2 / 2, axis=1) + 1e-30
    skills, skill_row = factorize_codes(skill)
    typical, is_typical, atypical = _run_em(
        density, skill_row, role, skill_class[skills], parameters
    )

    def condition(values: Array) -> Array:
        """Return the expectation of `values` (by grid point), given each typical effect."""
        if_atypical = np.vecdot(atypical, values)[:, None]
        return np.asarray(is_typical * values + (1 - is_typical) * if_atypical)

    location = GRID * shrinkage + estimate * (1 - shrinkage)
    first_moment = condition(location) * scale[:, None]
    second_moment = condition(location**2 + GRID_VARIANCE * shrinkage) * scale[:, None] ** 2
    mean = np.vecdot(typical[skill_row], first_moment)
    return Posterior(
        skills=skills,
        skill_row=skill_row,
        typical=typical,
        conditional_mean=first_moment,
        conditional_variance=np.maximum(second_moment - first_moment**2, 0),
        mean=mean,
        variance=np.maximum(np.vecdot(typical[skill_row], second_moment) - mean**2, 0),
        help_probability=np.vecdot(typical[skill_row], condition(location > parameters.min_effect)),
    )


def _run_em(
    density: Array, skill_row: Array, role: Array, skill_class: Array, parameters: Parameters
) -> tuple[Array, Array, Array]:
    """Return three arrays with a column for each grid point.

    They are each skill's posterior of its typical effect, each cell's probability of having that
    effect, and each cell's posterior if it does not.
    """
    skill_totals = encode_one_hot(skill_row, len(skill_class)).T.tocsr()
    class_totals = encode_one_hot(skill_class, int(skill_class.max()) + 1).T.tocsr()
    spike = np.isclose(GRID, 0)
    default = (softmax(-((GRID / parameters.effect_sd) ** 2) / 2) + spike) / 2
    prior_weight, pseudo_count = parameters.prior_skill_count, parameters.pseudo_count
    is_incidental = np.arange(len(CellRole)) == CellRole.INCIDENTAL
    default_rate = np.where(is_incidental, 1 - parameters.typical_rate, parameters.typical_rate)
    role_size = np.bincount(role, minlength=len(CellRole))

    typical_prior = np.tile(default, (class_totals.shape[0], 1))
    atypical_prior, typical_rate = (default + spike) / 2, default_rate
    for _ in range(EM_ITERATIONS):
        rate = typical_rate[role, None]
        atypical_density = (density @ atypical_prior)[:, None]
        marginal = rate * density + (1 - rate) * atypical_density
        log_posterior = np.log(typical_prior)[skill_class] + skill_totals @ np.log(marginal)
        typical = softmax(log_posterior, axis=1)
        is_typical = rate * density / marginal
        atypical = density * atypical_prior / atypical_density

        typical_fraction = np.vecdot(typical[skill_row], is_typical)
        pooled_prior = _normalize(typical.sum(axis=0) + prior_weight * default)
        typical_prior = _normalize(class_totals @ typical + prior_weight * pooled_prior)
        atypical_prior = _normalize((1 - typical_fraction) @ atypical + prior_weight * default)
        typical_count = np.bincount(role, typical_fraction, len(CellRole))
        typical_rate = (typical_count + pseudo_count * default_rate) / (role_size + pseudo_count)
    return typical, is_typical, atypical


def _normalize(values: Array) -> Array:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))
