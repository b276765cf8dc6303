"""Fit the router's coefficients, and cross-validate those for SKILL.md libraries.

Each profile has three stages: a conditional logit ranks skills by text, a logistic regression on
libraries of many sizes gives the no-skill threshold, and a second conditional logit weighs
logged requests. Tool lists are fitted on even lines only.
"""

import json
import random
from collections import defaultdict
from typing import Annotated, NamedTuple

import numpy as np
import typer
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import logsumexp

from skillwinnow.models.embeddings import load_embedder
from skillwinnow.models.hub import ENGLISH_MODEL, ENGLISH_STATIC
from skillwinnow.models.text import is_latin
from skillwinnow.routing.examples import ExampleIndex
from skillwinnow.routing.features import compute_features, compute_threshold_features
from skillwinnow.routing.history import Example
from skillwinnow.routing.indexing import build_text_index, has_bodies
from skillwinnow.routing.requests import RequestBatch, normalize_request
from skillwinnow.routing.router import batch_requests
from skillwinnow.routing.scoring import COEFFICIENTS_PATH, combine_features, score_skills
from skillwinnow.routing.text_index import TextIndex

from .harness import DEFAULT_DATA_DIRECTORY, CacheOption, DataOption, open_workspace, print_table
from .routing_data import (
    FOLD_COUNT,
    WRITTEN_REQUESTS,
    DataSet,
    Request,
    load_no_skill_queries,
    load_skill_data_sets,
    load_tool_data_sets,
)

MODELS = {"lexical": "none", "static": ENGLISH_STATIC, "contextual": ENGLISH_MODEL}
NON_LATIN_PROFILE = "descriptions/non-latin"
NEGATIVE_TEXT_FEATURES = {
    *("negated_terms", "negated_topics", "boundary_terms", "boundary_pairs"),
    *("trigger_length", "file_length"),
}
DEFAULT_TEXT_WEIGHTS = {"details": 2.0}  # The tool lists have no parameters or tags to fit it on.
# Fitted earlier, on the same lines with fewer features. A refit ranks BFCL's odd lines worse.
FIXED_TEXT_WEIGHTS = {
    "descriptions/contextual": {
        "best_word_cosine": 4.4,
        "cosine": 13.8,
        "details": 2.0,
        "fragments": 0.28,
        "term_pairs": 2.0,
        "terms": 1.0,
    }
}
THRESHOLD_BOUNDS = {
    "intercept": (-np.inf, np.inf),
    "best_score": (0, 0.75),  # The log-odds must rise with the score.
    **dict.fromkeys(
        ["log_skill_count", "log_term_count", "log_file_size", "mean_score"], (0, np.inf)
    ),
    **dict.fromkeys(
        ["max_terms", "max_name_coverage", "max_cosine", "max_file_words", "max_file_topics"],
        (-np.inf, 0),
    ),
}
CANDIDATE_COUNT = 32
BATCH_SIZE = 256
RIDGE = 3.0
SAMPLE_LIBRARY_SIZES = (2, 3, 5, 8, 14, 30, 80)
SAMPLE_BODY_LENGTHS = (300, 1500, None)  # Published skills are longer than personal ones.
SAMPLE_REQUEST_COUNT = 40
# The cost of a missed skill against a needless one. A prompt hook must usually be silent.
MISS_COSTS = {"descriptions/contextual": 2.0, "files/static": 0.9}
EXAMPLE_SCENARIOS = ((1, 0.5), (2, 1), (5, 0.5), (20, 0.5), (20, 1))  # Count, fraction of skills.


class Problem(NamedTuple):
    """A batch of requests against one library, with their features."""

    source: str
    index: TextIndex
    batch: RequestBatch
    features: dict
    requests: list[Request]
    is_correct: np.ndarray  # By request and skill.
    is_barred: np.ndarray

    def compute_scores(self, weights):
        return score_skills(self.index, self.batch, self.features, weights)

    def select_rows(self, folds):
        return np.array([request.fold in folds for request in self.requests])


def build_problems(source, library, requests, embedder):
    """Yield batches of the requests that `embedder` supports; the others are routed lexically."""
    index = build_text_index(library, embedder)
    by_text = {normalize_request(request.query): request for request in requests}
    names = [skill.name for skill in library]
    for batch in batch_requests(list(by_text), embedder, BATCH_SIZE):
        if embedder and batch.vectors is None:
            continue
        rows = [by_text[text] for text in batch.texts]
        is_correct = np.array([[name in row.skills for name in names] for row in rows])
        is_barred = np.array([[name in row.barred_skills for name in names] for row in rows])
        features = compute_features(index, batch)
        yield Problem(source, index, batch, features, rows, is_correct, is_barred)


def fit_conditional_logit(features, offsets, is_accepted, row_weights, bounds=None, ridge=RIDGE):
    """Maximize the ridge-penalized probability of choosing an accepted candidate.

    Args:
        features: By row, candidate and feature.
        offsets: Fixed scores, by row and candidate.
        is_accepted: By row and candidate.
        row_weights: The weight of each row in the log-likelihood.
        bounds: For each feature, the limits of its coefficient.
        ridge: The penalty on standardized coefficients.
    """
    centered = features - features.mean(axis=1, keepdims=True)
    scales = centered.std(axis=(0, 1)) + 1e-6
    design = (centered / scales).reshape(-1, len(scales))
    row_weights = row_weights / row_weights.mean()

    def compute_loss(coefficients):
        scores = offsets + (design @ coefficients).reshape(offsets.shape)
        accepted_scores = np.where(is_accepted, scores, -np.inf)
        total = logsumexp(scores, axis=1, keepdims=True)
        accepted = logsumexp(accepted_scores, axis=1, keepdims=True)
        residuals = (np.exp(scores - total) - np.exp(accepted_scores - accepted)).T * row_weights
        loss = row_weights @ (total - accepted)[:, 0] + ridge / 2 * coefficients @ coefficients
        return loss, residuals.T.ravel() @ design + ridge * coefficients

    start = np.zeros(len(scales))
    if bounds:
        bounds = np.array(bounds) * scales[:, None]
    result = minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
    return result.x / scales


def fit_ranking(samples, names, bounds=None):
    """Fit on (source, features, offsets, is_accepted, priority), with hard negatives only."""
    parts = []
    for source, features, offsets, is_accepted, priority in samples:
        columns = np.argsort(-priority, axis=1)[:, :CANDIDATE_COUNT]
        padding = ((0, 0), (0, CANDIDATE_COUNT - columns.shape[1]))

        def gather(values, fill=0, columns=columns, padding=padding):
            return np.pad(np.take_along_axis(values, columns, 1), padding, constant_values=fill)

        rows = gather(is_accepted).any(axis=1)
        design = np.stack([gather(features[name]) for name in names], axis=2)
        sources = np.full(rows.sum(), source, object)
        parts.append(
            (design[rows], gather(offsets, -100)[rows], gather(is_accepted)[rows], sources)
        )
    design, offsets, is_accepted, sources = map(np.concatenate, zip(*parts, strict=True))
    _, source_ids, source_sizes = np.unique(sources, return_inverse=True, return_counts=True)
    row_weights = source_sizes[source_ids] ** -0.5  # A large data set must not dominate.
    coefficients = fit_conditional_logit(design, offsets, is_accepted, row_weights, bounds)
    return round_coefficients(names, coefficients)


def round_coefficients(names, coefficients):
    rounded = zip(names, np.round(coefficients, 3).tolist(), strict=True)
    return {name: value for name, value in rounded if value}


def fit_text(problems, folds):
    """With bodies, fit again with the first fit's best-ranked skills as hard negatives."""
    weights = fit_text_pass(problems, folds)
    return fit_text_pass(problems, folds, weights) if problems[0].index.has_bodies else weights


def fit_text_pass(problems, folds, previous_weights=None):
    names = list(problems[0].features)
    samples = []
    for problem in problems:
        has_barred = problem.is_barred.any(axis=1, keepdims=True)
        is_accepted = np.where(has_barred, ~problem.is_barred, problem.is_correct)
        is_accepted &= problem.select_rows(folds)[:, None]
        primary = problem.index.arrays["primary_triggers"]
        features = {name: values[:, primary] for name, values in problem.features.items()}
        priority = sum(
            features[name] / (features[name].std(axis=1, keepdims=True) + 1e-6)
            for name in features.keys() & {"terms", "fragments", "cosine", "file_terms"}
        )
        if previous_weights:
            priority = problem.compute_scores(previous_weights)
        offsets = problem.compute_scores({"terms": 0})
        samples.append((problem.source, features, offsets, is_accepted, priority))
    bounds = [(-np.inf, 0) if name in NEGATIVE_TEXT_FEATURES else (0, np.inf) for name in names]
    return DEFAULT_TEXT_WEIGHTS | fit_ranking(samples, names, bounds)


def sample_threshold_problems(data_set, no_skill_requests, embedder, rng):
    """Yield problems on random subsets of a library, with requests that they serve or not."""
    labelled = [request for request in data_set.requests if request.skills]
    for size in (size for size in SAMPLE_LIBRARY_SIZES if size < len(data_set.library)):
        for _ in range(1 + 20 // size):
            seeds = rng.sample(labelled, min(len(labelled), size // 2 + 1))
            candidates = [min(request.skills) for request in seeds]
            candidates += [skill.name for skill in rng.sample(data_set.library.skills, size)]
            names = list(dict.fromkeys(candidates))[:size]
            body_length = rng.choice(SAMPLE_BODY_LENGTHS)
            skills = [data_set.library[name] for name in names]
            skills = [replace(skill, body=skill.body[:body_length]) for skill in skills]
            library = data_set.library.replace(skills=skills)
            if has_bodies(library) != has_bodies(data_set.library):
                continue
            served = [request for request in labelled if not request.skills.isdisjoint(names)]
            requests = rng.sample(served, min(len(served), SAMPLE_REQUEST_COUNT))
            requests += rng.sample(no_skill_requests, SAMPLE_REQUEST_COUNT)
            yield from build_problems(f"{data_set.name}/{size}", library, requests, embedder)


def fit_threshold(problems, text_weights, folds, miss_cost=1.0):
    """Fit the score of using no skill, by logistic regression against the best score."""
    designs, labels, strata = [], [], []
    for problem in problems:
        scores = problem.compute_scores(text_weights)
        features = compute_threshold_features(
            problem.index, problem.batch, problem.features, scores
        )
        names = sorted(features)
        rows = problem.select_rows(folds) & ~problem.is_barred.any(axis=1)
        design = np.hstack([features[name] for name in names])
        fits = problem.is_correct.any(axis=1)[rows]
        designs.append(design[rows])
        labels.append(fits)
        strata += [f"{problem.source}/{label}" for label in fits]
    design, fits = np.vstack(designs), np.concatenate(labels)
    _, stratum_ids, stratum_sizes = np.unique(strata, return_inverse=True, return_counts=True)
    row_weights = stratum_sizes[stratum_ids] ** -0.5
    row_weights[fits] *= miss_cost * row_weights[~fits].sum() / row_weights[fits].sum()
    # The two candidates are the best skill, whose score is fixed, and using no skill.
    choices = np.stack([np.zeros_like(design), design], axis=1)
    offsets = np.stack([design[:, names.index("best_score")], np.zeros(len(design))], axis=1)
    bounds = [THRESHOLD_BOUNDS[name] for name in names]
    is_accepted = np.stack([fits, ~fits], axis=1)
    coefficients = fit_conditional_logit(choices, offsets, is_accepted, row_weights, bounds, 0.1)
    return round_coefficients(names, coefficients)


def fit_examples(data_set, embedder, text_weights, rng):
    """Simulate logs from some of the requests, and fit their effect on the others."""
    requests = [request for request in data_set.requests if len(request.skills) == 1]
    rng.shuffle(requests)
    test_count = min(len(requests) // 3, 1500)
    problems = list(build_problems("", data_set.library, requests[:test_count], embedder))
    skill_indices = {skill.name: index for index, skill in enumerate(data_set.library)}
    logged = defaultdict(list)
    for request in requests[test_count:]:
        logged[skill_indices[min(request.skills)]].append(normalize_request(request.query))
    samples = []
    for count, fraction in EXAMPLE_SCENARIOS:
        skills = sorted(rng.sample(sorted(logged), int(fraction * len(logged))))
        examples = [Example(skill, text) for skill in skills for text in logged[skill][:count]]
        index = ExampleIndex(examples, problems[0].index, embedder)
        for problem in problems:
            scores = problem.compute_scores(text_weights)
            features = {}
            for name, values in index.compute_features(scores, problem.batch).items():
                features[name] = np.zeros_like(scores)
                features[name][:, index.skills] = values
            priority = scores + 5 * features["nearest"] + 100 * problem.is_correct
            samples.append(("", features, scores, problem.is_correct, priority))
    return fit_ranking(samples, list(features))


def cross_validate(problems, threshold_problems):
    """Return held-out rates by source, with each fold scored by coefficients from the others."""
    outcomes = defaultdict(lambda: defaultdict(list))
    for fold in range(FOLD_COUNT):
        training_folds = set(range(FOLD_COUNT)) - {fold}
        text_weights = fit_text(problems, training_folds)
        threshold_weights = fit_threshold(threshold_problems, text_weights, training_folds)
        for problem in problems:
            scores = problem.compute_scores(text_weights)
            features = compute_threshold_features(
                problem.index, problem.batch, problem.features, scores
            )
            fits = scores.max(axis=1) > combine_features(features, threshold_weights)[:, 0]
            ranking = np.argsort(-scores, axis=1)
            rates = outcomes[problem.source]
            for row in np.flatnonzero(problem.select_rows({fold})):
                if problem.is_correct[row].any():
                    hits = problem.is_correct[row, ranking[row, :3]]
                    rates["Top-1"].append(hits[0])
                    rates["Top-3 and fits"].append(hits.any() and fits[row])
                elif problem.is_barred[row].any():
                    is_first = problem.is_barred[row, ranking[row, 0]]
                    rates["Barred first"].append(is_first)
                    rates["Barred first and fits"].append(is_first and fits[row])
                else:
                    rates["No skill: none fits"].append(not fits[row])
    return outcomes


def fit_profile(profile, data_sets, no_skill_requests, validate):
    embedder = load_embedder([""], MODELS.get(profile.partition("/")[2], "none"))
    rng = random.Random(0)
    problems, threshold_problems = [], []
    for name, library, requests in data_sets:
        labelled = [request for request in requests if request.skills or request.barred_skills]
        labelled = labelled[:: 1 + len(labelled) // 4000]
        source = "collections" if name in WRITTEN_REQUESTS else name
        problems += build_problems(source, library, labelled + no_skill_requests, embedder)
        data_set = DataSet(name, library, labelled)
        threshold_problems += sample_threshold_problems(data_set, no_skill_requests, embedder, rng)
    threshold_problems += problems
    all_folds = set(range(FOLD_COUNT))
    if profile == NON_LATIN_PROFILE:  # The later stages need the larger, English data too.
        problems = [problem for problem in problems if not is_latin(problem.batch.texts[0])]
    text_weights = FIXED_TEXT_WEIGHTS.get(profile) or fit_text(problems, all_folds)
    largest = max(data_sets, key=lambda data_set: len(data_set.requests))
    coefficients = {
        "text": text_weights,
        "threshold": fit_threshold(
            threshold_problems, text_weights, all_folds, MISS_COSTS.get(profile, 1.0)
        ),
        "examples": fit_examples(largest, embedder, text_weights, rng),
    }
    if validate and profile.startswith("files/"):
        print_table(
            {"Profile": profile, "Data": source}
            | {name: f"{np.mean(flags):.1%}" for name, flags in sorted(rates.items())}
            for source, rates in cross_validate(problems, threshold_problems).items()
        )
    return coefficients


def main(
    profiles: Annotated[list[str] | None, typer.Argument(help="Such as files/static.")] = None,
    validate: Annotated[bool, typer.Option(help="Also cross-validate.")] = True,
    data: DataOption = DEFAULT_DATA_DIRECTORY,
    cache: CacheOption = None,
):
    """Rewrite the router's coefficients.json. SKILLWINNOW_EMBEDDINGS must be unset."""
    # Odd lines are held out of all fitting.
    queries = [query for source in load_no_skill_queries(data).values() for query in source[::2]]
    no_skill_requests = [Request(query, i % FOLD_COUNT) for i, query in enumerate(queries)]
    with open_workspace(cache) as workspace:
        data_sets = {
            "files": load_skill_data_sets(data, workspace),
            "descriptions": [
                data_set._replace(requests=[row for row in data_set.requests if row.fold == 0])
                for data_set in load_tool_data_sets(data)
            ],
        }
        all_profiles = [f"{kind}/{model}" for kind in data_sets for model in MODELS]
        for profile in profiles or [*all_profiles, NON_LATIN_PROFILE]:
            fitted = fit_profile(
                profile, data_sets[profile.partition("/")[0]], no_skill_requests, validate
            )
            coefficients = json.loads(COEFFICIENTS_PATH.read_bytes()) | {profile: fitted}
            COEFFICIENTS_PATH.write_text(json.dumps(coefficients, indent=2, sort_keys=True) + "\n")
