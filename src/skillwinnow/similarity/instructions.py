"""Decide whether one text contains every instruction of another."""

import re
from collections import defaultdict
from collections.abc import Sequence

from skillwinnow.models.text import terms
from skillwinnow.similarity.markdown import BlockKind, Instruction, parse_instructions
from skillwinnow.similarity.results import Difference, DifferenceKind

MAX_QUOTE_LENGTH = 80
_NEGATION = re.compile(
    r"\b(?:do not|don['’]t|must not|never|not|no longer|avoid)\b|不要|不得|不再|禁止|切勿|请勿|不",
    re.IGNORECASE,
)
_EMPHATIC_WORD = re.compile(r"\b(?:always|must|ever)\b|始终|务必|必须", re.IGNORECASE)
# Matched against keys, which have a space between any two tokens.
_CONDITIONAL_HEADING = re.compile(
    r"\b(?:not|never|don ' t|avoid|only|unless|if|deprecated|obsolete)\b|[不勿禁仅]|如 果|废 弃"
)
_QUALIFIER = re.compile(
    r"\W*(?:only (?:if|when|on|for|in|after|do)\b|unless\b|except\b|but\b|however\b|instead\b"
    r"|otherwise\b|除非|除了|仅|只有|只在|但|否则)"
    r"|.*\b(?:(?:skip|omit|do|does|don['’]t do|do not do) (?:this|that|it)\b|this step\b)"
    r"|.*(?:跳过[此这该本]|[此这该本]一?步)",
    re.IGNORECASE,
)
_REVOCATION = re.compile(
    r"\b(?:ignore|disregard|skip|do not follow|don['’]t follow|never follow) (?:all |the )*"
    r"(?:(?:\w+ )?(?:above|below)|previous|preceding|following|these steps)\b"
    r"|(?:忽略|不要执行|不要遵循|跳过)(?:以上|上述|上面|以下|下面)",
    re.IGNORECASE,
)


def compare_instructions(source: str, survivor: str) -> Difference | None:
    """Check that the Markdown `survivor` contains every instruction of `source`.

    Each instruction must occur word for word, in the same order, and under the same heading and
    lead-in. The survivor may add instructions, unless they negate or qualify those of `source`.

    Args:
        source: The text that would be discarded.
        survivor: The text that would remain.

    Returns:
        The first difference, or None if `survivor` contains `source`.
    """
    if source == survivor:
        return None
    required, available = parse_instructions(source), parse_instructions(survivor)
    matched_indices = []
    remaining = enumerate(available)
    for instruction in required:
        index = next((i for i, other in remaining if _is_match(instruction, other)), None)
        if index is None:
            return _explain_mismatch(instruction, available)
        matched_indices.append(index)
    return _find_override(available, set(matched_indices))


def _is_match(required: Instruction, candidate: Instruction) -> bool:
    if (required.key, required.scope) != (candidate.key, candidate.scope):
        return False
    differing_headings = set(required.outer_headings) ^ set(candidate.outer_headings)
    return not any(map(_CONDITIONAL_HEADING.search, differing_headings))


def _explain_mismatch(instruction: Instruction, available: Sequence[Instruction]) -> Difference:
    quote = _format_quote(instruction)
    if any(_is_match(instruction, other) for other in available):
        return Difference(DifferenceKind.ORDER, f"they order {quote} differently")
    if any(instruction.key == other.key for other in available):
        message = f"they put {quote} under different headings or conditions"
        return Difference(DifferenceKind.CONDITION, message)
    return Difference(DifferenceKind.INSTRUCTION, f"only one of them has {quote}")


def _find_override(instructions: Sequence[Instruction], matched: set[int]) -> Difference | None:
    """Find an added instruction that revokes, qualifies or negates a matched one."""
    polarities = defaultdict(set)
    for index in matched:
        statement, is_negated = _split_negation(instructions[index])
        polarities[statement].add(is_negated)
    for index, added in enumerate(instructions):
        if index in matched or added.kind is BlockKind.CODE:
            continue
        statement, is_negated = _split_negation(added)
        is_contradiction = statement and polarities.get(statement) == {not is_negated}
        follows_match = index - 1 in matched and added.kind is not BlockKind.HEADING
        is_qualifier = follows_match and _QUALIFIER.match(added.text)
        if is_contradiction or is_qualifier or _REVOCATION.search(added.text):
            message = f"one of them overrides shared instructions with {_format_quote(added)}"
            return Difference(DifferenceKind.CONDITION, message)
    return None


def _split_negation(instruction: Instruction) -> tuple[tuple[str, ...], bool]:
    """Return the terms of `instruction` without its negation, and whether it has one."""
    statement, negation_count = _NEGATION.subn("", _EMPHATIC_WORD.sub("", instruction.text))
    return tuple(terms(statement)), negation_count > 0


def _format_quote(instruction: Instruction) -> str:
    text = " ".join(instruction.text.split()).rstrip(".。")
    return f'"{text[:MAX_QUOTE_LENGTH]}..."' if len(text) > MAX_QUOTE_LENGTH else f'"{text}"'
