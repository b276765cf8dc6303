"""A disk cache of vectors, keyed by the hash of their text. It can be deleted at any time."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import batched

from skillwinnow.core.paths import get_data_directory

_FORMAT_VERSION = 1
_MAX_VECTORS = 500_000  # per model; the oldest are evicted
_MAX_SQL_PARAMETERS = 900
_LOCK_TIMEOUT_SECONDS = 60


def hash_text(text: str) -> bytes:
    """Return the cache key of `text`."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


class VectorCache:
    """One model's vectors in SQLite. Threads and processes can share it.

    A database error, such as a full disk, is treated as a cache miss.
    """

    def __init__(self, model_identity: str):
        self._file_name = f"{hash_text(model_identity).hex()}.v{_FORMAT_VERSION}.sqlite"

    def get_vectors(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the cached vectors among `keys`."""
        vectors: dict[bytes, bytes] = {}
        with suppress(sqlite3.Error), self._connect() as database:
            for batch in batched(keys, _MAX_SQL_PARAMETERS, strict=False):
                query = f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(batch))})"
                vectors.update(database.execute(query, batch))
        return vectors

    def put_vectors(self, vectors: dict[bytes, bytes]) -> None:
        with suppress(sqlite3.Error), self._connect() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
            database.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?",
                [_MAX_VECTORS],
            )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        path = get_data_directory("cache", "embeddings") / self._file_name
        try:
            with (
                closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as database,
                database,
            ):
                database.execute("PRAGMA page_size = 16384")
                database.execute("PRAGMA synchronous = OFF")
                database.execute(
                    "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
                )
                yield database
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                path.unlink(missing_ok=True)
            raise
