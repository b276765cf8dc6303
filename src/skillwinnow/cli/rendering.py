"""Lay out text and report sections for a terminal, measured in terminal cells."""

import shutil
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from skillwinnow.cli.output import print_line, print_table, sanitize_text
from skillwinnow.report.sections import MAX_CELL_LENGTH, Section, truncate_text

MIN_LINE_WIDTH = 60
MAX_LINE_WIDTH = 110
_CONSOLE = Console()


def print_sections(sections: Iterable[Section]) -> None:
    visible_sections = [section for section in sections if not section.is_empty]
    for index, section in enumerate(visible_sections):
        if index:
            print_line()
        print_line(" ".join(section.title.split()))
        for line in section.lines:
            print_line("\n".join(wrap_text(line, "  ")))
        if section.rows:
            rows = [_format_row(row) for row in section.rows[: section.max_rows]]
            print_table(_format_row(section.header), rows)
        if section.omitted_rows_note:
            print_line(f"  {section.omitted_rows_note}; --json has them all")


def _format_row(cells: Iterable[str]) -> list[str]:
    """Truncate the cells, after an empty column that indents the table."""
    return ["", *(truncate_text(collapse_whitespace(cell), MAX_CELL_LENGTH) for cell in cells)]


def wrap_text(text: str, prefix: str = "", max_lines: int | None = None) -> list[str]:
    """Wrap `text` after `prefix`, with a hanging indent. A Chinese character takes two cells."""
    width = get_line_width() - len(prefix)
    lines = [line.plain.rstrip() for line in Text(collapse_whitespace(text)).wrap(_CONSOLE, width)]
    if max_lines and len(lines) > max_lines:
        lines[max_lines - 1 :] = [truncate_words(" ".join(lines[max_lines - 1 :]), width)]
    indent = " " * len(prefix)
    return [(indent if index else prefix) + line for index, line in enumerate(lines)]


def get_line_width() -> int:
    return max(MIN_LINE_WIDTH, min(shutil.get_terminal_size().columns, MAX_LINE_WIDTH))


def collapse_whitespace(text: str) -> str:
    return " ".join(sanitize_text(text).split())


def truncate_words(text: str, width: int) -> str:
    """Truncate `text` to `width` cells at a word boundary, so that no number is split."""
    if cell_len(text) <= width:
        return text
    first_line = Text(text).wrap(_CONSOLE, width - 2)[0]
    return f"{first_line.plain.rstrip()} …"


def fit_to_width(text: str, width: int) -> str:
    """Pad `text`, or truncate its middle, since similar names tend to differ at the end."""
    if cell_len(text) > width:
        tail = set_cell_size(text[::-1], width // 3)[::-1]
        text = f"{set_cell_size(text, width - width // 3 - 1)}…{tail}"
    return set_cell_size(text, width)
