"""Present skills to a language model, as a shortlist or as a two-level choice."""

import re
from collections.abc import Mapping
from typing import Literal

from skillwinnow.library import SkillSpec
from skillwinnow.models.llm import LanguageModel, prompt_model
from skillwinnow.routing.requests import normalize_request
from skillwinnow.routing.router import Match, Route, Router

_MAX_CATEGORIES = 30
_MAX_SKILLS_PER_CATEGORY = 20
_SAMPLE_NAMES_PER_CATEGORY = 4
_MAX_CATEGORY_ATTEMPTS = 2  # a category's name can fit the request when none of its skills does
_NONE_OPTION = "(none)"
_STEP_SEPARATOR = re.compile(
    r"[.?!;] |[。？！；]|,? (?:and then|and|then) |，(?:然后|并且?|再|同时)"
)
_MAX_STEPS = 4


def shortlist(router: Router, query: str, top: int) -> Route:
    """Rank skills for a request, and add the best skill for each of its steps.

    Args:
        router: The library's router.
        query: The request, which may have several steps, as in "read this, and then save it".
        top: The maximum number of skills.

    Returns:
        The merged ranking. No step's skill outranks the best skill for the whole request.
    """
    route = router.route(query, top)
    scores = {match.name: match.score for match in route.skills}
    steps = split_steps(normalize_request(query))
    if route.skills and len(steps) > 1:
        for step in steps[-_MAX_STEPS:]:
            step_route = router.route(step, 1)
            if step_route.fits:
                match = step_route.skills[0]
                capped_score = min(match.score, route.skills[0].score)
                scores[match.name] = max(scores.get(match.name, 0), capped_score)
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:top]
    return Route(query, [Match(name, scores[name]) for name in ranked], route.fits)


def split_steps(request: str) -> list[str]:
    """Split a normalized request at sentence ends and at conjunctions such as "and then"."""
    return [step for step in _STEP_SEPARATOR.split(request) if step.strip()]


def select(router: Router, query: str, model: LanguageModel = None) -> str | None:
    """Have a language model choose a category from the skills' tags, and then a skill in it.

    The router orders and truncates both lists, so the prompts do not grow with the library.

    Args:
        router: The library's router.
        query: The request.
        model: `provider:name` or a pydantic-ai model; by default `model` in skillwinnow.toml.

    Returns:
        The skill's name, or None if the model finds that no skill fits.

    Raises:
        InputError: No model is configured.
        ModelError: The model's provider failed.
    """
    library = router.library
    model = model or library.config.model
    ranked = [match.name for match in router.route(query, max(len(library), 1)).skills]
    skills_by_tag: dict[str, list[SkillSpec]] = {}
    for name in dict.fromkeys([*ranked, *(skill.name for skill in library)]):
        for tag in dict.fromkeys(tag.casefold() for tag in library[name].tags or ["other"]):
            skills_by_tag.setdefault(tag, []).append(library[name])
    categories = {
        tag: ", ".join(skill.name for skill in skills[:_SAMPLE_NAMES_PER_CATEGORY])
        for tag, skills in list(skills_by_tag.items())[:_MAX_CATEGORIES]
    }
    for _ in range(_MAX_CATEGORY_ATTEMPTS):
        if len(categories) > 1:
            category = _choose_option(model, query, "category", categories)
        else:
            category = next(iter(categories), None)
        if category is None:
            break
        candidates = skills_by_tag[category][:_MAX_SKILLS_PER_CATEGORY]
        descriptions = {skill.name: format_description(skill) for skill in candidates}
        if selected := _choose_option(model, query, "skill", descriptions):
            return selected
        del categories[category]
    return None


def format_description(skill: SkillSpec) -> str:
    """Return the description that a model is shown, including `not_suitable_for`."""
    exclusions = "; ".join(text.rstrip(".") for text in skill.not_suitable_for)
    return f"{skill.description} Not for: {exclusions}." if exclusions else skill.description


def _choose_option(
    model: LanguageModel, query: str, option_kind: str, options: Mapping[str, str]
) -> str | None:
    listing = "\n".join(f"- {name}: {' '.join(text.split())}" for name, text in options.items())
    question = f"Which {option_kind} serves the request? If none does, say {_NONE_OPTION}."
    prompt = f"{question}\n{listing}\n\nRequest: {query}"
    choice = prompt_model(model, prompt, Literal[(*options, _NONE_OPTION)])
    return None if choice == _NONE_OPTION else str(choice)
