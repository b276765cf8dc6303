"""Mask the values of a client's config in everything that the gateway writes."""

import json
import os
import re
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from threading import Thread
from typing import Any, TextIO
from urllib.parse import unquote

from skillwinnow.mcp.gateway.config import ServerEntry
from skillwinnow.runs.secrets import MASK, mask_secrets

_MIN_CREDENTIAL_LENGTH = 3
_CREDENTIAL_LABEL = re.compile(r"pass|pwd|secret|token|key|auth|cred|cookie|^-p$", re.IGNORECASE)
# Without such a label, these are settings like `stdio`, and masking them would damage prose.
_ORDINARY_VALUE = re.compile(r".{0,5}|[a-z]{1,11}|[A-Z][a-z]{1,10}|--[a-z-]+", re.DOTALL)
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/]+)@")
_ASSIGNMENT = re.compile(r"([\w.-]+)(?:=|: )([^&;]+)")
_RANDOM_TEXT = re.compile(r"\d|[a-z][A-Z]")
_COMPONENT = re.compile(r"[\w.~%+-]{12,}")


class ConfigMasker:
    """Masks environment values, headers, URLs and arguments, whole and by component."""

    def __init__(self, entries: Iterable[ServerEntry]):
        secrets = {
            form
            for entry in entries
            for label, value in _iter_labeled_values(entry)
            for secret in _iter_secrets(label, value)
            for form in (secret, unquote(secret), json.dumps(secret)[1:-1])
        }
        longest_first = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or r"(?!)")

    def mask_text(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def mask_document(self, value: Any) -> Any:
        """Mask each string value in a JSON document."""
        if isinstance(value, dict):
            return {key: self.mask_document(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.mask_document(child) for child in value]
        return self.mask_text(value) if isinstance(value, str) else value

    @contextmanager
    def open_stderr_pipe(self, server_name: str) -> Generator[TextIO]:
        """Yield a file for a server's standard error, whose lines are masked and copied to ours."""
        read_descriptor, write_descriptor = os.pipe()

        def copy_lines() -> None:
            with open(read_descriptor, encoding="utf-8", errors="replace") as lines:  # noqa: PTH123
                for line in lines:
                    sys.stderr.write(f"[{server_name}] {mask_secrets(self.mask_text(line))}")

        Thread(target=copy_lines, daemon=True).start()
        with open(write_descriptor, "w") as pipe:  # noqa: PTH123
            yield pipe


def _iter_labeled_values(entry: ServerEntry) -> Iterator[tuple[str, str]]:
    yield from (*entry.env.items(), *entry.headers.items(), *entry.variables.items())
    yield "url", entry.url
    for previous, argument in pairwise(["", *entry.args]):
        is_option_value = previous.startswith("-") and not argument.startswith("--")
        yield (previous if is_option_value and "=" not in previous else ""), argument


def _iter_secrets(label: str, value: str) -> Iterator[str]:
    """Yield `value` and its parts that a server may print alone, such as a bearer token."""
    parts = [(label, value), *_ASSIGNMENT.findall(value)]
    parts += [(key, word) for key, text in parts for word in text.split()[-1:]]
    parts += [(label, line) for line in value.splitlines()]
    parts += [("password", password) for password in _URL_PASSWORD.findall(value)]
    parts += [("", part) for part in _COMPONENT.findall(value) if _RANDOM_TEXT.search(part)]
    for part_label, part in parts:
        is_credential = _CREDENTIAL_LABEL.search(part_label) and part not in ("true", "false")
        if len(part) >= _MIN_CREDENTIAL_LENGTH and (
            is_credential or not _ORDINARY_VALUE.fullmatch(part)
        ):
            yield part
