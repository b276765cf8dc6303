"""The `install`, `update` and `sync` commands."""

import sys
from functools import partial
from typing import Annotated

from typer import Argument, Option

from skillwinnow.cli.commands.changes import confirm_changes, print_applied
from skillwinnow.cli.options import JsonOption, LibraryArgument, YesOption, open_library
from skillwinnow.cli.output import print_json, print_line

TargetArgument = Annotated[str, Argument(metavar="LIBRARY", help="A directory of skills.")]
SyncOption = Annotated[
    bool, Option("--sync", help="Also install the packages' Python requirements.")
]


def install_command(
    *,
    library_path: TargetArgument,
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="[SOURCE [NAME@RANGE ...]]",
            help="A directory or git URL[#ref], and the skills to take from it. Default: all.",
        ),
    ] = None,
    sync: SyncOption = False,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Install skills and their dependencies, and record them in a lock file.

    Without SOURCE, it reproduces the skills of the lock file.
    """
    from skillwinnow.changes.sharing import install

    confirm = partial(
        confirm_changes, "Install them?", assume_yes or not sys.stdin.isatty(), as_json
    )
    print_applied(install(library_path, *arguments or (), sync=sync, confirm=confirm), as_json)


def update_command(
    *,
    library_path: TargetArgument,
    names: Annotated[
        list[str] | None, Argument(metavar="NAME", help="Update only these skills.")
    ] = None,
    sync: SyncOption = False,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Update installed skills within their ranges. This runs their tests and their dependents'."""
    from skillwinnow.changes.sharing import update

    confirm = partial(
        confirm_changes, "Update them?", assume_yes or not sys.stdin.isatty(), as_json
    )
    print_applied(update(library_path, *names or (), sync=sync, confirm=confirm), as_json)


def sync_command(*, library_path: LibraryArgument = None, as_json: JsonOption = False) -> None:
    """Install the Python requirements of packages into cached environments."""
    from skillwinnow.runtime import sync_requirements

    environments = sync_requirements(open_library(library_path))
    if as_json:
        print_json({"environments": environments})
        return
    for environment in environments:
        state = "installed" if environment.created else "cached"
        print_line(f"{environment.skill}: {', '.join(environment.requirements)} ({state})")
    if not environments:
        print_line("No package declares requirements.")
