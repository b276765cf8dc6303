"""Hash ids and requests to 64-bit keys, which are equal in every process and release."""

import re
import struct
import unicodedata
from collections.abc import Iterator
from hashlib import md5

# Requests that differ only in these characters, or in letter case, are the same task.
IGNORED_CHARACTERS = " \t\r\n.,!?"
IGNORED_WIDE_CHARACTERS = "\xa0\u3000。，、！？"
_IGNORED_TRANSLATION = str.maketrans("", "", IGNORED_CHARACTERS + IGNORED_WIDE_CHARACTERS)
# A surrogate id encodes its key literally. It replaces an id or a request that must not be stored.
SURROGATE_PREFIX = "masked-"
SURROGATE_ID = re.compile(SURROGATE_PREFIX + "[0-9a-f]{16}")
_unpack_upper_half = struct.Struct("<8xQ").unpack


def compute_id_key(identifier: str | None) -> int:
    """Return the upper half of DuckDB's `md5_number`, or 0 for an empty `identifier`."""
    if not identifier:
        return 0
    if SURROGATE_ID.fullmatch(identifier):
        return int(identifier.removeprefix(SURROGATE_PREFIX), 16)
    return compute_bytes_key(identifier.encode(errors="replace"))


def compute_id_keys(identifiers: list[str]) -> Iterator[int]:
    """Return `compute_id_key` of each of `identifiers`, which are valid non-empty Unicode."""
    if SURROGATE_PREFIX in "".join(identifiers):
        return map(compute_id_key, identifiers)
    return map(compute_bytes_key, map(str.encode, identifiers))


def compute_bytes_key(data: bytes) -> int:
    key: int = _unpack_upper_half(md5(data, usedforsecurity=False).digest())[0]
    return key


def format_surrogate_id(key: int) -> str:
    """Return the id for which `compute_id_key` returns `key`."""
    return f"{SURROGATE_PREFIX}{key:016x}"


def compute_request_key(query: str | None) -> int:
    """Return the task key of a run that has `query` and no task_id, or 0 for an empty query."""
    normalized = (query or "").lower().translate(_IGNORED_TRANSLATION)
    return compute_id_key(f"?{normalized}") if normalized else 0


def normalize_task_type(task_type: str) -> str:
    """Return `task_type` without differences of letter case or Unicode form."""
    return unicodedata.normalize("NFKC", task_type).casefold()


def compute_digest(*parts: object) -> str:
    """Return a deterministic id from the `repr` of `parts`."""
    return f"{compute_id_key(repr(parts)):016x}"
