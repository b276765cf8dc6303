"""Merge duplicate instruction skills, or generalise parallel ones, with a language model."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace
from rapidfuzz.distance import Indel

from skillwinnow.curation.rewrites.context import RewriteContext, format_skill_for_prompt
from skillwinnow.curation.rewrites.edits import RewriteRejectedError, reword_skill
from skillwinnow.curation.rewrites.validation import check_complete
from skillwinnow.library import SkillSpec, read_skill
from skillwinnow.library.lint import lint_skill
from skillwinnow.library.yaml_text import quote_string
from skillwinnow.models.text import split_identifier, terms
from skillwinnow.similarity import compare_bodies
from skillwinnow.similarity.vocabulary import extract_terms, have_opposite_actions

MAX_NAME_LENGTH = 64
_MIN_STEP_SIMILARITY = 0.75
_MERGE_PROMPT = (
    "Keep every instruction of every skill, in its own words and language, with code, numbers, "
    "paths and prohibitions unchanged; say once what several say. Give one trigger for each skill, "
    "in their order: a sentence or two on when to use it and what it is not for, under 300 "
    "characters. Do not blur them into one. `body` is Markdown, with no frontmatter. "
)
_FILE_LOCATION_PROMPT = "The files of {0} will be in merged/{0}/. "


@dataclass
class MergeResponse:
    triggers: list[str]
    body: str


@dataclass
class GeneralizationResponse(MergeResponse):
    name: str


def merge_instructions(
    context: RewriteContext, survivor: SkillSpec, others: Sequence[SkillSpec]
) -> None:
    """Request one body and trigger for the skills, and record it as an edit of `survivor`."""
    skills = [survivor, *others]

    def accept(response: MergeResponse) -> None:
        check_complete(skills, response.body)
        description = build_description(skills, response.triggers)
        merged, edit = reword_skill(survivor, description, body=response.body)
        context.check_routing_preserved(skills, merged)
        # A reworded instruction can pass `check_complete` and still mean something else.
        is_reworded = any(compare_bodies(skill, merged) for skill in skills)
        context.record_merge(others, survivor.name, needs_verification=is_reworded)
        names = " and ".join(other.name for other in others)
        reason = f"a model has written the instructions of {names} into it"
        context.record_edit(merged, [edit], reason, needs_verification=is_reworded)

    task = "Merge these skills into the first. " + _MERGE_PROMPT + _describe_file_locations(others)
    context.request_rewrite(
        "\n\n".join([task, *map(format_skill_for_prompt, skills)]), MergeResponse, accept
    )


def find_generalizable_pairs(context: RewriteContext) -> list[tuple[SkillSpec, SkillSpec]]:
    """Return the pairs that have the same steps for different objects, most similar first."""
    pairs = []
    for overlap in context.plan.overlaps:
        if overlap.survivors or not all(map(context.is_editable, overlap.skills)):
            continue
        first, second = (context.library[name] for name in overlap.skills)
        if _can_generalize(first, second):
            pairs.append((first, second))
    return pairs


def _can_generalize(first: SkillSpec, second: SkillSpec) -> bool:
    if not (
        first.kind == second.kind == "instructions" and first.body and first.root == second.root
    ):
        return False
    return (
        Indel.normalized_similarity(terms(first.body), terms(second.body)) >= _MIN_STEP_SIMILARITY
        and not have_opposite_actions(_extract_trigger_terms(first), _extract_trigger_terms(second))
        and _get_behavior_fields(first) == _get_behavior_fields(second)
    )


def _extract_trigger_terms(skill: SkillSpec) -> set[str]:
    return set(extract_terms(f"{split_identifier(skill.name)} {skill.description}"))


def generalize_pair(context: RewriteContext, first: SkillSpec, second: SkillSpec) -> None:
    """Request a new skill that replaces both skills, and record it if it passes validation."""
    skills = [first, second]
    context.check_replaceable(skills)
    task = (
        "These skills have the same steps for different objects. Write one skill, under a new name "
        "of lowercase words and hyphens, that gives the steps once and says what differs for each. "
    )
    task += _MERGE_PROMPT + _describe_file_locations(skills)
    prompt = "\n\n".join([task, *map(format_skill_for_prompt, skills)])
    accept = partial(_accept_generalization, context, skills)
    context.request_rewrite(prompt, GeneralizationResponse, accept)


def _accept_generalization(
    context: RewriteContext, originals: list[SkillSpec], response: GeneralizationResponse
) -> None:
    directory = originals[0].path.parent / response.name
    if (
        not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", response.name)
        or len(response.name) > MAX_NAME_LENGTH
    ):
        raise RewriteRejectedError("the name must be lowercase words joined by hyphens")
    if (
        context.library.resolve(response.name)
        or response.name in context.decisions
        or directory.exists()
    ):
        raise RewriteRejectedError(f"the name {response.name} is taken")
    check_complete(
        originals, response.body, {*terms(originals[0].body)} ^ {*terms(originals[1].body)}
    )
    description = build_description(originals, response.triggers)
    frontmatter = {"name": response.name, "description": quote_string(description)}
    frontmatter |= _get_behavior_fields(originals[0])
    text = "".join(f"{key}: {value}\n" for key, value in frontmatter.items())
    text = f"---\n{text}---\n\n{response.body.strip()}\n"
    merged, findings = read_skill(directory, text)
    merged = replace(merged, root=originals[0].root)
    for finding in findings + lint_skill(context.library, merged):
        if finding.severity != "info":
            raise RewriteRejectedError(finding.message)
    context.check_routing_preserved(originals, merged)
    names = " and ".join(skill.name for skill in originals)
    reason = f"A model has generalised {names}, which share their steps."
    context.record_combined_skill(
        originals, merged, {"SKILL.md": text}, reason, needs_verification=True
    )


def _get_behavior_fields(skill: SkillSpec) -> dict[str, str]:
    """Return the frontmatter fields that affect execution, such as `allowed-tools`, as YAML."""
    descriptive_keys = ("name", "description", "when_to_use", "metadata", "version", "tags")
    return {
        quote_string(key): json.dumps(value, ensure_ascii=False)
        for key, value in skill.fields.items()
        if key not in descriptive_keys
    }


def build_description(skills: Sequence[SkillSpec], triggers: list[str]) -> str:
    """Join the triggers into a description that the router parses as one entry per skill."""
    if len(triggers) != len(skills) or not all(map(terms, triggers)):
        raise RewriteRejectedError(f"there must be {len(skills)} triggers, one for each skill")
    normalized = [" ".join(trigger.split()) for trigger in triggers]
    primary, *others = [f"{text}." if text[-1].isalnum() else text for text in normalized]
    entries = (
        f"Also ({skill.name}): {text}" for skill, text in zip(skills[1:], others, strict=True)
    )
    return " ".join([primary, *entries])


def _describe_file_locations(skills: Sequence[SkillSpec]) -> str:
    return "".join(_FILE_LOCATION_PROMPT.format(skill.name) for skill in skills)
