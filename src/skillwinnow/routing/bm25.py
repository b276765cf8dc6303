"""Okapi BM25 over hashed features, stored as flat arrays that can be memory-mapped."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skillwinnow.models.term_weighting import compute_idf
from skillwinnow.routing.hashing import Hashes

type Scores = NDArray[np.floating]  # one row per request, and one column per candidate

_K1 = 1.2
_B = 0.9


class HashBatch(NamedTuple):
    """The distinct features of each of `row_count` texts, flattened and sorted by hash."""

    hashes: Hashes
    rows: NDArray[np.int32]
    counts: NDArray[np.int64]
    row_count: int

    @classmethod
    def build(cls, texts: Sequence[Hashes]) -> Self:
        lengths = [len(text) for text in texts]
        keys = np.concatenate([np.empty(0, np.uint32), *texts], dtype=np.uint64) << 32
        keys |= np.arange(len(texts), dtype=np.uint64).repeat(lengths)
        keys, counts = np.unique(keys, return_counts=True)
        return cls((keys >> 32).astype(np.uint32), keys.astype(np.int32), counts, len(texts))

    def select(self, mask: NDArray[np.bool_]) -> HashBatch:
        return HashBatch(self.hashes[mask], self.rows[mask], self.counts[mask], self.row_count)


class Bm25Index(NamedTuple):
    """An inverted index. IDF is scaled so that it is 1 for a feature of a single document.

    Attributes:
        hashes: The feature of each posting, sorted.
        documents: The document of each posting.
        weights: The BM25 weight of each posting.
        totals: The score of each document against itself.
    """

    hashes: Hashes
    documents: NDArray[np.int32]
    weights: NDArray[np.float32]
    totals: NDArray[np.float32]

    @classmethod
    def build(cls, documents: Sequence[Hashes]) -> Self:
        postings = HashBatch.build(documents)
        document_count = max(len(documents), 1)
        lengths = np.array([len(document) for document in documents], int)
        relative_lengths = lengths * np.count_nonzero(lengths) / max(lengths.sum(), 1)
        saturation = _K1 * (1 - _B + _B * relative_lengths)
        _, frequencies = np.unique(postings.hashes, return_counts=True)
        idf = compute_idf(document_count, frequencies) / compute_idf(document_count, 1)
        term_weights = postings.counts / (postings.counts + saturation[postings.rows])
        weights = (idf.repeat(frequencies) * term_weights).astype(np.float32)
        totals = np.bincount(postings.rows, weights, len(documents)).astype(np.float32)
        return cls(postings.hashes, postings.rows, weights, totals.clip(1e-9))

    def restrict(self, documents: Sequence[Hashes]) -> Bm25Index:
        """Return an index of only the features in `documents`, with their weights unchanged."""
        kept = HashBatch.build(documents)
        keys = self.hashes.astype(np.uint64) << 32 | self.documents.astype(np.uint64)
        mask = np.isin(keys, kept.hashes.astype(np.uint64) << 32 | kept.rows.astype(np.uint64))
        return Bm25Index(self.hashes[mask], self.documents[mask], self.weights[mask], self.totals)

    def score(self, queries: HashBatch) -> Scores:
        """Return the BM25 score of each document for each query."""
        document_count = len(self.totals)
        stops = self.hashes.searchsorted(queries.hashes, "right")
        match_counts = stops - self.hashes.searchsorted(queries.hashes)
        # The concatenation of each query feature's range of postings.
        postings = (stops - match_counts.cumsum()).repeat(match_counts)
        postings += np.arange(len(postings))
        cells = (queries.rows * document_count).repeat(match_counts) + self.documents[postings]
        scores = np.bincount(cells, self.weights[postings], queries.row_count * document_count)
        return scores.reshape(queries.row_count, document_count).astype(np.float32)

    def contains(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Return whether any document has each feature."""
        return self.hashes.searchsorted(hashes, "right") > self.hashes.searchsorted(hashes)

    def compute_coverage(self, queries: HashBatch) -> Scores:
        """Return the weighted fraction of each document's features that each query contains."""
        return self.score(queries) / self.totals
