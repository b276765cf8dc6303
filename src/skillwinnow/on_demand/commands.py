"""The command lines with which hosts and background jobs start this package."""

import shlex
import sys
from pathlib import Path

MODULE_NAME = "skillwinnow.on_demand"


def build_arguments(action: str, data_directory: Path, *arguments: str) -> list[str]:
    """Return the argument vector for an action of `skillwinnow.on_demand.__main__`."""
    # -P keeps the working directory, which is an arbitrary project, off the module search path.
    python = Path(sys.executable).as_posix()
    return [python, "-P", "-m", MODULE_NAME, action, data_directory.as_posix(), *arguments]


def format_hook_command(action: str, data_directory: Path, host_name: str) -> str:
    """Return a shell command that exits with status 0 even if skillwinnow is uninstalled."""
    return f"{shlex.join(build_arguments(action, data_directory, host_name))} 2>/dev/null || true"


def format_search_command(data_directory: Path, host_name: str) -> str:
    """Return the shell command to which a search skill appends the request."""
    return shlex.join(build_arguments("search", data_directory, host_name))
