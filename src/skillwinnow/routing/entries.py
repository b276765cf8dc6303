"""Parse the triggers and exclusions that a skill declares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from skillwinnow.library import Library, SkillSpec
from skillwinnow.models.text import split_identifier

_MAX_TEXT_LENGTH = 4000
_MERGED_DESCRIPTION = re.compile(r"(?:^| )Also \(([^()]+)\): ")
_MERGED_SECTION = re.compile(r"\n## Also \(([^()]+)\)\r?\n\r?\n(.+)")
_HEADING = re.compile(r"\n#{1,3} (.+)")  # `\n` is much faster to search for than `^`
_EXCLUSION = re.compile(
    r"""(?: \b(?: (?:do\ not|don['’]t|never|(?:should|must)\ not\ be)
                      \ (?:used?|trigger(?:ed)?|invoked?)(?:\ (?:it|this(?:\ skill|\ tool)?))?
                | not(?:\ (?:suitable|suited|intended|meant|designed|to\ be\ used))?
                | unsuitable | skip | avoid\ using )(?=\ (?:for|when|if)\b|:)
              (?:\ (?:for|when|if))?
          | \b(?:do\ not|don['’]t|never)\ use(?:\ (?:it|this(?:\ skill|\ tool)?))?\ (?:to|on|with)\b
          | 不适(?:用于|合于|合用于|用|合)
          | (?:不要|不应|不可|不能|不|请勿|勿|别)(?:使用于|用于|用来)
          | 不(?:负责|处理|触发) )
        (?:场景|情况)? [:：]? \s*
        (.*?) (?: (?<!e\.g)(?<!i\.e)\.(?=\s|$) | [。!?！？](?!["”])
                | \n(?=\n|(?-i:[A-Z])|[\u4e00-\u9fff]) | $ )""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# "(use x instead)" and "; use x" name another skill, not an excluded task.
_REDIRECTION = re.compile(
    r"[(（]\s*(?:use|see|try|unless|请?改?使?用|见)[^()（）]*[)）]"
    r"|(?:[;,—–]| -)\s*(?:use|see|try|prefer)\b.*|[，；—]\s*(?:请改?使?|改|应使?)用.*",
    re.IGNORECASE,
)
_LIST_SEPARATOR = re.compile(r"[,;，；、()（）\n①-⑩]|(?<!ing) or |或者?")


@dataclass(frozen=True)
class Trigger:
    """One trigger of a skill. It has another for each alias and each skill merged into it.

    Attributes:
        skill_index: The skill's index in `library.skills`.
        source_name: The name or alias that the trigger belongs to.
        name: That name, split into words.
        description: The description without its exclusions.
        details: The skill's tags, parameters and headings.
        exclusions: One phrase for each excluded task.
    """

    skill_index: int
    source_name: str
    name: str
    description: str
    details: str
    exclusions: tuple[str, ...]

    @property
    def text(self) -> str:
        """The name and the trigger."""
        return f"{self.name}: {self.description}"


def parse_triggers(library: Library) -> list[Trigger]:
    """Return the triggers of all skills, in library order, with each skill's primary one first."""
    aliases_by_skill: dict[str, list[str]] = {}
    for alias in library.config.aliases:
        for target in library.resolve(alias):
            aliases_by_skill.setdefault(target.name, []).append(alias)
    entries = []
    for index, skill in enumerate(library.skills):
        details = _collect_details(skill)
        for name, description in _list_descriptions(skill, aliases_by_skill.get(skill.name, [])):
            trigger, exclusions = _split_exclusions(description, skill.not_suitable_for)
            entries.append(
                Trigger(index, name, split_identifier(name), trigger, details, exclusions)
            )
    return entries


def _list_descriptions(skill: SkillSpec, aliases: list[str]) -> list[tuple[str, str]]:
    """Return the name and description of the skill, its aliases and the skills merged into it."""
    description, *merged = _MERGED_DESCRIPTION.split(skill.description)
    parts = [description, *_read_strings(skill, "when_to_use"), *_read_strings(skill, "triggers")]
    description = "\n\n".join(parts).strip()
    secondary = dict.fromkeys(aliases, description)
    secondary |= zip(merged[::2], merged[1::2], strict=True)
    secondary |= _MERGED_SECTION.findall(f"\n{skill.body}")
    return [(skill.name, description), *secondary.items()]


def _split_exclusions(description: str, declared: Iterable[str]) -> tuple[str, tuple[str, ...]]:
    """Return the rest of `description`, and the phrases that it or `declared` excludes."""
    parts = _EXCLUSION.split(description[:_MAX_TEXT_LENGTH])
    phrases = [
        phrase.strip()
        for text in [*parts[1::2], *declared]
        for phrase in _LIST_SEPARATOR.split(_REDIRECTION.sub(",", text))
    ]
    return " ".join(parts[::2]).strip(), tuple(filter(None, phrases))


def _read_strings(skill: SkillSpec, key: str) -> list[str]:
    value = skill.fields.get(key)
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def _collect_details(skill: SkillSpec) -> str:
    parts: list[Any] = [*skill.tags]
    properties = (skill.input_schema or {}).get("properties")
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        parts.append(name)
        if isinstance(schema, dict):
            parts += [schema.get("description", ""), schema.get("enum", "")]
    parts += _HEADING.findall(f"\n{skill.body}")
    return " ".join(map(str, parts))[:_MAX_TEXT_LENGTH]
