"""The tables that the estimators read and return. A cell is one skill in one task context."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from skillwinnow.estimation.statistics import Array, factorize_codes, safe_divide, sum_rows


@dataclass(frozen=True)
class Cells:
    """The cells of a log, sorted by context and then by skill."""

    context: Array
    skill: Array
    context_count: int
    skill_count: int

    def __len__(self) -> int:
        return len(self.context)

    def sum_by_skill(self, values: Array) -> Array:
        return np.bincount(self.skill, values, self.skill_count).astype(float)

    def sum_by_context(self, values: Array) -> Array:
        return np.bincount(self.context, values, self.context_count).astype(float)

    def any_by_skill(self, mask: Array) -> Array:
        return np.asarray(self.sum_by_skill(mask) > 0)

    def average_by_skill(self, values: Array, weights: Array) -> Array:
        return safe_divide(self.sum_by_skill(weights * values), self.sum_by_skill(weights))

    def find_indices(self, context: Array | int, skill: Array) -> Array:
        """Return the index of each (`context`, `skill`) pair, or -1 where it is not a cell."""
        keys = np.append(self.context * self.skill_count + self.skill, -1)
        requested = np.asarray(context, np.int64) * self.skill_count + skill
        index = np.searchsorted(keys[:-1], requested)
        return np.where(keys[index] == requested, index, -1)


@dataclass(frozen=True)
class Observations:
    """Runs as the estimators see them. Each array has one entry per run."""

    cells: Cells
    calls: sparse.csr_array  # runs by cells; 1 where the run called the skill
    context: Array
    task: Array  # runs of one task in one context share a code; an unidentified task has its own
    epoch: Array  # a code for the model and the period
    weight: Array  # below 1 for a run from before the last change to the library
    outcome: Array  # NaN where unknown

    def select_rows(self, mask: Array) -> Observations:
        if mask.all():
            return self
        rows = np.flatnonzero(mask)
        return replace(
            self,
            calls=self.calls[rows],
            context=self.context[rows],
            task=factorize_codes(self.task[rows])[1],
            epoch=self.epoch[rows],
            weight=self.weight[rows],
            outcome=self.outcome[rows],
        )

    def select_labeled(self) -> Observations:
        return self.select_rows(np.isfinite(self.outcome))

    @cached_property
    def context_size(self) -> Array:
        """The number of runs in each context."""
        return np.bincount(self.context, minlength=self.cells.context_count)

    @cached_property
    def call_count(self) -> Array:
        """The number of runs that call each cell."""
        return np.asarray(self.calls.sum(axis=0))

    @cached_property
    def task_calls(self) -> sparse.csr_array:
        """Tasks by cells: the number of runs with a call."""
        return sum_rows(self.calls, self.task)

    @cached_property
    def co_calls(self) -> sparse.csr_array:
        """Cells by cells: the number of runs that call both."""
        return self.calls.T.tocsr() @ self.calls

    @cached_property
    def task_size(self) -> Array:
        """The number of runs of each task."""
        return np.bincount(self.task)

    @cached_property
    def task_context(self) -> Array:
        context = np.zeros(len(self.task_size), np.int32)
        context[self.task] = self.context
        return context


@dataclass(frozen=True)
class Likelihood:
    """A Gaussian likelihood of each cell's effect. A precision of 0 means no information."""

    mean: Array
    precision: Array

    @classmethod
    def create_flat(cls, cell_count: int) -> Likelihood:
        return cls(np.zeros(cell_count), np.zeros(cell_count))

    @property
    def z_score(self) -> Array:
        return np.asarray(self.mean * np.sqrt(self.precision))

    def shrink(self, prior_sd: float) -> Likelihood:
        """Return the posterior under a zero-mean Gaussian prior."""
        return self.multiply(Likelihood(0 * self.mean, np.full(len(self.mean), prior_sd**-2)))

    def replace_where(self, mask: Array, other: Likelihood) -> Likelihood:
        mean = np.where(mask, other.mean, self.mean)
        return Likelihood(mean, np.where(mask, other.precision, self.precision))

    def add_variance(self, variance: Array | float) -> Likelihood:
        return Likelihood(self.mean, self.precision / (1 + self.precision * variance))

    def multiply(self, other: Likelihood) -> Likelihood:
        """Combine with an independent likelihood, by inverse-variance weighting."""
        precision = self.precision + other.precision
        weighted_sum = self.precision * self.mean + other.precision * other.mean
        return Likelihood(safe_divide(weighted_sum, precision), precision)
