"""A skill's own name: where its text may differ by it, and when two names mean one job."""

import re

from skillwinnow.library import SkillSpec
from skillwinnow.library.names import NameIndex
from skillwinnow.models.text import split_identifier, terms
from skillwinnow.similarity.vocabulary import are_synonyms

_COPY_MARKER = re.compile(
    r"\b(?:v|version|rev|copy|trial|attempt|draft) ?\d+\b|^(?:copy of|my) "
    r"|(?:\W(?:copy|old|new|stale|legacy|backup|bak|final|improved|enhanced)\)?|副本|旧版|新版)+\s*$"
)
_SEPARATOR = re.compile(r"\w[-_]\w")


def get_names(skill: SkillSpec) -> list[str]:
    """Return the names that a skill's text may use for itself, declared name first."""
    local_name = skill.path.name if skill.kind == "instructions" else skill.name
    return list(dict.fromkeys(filter(None, [skill.declared_name, local_name])))


def split_name(name: str) -> list[str]:
    """Return the lower-case words of `name`, without copy markers such as `v2` or `old`."""
    return re.findall(r"\w+", _COPY_MARKER.sub(" ", split_identifier(name).casefold()))


def are_names_equivalent(first: SkillSpec, second: SkillSpec) -> bool:
    """Return whether two names differ only in copy markers, letter case and verb synonyms.

    Numbers, plurals and word order are significant: `printer_1` is not `printer_2`.
    """
    first_words, second_words = (split_name(get_names(skill)[-1]) for skill in (first, second))
    return len(first_words) == len(second_words) and all(
        map(_are_words_equivalent, first_words, second_words, strict=True)
    )


def _are_words_equivalent(first: str, second: str) -> bool:
    first_stem, second_stem = "".join(terms(first)), "".join(terms(second))
    return first == second or (first_stem != second_stem and are_synonyms(first_stem, second_stem))


def rename_skill(text: str, source: SkillSpec, target: SkillSpec, *, is_prose: bool = False) -> str:
    """Replace the references to `source` in `text` with the name of `target`.

    A name may also be the subject of its skill: a plain word such as `redis`, or a sibling of the
    other name, such as `deploy-staging` of `deploy-prod`. Unless the two names are equivalent, such
    a name is replaced only where it is marked as a skill name, as in `/redis`.

    Args:
        text: Text that belongs to `source`.
        source: The skill whose name is replaced.
        target: The skill whose name is inserted.
        is_prose: Require such a marker for every name that is not equivalent.

    Returns:
        The text as it would read if `source` had the name of `target`.
    """
    replacement = get_names(target)[0]
    for name in get_names(source):
        if name not in text or name in get_names(target):
            continue
        pattern = rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])"
        is_sibling = not set(split_name(name)).isdisjoint(split_name(replacement))
        is_unambiguous = _SEPARATOR.search(name) and not is_sibling and not is_prose
        if not is_unambiguous and not are_names_equivalent(source, target):
            marked = rf"(?:(?<=skills/)|(?<=^[/$])|(?<=[\s`(][/$])){pattern}"
            pattern = rf"{marked}|{pattern}(?=[`*]* ?(?:skill\b|技能))"
        text = re.sub(pattern, replacement.replace("\\", r"\\"), text)
    return text


def mentions_skill(text: str, skill: SkillSpec, other: SkillSpec) -> bool:
    """Return whether `text` refers to `skill` by a name that does not also mean `other`."""
    candidates = NameIndex([skill, other], {}).find_mentions(text)
    return any([match.name for match in matches] == [skill.name] for matches in candidates)
