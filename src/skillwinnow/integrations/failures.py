"""Keep skillwinnow's own failures out of the user's agent."""

import logging
from collections.abc import Generator
from contextlib import contextmanager
from functools import lru_cache


@contextmanager
def log_failure(action: str) -> Generator[None]:
    """Suppress any exception, and log a warning that skillwinnow could not `action`."""
    try:
        yield
    except Exception as error:
        _warn_once(f"skillwinnow could not {action}: {type(error).__name__}: {error}")


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logging.getLogger("skillwinnow").warning("%s", message)
