"""The features of each (request, trigger) pair, and the features of the no-skill option."""

import numpy as np

from skillwinnow.models.tensors import Vectors
from skillwinnow.models.text import extract_words
from skillwinnow.routing.bm25 import HashBatch, Scores
from skillwinnow.routing.requests import EmbedFunction, RequestBatch
from skillwinnow.routing.text_index import TextIndex

type Features = dict[str, Scores]

_RELATIVE_SCORE_SMOOTHING = 0.5
_MIN_EXCLUSION_COSINE = 0.4
_EXCLUSION_COSINE_SLOPE = 2.5
_MAX_SEMANTIC_EXCLUSION = 0.5
_ALIGNMENT_SHARPNESS = 8
# Pseudo-triggers with a typical similarity, which stabilize the alignment in a small library.
_ALIGNMENT_PRIOR_COUNT = 20
_ALIGNMENT_PRIOR_COSINE = 0.25
_MAX_CALIBRATED_SKILL_COUNT = 1000


def compute_features(index: TextIndex, requests: RequestBatch) -> Features:
    """Return each feature that `index` and `requests` support, with one column per trigger."""
    fields = index.fields
    bm25_scores = {
        "terms": fields["terms"].score(requests.terms),
        "term_pairs": fields["term_pairs"].score(requests.term_pairs),
        "fragments": fields["fragments"].score(requests.fragments),
        "details": fields["details"].score(requests.terms),
        "heads": fields["heads"].score(requests.terms),
        "opening_terms": fields["terms"].score(requests.opening_terms),
        "repeated_terms": fields["terms"].score(requests.repeated_terms),
    }
    features = {name: scores * requests.damping for name, scores in bm25_scores.items()}
    features["name_coverage"] = fields["names"].compute_coverage(requests.terms)
    features["term_coverage"] = fields["terms"].compute_coverage(requests.terms)
    if index.has_bodies:
        features |= _compute_body_features(index, requests)
    if requests.vectors is not None:
        features |= _compute_embedding_features(index, requests.vectors)
    if requests.embed_words:
        features["word_alignment"] = _align_words(index, requests, requests.embed_words)
    return features


def compute_exclusion_matches(
    index: TextIndex, requests: RequestBatch, features: Features
) -> Scores:
    """Return how well each request matches the closest exclusion of each trigger, from 0 to 1.

    A request matches by containing the exclusion's terms, or by being more similar to the
    exclusion than to the trigger.
    """
    exclusion_triggers = index.arrays["exclusion_triggers"]
    best_matches = np.zeros_like(features["terms"])
    if not len(exclusion_triggers):
        return best_matches
    matches = index.fields["exclusions"].compute_coverage(requests.terms) ** 2
    if requests.vectors is not None:
        margins = requests.vectors @ index.arrays["exclusion_vectors"].T
        margins -= np.maximum(features["cosine"][:, exclusion_triggers], _MIN_EXCLUSION_COSINE)
        semantic_matches = np.clip(_EXCLUSION_COSINE_SLOPE * margins, 0, _MAX_SEMANTIC_EXCLUSION)
        matches = np.maximum(matches, semantic_matches)
    triggers, starts = np.unique(exclusion_triggers, return_index=True)
    best_matches[:, triggers] = np.maximum.reduceat(matches, starts, axis=1)
    # A long request matches more exclusions by chance.
    return np.asarray(best_matches * np.minimum(requests.damping, 1) ** 2)


def compute_threshold_features(
    index: TextIndex, requests: RequestBatch, features: Features, scores: Scores
) -> Features:
    """Return the features, one column each, of the score of using no skill."""
    skill_count = scores.shape[1]
    ones = np.ones((len(scores), 1))
    threshold_features = {
        "intercept": ones,
        "log_skill_count": ones * np.log(min(skill_count, _MAX_CALIBRATED_SKILL_COUNT)),
        "log_term_count": np.log1p(requests.term_counts),
        "best_score": scores.max(axis=1, keepdims=True),  # calibrates the slope of the log-odds
        # Padded with zeros, since in a tiny library the mean is mostly the best score.
        "mean_score": scores.sum(axis=1, keepdims=True) / (skill_count + 10),
    }
    if index.has_bodies:
        distinct_term_count = len(index.fields["file_terms"].hashes) / skill_count
        threshold_features["log_file_size"] = ones * np.log1p(distinct_term_count)
    for name in features.keys() & {"terms", "name_coverage", "cosine", "file_words", "file_topics"}:
        threshold_features[f"max_{name}"] = features[name].max(axis=1, keepdims=True)
    return threshold_features


def _compute_body_features(index: TextIndex, requests: RequestBatch) -> Features:
    fields = index.fields
    bm25_scores = {
        "file_terms": fields["file_terms"].score(requests.terms),
        "file_topics": fields["file_terms"].score(_select_topics(index, requests.terms)),
        "file_words": fields["file_words"].score(requests.words),
        "file_word_pairs": fields["file_word_pairs"].score(requests.word_pairs),
        "boundary_terms": fields["boundary_terms"].score(requests.affirmed_terms),
        "boundary_pairs": fields["boundary_pairs"].score(requests.term_pairs),
        "references": fields["references"].score(requests.terms),
        "negated_topics": fields["file_terms"].score(_select_topics(index, requests.negated_terms)),
    }
    trigger_skills = index.arrays["trigger_skills"]
    features = {
        name: (scores * requests.damping)[:, trigger_skills] for name, scores in bm25_scores.items()
    }
    file_scores = features["file_terms"]
    best_scores = file_scores.max(axis=1, keepdims=True)
    features["relative_file_terms"] = file_scores / (best_scores + _RELATIVE_SCORE_SMOOTHING)
    features["negated_terms"] = fields["terms"].score(requests.negated_terms) * requests.damping
    # A length corrects the chance matches of a long text, so it scales with the match.
    for name in ("trigger_length", "file_length"):
        features[name] = index.arrays[name] * features["relative_file_terms"]
    return features


def _select_topics(index: TextIndex, terms: HashBatch) -> HashBatch:
    """A term that occurs in any skill's name is a topic of the library, such as a product."""
    return terms.select(index.fields["names"].contains(terms.hashes))


def _compute_embedding_features(index: TextIndex, vectors: Vectors) -> Features:
    return {
        "cosine": vectors @ index.arrays["trigger_vectors"].T,
        # One distinctive word is diluted in the vector of a whole description.
        "best_word_cosine": _compute_best_word_cosines(index, vectors),
    }


def _compute_best_word_cosines(index: TextIndex, vectors: Vectors) -> Scores:
    cosines = vectors @ index.arrays["word_vectors"].T
    by_trigger = cosines.take(index.arrays["word_ids"], axis=1)
    return np.asarray(np.maximum.reduceat(by_trigger, index.arrays["word_starts"], axis=1))


def _align_words(index: TextIndex, requests: RequestBatch, embed_words: EmbedFunction) -> Scores:
    """Match each request word to a trigger's most similar word (late interaction).

    A match counts by its likelihood ratio against the other triggers, which acts as a soft IDF.
    """
    trigger_count = len(index.arrays["trigger_skills"])
    prior_total = _ALIGNMENT_PRIOR_COUNT * np.exp(_ALIGNMENT_SHARPNESS * _ALIGNMENT_PRIOR_COSINE)
    alignments = np.zeros((len(requests.texts), trigger_count), np.float32)
    for row, text in zip(alignments, requests.texts, strict=True):
        if words := list(dict.fromkeys(extract_words(text))):
            cosines = _compute_best_word_cosines(index, embed_words(words))
            likelihoods = np.exp(_ALIGNMENT_SHARPNESS * cosines)
            totals = likelihoods.sum(axis=1, keepdims=True) + prior_total
            ratios = likelihoods * (trigger_count + _ALIGNMENT_PRIOR_COUNT) / totals
            row[:] = np.log((1 + ratios) / 2).sum(axis=0) / np.sqrt(len(words))
    return alignments
