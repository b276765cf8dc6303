"""Arguments and options that several commands share."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from skillwinnow.core.errors import InputError

if TYPE_CHECKING:
    from skillwinnow.library import Library

DEFAULT_PLAN_PATH = "plan.json"

LibraryArgument = Annotated[
    str | None,
    Argument(
        metavar="LIBRARY",
        help="A directory of skills or a JSON list of tools; stack several as A:B. "
        "Default: your agents' skills.",
    ),
]
PlanArgument = Annotated[str, Argument(metavar="PLAN", help="A plan file.")]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON document.")]
MarkdownOption = Annotated[bool, Option("--markdown", help="Print Markdown.")]
YesOption = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]


def get_library_roots(library_path: str | None) -> list[Path]:
    """Return the LIBRARY argument as stacked roots, or the hosts' roots if it was omitted."""
    if library_path is None:
        from skillwinnow.library.hosts import discover

        return discover()
    if not library_path:
        raise InputError("LIBRARY is empty; pass a directory, or omit the argument")
    if os.pathsep in library_path and not Path(library_path).exists():
        return [Path(root) for root in library_path.split(os.pathsep) if root]
    return [Path(library_path)]


def open_library(library_path: str | None) -> Library:
    """Open the LIBRARY argument, after recovering from an interrupted apply."""
    from skillwinnow.core.paths import get_data_directory
    from skillwinnow.library import Library

    has_journal = False
    with suppress(OSError):  # reading a library does not require a home directory
        has_journal = (get_data_directory() / "journal.json").exists()
    if has_journal:
        from skillwinnow.changes import recover

        recover()
    return Library.open(*get_library_roots(library_path))
