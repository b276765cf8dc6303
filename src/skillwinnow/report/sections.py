"""Sections of plain text and tables, and their rendering as Markdown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

REPORT_MARKER = "<!-- skillwinnow report -->"
MAX_CELL_LENGTH = 500
_MARKUP_PATTERN = re.compile(r"[\\`*_\[\]<>&|~$#]|^[-+=](?!\d)")
_LIST_NUMBER_PATTERN = re.compile(r"^(\d+)([.)](?: |$))")
# GitHub links addresses, mentions, issue numbers and emoji even where they are escaped.
_AUTOLINK_PATTERN = re.compile(r"@|#|:(?=[\w/+-])|(?<=www)\.|(?<=\bGH)-", re.IGNORECASE)
_CONTROL_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD_JOINER = "\u2060"


@dataclass(frozen=True)
class Section:
    """A title, paragraphs and a table, all in plain text."""

    title: str
    lines: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    max_rows: int = 15

    @property
    def is_empty(self) -> bool:
        return not self.lines and not self.rows

    @property
    def omitted_rows_note(self) -> str:
        omitted_count = len(self.rows) - self.max_rows
        return f"... and {omitted_count:,} more" if omitted_count > 0 else ""


def render_markdown(sections: Iterable[Section]) -> str:
    """Render the non-empty sections, with all of their text escaped."""
    blocks = [REPORT_MARKER]
    for index, section in enumerate(section for section in sections if not section.is_empty):
        heading_prefix = "###" if index else "##"
        blocks.append(f"{heading_prefix} {_escape_markdown(section.title)}")
        blocks += map(_escape_markdown, section.lines)
        if section.rows:
            blocks += [_render_table(section), section.omitted_rows_note]
    return "\n\n".join(filter(None, blocks)) + "\n"


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def _render_table(section: Section) -> str:
    rows = [
        [_escape_markdown(truncate_text(cell, MAX_CELL_LENGTH)) for cell in row]
        for row in (section.header, *section.rows[: section.max_rows])
    ]
    rows.insert(1, ["---"] * len(section.header))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escape_markdown(text: str) -> str:
    text = _CONTROL_PATTERN.sub("\ufffd", " ".join(text.split()))
    text = _AUTOLINK_PATTERN.sub(rf"\g<0>{_WORD_JOINER}", text)
    text = _MARKUP_PATTERN.sub(r"\\\g<0>", text)
    return _LIST_NUMBER_PATTERN.sub(r"\1\\\2", text)
