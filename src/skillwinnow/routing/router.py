"""Rank skills by their text, their logged requests and their curated weights."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from skillwinnow.core.errors import InputError
from skillwinnow.library import Library
from skillwinnow.models.embeddings import Embedder, load_embedder
from skillwinnow.models.text import is_latin
from skillwinnow.routing.examples import ExampleIndex
from skillwinnow.routing.history import select_examples
from skillwinnow.routing.index_cache import load_text_index
from skillwinnow.routing.indexing import has_bodies
from skillwinnow.routing.requests import RequestBatch, normalize_request, shorten_urls
from skillwinnow.routing.scoring import compute_probabilities, score_requests, select_top
from skillwinnow.routing.text_index import TextIndex
from skillwinnow.runs import Runs

_MAX_BATCH_CELLS = 100_000  # requests times candidates that are scored at once
_MIN_BATCH_WIDTH = 200
_MIN_LISTED_LOG_ODDS = -4  # of the best skill; below it the ranking is empty


class Match(Struct, frozen=True):
    """A skill, and its probability among all skills and the option of using none."""

    name: str
    score: float


class Route(Struct, frozen=True):
    """The ranking for one request.

    Attributes:
        query: The request.
        skills: The best skills, in descending order. It is empty if no skill is close.
        fits: Whether the best skill is more probable than using none.
    """

    query: str
    skills: list[Match]
    fits: bool


class Router:
    """Ranks a library's skills for requests. Build it once; threads can share it.

    Args:
        library: The library or its path.
        runs: Logged runs to learn from.
        previous: A router whose index is reused if the skills' text is unchanged.

    Raises:
        InputError: The library cannot be read.
    """

    def __init__(
        self,
        library: Library | Path | str,
        runs: Runs | None = None,
        previous: Router | None = None,
    ):
        library = library if isinstance(library, Library) else Library.open(library)
        self.library: Library = library
        self._names = [skill.name for skill in library]
        self._embedder = load_embedder(
            self._names, library.config.embeddings, prefer_static=has_bodies(library)
        )
        self._index: TextIndex = (
            previous._index
            if previous and self._has_same_index(previous)
            else load_text_index(library, self._embedder)
        )
        examples = select_examples(library, runs) if runs else []
        self._examples = ExampleIndex(examples, self._index, self._embedder) if examples else None
        batch_width = len(library) + len(examples) + _MIN_BATCH_WIDTH
        self._batch_size = max(1, _MAX_BATCH_CELLS // batch_width)
        self._weight_factors = np.sqrt([library.weight(name) for name in self._names])

    def route(self, query: str, top: int = 5) -> Route:
        """Return the `top` best skills for the request `query`.

        Raises:
            InputError: `top` is below 1.
        """
        return self.route_many([query], top)[0]

    def route_many(self, queries: Sequence[str], top: int = 5) -> list[Route]:
        """Return the result of `route` for each query, in batches and with cached embeddings."""
        if top < 1:
            raise InputError(f"top must be at least 1, got {top}")
        texts = [normalize_request(query) for query in queries]
        routable = [text for text in dict.fromkeys(texts) if any(map(str.isalnum, text))]
        rankings: dict[str, tuple[list[Match], bool]] = {}
        for batch in (
            batch_requests(routable, self._embedder, self._batch_size) if self._names else ()
        ):
            rankings.update(zip(batch.texts, self._rank_batch(batch, top), strict=True))
        return [
            Route(query, *rankings.get(text, ([], False)))
            for query, text in zip(queries, texts, strict=True)
        ]

    def _has_same_index(self, other: Router) -> bool:
        return other._embedder is self._embedder and (
            other.library is self.library
            or (
                other.library.skills == self.library.skills
                and other.library.config.aliases == self.library.config.aliases
            )
        )

    def _rank_batch(self, requests: RequestBatch, top: int) -> Iterator[tuple[list[Match], bool]]:
        scores, thresholds = score_requests(self._index, requests)
        if self._examples:
            self._examples.adjust_scores(scores, requests)
        log_odds = scores - thresholds
        best_log_odds = log_odds.max(axis=1)
        # A weight scales the margin over the threshold, so a down-weighted skill loses to a
        # similar one and is still ranked first if nothing else fits.
        weighted = np.minimum(log_odds * self._weight_factors, log_odds / self._weight_factors)
        probabilities = compute_probabilities(weighted)
        probabilities[best_log_odds < _MIN_LISTED_LOG_ODDS] = 0
        if requests.vectors is None:
            probabilities[scores <= 0] = 0  # no term in common
            if (is_unfit := best_log_odds <= 0).any():
                probabilities[is_unfit & ~self._has_known_term(requests)] = 0
        for row, best in zip(probabilities, best_log_odds, strict=True):
            matches = [Match(self._names[i], float(f"{row[i]:.4g}")) for i in select_top(row, top)]
            yield matches, bool(matches and best > 0)

    def _has_known_term(self, requests: RequestBatch) -> NDArray[np.bool_]:
        """Return whether each request has a whole term of some skill's text or examples."""
        fields = self._index.fields
        indexes = [fields[name] for name in ("terms", "details", "file_terms") if name in fields]
        if self._examples:
            indexes.append(self._examples.pooled_terms)
        matches = [index.score(requests.terms).any(axis=1) for index in indexes]
        return np.asarray(np.any(matches, axis=0))


def batch_requests(
    texts: Sequence[str], embedder: Embedder | None, batch_size: int
) -> Iterator[RequestBatch]:
    """Batch normalized requests, grouped by script and by whether `embedder` supports them."""
    groups: dict[tuple[bool, bool], list[str]] = {}
    for text in texts:
        is_supported = embedder is not None and embedder.supports_text(shorten_urls(text))
        groups.setdefault((is_supported, is_latin(text)), []).append(text)
    for (is_supported, _), group in groups.items():
        vectors = embed_words = None
        if embedder and is_supported:
            embed = embedder.embed if len(texts) > 1 else embedder.embed_uncached
            vectors = embed([shorten_urls(text) for text in group])
            embed_words = embedder.embed_uncached if embedder.is_static else None
        for start in range(0, len(group), batch_size):
            rows = slice(start, start + batch_size)
            yield RequestBatch(group[rows], None if vectors is None else vectors[rows], embed_words)


def route(
    library: Library | Path | str, query: str, top: int = 5, runs: Runs | None = None
) -> Route:
    """Rank a library's skills for one request. For many requests, build a `Router` once.

    Args:
        library: The library or its path.
        query: The request.
        top: The maximum number of skills.
        runs: Logged runs to learn from.

    Raises:
        InputError: The library cannot be read, or `top` is below 1.
    """
    return Router(library, runs).route(query, top)
