"""Terminal output. User text is never interpreted as markup or control codes."""

import re
import sys
from collections.abc import Iterable, Sequence

from skillwinnow.core.errors import InputError

_CONTROL_CHARACTERS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_PIPED_TABLE_WIDTH = 160


def sanitize_text(text: object) -> str:
    """Replace control characters, bidirectional overrides and lone surrogates with U+FFFD."""
    return re.sub(_CONTROL_CHARACTERS, "\ufffd", str(text).replace("\r\n", "\n"))


def print_line(text: str = "") -> None:
    print(sanitize_text(text))


def print_diagnostic(text: str, label: str = "warning") -> None:
    """Print `label: text` on standard error."""
    print(f"{label}: {sanitize_text(text)}", file=sys.stderr)


def forward_log_warnings() -> None:
    """Print the package's log records as warnings on standard error."""
    import logging

    class WarningHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print_diagnostic(record.getMessage())

    logging.getLogger("skillwinnow").handlers = [WarningHandler()]


def print_json(document: object) -> None:
    """Print structs, dataclasses and built-in containers as one JSON document."""
    import msgspec

    sys.stdout.flush()
    encoded = msgspec.json.encode(document, enc_hook=_convert_to_builtin)
    sys.stdout.buffer.write(msgspec.json.format(encoded) + b"\n")
    sys.stdout.buffer.flush()


def _convert_to_builtin(value: object) -> object:
    """Convert a NumPy scalar to a number, and any other object, such as a path, to a string."""
    return value.item() if hasattr(value, "item") else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(sanitize_text, row))
    width = None if sys.stdout.isatty() else _PIPED_TABLE_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def ask_confirmation(question: str, assume_yes: bool) -> bool:
    """Ask `question` on standard error, unless `assume_yes` is set."""
    if assume_yes:
        return True
    print(f"{sanitize_text(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        print(file=sys.stderr)
        raise InputError("confirmation requires a terminal; pass --yes")
    return answer.strip().casefold() in ("y", "yes")
