"""Cache the text index of a large library on disk, since indexing bodies dominates `route`."""

import hashlib
from contextlib import suppress
from zlib import crc32

from skillwinnow.core.paths import get_data_directory
from skillwinnow.library import Library
from skillwinnow.models.embeddings import Embedder
from skillwinnow.routing.indexing import build_text_index
from skillwinnow.routing.text_index import TextIndex

_MIN_CACHED_TEXT_LENGTH = 300_000
_SLOT_COUNT = 8  # the cache is direct-mapped by library path, so it needs no eviction


def load_text_index(library: Library, embedder: Embedder | None) -> TextIndex:
    """Return the index of `library`, from the cache if its text and the model are unchanged."""
    text_length = sum(len(skill.description) + len(skill.body) for skill in library)
    if text_length < _MIN_CACHED_TEXT_LENGTH:
        return build_text_index(library, embedder)
    digest = _compute_digest(library, embedder)
    file_name = f"{crc32(bytes(library.path.absolute())) % _SLOT_COUNT}.safetensors"
    with suppress(OSError, ValueError):
        index, cached_digest = TextIndex.read(get_data_directory("cache", "routing") / file_name)
        if cached_digest == digest:
            return index
    index = build_text_index(library, embedder)
    with suppress(OSError):
        index.write(get_data_directory("cache", "routing") / file_name, digest)
    return index


def _compute_digest(library: Library, embedder: Embedder | None) -> str:
    settings = (embedder and embedder.identity, library.config.aliases)
    hasher = hashlib.sha256(ascii(settings).encode())
    for skill in library:
        header = (skill.name, skill.description, skill.fields, len(skill.body))
        hasher.update(ascii(header).encode())
        hasher.update(skill.body.encode(errors="replace"))
    return hasher.hexdigest()
