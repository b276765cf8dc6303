"""Find the passages that say what a skill is not for, and those that refer to another skill.

They take too many forms to be parsed into exclusions, so they have fitted weights instead.
"""

import re
from collections.abc import Sequence

_MAX_REFERENCE_LENGTH = 400
_OUT_OF_SCOPE = (
    r"\b(?=[wdnoa])(?:when not to\b"
    r"|(?:do not|don['’]t|never) (?:use|trigger|invoke|select|load|activate)"
    r"(?: (?:this|it|for|when|if)\b|[:*\n])"
    r"|not (?:intended |meant |suitable |designed )?for\b|out[ -]of[ -]scope|non-goals"
    r"|(?:does not|doesn['’]t) (?:cover|handle|do)\b|(?:another|other|different) skill)"
    r"|不(?:适用|适合|要用于|负责)|何时不"
)
_BODY_CUE = re.compile(_OUT_OF_SCOPE, re.IGNORECASE)
# In a body, these words mostly describe the task itself.
_DESCRIPTION_CUE = re.compile(
    rf"{_OUT_OF_SCOPE}|\b(?:excludes|refuse|elsewhere|belongs? to|outside (?:the|this)"
    r"|route\b.{,200}\bto)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.;])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=[。；])")
_SUBHEADING = re.compile(r"(#{2,6}) ")  # a single `#` is the title, or a comment in code
_LIST_MARKER = r"[ \t]*(?:[-*+|]|\d+\.) "
_PARAGRAPH_END = re.compile(rf"\n(?=[ \t\r]*\n|#{{1,6}} |{_LIST_MARKER})|\Z")
_LIST = re.compile(rf"(?:(?:\r?\n){{1,2}}(?:{_LIST_MARKER}|[ \t]+\S).*)*")
_REFERENCE_END = re.compile(r"[\n。]|[.;)] ")
_HYPHENATED_NAME = re.compile(r"\b[a-z0-9]++(?:-[a-z0-9]++)+")


def split_description(description: str) -> tuple[str, str]:
    """Return the sentences that are in scope, which include the first, and the boundaries."""
    first_sentence, *sentences = _SENTENCE_END.split(description)
    in_scope = [first_sentence]
    boundaries: list[str] = []
    for sentence in sentences:
        (boundaries if _DESCRIPTION_CUE.search(sentence) else in_scope).append(sentence)
    return " ".join(in_scope), " ".join(boundaries)


def extract_body_boundaries(body: str) -> str:
    """Return the passages of the Markdown `body` that say what its skill is not for.

    A passage runs from a cue such as "do not use for" to the end of its paragraph, of the list
    that it introduces, or of the section that it heads.
    """
    boundaries = []
    end = 0
    while cue := _BODY_CUE.search(body, end):
        end = _find_boundary_end(body, cue.start())
        boundaries.append(body[cue.start() : end])
    return "\n".join(boundaries)


def _find_boundary_end(body: str, start: int) -> int:
    if heading := _SUBHEADING.match(body, body.rfind("\n", 0, start) + 1):
        next_heading = re.compile(rf"\n#{{1,{len(heading[1])}}} ").search(body, start)
        return next_heading.start() if next_heading else len(body)
    paragraph_end = _PARAGRAPH_END.search(body, start)
    end = paragraph_end.start() if paragraph_end else len(body)
    introduces_list = body[start:end].rstrip("* \r").endswith((":", "："))
    items = _LIST.match(body, end) if introduces_list else None
    return items.end() if items else end


def collect_references(names: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Return, for each skill, the sentences of other skills' `texts` that name it and no other.

    Only a hyphenated name is recognized, since a single word is ambiguous.
    """
    skill_indices = {name: index for index, name in enumerate(names)}
    references: list[dict[str, None]] = [{} for _ in names]
    for source_name, text in zip(names, texts, strict=True):
        for sentence in _REFERENCE_END.split(text):
            if "-" in sentence and len(sentence) <= _MAX_REFERENCE_LENGTH:
                targets = skill_indices.keys() & _HYPHENATED_NAME.findall(sentence)
                if len(targets := targets - {source_name}) == 1:
                    references[skill_indices[targets.pop()]][sentence] = None
    return ["\n".join(sentences) for sentences in references]
