"""Select the whole set of skills to show a model for a request."""

import re
from collections.abc import Sequence
from math import sqrt
from pathlib import Path

from skillwinnow.library import Library
from skillwinnow.routing.co_use import estimate_co_use
from skillwinnow.routing.prerequisites import PrerequisiteIndex
from skillwinnow.routing.requests import normalize_request
from skillwinnow.routing.router import Route, Router
from skillwinnow.routing.selection import split_steps
from skillwinnow.runs import Runs

MAX_SMALL_LIBRARY_SIZE = 12
_CANDIDATES_PER_STEP = 25
# Logged requests make the router overconfident on new kinds of request, so they lower the
# threshold. Both values were tuned on the offer benchmark.
_MIN_RELEVANCE_WITHOUT_LOGS = 0.048
_MIN_RELEVANCE_WITH_LOGS = 0.03
_HALFWAY_RUN_COUNT = 50  # at which the threshold is halfway between the two
_MIN_COMPANION_PROBABILITY = 0.4
# Ranked skills, before companions, requirements and pins are added. Many steps raise the limit.
_RANKED_SKILL_LIMIT = 11
_RANKED_SKILLS_PER_STEP = 2
_MAX_STEPS = 8
_MIN_STEP_LENGTH = 4  # characters
_PREREQUISITE_DEPTH = 2
# Quoted text, such as a message to send, is an argument, and its sentences are not steps.
_QUOTED_TEXT = re.compile(r"""(?<!\w)'.+?'(?!\w)|"[^"]+"|“[^”]+”|「[^」]+」""", re.DOTALL)


class OfferBuilder:
    """Builds offers: the skills that a request needs, in a set of whatever size fits.

    An offer has the skills that rank high for the request or for one of its steps, the companions
    that logs show, their prerequisites and dependencies, and the pinned skills. Build it once;
    threads can share it.

    Args:
        router: The library's router.
        runs: The runs from which companions are learned, usually those of `router`.
    """

    def __init__(self, router: Router, runs: Runs | None = None):
        self.router = router
        library = router.library
        self._invocable = {skill.name for skill in library if not skill.is_manual_only}
        self._base_offer = set(library.pinned)
        if len(self._invocable) <= MAX_SMALL_LIBRARY_SIZE:
            self._base_offer |= {name for name in self._invocable if library.weight(name) == 1}
        self._prerequisites = PrerequisiteIndex(library)
        self._co_use = estimate_co_use(library, runs) if runs else {}
        run_count = int(runs.has_query.sum()) if runs else 0
        self._min_relevance = (
            run_count * _MIN_RELEVANCE_WITH_LOGS + _HALFWAY_RUN_COUNT * _MIN_RELEVANCE_WITHOUT_LOGS
        ) / (run_count + _HALFWAY_RUN_COUNT)

    def build(self, query: str) -> list[str]:
        """Return the names to offer for the request `query`, in library order."""
        return self.build_many([query])[0]

    def build_many(self, queries: Sequence[str]) -> list[list[str]]:
        """Return the result of `build` for each query, in batches."""
        if self._base_offer >= self._invocable:
            return [sorted(self._invocable) for _ in queries]
        segments = [_split_request(query) for query in queries]
        texts = list(dict.fromkeys(text for request in segments for text in request))
        routes = dict(zip(texts, self.router.route_many(texts, _CANDIDATES_PER_STEP), strict=True))
        return [self._select_skills([routes[text] for text in request]) for request in segments]

    def add_requirements(self, names: set[str]) -> set[str]:
        """Return `names` with their prerequisites and their transitive dependencies."""
        library = self.router.library
        selected = set(names)
        for _ in range(_PREREQUISITE_DEPTH):
            selected = selected.union(*map(self._prerequisites.find_prerequisites, selected))
        pending = list(selected)
        while pending:
            required = {skill.name for skill in library.dependencies(library[pending.pop()])}
            pending += required - selected
            selected |= required
        return selected & self._invocable

    def _select_skills(self, routes: list[Route]) -> list[str]:
        library = self.router.library
        relevance: dict[str, float] = {}
        for route in routes:
            for name, value in self._compute_relevance(route).items():
                relevance[name] = max(value, relevance.get(name, 0))
        limit = max(_RANKED_SKILL_LIMIT, _RANKED_SKILLS_PER_STEP * len(routes))
        ranked = sorted(relevance, key=relevance.__getitem__, reverse=True)[:limit]
        selected = {name for name in ranked if relevance[name] >= self._min_relevance}
        selected = selected.union(*map(self._find_companions, routes))
        if best := next((route.skills[0].name for route in routes if route.fits), None):
            # A description such as "Call `log_in` first" names a prerequisite.
            mentioned = library.find_mentioned_skills(library[best].description)
            selected |= {name for name in mentioned if library.weight(name) == 1}
        return sorted(self.add_requirements(selected | self._base_offer))

    def _compute_relevance(self, route: Route) -> dict[str, float]:
        """Score the skills for one step, from the router's probabilities."""
        library = self.router.library
        matches = [match for match in route.skills if match.name in self._invocable]
        # The router predicts one best skill. A softmax temperature of 2 admits the alternatives.
        no_skill_probability = max(0, 1 - sum(match.score for match in route.skills))
        total = sqrt(no_skill_probability) + sum(sqrt(match.score) for match in matches)
        return {
            match.name: sqrt(match.score) / total
            for match in matches
            # A down-weighted skill has to be the best or, with a higher weight, near the best.
            if match.score >= (1 - library.weight(match.name)) * matches[0].score
        }

    def _find_companions(self, route: Route) -> set[str]:
        """Return the skills that are probably called along with the best skill for one step."""
        probabilities: dict[str, float] = {}
        for match in route.skills:
            for companion, probability in self._co_use.get(match.name, {}).items():
                joint_probability = match.score * probability
                probabilities[companion] = probabilities.get(companion, 0) + joint_probability
        return {
            name
            for name, probability in probabilities.items()
            if probability >= _MIN_COMPANION_PROBABILITY and self.router.library.weight(name) == 1
        }


def offer(library: Library | Path | str, query: str, runs: Runs | None = None) -> list[str]:
    """Return the skills to show a model for one request. For many, build an `OfferBuilder` once.

    Args:
        library: The library or its path.
        query: The request.
        runs: Logged runs to learn from.

    Returns:
        The names, in library order.

    Raises:
        InputError: The library cannot be read.
    """
    return OfferBuilder(Router(library, runs), runs).build(query)


def _split_request(query: str) -> list[str]:
    """Return the texts to route: the request, and each of its steps."""
    request = normalize_request(query)
    unquoted = _QUOTED_TEXT.sub("", request)
    steps = [step for step in split_steps(unquoted) if len(step) >= _MIN_STEP_LENGTH]
    return [request, *steps[-_MAX_STEPS:]]
