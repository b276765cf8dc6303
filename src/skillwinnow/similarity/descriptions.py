"""Decide whether two descriptions claim the same job."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from itertools import chain

from skillwinnow.models.text import extract_words, split_identifier, terms
from skillwinnow.similarity.results import Difference, DifferenceKind
from skillwinnow.similarity.vocabulary import KNOWN_VERBS, are_synonyms, extract_terms

MIN_TEMPLATE_COUNT = 8  # descriptions that must share a term for it to be template wording
MIN_TEMPLATE_FRACTION = 0.1
MIN_TEMPLATE_DIFFERENCE = 3  # fewer differing terms are a substitution, not another template
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[。！？]|\n\n")
_RESTRICTIONS = frozenset(terms("not no non never without only unless except 不 非 无 未 勿 仅 只"))


@dataclass(frozen=True)
class Description:
    """The terms of a skill's description.

    Attributes:
        text: The description without its "not for" boundaries.
        job_terms: The terms of the first sentence, which states the job.
        all_terms: The distinct terms of `text`, in order of first occurrence.
        boundary_terms: The terms of the "not for" boundaries.
    """

    text: str
    job_terms: frozenset[str]
    all_terms: tuple[str, ...]
    boundary_terms: frozenset[str]


def parse_description(text: str, boundaries: Iterable[str] = ()) -> Description:
    """Extract the terms of a description `text` and of its "not for" `boundaries`."""
    sentences = list(filter(None, map(extract_terms, _SENTENCE_END.split(text))))
    return Description(
        text=text,
        job_terms=frozenset(sentences[0] if sentences else ()),
        all_terms=tuple(dict.fromkeys(chain.from_iterable(sentences))),
        boundary_terms=frozenset(extract_terms(" ".join(boundaries))),
    )


def find_template_terms(descriptions: Sequence[Description], names: Iterable[str]) -> set[str]:
    """Return a library's template wording: frequent terms that occur in no skill's name."""
    counts = Counter(chain.from_iterable(description.all_terms for description in descriptions))
    min_count = max(MIN_TEMPLATE_COUNT, MIN_TEMPLATE_FRACTION * len(descriptions))
    frequent_terms = {term for term, count in counts.items() if count >= min_count}
    return (
        frequent_terms - KNOWN_VERBS - _RESTRICTIONS - set(terms(split_identifier(" ".join(names))))
    )


def compare_descriptions(
    source: Description, survivor: Description, template_terms: AbstractSet[str] = frozenset()
) -> Difference | None:
    """Check that two descriptions claim the same job, apart from verb synonyms and phrasing.

    The survivor may add triggers and boundaries after its first sentence.

    Args:
        source: The description of the skill that would be merged away.
        survivor: The description of the skill that would remain.
        template_terms: The result of `find_template_terms` for their library.

    Returns:
        The first difference, or None if the job is the same.
    """
    ignored = (set(source.all_terms) ^ set(survivor.all_terms)) & template_terms
    if len(ignored) < MIN_TEMPLATE_DIFFERENCE:
        ignored = set()
    requirements = (
        (source, source.job_terms, survivor.job_terms),
        (survivor, survivor.job_terms, source.job_terms),
        (source, frozenset(source.all_terms), frozenset(survivor.all_terms)),
        (source, source.boundary_terms, survivor.boundary_terms),
        (survivor, _RESTRICTIONS.intersection(survivor.all_terms), frozenset(source.all_terms)),
    )
    for description, required, available in requirements:
        if missing := _find_missing_terms(required - ignored, available):
            message = f"their descriptions differ in {_format_terms(missing, description.text)}"
            return Difference(DifferenceKind.DESCRIPTION, message)
    # Order carries direction: "CSV to JSON" and "JSON to CSV" have the same terms.
    shared = set(source.all_terms).intersection(survivor.all_terms) - template_terms
    source_order = [term for term in source.all_terms if term in shared]
    if source_order != [term for term in survivor.all_terms if term in shared]:
        return Difference(DifferenceKind.DESCRIPTION, "their descriptions differ in word order")
    return None


def _find_missing_terms(required: AbstractSet[str], available: AbstractSet[str]) -> list[str]:
    verbs = available & KNOWN_VERBS
    absent = required - available
    return sorted(term for term in absent if not any(are_synonyms(term, verb) for verb in verbs))


def _format_terms(stems: list[str], text: str) -> str:
    """Quote the first `stems` as `text` spells them."""
    spellings = {stem: word for word in reversed(extract_words(text)) for stem in terms(word)}
    return ", ".join(f'"{spellings.get(stem, stem)}"' for stem in stems[:3])
