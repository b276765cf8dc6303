"""Weighted ridge regression with stratum fixed effects, for all task contexts at once.

Runs of different contexts share no cell, so the normal matrix is block diagonal apart from a few
shared covariates. The blocks are inverted in batches, and the covariates are solved through the
Schur complement. Fixed effects are absorbed by demeaning (the Frisch-Waugh-Lovell theorem).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skillwinnow.estimation.statistics import (
    Array,
    safe_divide,
    scale_rows,
    sum_rows,
)
from skillwinnow.estimation.tables import Likelihood

PSEUDO_COUNT = 4  # degrees of freedom that the overall variance adds to each context's


@dataclass(frozen=True)
class RegressionProblem:
    treatments: sparse.csr_array  # rows by cells
    block: Array  # each cell's context, in ascending order
    covariates: sparse.csr_array  # rows by shared covariates
    covariate_sd: Array  # the prior standard deviation of each covariate's coefficient
    stratum: Array
    outcome: Array
    weight: Array  # the inverse of each row's error variance


@dataclass(frozen=True)
class RegressionFit:
    likelihood: Likelihood  # of each cell's coefficient, given its group's mean coefficient
    level_variance: Array  # by cell: the further variance from not knowing that mean
    covariate_coefficients: Array

    @classmethod
    def create_flat(cls, cell_count: int) -> RegressionFit:
        return cls(Likelihood.create_flat(cell_count), np.full(cell_count, np.inf), np.zeros(0))


def fit_ridge(
    problem: RegressionProblem, effect_sd: float, groups: sparse.csr_array | None = None
) -> RegressionFit:
    """Regress the outcome on all treatments and covariates, within strata.

    Args:
        problem: The rows to fit.
        effect_sd: The standard deviation of the zero-mean prior on each treatment's coefficient.
        groups: Cells by groups, with each member's weight in its group's mean. If every run makes
            the same number of a group's calls, the runs identify only the members' differences.

    Returns:
        Each treatment's marginal posterior with its own prior removed, and the ridge estimates of
        the covariates.
    """
    cell_count = len(problem.block)
    design = sparse.hstack([problem.treatments, problem.covariates], format="csr")
    gram = compute_centered_gram(design, problem.stratum, problem.weight)
    score = design.T @ (problem.weight * center(problem.outcome, problem.stratum, problem.weight))

    inverse = _invert_blocks(gram[:cell_count, :cell_count], problem.block, effect_sd**-2)
    coupling = gram[:cell_count, cell_count:].toarray()
    projection = inverse @ coupling
    schur_complement = gram[cell_count:, cell_count:].toarray() - coupling.T @ projection
    covariance = np.linalg.inv(schur_complement + np.diag(problem.covariate_sd**-2.0))
    shared = covariance @ (score[cell_count:] - projection.T @ score[:cell_count])

    coefficients = inverse @ score[:cell_count] - projection @ shared
    variance = inverse.diagonal() + np.sum(projection @ covariance * projection, axis=1)
    level_variance = np.zeros(cell_count)
    if groups is not None and groups.nnz:
        members = groups.tocoo()
        with_mean = (inverse @ groups)[members.row, members.col]
        with_mean += np.vecdot(
            (projection @ covariance)[members.row], (groups.T @ projection)[members.col]
        )
        mean_variance = np.bincount(members.col, members.data * with_mean)
        level_variance[members.row] = with_mean**2 / mean_variance[members.col]
    variance = variance - level_variance
    precision = 1 / variance - effect_sd**-2
    precision[(precision < 1e-6) | (gram.diagonal()[:cell_count] < 1e-6)] = 0
    mean = safe_divide(coefficients / variance * (precision > 0), precision)
    return RegressionFit(Likelihood(mean, precision), level_variance, shared)


def center(values: Array, stratum: Array, weight: Array) -> Array:
    """Subtract each stratum's weighted mean from `values`."""
    mean = safe_divide(np.bincount(stratum, weight * values), np.bincount(stratum, weight))
    return np.asarray(values - mean[stratum])


def compute_centered_gram(
    design: sparse.csr_array, stratum: Array, weight: Array
) -> sparse.csr_array:
    """Compute the weighted Gram matrix of `design` with each stratum's mean row subtracted."""
    stratum_weight = np.bincount(stratum, weight)
    weighted = scale_rows(design, weight)
    totals = sum_rows(weighted, stratum)
    between_strata = totals.T @ scale_rows(totals, safe_divide(1, stratum_weight))
    return weighted.T.tocsr() @ design - between_strata


def estimate_noise_variance(outcome: Array, stratum: Array, context: Array, size: int) -> Array:
    """Estimate the variance of `outcome` within strata, for each of `size` contexts."""
    squares = np.bincount(context, center(outcome, stratum, np.ones(len(outcome))) ** 2, size)
    freedom = np.bincount(context, 1 - 1 / np.bincount(stratum)[stratum], size)
    overall = (squares.sum() + 0.25) / (freedom.sum() + 1)  # with one fair Bernoulli trial added
    return np.asarray((squares + PSEUDO_COUNT * overall) / (freedom + PSEUDO_COUNT))


def _invert_blocks(gram: sparse.csr_array, block: Array, penalty: float) -> sparse.csr_array:
    """Invert the block-diagonal `gram` plus a ridge `penalty`; blocks of one size form a batch."""
    block_size = np.bincount(block)
    row_length = block_size[block]
    first_column = (np.cumsum(block_size) - block_size)[block]
    row_start = np.concatenate([[0], np.cumsum(row_length)])
    offset = row_start[:-1] - first_column  # from a column index to an index into `values`
    values, entries = np.zeros(row_start[-1]), gram.tocoo()
    values[offset[entries.row] + entries.col] = entries.data
    values[offset + np.arange(len(block))] += penalty
    entry_block_size = np.repeat(row_length, row_length)
    for size in np.unique(row_length).tolist():
        in_batch = entry_block_size == size
        batch = values[in_batch].reshape(-1, size, size)
        values[in_batch] = np.linalg.inv(batch).ravel()
    columns = np.arange(len(values)) - np.repeat(offset, row_length)
    return sparse.csr_array((values, columns, row_start), shape=gram.shape)
