"""Normalize requests, and extract the features that skills are scored against."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from skillwinnow.models.tensors import Vectors
from skillwinnow.routing.bm25 import HashBatch
from skillwinnow.routing.hashing import (
    Hashes,
    hash_fragments,
    hash_pairs,
    hash_terms,
    hash_words,
    remove_stop_words,
    subtract_hashes,
)

type EmbedFunction = Callable[[Sequence[str]], Vectors]

_HEAD_LENGTH = 700
_TAIL_LENGTH = 300
_URL = re.compile(r"https?://(?:www\.)?([\w.-]*)(?:[!-~]*[\w/=])?", re.ASCII)
_CLAUSE_END = re.compile(r"[，。；：？！]|[,.;:?!](?:\s|$)")
_NEGATED_CLAUSE = re.compile(
    r"(?:\b(?:not|no|without|never|\w+n['’]t|instead of|rather than)\b"
    r"|不要|不用|不需要|无需|而不是)"
    r"(?:[^.,;:!?()—，。；：？！]|\.(?=\w))*",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"(?<![\w/])[/$]([\w.:-]*\w)|([a-z0-9]+(?:[-_.][a-z0-9]+)+)", re.ASCII)


def normalize_request(request: str) -> str:
    """Collapse whitespace, and drop the middle of a long request, which is usually pasted data."""
    if len(request) > _HEAD_LENGTH + _TAIL_LENGTH:
        request = f"{request[:_HEAD_LENGTH]} {request[-_TAIL_LENGTH:]}"
    return " ".join(request.encode(errors="replace").decode().split())


def shorten_urls(request: str) -> str:
    """Reduce each URL to its site name, since its many tokens would dominate an embedding."""

    def shorten_url(match: re.Match[str]) -> str:
        return " ".join(["URL", *filter(str.isalpha, match[1].split(".")[:-1])])

    return _URL.sub(shorten_url, request)


def get_first_clause(text: str) -> str:
    """Return `text` up to its first punctuation mark that ends a clause."""
    return _CLAUSE_END.split(text, maxsplit=1)[0]


def find_identifiers(request: str) -> set[str]:
    """Return the case-folded strings that may name a skill: `/a`, `$a`, `a-b` or the request."""
    request = request.casefold()
    return {request, *map("".join, _IDENTIFIER.findall(request))}


class RequestBatch:
    """Normalized requests, with their features computed on first use.

    Args:
        texts: The results of `normalize_request`.
        vectors: The embedding of each text, or None to match lexically.
        embed_words: Embeds single words. Only a static model is fast enough to provide it.

    Attributes:
        term_counts: The number of distinct terms in each request, as a column.
        damping: A factor for lexical scores, which grow with length. It is 1 for ten terms.
    """

    def __init__(
        self,
        texts: Sequence[str],
        vectors: Vectors | None = None,
        embed_words: EmbedFunction | None = None,
    ):
        self.texts = texts
        self.vectors = vectors
        self.embed_words = embed_words
        self._term_sequences = [hash_terms(text) for text in texts]
        self.terms = HashBatch.build(self._term_sequences)
        self.term_counts = np.bincount(self.terms.rows, minlength=len(texts))[:, None]
        self.damping = np.sqrt(13 / (np.maximum(self.term_counts, 7) + 3), dtype=np.float32)

    @cached_property
    def term_pairs(self) -> HashBatch:
        return HashBatch.build([hash_pairs(sequence) for sequence in self._term_sequences])

    @cached_property
    def words(self) -> HashBatch:
        return HashBatch.build([remove_stop_words(hash_words(text)) for text in self.texts])

    @cached_property
    def word_pairs(self) -> HashBatch:
        return HashBatch.build([hash_pairs(hash_words(text)) for text in self.texts])

    @cached_property
    def fragments(self) -> HashBatch:
        return HashBatch.build([hash_fragments(text) for text in self.texts])

    @cached_property
    def opening_terms(self) -> HashBatch:
        """The terms of the first clause, which usually states the task."""
        return HashBatch.build([hash_terms(get_first_clause(text)) for text in self.texts])

    @cached_property
    def repeated_terms(self) -> HashBatch:
        return self.terms.select(self.terms.counts > 1)

    @cached_property
    def affirmed_terms(self) -> HashBatch:
        """The terms that occur outside negated clauses."""
        return HashBatch.build(self._affirmed_sequences)

    @cached_property
    def negated_terms(self) -> HashBatch:
        """The terms that occur only after a negation, as in "without using Docker"."""
        negated = map(subtract_hashes, self._term_sequences, self._affirmed_sequences, strict=True)
        return HashBatch.build(list(negated))

    @cached_property
    def _affirmed_sequences(self) -> list[Hashes]:
        return [hash_terms(_NEGATED_CLAUSE.sub(" ", text)) for text in self.texts]
