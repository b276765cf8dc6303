"""The exception hierarchy. Any other exception that escapes is a bug."""

from pathlib import Path


class SkillwinnowError(Exception):
    """The base class, with a message for the user and a command line exit status."""

    exit_status = 2


class InputError(SkillwinnowError):
    """Invalid arguments or file content. The message starts with `path` and `line`, if given."""

    def __init__(self, message: str, path: Path | str | None = None, line: int | None = None):
        location = f"{path}:{line}" if line else path
        super().__init__(f"{location}: {message}" if path else message)


class RefusedError(SkillwinnowError):
    """The input is valid, but a safety check rejects the operation."""

    exit_status = 1


class MissingExtraError(SkillwinnowError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str):
        super().__init__(
            f"this needs the '{extra}' extra: in the skillwinnow checkout, "
            f'run pip install ".[{extra}]"'
        )
