"""Term statistics of logged requests, and the terms that an edit may use without a leak."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from skillwinnow.curation.rewrites.labeled_requests import LabeledRequest
from skillwinnow.library import Library
from skillwinnow.models.embeddings import load_embedder
from skillwinnow.models.hub import fetch_model_directory
from skillwinnow.models.text import extract_words, is_latin, split_identifier, terms
from skillwinnow.routing.indexing import has_bodies

MIN_SUPPORTING_REQUESTS = 2  # distinct requests that support a phrase and each of its terms
_MIN_CONTEXTS = 3  # distinct preceding words, and distinct following words


class Vocabulary:
    """The terms of labelled requests.

    Attributes:
        request_counts: The number of requests of each skill.
        term_counts: The number of requests that contain each term.
        term_counts_by_skill: The same among each skill's requests.
        surface_forms: The word to write for each term. Terms without one are private.
    """

    def __init__(self, library: Library, examples: list[LabeledRequest], allow_quotes: bool):
        self._terms = {example.request: set(terms(example.request)) for example in examples}
        self.request_counts = Counter(example.correct_skill for example in examples)
        self.term_counts = Counter(
            term for request_terms in self._terms.values() for term in request_terms
        )
        self.term_counts_by_skill: dict[str, Counter[str]] = defaultdict(Counter)
        for example in examples:
            self.term_counts_by_skill[example.correct_skill].update(self._terms[example.request])
        public_texts = [
            f"{split_identifier(skill.name)} {skill.description} {skill.body}" for skill in library
        ]
        public_texts += self._terms if allow_quotes else _find_common_words(library, self._terms)
        text = " ".join(public_texts)
        self.surface_forms = {
            term: term for term in terms(text) if len(term) == 2 and not is_latin(term)
        }
        for word, _ in reversed(Counter(extract_words(text)).most_common()):
            if len(word) > 2 and word.isalpha():
                self.surface_forms |= dict.fromkeys(terms(word), word)

    def count_shared_terms(self, examples: Iterable[LabeledRequest]) -> Counter[str]:
        """Count the non-private terms that occur in several of the examples."""
        counts = Counter(
            term for example in examples for term in sorted(self._terms[example.request])
        )
        return Counter(
            {
                term: count
                for term, count in counts.items()
                if count >= MIN_SUPPORTING_REQUESTS and term in self.surface_forms
            }
        )


def _find_common_words(library: Library, requests: Iterable[str]) -> list[str]:
    """Return dictionary words that occur in lower case and in varied contexts.

    This excludes names, numbers, addresses and phrases that are repeated verbatim.
    """
    dictionary = _load_dictionary(library)
    predecessors, successors, capitalized_counts = (
        defaultdict(set),
        defaultdict(set),
        Counter[str](),
    )
    for request in requests if dictionary else ():
        tokens = ["", *(token.strip('.,?!;:"()') for token in request.split()), ""]
        for left, word, correct_skill in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if word.islower() and word in dictionary:
                predecessors[word].add(left)
                successors[word].add(correct_skill)
            elif left:
                capitalized_counts[word.lower()] += 1
    context_counts = {
        word: min(len(predecessors[word]), len(successors[word])) for word in predecessors
    }
    return [
        word
        for word, count in context_counts.items()
        if count >= max(_MIN_CONTEXTS, capitalized_counts[word] / 2)
    ]


def _load_dictionary(library: Library) -> Collection[str]:
    """Return the local embedding model's tokens, which include a language's common words."""
    embedder = load_embedder(
        [skill.description for skill in library],
        library.config.embeddings,
        prefer_static=has_bodies(library),
    )
    if not embedder or ":" in embedder.name:
        return ()
    tokenizer = json.loads((fetch_model_directory(embedder.name) / "tokenizer.json").read_bytes())
    tokens = tokenizer["model"]["vocab"]
    return tokens if isinstance(tokens, dict) else {piece.lstrip("▁") for piece, _ in tokens}
