"""Convert text to arrays of 32-bit feature hashes that are stable across processes."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from skillwinnow.models.text import STOP_WORDS, extract_words, terms

type Hashes = NDArray[np.uint32]

_CACHE_SIZE = 1 << 17
_FRAGMENT_LENGTH = 4
_PAIR_MULTIPLIER = np.uint32(0x9E3779B1)
# Replaces ASCII punctuation with spaces, many times faster than a regular expression.
_PUNCTUATION_TO_SPACE = bytes(
    byte if byte >= 128 or chr(byte).isalnum() else ord(" ") for byte in range(256)
)
_STOP_WORD_HASHES = np.array(sorted(crc32(word.encode()) for word in STOP_WORDS), np.uint32)


def hash_terms(text: str) -> Hashes:
    """Hash the stems and CJK n-grams of `text` in order, without stop words."""
    return _hash_chunks(text, _hash_chunk_terms)


def hash_words(text: str) -> Hashes:
    """Hash the unstemmed words and CJK n-grams of `text` in order, including stop words."""
    return _hash_chunks(text, _hash_chunk_word)


def hash_fragments(text: str) -> Hashes:
    """Hash the character 4-grams of each word, which match despite typos and joined words."""
    return _hash_chunks(text, _hash_chunk_fragments)


def hash_pairs(hashes: Hashes) -> Hashes:
    """Hash each ordered pair of adjacent features."""
    return hashes[:-1] * _PAIR_MULTIPLIER + hashes[1:]


def remove_stop_words(word_hashes: Hashes) -> Hashes:
    """Filter the result of `hash_words`."""
    nearest = _STOP_WORD_HASHES.take(_STOP_WORD_HASHES.searchsorted(word_hashes), mode="clip")
    return word_hashes[nearest != word_hashes]


def subtract_hashes(hashes: Hashes, excluded: Hashes) -> Hashes:
    """Return the distinct elements of `hashes` that are not in `excluded`."""
    return np.array(sorted(set(hashes.tolist()).difference(excluded.tolist())), np.uint32)


def _hash_chunks(text: str, hash_chunk: Callable[[bytes], bytes]) -> Hashes:
    chunks = text.encode(errors="replace").translate(_PUNCTUATION_TO_SPACE).split()
    return np.frombuffer(b"".join(map(hash_chunk, chunks)), "<u4")


def _pack_hashes(features: Iterable[str]) -> bytes:
    return b"".join([crc32(feature.encode()).to_bytes(4, "little") for feature in features])


@lru_cache(_CACHE_SIZE)
def _hash_chunk_terms(chunk: bytes) -> bytes:
    return _pack_hashes(terms(chunk.decode()))


@lru_cache(_CACHE_SIZE)
def _hash_chunk_word(chunk: bytes) -> bytes:
    if chunk.isascii():
        return crc32(chunk.lower()).to_bytes(4, "little")
    return _hash_chunk_terms(chunk)


@lru_cache(_CACHE_SIZE)
def _hash_chunk_fragments(chunk: bytes) -> bytes:
    padded_words = [f" {word} " for word in extract_words(chunk.decode())]
    return _pack_hashes(
        word[start : start + _FRAGMENT_LENGTH]
        for word in padded_words
        for start in range(max(1, len(word) - _FRAGMENT_LENGTH + 1))
    )
