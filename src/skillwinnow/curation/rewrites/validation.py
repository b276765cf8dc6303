"""Validate rewritten text: it must retain every instruction and quote no logged request."""

import re
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet

from skillwinnow.curation.rewrites.edits import RewriteRejectedError
from skillwinnow.library import Library, SkillSpec
from skillwinnow.models.text import terms

_MIN_RETAINED_WORD_FRACTION = 0.75  # of an instruction's words, in one line of the new text
_MIN_QUOTE_LENGTH = 4  # consecutive words, or pairs of Chinese characters
_WORDS_PER_ALLOWED_OMISSION = 6
_MAX_REPORTED_INSTRUCTIONS = 10
_MAX_EXCERPT_LENGTH = 120
_MAX_COMMON_WORD_LENGTH = 14
_LIST_MARKER = re.compile(r"^\s*(?:[-*+>]|\d+[.)、]|step \d+:?)\s*", re.IGNORECASE)
_LITERAL = re.compile(r"`[^`\n]+`|https?://\S*\w|\d+(?:\.\d+)*")
_NEGATION = re.compile(r"\b(?:not|no|never|without|avoid)\b|n['’]t\b|[不勿禁别]", re.IGNORECASE)
_TOKEN = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+")


def check_complete(
    originals: Sequence[SkillSpec], body: str, varying: AbstractSet[str] = frozenset()
) -> None:
    """Raise RewriteRejectedError unless `body` retains every instruction of the originals.

    A term in `varying` may move to another line of `body`.
    """
    index = _InstructionIndex(body, varying)
    missing = dict.fromkeys(
        text
        for skill in originals
        for text, is_code in _split_instructions(skill.body)
        if not index.contains_instruction(text, is_code)
    )
    if missing:
        excerpts = [repr(text[:_MAX_EXCERPT_LENGTH]) for text in missing]
        raise RewriteRejectedError(
            f"{len(missing)} of the instructions would be dropped or changed: "
            + "; ".join(excerpts[:_MAX_REPORTED_INSTRUCTIONS])
        )


class _InstructionIndex:
    """The instructions of a rewritten body, for approximate matching."""

    def __init__(self, body: str, varying: AbstractSet[str]):
        self._body = body
        self._terms = set(terms(body))
        self._movable_terms = varying & self._terms
        self._instructions = [(text, set(terms(text))) for text, _ in _split_instructions(body)]
        self._lines = {line.strip() for line in body.splitlines()}

    def contains_instruction(self, text: str, is_code: bool) -> bool:
        """Return whether an instruction has the terms, negation and literals of `text`."""
        text_terms = set(terms(text))
        # A term that is missing from the whole body may be essential to the instruction.
        if len(text_terms - self._terms) > len(text_terms) // _WORDS_PER_ALLOWED_OMISSION:
            return False
        if text in self._lines:
            return True
        fixed_terms = text_terms - self._movable_terms
        has_movable_terms = fixed_terms != text_terms
        if is_code and not has_movable_terms:
            return False
        literals = set(_LITERAL.findall(text))
        is_negated = bool(_NEGATION.search(text))
        return any(
            len(fixed_terms & line_terms) >= _MIN_RETAINED_WORD_FRACTION * len(fixed_terms)
            and is_negated == bool(_NEGATION.search(line))
            and literals.issubset(_LITERAL.findall(self._body if has_movable_terms else line))
            for line, line_terms in self._instructions
        )


def _split_instructions(body: str) -> Iterable[tuple[str, bool]]:
    """Yield each sentence or line of code, and whether it is code. Headings are skipped."""
    in_code = False
    for line in map(str.strip, body.splitlines()):
        if line.startswith(("```", "~~~")):
            in_code = not in_code
        elif in_code and line:
            yield line, True
        elif not line.startswith("#"):
            sentences = re.split(
                r"(?<=[.!?])\s+(?=[A-Z])|(?<=[。！？])", _LIST_MARKER.sub("", line)
            )
            yield from ((sentence, False) for sentence in sentences if terms(sentence))


class PrivacyChecker:
    """Detects text from logged requests. Words that occur in the library are public."""

    def __init__(self, library: Library):
        public_text = " ".join(
            f"{skill.name} {skill.description} {skill.body}" for skill in library
        )
        self._public_words = {token.casefold() for token in _TOKEN.findall(public_text)}

    def check(self, text: str, requests: Sequence[str], before: str = "") -> None:
        """Raise RewriteRejectedError if `text` adds an n-gram, name or number from `requests`."""
        new_ngrams = _extract_ngrams(text) - _extract_ngrams(before)
        new_words = {token.casefold() for token in _TOKEN.findall(text)} - self._public_words
        new_words -= {token.casefold() for token in _TOKEN.findall(before)}
        for request in requests:
            tokens = _TOKEN.findall(request)
            private_words = {
                token.casefold()
                for index, token in enumerate(tokens)
                if _is_name_or_number(token, index)
            }
            if new_words & private_words or new_ngrams & _extract_ngrams(request):
                raise RewriteRejectedError(
                    "it quotes a logged request; paraphrase it in general terms"
                )


def _is_name_or_number(token: str, index: int) -> bool:
    return token.isascii() and (
        not token.isalpha()
        or len(token) > _MAX_COMMON_WORD_LENGTH
        or (index > 0 and len(token) > 1 and not token.islower())
    )


def _extract_ngrams(text: str) -> set[tuple[str, ...]]:
    tokens = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    size = _MIN_QUOTE_LENGTH if text.isascii() else 2 * _MIN_QUOTE_LENGTH
    ascii_tokens = [token for token in tokens if token.isascii()]
    return {
        tuple(sequence[start : start + length])
        for sequence, length in [(tokens, size), (ascii_tokens, _MIN_QUOTE_LENGTH)]
        for start in range(len(sequence) - length + 1)
    }
