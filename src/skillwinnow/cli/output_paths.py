"""Validate a command's output paths before its work starts."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.core.errors import InputError
from skillwinnow.curation.plan_files import check_plan_destination
from skillwinnow.library import Library
from skillwinnow.library.config import get_config_path
from skillwinnow.report.plan_loading import is_plan_file

type FileIdentity = tuple[int, int] | str


def check_output_paths(
    output_paths: Sequence[str], library: Library | None, input_paths: Iterable[Path | str] = ()
) -> None:
    """Raise InputError unless each output is writable, distinct, and no input or skill file."""
    protected = {
        _get_file_identity(Path(path).expanduser()): "it is one of the inputs"
        for path in input_paths
    }
    if library is not None:
        protected |= _list_library_files(library)
    for output_path in output_paths:
        if reason := _find_write_error(output_path, protected):
            raise InputError(f"cannot write here: {reason}", output_path or '""')
        protected[_get_file_identity(Path(output_path))] = "it is given for two outputs"


def check_plan_output(path: str, library: Library, input_paths: Iterable[Path | str]) -> None:
    """Run `check_output_paths`, and check that a plan may replace the file at `path`."""
    check_output_paths([path], library, input_paths)
    check_plan_destination(Path(path))


def find_input_logs(log_options: LogOptions, output_paths: Sequence[str]) -> list[Path]:
    """Return the log files that one of `output_paths` could overwrite."""
    from skillwinnow.runs.sources.files import find_log_files

    sources = [Path(p).expanduser() for p in (*log_options.paths, log_options.outcomes) if p]
    log_files = [path for path in sources if path.is_file()]
    existing_outputs = [Path(path) for path in output_paths if Path(path).is_file()]
    if not existing_outputs:
        return log_files
    # A log directory may contain an earlier plan, which the command is allowed to replace.
    plan_files = {path.resolve() for path in existing_outputs if is_plan_file(path)}
    directories_and_globs = [path for path in sources if path.is_dir() or not path.exists()]
    return [*log_files, *(find_log_files(directories_and_globs).keys() - plan_files)]


def _list_library_files(library: Library) -> dict[FileIdentity, str]:
    """Map each file and directory of `library` to the reason why it must not be written."""
    reasons = {}
    for skill in library:
        for version in library.versions(skill.name):
            for path in (version.path, version.file):
                reasons[_get_file_identity(path)] = f"it would change the skill {version.name}"
    for root in library.roots:
        reasons[_get_file_identity(get_config_path(root))] = "it holds the library's settings"
        if root.is_file():
            reasons[_get_file_identity(root)] = "it is the library"
    return reasons


def _find_write_error(output_path: str, protected: dict[FileIdentity, str]) -> str | None:
    path = Path(os.path.realpath(output_path))
    if path.is_dir() or output_path.endswith(("/", os.sep)):
        return "it is a directory; name a file"
    if not path.parent.is_dir():
        return f"there is no directory {path.parent}"
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        return "permission denied"
    for ancestor in (path, *path.parents):
        if reason := protected.get(_get_file_identity(ancestor)):
            return reason
    return None


def _get_file_identity(path: Path) -> FileIdentity:
    """Return a key that is equal for all names of one file, across links and letter case."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
