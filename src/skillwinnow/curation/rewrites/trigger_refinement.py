"""Refine triggers from misrouted requests, by adding exclusions and inclusions."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial

from skillwinnow.curation.plan import Edit
from skillwinnow.curation.rewrites.context import (
    MAX_LOST_REQUEST_FRACTION,
    MAX_MODEL_REWRITES,
    RewriteContext,
    get_example_requests,
)
from skillwinnow.curation.rewrites.edits import reword_skill
from skillwinnow.curation.rewrites.labeled_requests import LabeledRequest
from skillwinnow.curation.rewrites.vocabulary import MIN_SUPPORTING_REQUESTS, Vocabulary
from skillwinnow.estimation.results import format_count, format_name_list
from skillwinnow.library import SkillSpec
from skillwinnow.models.text import is_latin, split_identifier, terms
from skillwinnow.routing.entries import parse_triggers

_MAX_COMPETITORS = 3
_MAX_EXCLUSION_TERMS = 3
_MAX_INCLUSION_TERMS = 12
_MAX_FALLBACK_TERMS = 4
_MAX_PROMPT_REQUESTS = 20
# Precision is the fraction of the requests with a term that belong to one skill.
_MIN_INCLUSION_PRECISION = 0.2
_MIN_EXCLUSION_PRECISION = 0.5
_MIN_MISROUTED_FRACTION = 0.1  # of a competitor's requests, to justify an exclusion's tokens
_MAX_ROUNDS = 6


@dataclass
class Wording:
    not_for: list[str]  # each a short phrase, perhaps followed by "(use other-skill)"
    also_for: list[str]


def refine_triggers(context: RewriteContext) -> None:
    """Draft trigger edits from misroutes and harmed task types, and record the safe ones."""
    examples = [
        LabeledRequest(
            example.request,
            context.get_successor(example.correct_skill),
            example.wrong_skill and context.get_successor(example.wrong_skill),
        )
        for example in context.labeled_requests
    ]
    false_positives, false_negatives = _group_misroutes(context, examples)
    harmed_types = _find_harmed_task_types(context)
    names = sorted(
        {*false_negatives, *false_positives, *harmed_types},
        key=lambda name: (-len(false_positives[name] + false_negatives[name]), name),
    )
    if not (names := [name for name in names if context.is_editable(name)]):
        return
    vocabulary = Vocabulary(context.library, examples, context.allow_quotes)
    drafts: dict[str, tuple[SkillSpec, Edit]] = {}
    for rank, name in enumerate(names):
        skill = context.library[name]
        wording = Wording(
            [
                *harmed_types.get(name, ()),
                *_derive_exclusions(context, skill, false_positives[name], vocabulary),
            ],
            _derive_inclusions(skill, false_negatives[name], vocabulary),
        )
        with context.record_failure_as_note(f"The trigger of {name} is not sharpened"):
            has_support = (
                len(false_positives[name] + false_negatives[name]) >= MIN_SUPPORTING_REQUESTS
            )
            if context.model and rank < MAX_MODEL_REWRITES and has_support:
                wording = _request_wording(
                    context, skill, false_positives[name], false_negatives[name]
                )
                wording.not_for += harmed_types.get(name, ())
            if wording.not_for or wording.also_for:
                drafts[name] = _apply_wording(skill, wording)
    safe_names = _select_safe_drafts(
        context, {name: new for name, (new, _) in drafts.items()}, examples
    )
    for name in safe_names:
        count = len(false_positives[name] + false_negatives[name])
        basis = (
            format_count(count, "misrouted request") if count else "the task types that it harms"
        )
        skill, edit = drafts[name]
        context.record_edit(skill, [edit], f"its trigger is sharpened from {basis}")
    if dropped := [name for name in drafts if name not in safe_names]:
        context.notes.append(
            f"Sharper triggers for {format_name_list(dropped)} were dropped, because they would "
            "misroute requests that currently reach the correct skill."
        )


def _group_misroutes(
    context: RewriteContext, examples: list[LabeledRequest]
) -> tuple[dict[str, list[LabeledRequest]], dict[str, list[LabeledRequest]]]:
    """Group the misrouted requests by the skill that was called, and by the correct skill."""
    false_positives, false_negatives = defaultdict(list), defaultdict(list)
    for example in examples:
        is_removed = context.get_decision(example.correct_skill).action == "remove"
        if example.wrong_skill and example.wrong_skill != example.correct_skill and not is_removed:
            false_positives[example.wrong_skill].append(example)
            false_negatives[example.correct_skill].append(example)
    return false_positives, false_negatives


def _find_harmed_task_types(context: RewriteContext) -> dict[str, list[str]]:
    """Return the significantly harmed task types of each skill with a `trigger` finding."""
    harmed_types = {}
    for name, score in context.plan.scores.items():
        if context.get_decision(name).finding == "trigger" and name in context.library:
            trigger_terms = set(terms(_get_trigger_text(context.library[name])))
            harmed = [
                split_identifier(kind) for kind, effect in score.by_type.items() if effect.high < 0
            ]
            if harmed := [kind for kind in harmed if {*terms(kind)} - trigger_terms]:
                harmed_types[name] = harmed
    return harmed_types


def _get_trigger_text(skill: SkillSpec) -> str:
    return " ".join([split_identifier(skill.name), skill.description, *skill.not_suitable_for])


def _derive_exclusions(
    context: RewriteContext,
    skill: SkillSpec,
    false_positives: list[LabeledRequest],
    vocabulary: Vocabulary,
) -> list[str]:
    """Return an exclusion phrase for each competitor whose requests `skill` receives."""
    trigger_terms = set(terms(_get_trigger_text(skill)))
    skill_term_counts = vocabulary.term_counts_by_skill[skill.name]
    mentioned_names = context.library.find_mentioned_skills(_get_trigger_text(skill))
    phrases = []
    for competitor, count in Counter(
        example.correct_skill for example in false_positives
    ).most_common(_MAX_COMPETITORS):
        min_count = max(
            MIN_SUPPORTING_REQUESTS, _MIN_MISROUTED_FRACTION * vocabulary.request_counts[competitor]
        )
        if count < min_count or competitor in mentioned_names or competitor not in context.library:
            continue
        ranked = _rank_competitor_terms(context, competitor, false_positives, vocabulary)
        unused_terms = [
            term for term in ranked if term not in trigger_terms and not skill_term_counts[term]
        ]
        words = [vocabulary.surface_forms[term] for term in unused_terms[:_MAX_EXCLUSION_TERMS]]
        if words and is_latin(skill.description):
            phrases.append(f"{', '.join(words)} (use {competitor})")
        elif words:
            phrases.append(f"{'、'.join(words)}（请用 {competitor}）")
    return phrases


def _rank_competitor_terms(
    context: RewriteContext,
    competitor: str,
    false_positives: list[LabeledRequest],
    vocabulary: Vocabulary,
) -> list[str]:
    """Rank the terms specific to a competitor's misrouted requests, those in its trigger first."""
    shared_terms = vocabulary.count_shared_terms(
        example for example in false_positives if example.correct_skill == competitor
    )
    entry = parse_triggers(context.library.replace(skills=[context.library[competitor]]))[0]
    trigger_terms = [term for term in terms(entry.text) if term in vocabulary.surface_forms]
    specific_terms = [
        term
        for term, _ in shared_terms.most_common()
        if vocabulary.term_counts_by_skill[competitor][term]
        >= _MIN_EXCLUSION_PRECISION * vocabulary.term_counts[term]
    ]
    ranked = sorted(specific_terms, key=lambda term: term not in trigger_terms)
    return list(dict.fromkeys(ranked or trigger_terms[:_MAX_FALLBACK_TERMS]))


def _derive_inclusions(
    skill: SkillSpec, false_negatives: list[LabeledRequest], vocabulary: Vocabulary
) -> list[str]:
    """Return frequent, specific words of the skill's missed requests that its trigger lacks."""
    trigger_terms, skill_term_counts = (
        set(terms(_get_trigger_text(skill))),
        vocabulary.term_counts_by_skill[skill.name],
    )
    scores = {
        term: count * precision
        for term, count in vocabulary.count_shared_terms(false_negatives).items()
        if term not in trigger_terms
        and (precision := skill_term_counts[term] / (vocabulary.term_counts[term] + 1))
        >= _MIN_INCLUSION_PRECISION
    }
    best = sorted(scores, key=lambda term: -scores[term])[:_MAX_INCLUSION_TERMS]
    return [vocabulary.surface_forms[term] for term in best]


def _request_wording(
    context: RewriteContext,
    skill: SkillSpec,
    false_positives: list[LabeledRequest],
    false_negatives: list[LabeledRequest],
) -> Wording:
    false_positives, false_negatives = (
        false_positives[-_MAX_PROMPT_REQUESTS:],
        false_negatives[-_MAX_PROMPT_REQUESTS:],
    )
    task = (
        f"An agent picks skills by description. This is {skill.name}: {skill.description}\n\n"
        "It was picked for these requests, each of which was for the skill named first:\n"
        + "".join(f"- {example.correct_skill}: {example.request}\n" for example in false_positives)
        + "It was passed over for these, which were for it:\n"
        + "".join(f"- {example.request}\n" for example in false_negatives)
        + "\nGive up to three short phrases for what it is not for, each ending in `(use NAME)`, "
        "and up to five for what it is also for. Use the description's language, and general words."
    )
    accepted: list[Wording] = []
    context.request_rewrite(
        task,
        Wording,
        partial(_accept_wording, context, skill, [*false_positives, *false_negatives], accepted),
    )
    return accepted[0]


def _accept_wording(
    context: RewriteContext,
    skill: SkillSpec,
    examples: list[LabeledRequest],
    accepted: list[Wording],
    response: Wording,
) -> None:
    if not context.allow_quotes:
        text = " | ".join(response.not_for + response.also_for)
        context.privacy.check(text, [example.request for example in examples], skill.description)
    _apply_wording(skill, response)
    accepted.append(response)


def _apply_wording(skill: SkillSpec, wording: Wording) -> tuple[SkillSpec, Edit]:
    """Hosts show only a description, so only a manifest gets `not_suitable_for` as a field."""
    exclusions = [_normalize_phrase(phrase) for phrase in wording.not_for]
    inclusions = [_normalize_phrase(phrase) for phrase in wording.also_for]
    primary, marker, merged_entries = skill.description.partition(" Also (")
    uses_latin = is_latin(primary)
    sentences = []
    if inclusions:
        sentences.append(
            f"Also for {', '.join(inclusions)}."
            if uses_latin
            else f"也用于{'、'.join(inclusions)}。"
        )
    if skill.kind != "package":
        sentences += [
            f"Not for {line}." if uses_latin else f"不适用于{line}。" for line in exclusions
        ]
    if sentences and primary[-1:].isalnum():
        primary += "." if uses_latin else "。"
    separator = " " if uses_latin else ""
    description = separator.join([primary, *sentences]).strip() + marker + merged_entries
    return reword_skill(skill, description, exclusions if skill.kind == "package" else ())


def _normalize_phrase(phrase: str) -> str:
    return " ".join(phrase.split()).rstrip(".。")


def _select_safe_drafts(
    context: RewriteContext, drafts: dict[str, SkillSpec], examples: list[LabeledRequest]
) -> list[str]:
    """Drop drafts that break more routes than they fix, until the remaining set is stable."""
    examples = examples + [
        LabeledRequest(request, name, None)
        for name in drafts
        for request in get_example_requests(context.library[name])
    ]
    requests = [example.request for example in examples]
    before = context.route_requests(requests) if drafts else []
    for _ in range(_MAX_ROUNDS):
        if not drafts:
            break
        after = context.route_requests(requests, drafts.values())
        fixed_counts, broken_counts = Counter[str | None](), Counter[str | None]()
        correct_counts, lost_counts = Counter[str | None](), Counter[str | None]()
        for example, old_route, new_route in zip(examples, before, after, strict=True):
            correct_counts[example.correct_skill] += old_route == example.correct_skill
            if new_route == example.correct_skill != old_route:
                fixed_counts.update([example.correct_skill, old_route])
            elif old_route == example.correct_skill != new_route:
                broken_counts[new_route if new_route in drafts else old_route] += 1
                lost_counts[old_route] += new_route not in drafts
        harmful = [
            name
            for name in drafts
            if broken_counts[name] >= max(1, fixed_counts[name])
            or lost_counts[name] > MAX_LOST_REQUEST_FRACTION * correct_counts[name]
        ]
        if not harmful:
            return list(drafts)
        drafts = {name: new for name, new in drafts.items() if name not in harmful}
    return []
