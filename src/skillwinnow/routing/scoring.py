"""A conditional logit over a library's skills and the option of using none.

A score is a linear function of `routing.features`. The coefficients in coefficients.json are
written by the routing benchmark's fitting command, with one set for each profile.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillwinnow.models.text import is_latin
from skillwinnow.routing.bm25 import Scores
from skillwinnow.routing.features import (
    Features,
    compute_exclusion_matches,
    compute_features,
    compute_threshold_features,
)
from skillwinnow.routing.requests import RequestBatch, find_identifiers
from skillwinnow.routing.text_index import TextIndex

COEFFICIENTS_PATH = Path(__file__).with_name("coefficients.json")
# These implement what a user declares, so they are policy and are not fitted.
_NAMED_SKILL_BONUS = 10
_EXCLUSION_PENALTY = 3
_EXCLUSION_SCORE_FRACTION = 0.7


class Coefficients(NamedTuple):
    """The weights of the text features, the threshold features and the example features."""

    text: dict[str, float]
    threshold: dict[str, float]
    examples: dict[str, float]


def get_profile(index: TextIndex, requests: RequestBatch) -> str:
    """Return the name of the coefficient set for a batch of requests in one script."""
    text_kind = "files" if index.has_bodies else "descriptions"
    if requests.vectors is None:
        if not index.has_bodies and not is_latin(requests.texts[0]):
            return "descriptions/non-latin"
        return f"{text_kind}/lexical"
    return f"{text_kind}/{'static' if requests.embed_words else 'contextual'}"


@cache
def load_coefficients(profile: str) -> Coefficients:
    """Return the fitted coefficients for a result of `get_profile`."""
    return Coefficients(**json.loads(COEFFICIENTS_PATH.read_bytes())[profile])


def combine_features(features: Features, weights: dict[str, float]) -> Scores:
    """Return the weighted sum of the features that `weights` names."""
    total: Any = sum(weight * features[name] for name, weight in weights.items())
    return np.asarray(total, np.float32)


def score_requests(index: TextIndex, requests: RequestBatch) -> tuple[Scores, Scores]:
    """Score every skill by its text.

    Returns:
        The scores, with one column per skill, and a column with each request's threshold: the
        score of using no skill.
    """
    coefficients = load_coefficients(get_profile(index, requests))
    features = compute_features(index, requests)
    scores = score_skills(index, requests, features, coefficients.text)
    threshold_features = compute_threshold_features(index, requests, features, scores)
    return scores, combine_features(threshold_features, coefficients.threshold)


def score_skills(
    index: TextIndex, requests: RequestBatch, features: Features, weights: dict[str, float]
) -> Scores:
    """Score each skill by its best trigger, with exclusions and explicit names applied."""
    scores = combine_features(features, weights)
    penalties = _EXCLUSION_PENALTY + _EXCLUSION_SCORE_FRACTION * scores.clip(0)
    scores -= penalties * compute_exclusion_matches(index, requests, features)
    if index.skill_count < scores.shape[1]:
        scores = np.maximum.reduceat(scores, index.arrays["primary_triggers"], axis=1)
    for row, text in zip(scores, requests.texts, strict=True):
        for name in find_identifiers(text) & index.skill_indices.keys():
            row[index.skill_indices[name]] += _NAMED_SKILL_BONUS
    return scores


def compute_probabilities(log_odds: Scores) -> Scores:
    """Apply softmax to each row of `log_odds`, with an implicit zero for using no skill."""
    peaks = log_odds.max(axis=1, keepdims=True).clip(0)
    odds = np.exp(log_odds - peaks, dtype=float)
    return np.asarray(odds / (odds.sum(axis=1, keepdims=True) + np.exp(-peaks)))


def select_top(probabilities: Scores, count: int) -> NDArray[np.intp]:
    """Return the indices of the `count` highest positive values, with ties in index order."""
    cutoff = np.partition(probabilities, -count)[-count] if count < len(probabilities) else 0
    candidates = np.flatnonzero((probabilities >= cutoff) & (probabilities > 0))
    return candidates[np.argsort(-probabilities[candidates], kind="stable")[:count]]
