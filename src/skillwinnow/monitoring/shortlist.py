"""Select the skills that a candidate could duplicate or compete with.

Overlap detection and routing take time per skill, so `admit` runs them only on this shortlist.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from heapq import nsmallest
from math import fsum
from zlib import crc32

import numpy as np

from skillwinnow.estimation.statistics import Array
from skillwinnow.library import Library, SkillSpec
from skillwinnow.models.embeddings import Embedder, load_embedder
from skillwinnow.models.term_weighting import compute_idf
from skillwinnow.models.text import terms

NEIGHBOR_COUNT = 6  # per similarity measure
BACKGROUND_SAMPLE_SIZE = 20  # unrelated skills, which provide document frequencies
MAX_INDEXED_CHARACTERS = 2000


def select_comparison_skills(library: Library, candidate: SkillSpec) -> set[str]:
    """Return the nearest skills by trigger, body and embedding, plus a background sample."""
    others = [skill for skill in library if skill.name != candidate.name]
    triggers = {skill.name: get_trigger_text(skill) for skill in others}
    bodies = {skill.name: skill.body for skill in others}
    names = {
        *find_lexical_neighbors(get_trigger_text(candidate), triggers),
        *find_lexical_neighbors(candidate.body, bodies),
    }
    # Overlap detection and routing embed the same strings, so they share the embedding cache.
    descriptions = tuple(skill.description for skill in others)
    if embedder := load_embedder(descriptions, library.config.embeddings, prefer_static=True):
        candidate_vector = embedder.embed_supported([candidate.description])[0]
        similarities = _embed_texts(embedder, descriptions) @ candidate_vector
        names |= {others[index].name for index in np.argsort(similarities)[-NEIGHBOR_COUNT:]}
    return names | sample_background_skills(library, candidate)


def sample_background_skills(library: Library, candidate: SkillSpec) -> set[str]:
    """Sample by a hash of the name, so that the sample is stable as the library grows."""
    names = (skill.name for skill in library if skill.name != candidate.name)
    return {*nsmallest(BACKGROUND_SAMPLE_SIZE, names, key=lambda name: crc32(ascii(name).encode()))}


def get_trigger_text(skill: SkillSpec) -> str:
    return f"{skill.name} {skill.description}"


def find_lexical_neighbors(query: str, documents: Mapping[str, str]) -> list[str]:
    """Return the keys of the `documents` nearest to `query`, by length-normalized IDF overlap."""
    postings, norms = _build_inverted_index(tuple(documents.values()))
    scores = np.zeros(len(documents))
    for term in sorted(term for term in extract_term_set(query) if term in postings):
        idf = compute_idf(len(documents), len(postings[term]), frequency_smoothing=0)
        scores[postings[term]] += idf**2
    keys = list(documents)
    nearest = np.argsort(-scores / norms, kind="stable")[:NEIGHBOR_COUNT]
    return [keys[index] for index in nearest if scores[index]]


def build_idf_scorer(texts: tuple[str, ...]) -> Callable[[frozenset[str]], float]:
    """Return a function that sums the inverse document frequencies, in `texts`, of a term set."""
    postings, _ = _build_inverted_index(texts)
    frequencies = np.arange(len(texts) + 1)
    idf = compute_idf(len(texts), frequencies, count_smoothing=2, frequency_smoothing=1).tolist()
    return lambda term_set: fsum(idf[len(postings.get(term, ()))] for term in term_set)


# The caches are keyed by content, because `admit` evaluates many candidates against one library.
@lru_cache(maxsize=1 << 14)
def extract_term_set(text: str) -> frozenset[str]:
    return frozenset(terms(text[:MAX_INDEXED_CHARACTERS]))


@lru_cache(maxsize=8)
def _build_inverted_index(texts: tuple[str, ...]) -> tuple[dict[str, list[int]], Array]:
    """Return the indices of the texts that contain each term, and each text's vector norm."""
    postings = defaultdict(list)
    for index, text in enumerate(texts):
        for term in extract_term_set(text):
            postings[term].append(index)
    return postings, np.sqrt([len(extract_term_set(text)) or 1 for text in texts])


@lru_cache(maxsize=2)
def _embed_texts(embedder: Embedder, texts: tuple[str, ...]) -> Array:
    return embedder.embed_supported(texts)
