"""The entry point of the `skillwinnow` command."""

import atexit
import gc
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command.

    Args:
        argv: The arguments after the program name; `sys.argv[1:]` by default.

    Returns:
        The exit status: 0 on success, 1 for a failed check or gate, 2 for bad usage or input,
        3 for an inconclusive result and 130 after an interrupt.
    """
    # At the default threshold, garbage collection takes a third of a large library's load time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # skips the collections at interpreter shutdown

    # These are imported after the threshold is raised, so that they trigger no collection.
    from typer import TyperException

    from skillwinnow.cli.group import LazyCommandGroup

    try:
        exit_status = LazyCommandGroup().main(
            argv, prog_name="skillwinnow", standalone_mode=False, windows_expand_args=False
        )
    except TyperException as error:
        from skillwinnow.cli.output import print_diagnostic

        print_diagnostic(error.format_message(), "error")
        context = getattr(error, "ctx", None)
        print_diagnostic(f"{context.command_path if context else 'skillwinnow'} --help", "usage")
        return error.exit_code
    return int(exit_status or 0)
