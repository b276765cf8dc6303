"""Resolve logged names to skills, and find skill references in text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from skillwinnow.library.spec import SkillSpec

_SEPARATORS = str.maketrans("_. ", "---")
_PREFIXED = re.compile(r"(?:mcp__)?(.+)(?::|/|__)(.+)|(functions|tools|default_api)\.(.+)")
_NAMESPACED = re.compile(r"(?:mcp__(.+?)__|[/$]?(.+):)([^/\\]+)")
_EXTERNAL_SUFFIX = " (external)"
# Splits ASCII text into whole names, faster than a regular expression.
_WORDS = bytes(
    ord(c.lower()) if c.isalnum() else 45 if c in "-_" else 32 for c in map(chr, range(128))
)
_WORDS += b" " * 128
# How a text marks a plain word as a skill's name. It is matched in lower case, around NAME.
_NAME_MARKER = re.compile(
    r"""`[/$]?NAME` | \*\*NAME\*\*\s+skill | (?<![\w/.<:*)}\]-])[/$]NAME(?![\w/-])
    | (?:\w:|skills/)NAME(?![\w-]) | \.\./NAME/
    | (?<![\w-])NAME(?:/skill\.md|["']?\s*(?:skill\b|技能))
    | (?:skill|技能)[\s:：("'=]+NAME(?![\w-])
    | (?:\b(?:use|call|invoke|run|see)\s+|[用见]\s*)NAME
      (?=\s*(?:[.,;)。，；）]\B|$|instead|first))""",
    re.MULTILINE | re.VERBOSE,
)


def normalize_name(name: str) -> str:
    """Normalize the Unicode form, case and separators (`-`, `_`, `.`, space) of `name`."""
    return unicodedata.normalize("NFKC", name).strip().casefold().translate(_SEPARATORS)


def mark_external(name: str) -> str:
    """Return the name under which a namesake outside the library is counted."""
    return name + _EXTERNAL_SUFFIX


def is_external(name: str) -> bool:
    return name.endswith(_EXTERNAL_SUFFIX)


def split_namespace(name: str) -> tuple[str, str]:
    """Split `plugin:name` or `mcp__server__name`. The namespace of any other name is ""."""
    match = _NAMESPACED.fullmatch(name[:500])
    return (match[1] or match[2], match[3]) if match else ("", name)


class NameIndex:
    """Looks up skills by name, alias and normalized spelling."""

    def __init__(self, skills: Sequence[SkillSpec], aliases: Mapping[str, str]):
        self._skills = {skill.name: skill for skill in skills}
        self._aliases = aliases
        self._normalized_aliases = {normalize_name(old): new for old, new in aliases.items()}
        # In order of precedence: a directory's name, then a declared one; exact, then normalized.
        self._tiers: list[dict[str, list[SkillSpec]]] = [defaultdict(list) for _ in range(4)]
        for skill in skills:
            primary_names = {skill.name}
            if skill.kind == "instructions":
                primary_names.update(path.name for path in (skill.path, *skill.links))
            elif skill.declared_name:
                primary_names.add(skill.declared_name)
            declared = {skill.declared_name} - {""}
            spellings = (
                primary_names,
                declared,
                set(map(normalize_name, primary_names)),
                set(map(normalize_name, declared)),
            )
            for tier, names in zip(self._tiers, spellings, strict=True):
                for name in names:
                    tier[name].append(skill)

    def resolve(self, name: str, aliases: bool = True) -> list[SkillSpec]:
        followed: set[str] = set()
        while name not in self._skills:
            matches = self._tiers[0].get(name)
            new = self._aliases.get(name) if aliases else None
            if not matches and not new:
                key = normalize_name(name)
                matches = (
                    self._tiers[1].get(name) or self._tiers[2].get(key) or self._tiers[3].get(key)
                )
                new = self._normalized_aliases.get(key) if aliases else None
            if matches or not new or new in followed:
                return list(matches or self._resolve_decorated(name, aliases))
            followed.add(name := new)
        return [self._skills[name]]

    def find_namesakes(self, name: str) -> list[SkillSpec]:
        """Return the skills that `name` resolves to, and all others that have it as a name."""
        skills = [*self.resolve(name), *self._tiers[0].get(name, ())]
        return list({skill.name: skill for skill in skills}.values())

    def is_known(self, name: str) -> bool:
        """Return whether `name` is a skill's name or alias without any prefix being removed."""
        key = normalize_name(name)
        return key in self._tiers[2] or key in self._tiers[3] or key in self._normalized_aliases

    def _resolve_decorated(self, name: str, aliases: bool) -> list[SkillSpec]:
        """Resolve `/name`, `name@1.0`, `plugin:name`, a path or an MCP-prefixed name."""
        bare = re.sub(r"(?i)/SKILL\.md$|(?<=.)@[\w.+-]*$", "", name.replace("\\", "/"), count=1)
        if (bare := bare.strip("/$ \t")) != name and len(name) < 500 and name.count("@") < 3:
            return self.resolve(bare, aliases)
        if not (match := _PREFIXED.fullmatch(name[:500])):
            return []
        prefix, last = filter(None, match.groups())
        matches = self.resolve(last, aliases)
        prefix_parts = set(re.split("[:/]", normalize_name(prefix)))
        shared = [
            len(prefix_parts & set(map(normalize_name, skill.path.parts[:-1]))) for skill in matches
        ]
        return [skill for skill, n in zip(matches, shared, strict=True) if n == max(shared)]

    def suggest_name(self, name: str) -> str | None:
        from rapidfuzz import fuzz, process

        known = self._tiers[2]
        match = process.extractOne(
            normalize_name(name), known.keys(), scorer=fuzz.ratio, score_cutoff=50
        )
        return known[match[0]][0].name if match else None

    def find_mentions(self, text: str) -> list[list[SkillSpec]]:
        """Return the candidate skills for each name in `text`.

        A one-word name counts only where it is marked: in backticks, as /pdf, as "the pdf skill".
        """
        words = set(text.encode(errors="replace").translate(_WORDS).split())
        plain, others = self._mention_index
        names = [name for word in words & plain.keys() for name in plain[word]]
        names += [name for first in words & others.keys() for name in others[first] if name in text]
        if not text.isascii():
            names += [name for name in others.get(b"", ()) if name in text]
        return [
            self.find_namesakes(name)
            for name in names
            if _is_distinct(name) or _is_marked(name, text)
        ]

    @cached_property
    def _mention_index(self) -> tuple[dict[bytes, list[str]], dict[bytes, list[str]]]:
        """Index single-word names by that word, and other names by their last word."""
        plain: dict[bytes, list[str]] = defaultdict(list)
        others: dict[bytes, list[str]] = defaultdict(list)
        names: Iterable[str] = {*self._tiers[0], *self._tiers[1], *self._aliases}
        for name in names:
            words = name.encode(errors="replace").translate(_WORDS).split()
            if not name.isascii():
                others[b""].append(name)
            elif words:
                (plain if len(words) == 1 else others)[words[-1]].append(name)
        return plain, others


def _is_distinct(name: str) -> bool:
    """Return whether `name` is unlikely to occur as an ordinary word."""
    return bool(re.search(r"\w[-_./:]\w|[a-z][A-Z]|[^\x00-\x7f]{3}", name))


def _is_marked(name: str, text: str) -> bool:
    lowered, word = text.lower(), name.lower()
    index = -1
    while (index := lowered.find(word, index + 1)) >= 0:
        before = lowered[max(0, index - 12) : index]
        after = lowered[index + len(word) : index + len(word) + 12]
        if _NAME_MARKER.search(f"{before}NAME{after}"):
            return True
    return False
