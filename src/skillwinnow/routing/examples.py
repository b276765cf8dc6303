"""Adjust text scores with logged requests.

A skill gains on requests that resemble its examples and loses on others, in proportion to the
number of examples. Skills without examples therefore stay reachable.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skillwinnow.models.embeddings import Embedder
from skillwinnow.models.tensors import Vectors, normalize_rows
from skillwinnow.routing.bm25 import Bm25Index, Scores
from skillwinnow.routing.features import Features
from skillwinnow.routing.hashing import Hashes, hash_pairs, hash_terms
from skillwinnow.routing.history import Example
from skillwinnow.routing.requests import RequestBatch, shorten_urls
from skillwinnow.routing.scoring import combine_features, get_profile, load_coefficients
from skillwinnow.routing.text_index import TextIndex

_RIDGE = 0.3
_PRIOR_EXAMPLE_COUNT = 3  # the number of examples that count as much as the skill's text
_MAX_LEXICAL_LOSS = 3
_MAX_SEMANTIC_LOSS = 9
_CORRECTION_MARGIN = 8  # over the best score
_CORRECTION_SIMILARITY_RANGE = (0.5, 0.95)  # over which a correction goes from no to full effect


class _Subspaces(NamedTuple):
    """For each skill, the geometry of the examples that the model supports."""

    centroids: Vectors
    bases: Vectors  # stacked: ridge-whitened rows that span the examples and the skill's trigger
    counts: Scores
    redundancy: Scores  # the mean fraction of an example that the other rows explain


class ExampleIndex:
    """Logged requests, sorted by skill, for the library of `text_index`.

    Attributes:
        skills: The indices of the skills that have examples.
    """

    def __init__(
        self, examples: Sequence[Example], text_index: TextIndex, embedder: Embedder | None
    ):
        self._texts = [example.request for example in examples]
        self._text_index = text_index
        self._embedder = embedder
        example_skills = np.array([example.skill_index for example in examples])
        self.skills, self._starts = np.unique(example_skills, return_index=True)
        self._slices = [slice(*bounds) for bounds in pairwise([*self._starts, len(examples)])]
        self._correction_rows = np.flatnonzero([example.corrected for example in examples])
        self._correction_skills = example_skills[self._correction_rows]
        self._term_sequences = [hash_terms(text) for text in self._texts]

    def adjust_scores(self, scores: Scores, requests: RequestBatch) -> None:
        """Update the text `scores` of `requests` in place."""
        weights = load_coefficients(get_profile(self._text_index, requests)).examples
        gains = combine_features(self.compute_features(scores, requests), weights)
        if requests.vectors is None:
            max_loss: Scores | int = _MAX_LEXICAL_LOSS
        else:  # near-identical examples say little about the skill's other uses
            max_loss = _MAX_SEMANTIC_LOSS * (1 - self._subspaces.redundancy)
        scores[:, self.skills] += np.maximum(gains, -max_loss)
        if len(self._correction_rows):
            self._apply_corrections(scores, requests)

    def compute_features(self, scores: Scores, requests: RequestBatch) -> Features:
        """Return the features of the adjustment, with one column for each of `skills`."""
        shared_terms = self.pooled_terms.score(requests.terms) * requests.damping
        shared_pairs = self._pooled_pairs.score(requests.term_pairs) * requests.damping
        evidence = {
            "shared_terms": shared_terms,
            "shared_pairs": shared_pairs,
            "text_score": scores[:, self.skills],
            "intercept": np.ones_like(shared_terms),
        }
        if requests.vectors is None:
            counts = np.diff([*self._starts, len(self._texts)])
            overlaps = self._compute_overlaps(requests)
            nearest = np.maximum.reduceat(overlaps, self._starts, axis=1)
        else:
            centroids, bases, counts, redundancy = self._subspaces
            # A skill may serve several kinds of request, which one centroid would blur.
            basis_starts = self._starts + np.arange(len(self._starts))
            projections = (requests.vectors @ bases.T) ** 2
            nearest = np.sqrt(np.add.reduceat(projections, basis_starts, axis=1))
            evidence["centroid_cosine"] = requests.vectors @ centroids.T
            evidence["redundancy"] = evidence["intercept"] * redundancy
        confidence = counts / (counts + _PRIOR_EXAMPLE_COUNT)
        features = {name: confidence * values for name, values in evidence.items()}
        features["nearest"] = nearest * (counts > 0)
        features["has_examples"] = evidence["intercept"] * (counts > 0)
        return features

    def _apply_corrections(self, scores: Scores, requests: RequestBatch) -> None:
        """Rank the corrected skill first for its request, and partly for similar requests."""
        if requests.vectors is None:
            similarities = self._compute_overlaps(requests)[:, self._correction_rows]
        else:
            similarities = requests.vectors @ self._vectors[self._correction_rows].T
        example_strengths = np.interp(similarities, _CORRECTION_SIMILARITY_RANGE, (0, 1)) ** 2
        strengths = np.zeros_like(scores)
        np.maximum.at(strengths.T, self._correction_skills, example_strengths.T)
        scores += strengths * (scores.max(axis=1, keepdims=True) + _CORRECTION_MARGIN - scores)

    def _compute_overlaps(self, requests: RequestBatch) -> Scores:
        """Return the fraction of each example in each request, reduced for a longer request."""
        length_ratios = self._term_counts / requests.term_counts.clip(1)
        coverage = self._individual_terms.compute_coverage(requests.terms)
        return np.asarray(coverage * np.sqrt(np.minimum(1, length_ratios)))

    def _index_by_skill(self, sequences: list[Hashes]) -> Bm25Index:
        return Bm25Index.build([np.concatenate(sequences[rows]) for rows in self._slices])

    @cached_property
    def pooled_terms(self) -> Bm25Index:
        return self._index_by_skill(self._term_sequences)

    @cached_property
    def _pooled_pairs(self) -> Bm25Index:
        return self._index_by_skill([hash_pairs(sequence) for sequence in self._term_sequences])

    @cached_property
    def _individual_terms(self) -> Bm25Index:
        return Bm25Index.build(self._term_sequences)

    @cached_property
    def _term_counts(self) -> Scores:
        return np.bincount(self._individual_terms.documents, minlength=len(self._texts)) * 1.0

    @cached_property
    def _vectors(self) -> Vectors:
        assert self._embedder
        return self._embedder.embed_supported([shorten_urls(text) for text in self._texts])

    @cached_property
    def _subspaces(self) -> _Subspaces:
        arrays = self._text_index.arrays
        trigger_vectors = arrays["trigger_vectors"][arrays["primary_triggers"][self.skills]]
        counts = np.add.reduceat(self._vectors.any(axis=1).astype(float), self._starts)
        bases = []
        explained_totals = []
        for rows, trigger_vector in zip(self._slices, trigger_vectors, strict=True):
            vectors = np.vstack([self._vectors[rows], trigger_vector])
            gram = vectors @ vectors.T + _RIDGE * np.eye(len(vectors))
            whitening = np.linalg.inv(np.linalg.cholesky(gram))
            bases.append((whitening @ vectors).astype(np.float32))
            # Leave-one-out residual variances, from the diagonal of the inverse Gram matrix.
            residuals = 1 / (whitening[:-1, :-1] ** 2).sum(axis=0)
            explained_totals.append((gram.diagonal()[:-1] - residuals).sum())
        centroids = normalize_rows(np.add.reduceat(self._vectors, self._starts))
        redundancy = np.array(explained_totals) / counts.clip(1)
        return _Subspaces(centroids, np.vstack(bases), counts, redundancy)
