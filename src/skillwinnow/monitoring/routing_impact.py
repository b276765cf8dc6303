"""Estimate which logged requests a candidate would divert from skills that serve them well."""

from collections import defaultdict
from heapq import nlargest
from typing import NamedTuple
from weakref import finalize

import numpy as np
from msgspec import Struct

from skillwinnow.estimation.statistics import safe_divide
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import Library, SkillSpec
from skillwinnow.monitoring.shortlist import (
    build_idf_scorer,
    extract_term_set,
    find_lexical_neighbors,
    get_trigger_text,
    sample_background_skills,
)
from skillwinnow.routing import Router
from skillwinnow.routing.history import select_examples
from skillwinnow.runs.table import SUCCESS, Runs

MAX_REQUESTS_PER_SKILL = 20
MAX_ROUTED_SKILLS = 3  # only the requests of the skills most at risk are routed
MIN_DIVERTED_REQUESTS = 3
# The candidate's term overlap with a request, relative to that of the skill that served it.
MIN_RELATIVE_TERM_WEIGHT = 0.8
# A skill serves its requests well if its success rate is within this tolerance of the average.
SUCCESS_RATE_TOLERANCE = 0.1
SUCCESS_THRESHOLD_BOUNDS = (0.5, 0.7)


class RoutingLoss(Struct, frozen=True):
    """The requests that a skill would lose to a candidate, as counts: requests are private.

    Attributes:
        skill: The skill that served the requests.
        requests: The number that would be routed to the candidate.
        of: The number of sampled requests that are routed to `skill` without the candidate.
        success: The success rate of the skill's calls.
    """

    skill: str
    requests: int
    of: int
    success: float


class _ServedRequests(NamedTuple):
    success_rate: float
    requests: list[str]


# By the id of a live run table: the resolution of its logged names, and the result for it.
_served_requests_cache: dict[int, tuple[list[list[str]], dict[str, _ServedRequests]]] = {}


def estimate_routing_losses(
    library: Library, candidate: SkillSpec, runs: Runs
) -> list[RoutingLoss]:
    """Route logged requests by description alone, as a host does; return the largest loss first."""
    served = {
        name: entry
        for name, entry in _get_served_requests(library, runs).items()
        if name != candidate.name
    }
    if not (names_at_risk := _select_skills_at_risk(library, candidate, served)):
        return []
    names = sample_background_skills(library, candidate).union(names_at_risk)
    router = Router(library.replace(skills=[*(library[name] for name in names), candidate]))
    losses = []
    for name in names_at_risk:
        success_rate, requests = served[name]
        routes = router.route_many(requests, top=2)
        rankings = [[match.name for match in route.skills] for route in routes]
        if diverted_count := rankings.count([candidate.name, name]):
            total_count = diverted_count + sum(ranking[:1] == [name] for ranking in rankings)
            losses.append(RoutingLoss(name, diverted_count, total_count, round(success_rate, 3)))
    return sorted(losses, key=lambda loss: -loss.requests)


def _select_skills_at_risk(
    library: Library, candidate: SkillSpec, served: dict[str, _ServedRequests]
) -> list[str]:
    """Prefilter by term overlap, because routing has to embed every request."""
    request_texts = {name: "\n".join(entry.requests) for name, entry in served.items()}
    trigger_texts = {name: get_trigger_text(library[name]) for name in served}
    sum_idf = build_idf_scorer(tuple(request_texts.values()))
    candidate_trigger = get_trigger_text(candidate)
    candidate_terms = extract_term_set(candidate_trigger)

    def compute_risk(name: str) -> float:
        skill_terms = extract_term_set(trigger_texts[name])
        requests = served[name].requests
        scores = []
        for request_terms in map(extract_term_set, requests):
            score = sum_idf(request_terms & candidate_terms)
            if score > MIN_RELATIVE_TERM_WEIGHT * sum_idf(request_terms & skill_terms):
                scores.append(score)
        return sum(scores) / len(requests) if len(scores) >= MIN_DIVERTED_REQUESTS else 0

    risks = {
        name: compute_risk(name)
        for documents in (request_texts, trigger_texts)
        for name in find_lexical_neighbors(candidate_trigger, documents)
    }
    return nlargest(MAX_ROUTED_SKILLS, filter(risks.get, risks), key=risks.__getitem__)


def _get_served_requests(library: Library, runs: Runs) -> dict[str, _ServedRequests]:
    """Cache the result for the lifetime of `runs`, which callers reuse for many candidates."""
    key = id(runs)
    resolved_names = [[skill.name for skill in library.resolve(name)] for name in runs.names]
    if key not in _served_requests_cache:
        finalize(runs, _served_requests_cache.pop, key, None)
    elif _served_requests_cache[key][0] == resolved_names:
        return _served_requests_cache[key][1]
    served = _collect_served_requests(library, runs)
    _served_requests_cache[key] = resolved_names, served
    return served


def _collect_served_requests(library: Library, runs: Runs) -> dict[str, _ServedRequests]:
    """Return example requests of each skill with an adequate success rate."""
    usage = SkillUsage(library, runs)
    outcomes = np.repeat(runs.outcome, np.diff(runs.start))
    # A call in a run without an outcome is scored by its own status.
    successes = np.where(np.isnan(outcomes), runs.status == SUCCESS, outcomes)
    success_rates = safe_divide(np.bincount(usage.step, successes, len(usage.names)), usage.calls)
    mean_rate = safe_divide(successes.sum(), len(successes))
    min_rate = np.clip(mean_rate - SUCCESS_RATE_TOLERANCE, *SUCCESS_THRESHOLD_BOUNDS)
    requests_by_column = defaultdict(list)
    for example in select_examples(library, runs):
        if success_rates[example.skill_index] >= min_rate:
            requests_by_column[example.skill_index].append(example.request)
    return {
        usage.names[column]: _ServedRequests(
            float(success_rates[column]), requests[:MAX_REQUESTS_PER_SKILL]
        )
        for column, requests in requests_by_column.items()
    }
