"""Split Markdown into instructions whose comparison ignores formatting and nothing else."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_LIST_MARKER = re.compile(
    r"[\s>]*(?:[-*+•]\s+|\(?\d{1,3}[.)](?:\s+|(?=[^\x00-\x7f]))|\d{1,3}、\s*)", re.IGNORECASE
)
_STEP_LABEL = re.compile(r"^[*_]*(?:step ?\d+[*_]*\s*[:.]|\d{1,2}\.\s|第\w步[:、,])", re.IGNORECASE)
_RULE = re.compile(r"[\s|:*_=>-]*")  # a blank line, a thematic break or a table's delimiter row
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|(?<=。)")
_EMPHASIS = re.compile(
    r"(?<![\w*/.])(\*{1,3}|_{1,3})(?=[\w`])([^*]{1,200}?)(?<=\S)\1(?![\w*])|\*\*"
)
# Symbols are tokens, so that `>` differs from `<`, `-5` from `5` and `1.5` from `15`.
_TOKEN = re.compile(rf"[{_CJK}]|[^\W{_CJK}]+(?:[.,][^\W{_CJK}]+)*|[^\w\s]")
_PROSE_PUNCTUATION = re.compile(r"(?<=[^\s.])[.!](?=\s|$)|[,;:](?=\s|$|[^\x00-\x7f])|[。、]")
_QUOTES = str.maketrans("‘’“”「」", '\'\'""""')
_CAPITALIZED = re.compile(r"^\W*[A-Z](?=[a-z]|\s)")
_GENERIC_HEADING = re.compile("steps|instructions|procedure|workflow|usage|步 骤|流 程|说 明")


class BlockKind(Enum):
    TITLE = auto()
    HEADING = auto()
    PARAGRAPH = auto()
    LIST_ITEM = auto()
    CODE = auto()


@dataclass
class _Block:
    kind: BlockKind
    depth: int  # the level of a heading, otherwise the indentation
    lines: list[str]


@dataclass(frozen=True)
class Instruction:
    """One sentence, heading, table row or code block.

    Attributes:
        text: The text as written, without its list or heading marker.
        key: The text without formatting. Equal keys mean equal instructions.
        kind: The kind of block that it belongs to.
        scope: The keys of what governs it: the nearest heading, lead-in and parent list items.
        outer_headings: The keys of the headings above the nearest one.
    """

    text: str
    key: str
    kind: BlockKind
    scope: tuple[str, ...]
    outer_headings: tuple[str, ...]


def parse_instructions(markdown: str) -> list[Instruction]:
    """Return the instructions of `markdown` in order.

    Line wrapping, list markers, step numbers, emphasis, sentence punctuation, full-width forms
    and generic headings such as "Steps" are formatting. Code blocks are compared verbatim.
    """
    instructions = []
    headings: list[tuple[int, str]] = []
    parents: list[tuple[int, str]] = []  # the lead-in and the enclosing list items, by indentation
    for block in _split_blocks(markdown):
        is_heading = block.kind in (BlockKind.TITLE, BlockKind.HEADING)
        if is_heading:
            headings = [heading for heading in headings if heading[0] < block.depth]
            parents = []
        elif block.kind is BlockKind.PARAGRAPH and not block.depth:
            parents = []
        else:
            parents = [parent for parent in parents if parent[0] < block.depth]
        heading_keys = tuple(key for _, key in headings)
        scope = () if is_heading else (*heading_keys[-1:], *(key for _, key in parents))
        outer_headings = heading_keys if is_heading else heading_keys[:-1]
        sentences = list(_split_sentences(block))
        instructions += [
            Instruction(text, key, block.kind, scope, outer_headings) for text, key in sentences
        ]
        if not sentences:
            continue
        text, key = sentences[-1]
        if block.kind is BlockKind.HEADING:
            headings.append((block.depth, key))
        elif block.kind is BlockKind.LIST_ITEM:
            parents.append((block.depth, sentences[0][1]))
        elif block.kind is BlockKind.PARAGRAPH and text.rstrip("*_ ").endswith(":"):
            parents.append((block.depth - 1, key))
    return instructions


def _split_blocks(markdown: str) -> list[_Block]:
    blocks: list[_Block] = []
    fence = ""
    is_open = False  # whether an unmarked line continues the last block
    for line in markdown.expandtabs(4).splitlines():
        indentation = len(line) - len(line.lstrip())
        if fence:
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
            elif line.strip():
                blocks[-1].lines.append(line.rstrip())
            continue
        was_open, is_open = is_open, False
        line = unicodedata.normalize("NFKC", line)
        if match := _FENCE.match(line):
            fence = match[1]
            blocks.append(_Block(BlockKind.CODE, indentation, []))
        elif _RULE.fullmatch(line):
            continue
        elif match := _HEADING.match(line):
            is_title = not blocks and len(match[1]) == 1
            kind = BlockKind.TITLE if is_title else BlockKind.HEADING
            blocks.append(_Block(kind, len(match[1]), [match[2]]))
        elif match := _LIST_MARKER.match(line):
            blocks.append(_Block(BlockKind.LIST_ITEM, indentation, [line[match.end() :]]))
            is_open = True
        elif line.lstrip().startswith("|"):
            blocks.append(_Block(BlockKind.LIST_ITEM, indentation, [line]))
        else:
            if not was_open:
                blocks.append(_Block(BlockKind.PARAGRAPH, indentation, []))
            blocks[-1].lines.append(line.lstrip("> "))
            is_open = True
    return blocks


def _split_sentences(block: _Block) -> Iterator[tuple[str, str]]:
    """Yield the text and the key of each instruction in `block`."""
    if block.kind is BlockKind.CODE:
        if code := textwrap.dedent("\n".join(block.lines)):
            yield code, code
        return
    text = _STEP_LABEL.sub("", " ".join(line.strip() for line in block.lines)).strip()
    is_heading = block.kind in (BlockKind.TITLE, BlockKind.HEADING)
    for sentence in [text] if is_heading else _split_prose(text):
        key = _normalize_sentence(sentence.casefold() if is_heading else sentence)
        if key and not _GENERIC_HEADING.fullmatch(key):
            yield sentence.strip(), key


def _split_prose(text: str) -> Iterator[str]:
    """Split `text` at the sentence ends that are outside inline code."""
    start = scanned = backtick_count = 0
    for match in _SENTENCE_END.finditer(text):
        backtick_count += text.count("`", scanned, match.start())
        scanned = match.start()
        if backtick_count % 2 == 0:
            yield text[start : match.start()]
            start = match.end()
    yield text[start:]


def _normalize_sentence(sentence: str) -> str:
    """Keep letter case, as in `-d` and `-D`, except for the capital that starts the sentence."""
    parts = sentence.strip().translate(_QUOTES).split("`")
    parts[0] = _CAPITALIZED.sub(lambda match: match[0].lower(), parts[0])
    for index in range(0, len(parts), 2):  # the odd parts are inline code
        plain = _EMPHASIS.sub(lambda match: match[2] or "", parts[index])
        parts[index] = _PROSE_PUNCTUATION.sub(" ", plain)
    if len(parts) > 1 and parts[-1] in (".", "!"):
        parts.pop()
    return " ".join(_TOKEN.findall(" ".join(parts)))
