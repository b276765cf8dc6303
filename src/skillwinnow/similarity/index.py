"""Skills as weighted vectors, with a nearest-neighbor search that is linear in their number."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skillwinnow.models.embeddings import Embedder
from skillwinnow.models.term_weighting import compute_idf
from skillwinnow.models.text import terms
from skillwinnow.routing.entries import Trigger
from skillwinnow.similarity.vocabulary import get_canonical_term

type Floats = NDArray[np.float32]
type Indices = NDArray[np.intp]

# A skill that lacks a component spreads its weight over the others.
COMPONENT_WEIGHTS = {"embedding": 0.3, "description": 0.15, "words": 0.4, "sentences": 0.15}
MAX_BODY_LENGTH = 100_000
MAX_QUERY_FEATURES = 64  # the heaviest features of a skill that the search looks up
MAX_POSTINGS = 64  # the skills that the inverted index keeps for each feature
BATCH_SIZE = 2048
IDF_SMOOTHING = 20  # pseudo-documents, so that a word shared in a tiny library is not "common"

# Lower-cases ASCII and blanks its punctuation, many times faster than a regular expression.
_ASCII_FOLDING = bytes(
    ord(character.lower()) if character.isalnum() or character == "\n" else ord(" ")
    for character in map(chr, range(128))
) + bytes(range(128, 256))
_NON_ASCII_PUNCTUATION = re.compile(r"[^\w\x00-\x7f]")
_CJK_CHARACTER = re.compile("([\u3040-\u9fff\uac00-\ud7af])")
_STEP_NUMBER = re.compile(rb"\n *(?:step )?\d+ ")


class SimilarityIndex:
    """TF-IDF vectors of descriptions, body words and body sentences, with optional embeddings.

    Args:
        entries: Each skill's routing entry.
        bodies: Each skill's instructions or code, in the same order; empty where it has none.
        embedder: The model that embeds descriptions, or None for a lexical index.
    """

    def __init__(
        self, entries: Sequence[Trigger], bodies: Sequence[str], embedder: Embedder | None
    ):
        self._size = len(entries)
        documents = [_split_sentences(body) for body in bodies]
        descriptions = (map(get_canonical_term, terms(entry.text)) for entry in entries)
        self._components: dict[str, Any] = {
            "description": _build_tfidf(map(str.encode, stems) for stems in descriptions),
            "words": _build_tfidf(map(chain.from_iterable, documents)),
            "sentences": _build_tfidf(map(b" ".join, sentences) for sentences in documents),
        }
        is_present = {name: np.diff(rows.indptr) > 0 for name, rows in self._components.items()}
        if embedder:
            vectors = embedder.embed_supported(
                [entry.description or entry.name for entry in entries]
            )
            self._components["embedding"] = vectors
            is_present["embedding"] = vectors.any(axis=1)
        total_weight = sum(COMPONENT_WEIGHTS[name] * mask for name, mask in is_present.items())
        self._scale: Floats = np.asarray(np.maximum(total_weight, 1e-9) ** -0.5, np.float32)

    def compute_similarities(self, first: Indices, second: Indices) -> Floats:
        """Return the weighted cosine similarity of each pair `(first[i], second[i])`."""
        total = np.zeros(len(first), np.float32)
        for batch in _iterate_batches(len(first)):
            for name, rows in self._components.items():
                cosines = (rows[first[batch]] * rows[second[batch]]).sum(axis=1)
                total[batch] += COMPONENT_WEIGHTS[name] * cosines
        return np.asarray(total * self._scale[first] * self._scale[second]).clip(0, 1)

    def compute_shared_fractions(self, first: Indices, second: Indices) -> Floats:
        """Return, for each pair, the larger TF-IDF fraction of sentences that the other has."""
        rows = self._components["sentences"]
        fractions = np.zeros(len(first), np.float32)
        for batch in _iterate_batches(len(first)):
            left, right = rows[first[batch]], rows[second[batch]]
            fractions[batch] = np.maximum(
                (left**2 * (right > 0)).sum(axis=1), (right**2 * (left > 0)).sum(axis=1)
            )
        return fractions

    def compute_mean_similarities(self) -> Floats:
        """Return each skill's mean similarity to the others, from its product with their sum."""
        totals = self._scale * sum(
            COMPONENT_WEIGHTS[name] * (rows @ (rows.T @ self._scale))
            for name, rows in self._components.items()
        )
        return np.asarray((totals - 1) / (self._size - 1)).clip(0, 1)

    def find_neighbor_pairs(self, neighbor_count: int) -> set[tuple[int, int]]:
        """Find each skill's approximate nearest neighbors through a truncated inverted index.

        Args:
            neighbor_count: The number of neighbors to find for each skill.

        Returns:
            The pairs `(i, j)`, with `i < j`, in which either is a neighbor of the other.
        """
        if self._size <= neighbor_count + 1:
            return {(i, j) for j in range(self._size) for i in range(j)}
        lexical = [
            rows * COMPONENT_WEIGHTS[name] ** 0.5
            for name, rows in self._components.items()
            if sparse.issparse(rows)
        ]
        vectors = sparse.csr_array(sparse.hstack(lexical).multiply(self._scale[:, None]))
        is_shared = np.bincount(vectors.indices, minlength=vectors.shape[1]) > 1
        vectors = vectors[:, np.flatnonzero(is_shared)]
        queries = _truncate_rows(vectors, MAX_QUERY_FEATURES)
        postings = _truncate_rows(vectors.T.tocsr(), MAX_POSTINGS)
        pairs: set[tuple[int, int]] = set()
        for batch in _iterate_batches(self._size):
            scores = _truncate_rows(queries[batch] @ postings, neighbor_count + 1).tocoo()
            indices = zip((scores.row + batch.start).tolist(), scores.col.tolist(), strict=True)
            pairs.update((min(i, j), max(i, j)) for i, j in indices if i != j)
        return pairs


def _iterate_batches(count: int) -> Iterator[slice]:
    return (slice(start, start + BATCH_SIZE) for start in range(0, count, BATCH_SIZE))


def _truncate_rows(matrix: sparse.csr_array, max_entries: int) -> sparse.csr_array:
    """Return a copy of `matrix` with only the `max_entries` largest values of each row."""
    matrix = matrix.copy()
    for start, end in pairwise(matrix.indptr.tolist()):
        if end - start > max_entries:
            values = matrix.data[start:end]
            values[np.argpartition(values, -max_entries)[:-max_entries]] = 0
    matrix.eliminate_zeros()
    return matrix


def _split_sentences(body: str) -> list[list[bytes]]:
    """Return the lower-case words of each sentence. Chinese yields one word per character."""
    text = "\n" + body[:MAX_BODY_LENGTH].replace(". ", ".\n").replace("。", "\n")
    if not text.isascii():
        text = " ".join(_CJK_CHARACTER.split(_NON_ASCII_PUNCTUATION.sub(" ", text)))
    folded = text.encode(errors="replace").translate(_ASCII_FOLDING)
    return list(filter(None, map(bytes.split, _STEP_NUMBER.sub(b"\n", folded).split(b"\n"))))


def _build_tfidf(documents: Iterable[Iterable[bytes]]) -> sparse.csr_array:
    """Return one unit row of sublinear TF-IDF weights for each document's features."""
    hashes = [np.fromiter(map(crc32, features), np.uint32) for features in documents]
    vocabulary, columns = np.unique(np.concatenate(hashes), return_inverse=True)
    row_starts = np.cumsum([0, *map(len, hashes)])
    shape = (len(hashes), max(1, len(vocabulary)))
    matrix = sparse.csr_array((np.ones(len(columns), np.float32), columns, row_starts), shape)
    matrix.sum_duplicates()
    document_counts = np.bincount(matrix.indices, minlength=1)
    idf = compute_idf(
        len(hashes), document_counts, count_smoothing=IDF_SMOOTHING, frequency_smoothing=1
    )
    matrix.data = ((1 + np.log(matrix.data)) * idf[matrix.indices]).astype(np.float32)
    matrix.data /= np.repeat(np.sqrt((matrix * matrix).sum(axis=1)), np.diff(matrix.indptr))
    return matrix
