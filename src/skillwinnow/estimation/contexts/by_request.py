"""Cluster requests by their terms, in English and Chinese.

A sample of requests forms a nearest-neighbor graph under TF-IDF, in which a term weighs more if it
predicts a call. The graph's communities give centroids, and each request goes to the nearest one.
Terms are hashed into buckets, so a stored centroid holds no text.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, chain

import numpy as np
from scipy import sparse

from skillwinnow.estimation.contexts.communities import detect_communities
from skillwinnow.estimation.parameters import Parameters
from skillwinnow.estimation.statistics import (
    MIN_COUNT,
    Z90,
    Array,
    binarize_matrix,
    factorize_codes,
    find_connected_components,
    safe_divide,
    scale_rows,
    sum_rows,
)
from skillwinnow.models.text import terms

BUCKET_COUNT = 1 << 16
MAX_REQUEST_LENGTH = 1000  # characters; the start of a request gives its topic
BATCH_SIZE = 1000  # requests in one dense product
CENTROID_ITERATIONS = 2


@dataclass(frozen=True)
class RequestGraph:
    term_weight: Array  # by bucket
    vectors: sparse.csr_array  # requests by buckets, with rows of unit length
    neighbors: Array  # each request's most similar others, in descending order
    similarity: Array  # the cosine for each entry of `neighbors`


def hash_requests(requests: Iterable[str]) -> sparse.csr_array:
    """Return a matrix of requests by buckets, with a 1 for each term that is not a number."""
    rows = [
        [*chain.from_iterable(map(_hash_word, request[:MAX_REQUEST_LENGTH].split()))]
        for request in requests
    ]
    row_start = np.cumsum([0, *map(len, rows)])
    buckets = np.fromiter(chain.from_iterable(rows), np.int32, row_start[-1])
    entries = np.ones(len(buckets), np.float32), buckets, row_start
    return binarize_matrix(sparse.csr_array(entries, shape=(len(rows), BUCKET_COUNT)))


@lru_cache(maxsize=1 << 16)
def _hash_word(word: str) -> list[int]:
    if word.isdigit():
        return []
    return [zlib.crc32(term.encode()) % BUCKET_COUNT for term in terms(word) if not term.isdigit()]


def build_request_graph(
    features: sparse.csr_array, calls: sparse.csr_array, parameters: Parameters
) -> RequestGraph:
    """Weight the terms and find each request's nearest neighbors.

    Args:
        features: The sample of requests, from `hash_requests`.
        calls: Requests by skills, with a 1 where a run of the request called the skill.
        parameters: Supplies `base_term_weight` and `neighbor_factor`.

    Returns:
        The graph. It uses no outcome, so clustering cannot create an effect.
    """
    size = features.shape[0]
    frequency = features.sum(axis=0)
    inverse_frequency = np.log((size + 1) / np.maximum(frequency, 1)) * (frequency > 1)
    relevance = _compute_term_relevance(features, calls)
    term_weight = inverse_frequency * (parameters.base_term_weight + relevance)
    vectors = _normalize_rows(features @ sparse.diags_array(term_weight)).astype(np.float32)

    neighbor_count = min(max(round(parameters.neighbor_factor * size**0.5), MIN_COUNT), size - 1)
    neighbors, similarity = np.zeros((size, neighbor_count), int), np.zeros((size, neighbor_count))
    rng, transposed = np.random.default_rng(0), vectors.T.tocsr()
    for start in range(0, size, BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        cosine = (vectors[rows] @ transposed).toarray()
        np.fill_diagonal(cosine[:, rows], 0)
        # Without noise, all copies of one template would pick the same neighbors.
        cosine *= 1 + 0.02 * rng.random(cosine.shape, np.float32)
        nearest = np.argpartition(cosine, size - neighbor_count - 1)[:, size - neighbor_count :]
        order = np.argsort(-np.take_along_axis(cosine, nearest, axis=1))
        neighbors[rows] = np.take_along_axis(nearest, order, axis=1)
        similarity[rows] = np.take_along_axis(cosine, neighbors[rows], axis=1)
    return RequestGraph(term_weight, vectors, neighbors, similarity)


def _compute_term_relevance(features: sparse.csr_array, calls: sparse.csr_array) -> Array:
    """Return a lower confidence bound on each term's strongest phi correlation with a call."""
    size = features.shape[0]
    joint = (features.T @ calls).tocoo()
    term_rate = features.sum(axis=0)[joint.row] / size
    call_rate = calls.sum(axis=0)[joint.col] / size
    covariance = (joint.data - Z90 * np.sqrt(joint.data)) / size - term_rate * call_rate
    scale = np.sqrt(term_rate * (1 - term_rate) * call_rate * (1 - call_rate))
    relevance = np.zeros(BUCKET_COUNT)
    np.maximum.at(relevance, joint.row, safe_divide(covariance, scale))
    return relevance


def fit_centroids(graph: RequestGraph, parameters: Parameters) -> sparse.csr_array:
    """Return a matrix of clusters by buckets, whose rows score the output of `hash_requests`."""
    size, neighbor_count = graph.neighbors.shape
    entries = (
        graph.similarity.ravel(),
        graph.neighbors.ravel(),
        np.arange(size + 1) * neighbor_count,
    )
    adjacency = sparse.csr_array(entries, shape=(size, size))
    resolution = max(parameters.resolution_factor * neighbor_count, 1)
    cluster = detect_communities(adjacency + adjacency.T, resolution)
    for _ in range(CENTROID_ITERATIONS - 1):
        cluster = classify_requests(graph.vectors, _compute_centroids(graph.vectors, cluster))
    return _compute_centroids(graph.vectors, cluster) @ sparse.diags_array(graph.term_weight)


def _compute_centroids(vectors: sparse.csr_array, cluster: Array) -> sparse.csr_array:
    totals = sum_rows(vectors, cluster)
    return _normalize_rows(totals[np.bincount(cluster[cluster >= 0]) >= MIN_COUNT])


def classify_requests(features: sparse.csr_array, centroids: sparse.csr_array) -> Array:
    """Return each request's highest-scoring centroid, or -1 if it shares a term with none."""
    used = factorize_codes(centroids.indices)[0]
    weights = np.column_stack([np.zeros(len(used)), centroids[:, used].T.toarray()])
    return np.asarray((features[:, used] @ weights).argmax(axis=1) - 1)


def classify_texts(requests: Iterable[str], centroids: sparse.csr_array) -> Array:
    """Run `classify_requests` on a stream of texts, in bounded memory."""
    batches = batched(requests, 20 * BATCH_SIZE, strict=False)
    clusters = [classify_requests(hash_requests(batch), centroids) for batch in batches]
    return np.concatenate([np.zeros(0, int), *clusters])


def group_nearest_requests(graph: RequestGraph, context: Array) -> Array:
    """Group each request with its nearest neighbor in the same `context`, transitively."""
    is_eligible = (context[graph.neighbors] == context[:, None]) & (graph.similarity > 0)
    rows = np.flatnonzero(is_eligible.any(axis=1))
    nearest = graph.neighbors[rows, is_eligible[rows].argmax(axis=1)]
    return find_connected_components(rows, nearest, len(context))


def _normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    return scale_rows(matrix, safe_divide(1, np.sqrt(matrix.power(2).sum(axis=1))))
