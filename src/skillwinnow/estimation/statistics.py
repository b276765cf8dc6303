"""General statistical and sparse-matrix functions that the estimators share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import ndtr

type Array = NDArray[Any]
Z90 = 1.645  # half the width of a 90% interval, in standard errors
SECONDS_PER_DAY = 86_400
MIN_COUNT = 3  # runs, comparisons or tasks; fewer neither support nor block a decision


def safe_divide(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """Divide by a non-negative `denominator`, with 0 / 0 defined as 0."""
    return np.asarray(numerator / np.maximum(denominator, 1e-12))


def apply_benjamini_hochberg(z_scores: Array, fdr: float, mask: Array | None = None) -> Array:
    """Run one-sided z-tests with Benjamini-Hochberg control of the false discovery rate.

    Args:
        z_scores: One test statistic per hypothesis.
        fdr: Target false discovery rate, in (0, 1).
        mask: The hypotheses in the family; all by default.

    Returns:
        True where the null hypothesis is rejected.
    """
    mask = np.ones(len(z_scores), bool) if mask is None else mask
    descending = np.sort(z_scores[mask])[::-1]
    critical_values = np.linspace(0, fdr, len(descending) + 1)[1:]
    rejected = descending[ndtr(-descending) <= critical_values]
    return np.asarray(mask & (z_scores >= rejected.min(initial=np.inf)))


def compute_binomial_z(
    success_count: Array, trial_count: Array, rate: ArrayLike, min_rate: float = 0.01
) -> Array:
    """Compute the signed root of the binomial likelihood-ratio statistic.

    Args:
        success_count: The observed successes.
        trial_count: The number of trials.
        rate: The success rate under the null hypothesis.
        min_rate: `rate` is clipped to at least this distance from 0 and 1.

    Returns:
        Approximate z-scores, positive where the observed rate exceeds `rate`.
    """
    rate = np.clip(rate, min_rate, 1 - min_rate)
    observed = np.clip(safe_divide(success_count, trial_count), 1e-9, 1 - 1e-9)
    divergence = observed * np.log(observed / rate)
    divergence += (1 - observed) * np.log((1 - observed) / (1 - rate))
    magnitude = np.sqrt(2 * trial_count * np.maximum(divergence, 0))
    return np.asarray(np.sign(observed - rate) * magnitude)


def encode_one_hot(codes: Array, size: int) -> sparse.csr_array:
    """Return a row for each code, with a 1 in that column; a negative code gives an empty row."""
    present = codes >= 0
    row_start = np.concatenate([[0], np.cumsum(present)]).astype(np.int32)
    entries = (np.ones(row_start[-1]), codes[present].astype(np.int32), row_start)
    return sparse.csr_array(entries, shape=(len(codes), size))


def sum_rows(matrix: sparse.csr_array, group: Array, size: int | None = None) -> sparse.csr_array:
    """Add up the rows of `matrix` in each of `size` groups, omitting those of a negative group."""
    size = int(group.max(initial=-1)) + 1 if size is None else size
    row = np.repeat(group, np.diff(matrix.indptr))
    return sum_entries(row, matrix.indices, matrix.data, (size, matrix.shape[1]))


def sum_entries(
    row: Array, column: Array, values: Array | None, shape: tuple[int, int]
) -> sparse.csr_array:
    """Add up `values` (by default ones) by `row` and `column`, omitting negative rows."""
    if (shape[0] + 1) * shape[1] <= 4 * len(row):  # a dense table is several times faster
        index = (row + np.int64(1)) * shape[1] + column
        table = np.bincount(index, values, (shape[0] + 1) * shape[1])[shape[1] :]
        return sparse.csr_array(table.reshape(shape), dtype=float)
    mask = row >= 0
    values = np.ones(len(row)) if values is None else values
    return sparse.csr_array((values[mask].astype(float), (row[mask], column[mask])), shape)


def scale_rows(matrix: sparse.csr_array, factor: Array) -> sparse.csr_array:
    """Multiply each row of `matrix` by its `factor`."""
    values = matrix.data * np.repeat(factor, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def binarize_matrix(matrix: sparse.csr_array) -> sparse.csr_array:
    """Merge repeated entries and set every stored entry to 1, in place."""
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def get_entries(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    """Index `matrix` by pairs. SciPy returns a sparse array if there are none."""
    return np.asarray(matrix[rows, columns]) if len(rows) else np.zeros(0)


def find_row_maxima(matrix: sparse.csr_array) -> tuple[Array, Array]:
    """Return the column and value of each row's largest stored entry; -1 and 0 for an empty row."""
    row_count, lengths = matrix.shape[0], np.diff(matrix.indptr)
    column, maximum = np.full(row_count, -1), np.zeros(row_count)
    maximum[lengths > 0] = np.maximum.reduceat(matrix.data, matrix.indptr[:-1][lengths > 0])
    row = np.repeat(np.arange(row_count), lengths)
    is_maximum = matrix.data == maximum[row]
    np.maximum.at(column, row[is_maximum], matrix.indices[is_maximum].astype(column.dtype))
    return column, maximum


def compute_group_maxima(values: Array, group: Array) -> Array:
    """Return, for each of `values`, the largest value in its `group`."""
    maxima = np.full(int(group.max(initial=-1)) + 1, -np.inf)
    np.maximum.at(maxima, group, values.astype(float))
    return np.asarray(maxima[group])


def factorize_codes(codes: Array) -> tuple[Array, Array]:
    """Return the distinct non-negative `codes` in order, and each code's index among them."""
    if codes.max(initial=0) > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    present = np.bincount(codes) > 0  # linear time, where `np.unique` sorts
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1).take(codes)


def find_connected_components(first: Array, second: Array, node_count: int) -> Array:
    """Label each node with the lowest node that the edges (`first`, `second`) connect it to.

    Importing `scipy.sparse.csgraph` for this would take longer than estimating a small log.
    """
    component = np.arange(node_count)
    while (component[first] != component[second]).any():
        np.minimum.at(component, first, component[second])
        np.minimum.at(component, second, component[first])
        component = component[component]
    return component
