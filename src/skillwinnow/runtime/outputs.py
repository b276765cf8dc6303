"""Store full outputs on disk, so that a model reads only their summaries."""

import hashlib
import os
import re
from contextlib import suppress
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, json

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.config import RuntimeSettings
from skillwinnow.core.errors import InputError
from skillwinnow.runtime.encryption import Cipher, DecryptionError
from skillwinnow.runtime.references import (
    format_value,
    parse_whole_reference,
    render_template,
    resolve_path,
)

_MAX_FILES = 4096
_HEADROOM_FRACTION = 1 / 16  # freed by each eviction, so that most writes list no directory
_PREVIEWS_PER_PAGE = 4
_PLAINTEXT_PREFIX = b'{"format":1,'
_OUTPUT_ID = re.compile(r"out_[0-9a-f]{12}")


class Page(Struct, frozen=True):
    """Page number `page` of the `pages` pages of a stored output."""

    text: str
    page: int
    pages: int


class OutputStore:
    """An encrypted, size-bounded LRU cache of outputs, which processes can share."""

    def __init__(self, directory: Path, settings: RuntimeSettings):
        self._directory = directory
        self._page_length = settings.page_chars
        self._max_bytes = settings.cache_megabytes * 2**20
        self._bytes_since_eviction = self._max_bytes  # the first write evicts

    def abridge(self, output: Any, summary: Any = None) -> dict[str, Any]:
        """Return the view of `output` for a model.

        That is `output` itself if it fits one page and has no `summary`. Otherwise the output is
        stored, and the view has its id, its page count, and `summary` or a prefix.
        """
        text = format_value(output)
        if summary is None:
            if len(text) <= self._page_length:
                return {"output": output}
            summary = text[: self._page_length // _PREVIEWS_PER_PAGE] + "…"
        if len(format_value(summary)) > self._page_length:
            summary = format_value(summary)[: self._page_length - 1] + "…"
        return {"summary": summary, "output_id": self.put(output), "pages": self._count_pages(text)}

    def put(self, output: Any) -> str:
        """Store `output`, and return its content-addressed id."""
        plaintext = json.encode({"format": 1, "output": output})
        output_id = "out_" + hashlib.sha256(plaintext).hexdigest()[:12]
        data = self._cipher.encrypt(plaintext)
        headroom = self._max_bytes * _HEADROOM_FRACTION
        self._bytes_since_eviction += max(len(data), self._max_bytes / _MAX_FILES)
        if self._bytes_since_eviction > headroom:
            evict_oldest_files(self._directory, self._max_bytes - headroom - len(data))
            self._bytes_since_eviction = 0
        write_atomically(self._directory / f"{output_id}.json", data, mode=0o600, durable=False)
        return output_id

    def get(self, output_id: str, field: str | None = None) -> Any:
        """Return a stored output.

        Args:
            output_id: The id from `Runtime.observe`.
            field: A path within the output, such as `pages.0.text`; the whole output by default.

        Raises:
            InputError: The id is malformed or was evicted, or `field` does not exist.
        """
        if not _OUTPUT_ID.fullmatch(output_id):
            raise InputError(f"{output_id!r} is not an output id, such as out_0123456789ab")
        path = self._directory / f"{output_id}.json"
        try:
            data = path.read_bytes()
            if not data.startswith(_PLAINTEXT_PREFIX):
                data = self._cipher.decrypt(data)
            output = json.decode(data)["output"]
            os.utime(path)
            return resolve_path(output, field.split(".") if field else [])
        except FileNotFoundError, DecodeError, DecryptionError:
            raise InputError(f"{output_id} is not in the cache; call the skill again") from None
        except LookupError as error:
            raise InputError(f"{output_id}: {error}") from None

    def page(self, output_id: str, page: int = 1, field: str | None = None) -> Page:
        """Return one page, numbered from 1, of the value that `get` returns, as text.

        Raises:
            InputError: As for `get`, or `page` is out of range.
        """
        text = format_value(self.get(output_id, field))
        page_count = self._count_pages(text)
        if not 1 <= page <= page_count:
            raise InputError(f"{output_id}: page must be between 1 and {page_count}, got {page}")
        start = (page - 1) * self._page_length
        return Page(text[start : start + self._page_length], page, page_count)

    def expand_references(self, value: Any) -> Any:
        """Replace each string that is exactly `$out_…` or `$out_….field` with the stored value."""
        if isinstance(value, dict):
            return {key: self.expand_references(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.expand_references(child) for child in value]
        path = parse_whole_reference(value)
        if path and _OUTPUT_ID.fullmatch(path[0]):
            return self.get(path[0], ".".join(path[1:]))
        return value

    @cached_property
    def _cipher(self) -> Cipher:
        return Cipher()

    def _count_pages(self, text: str) -> int:
        return max(1, ceil(len(text) / self._page_length))


def summarize_output(output: Any, template: Any) -> Any:
    """Apply a manifest's `output_summary`: a list of field paths, or text with references."""
    if isinstance(template, list):
        summary = {}
        for field in template:
            with suppress(LookupError):  # an optional field
                summary[field] = resolve_path(output, str(field).split("."))
        return summary
    if template is None:
        return None
    fields = output if isinstance(output, dict) else {}
    try:
        return render_template(template, {"output": output, **fields})
    except LookupError:
        return None


def evict_oldest_files(directory: Path, max_bytes: float) -> None:
    """Delete the least recently modified files until the rest total at most `max_bytes`."""
    files = []
    for entry in os.scandir(directory):
        with suppress(FileNotFoundError):  # another process evicted it
            files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total_bytes = 0
    for index, (_, size, path) in enumerate(sorted(files, reverse=True)):
        total_bytes += size
        if total_bytes > max_bytes or index >= _MAX_FILES:
            Path(path).unlink(missing_ok=True)
