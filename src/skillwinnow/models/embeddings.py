"""Select an embedding model, and embed texts through the cache."""

import logging
import os
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import batched
from pathlib import Path

import numpy as np

from skillwinnow.core.progress import show_progress
from skillwinnow.models.cache import VectorCache, hash_text
from skillwinnow.models.encoders import HostedEncoder, LocalEncoder
from skillwinnow.models.hub import (
    ENGLISH_MODEL,
    ENGLISH_SAFETENSORS,
    ENGLISH_STATIC,
    MULTILINGUAL,
    fetch_model_directory,
)
from skillwinnow.models.tensors import Vectors, normalize_rows
from skillwinnow.models.text import is_latin

_UNRELATED_TEXTS = (
    "a red bicycle|How old is the moon?|quarterly tax|She plays the violin.|compile the kernel|"
    "bread|Please call me tomorrow.|a treaty between kings|knee surgery|Who won the match?|"
    "rain in the valley|Send the parcel back.|prime numbers|an old cat sleeps|hotel|thank you"
)
_MAX_TEXT_LENGTH = 2000  # exceeds the context of a small model
_BATCH_SIZE = 96  # the lowest per-request limit among hosted providers


class Embedder:
    """Converts texts to unit vectors with the model `name`.

    Attributes:
        identity: Changes when the weights do.
        is_static: Whether the model is a token lookup table, which is faster than the cache.
        directory: The files of a local model.
    """

    def __init__(self, name: str, encoder: LocalEncoder | HostedEncoder):
        self.name = name
        self.identity = encoder.identity
        self.is_static = encoder.is_static
        self.directory = encoder.directory
        self._encoder = encoder
        self._cache = VectorCache(encoder.identity)

    @property
    def is_latin_only(self) -> bool:
        """Whether the model represents only Latin script."""
        return self._encoder.latin_only

    def supports_text(self, text: str) -> bool:
        """Return False if the model cannot represent the script of `text`."""
        return is_latin(text[:_MAX_TEXT_LENGTH]) or not self.is_latin_only

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return one unit row per text, reading and filling the cache."""
        if not texts:
            return np.zeros((0, 0), np.float32)
        if self.is_static:
            return self.embed_uncached(texts)
        keys = [hash_text(text) for text in texts]
        vectors = self._cache.get_vectors(keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in vectors}
        if missing:
            with show_progress("Embedding", len(missing)) as advance:
                for batch in batched(missing, _BATCH_SIZE, strict=False):
                    rows = self.embed_uncached([missing[key] for key in batch])
                    new_vectors = dict(zip(batch, map(bytes, rows), strict=True))
                    self._cache.put_vectors(new_vectors)
                    vectors.update(new_vectors)
                    advance(len(batch))
        buffer = bytearray().join(vectors[key] for key in keys)
        return np.frombuffer(buffer, np.float32).reshape(len(keys), -1)

    def embed_supported(self, texts: Sequence[str]) -> Vectors:
        """Like `embed`, with a zero row for each text that the model does not support."""
        is_supported = [self.supports_text(text) for text in texts]
        vectors = self.embed([text if is_supported[i] else "" for i, text in enumerate(texts)])
        vectors[np.logical_not(is_supported)] = 0
        return vectors

    def embed_uncached(self, texts: Sequence[str]) -> Vectors:
        """Like `embed`, for texts that are unlikely to recur."""
        vectors = self._encode(texts)
        if self.name in (ENGLISH_MODEL, ENGLISH_SAFETENSORS) or self.is_static:
            return vectors
        return normalize_rows(vectors - self._mean_vector)

    @cached_property
    def _mean_vector(self) -> Vectors:
        """Subtracted to correct anisotropy, since thresholds assume the default model's scale."""
        return np.asarray(self._encode(_UNRELATED_TEXTS.split("|")).mean(axis=0))

    def _encode(self, texts: Sequence[str]) -> Vectors:
        inputs = [
            text[:_MAX_TEXT_LENGTH].encode(errors="replace").decode() or " " for text in texts
        ]
        return normalize_rows(self._encoder(inputs))


def load_embedder(
    texts: Sequence[str], model: str | None = None, *, prefer_static: bool = False
) -> Embedder | None:
    """Return the embedder named by SKILLWINNOW_EMBEDDINGS, else by `model`, else the default.

    Args:
        texts: The texts that the caller has to embed.
        model: The configured `embeddings`.
        prefer_static: Whether the default is the static model instead of the transformer.

    Returns:
        None if the name is "none", `texts` is empty, or the model is unavailable, which is
        logged once as a warning.
    """
    default = ENGLISH_STATIC if prefer_static else ENGLISH_MODEL
    name = os.environ.get("SKILLWINNOW_EMBEDDINGS") or model or default
    if name.casefold() == "none" or not texts:
        return None
    return _create_embedder(MULTILINGUAL if name.casefold() == "multilingual" else name)


def load_static_embedder(model: str | None = None) -> Embedder | None:
    """Like `load_embedder`, with the default static model in place of a transformer."""
    embedder = load_embedder([""], model, prefer_static=True)
    return _create_embedder(ENGLISH_STATIC) if embedder and not embedder.is_static else embedder


@cache
def _create_embedder(name: str) -> Embedder | None:
    if ":" in name and not Path(name).is_dir():
        return Embedder(name, HostedEncoder(name))
    try:
        return Embedder(name, LocalEncoder(fetch_model_directory(name)))
    except Exception as error:  # the hub client propagates its HTTP library's exceptions
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        logging.getLogger(__name__).warning(
            "the embedding model %s is not available (%s); comparing words only", name, cause
        )
        return None
