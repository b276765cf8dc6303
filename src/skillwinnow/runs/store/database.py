"""A library's run store: one SQLite file, and segments of run records beside it.

An ingest is one transaction. A segment belongs to the store once that transaction has listed it, so
a crash at any point leaves the store unchanged.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from compression import zstd
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import msgspec

from skillwinnow.core.errors import InputError, SkillwinnowError
from skillwinnow.core.paths import get_library_state_directory
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.settings import LogSettings

FORMAT = 1
_LOCK_TIMEOUT_SECONDS = 3600
SIGN_OFFSET = 1 << 63  # SQLite's integers are signed
_CACHE_KIBIBYTES = 200_000
_REPEATED_LISTING = "\0"
_TABLES = (
    # Each file that was read: its size and times then, and all episodes that it has contained.
    "files (path BLOB PRIMARY KEY, state TEXT, episodes BLOB)",
    # The `LogFingerprint` of each log of run records.
    "logs (id INTEGER PRIMARY KEY, path BLOB, first INTEGER, size INTEGER, mapping TEXT, "
    "time TEXT, chain TEXT, sums BLOB, keys BLOB)",
    # The key of each run, and the checksum of its record: 0 for an episode, and NULL for an
    # episode that is part of another run.
    "runs (key INTEGER PRIMARY KEY, content INTEGER)",
    "segments (name TEXT PRIMARY KEY)",
    "settings (only INTEGER PRIMARY KEY, settings TEXT)",
)
_INDEXES = ("logs_by_path ON logs (path)", "logs_by_first ON logs (first)")


def get_store_directory(library: Path) -> Path:
    return get_library_state_directory(library, "runs")


@contextmanager
def open_transaction(library: Path, writing: bool) -> Iterator[sqlite3.Connection]:
    """Open a transaction. Writers are serialized; readers see the last commit."""
    path = get_store_directory(library) / "store.sqlite"
    if writing and not path.exists():
        path.touch(0o600)
    target = path if path.exists() else ":memory:"  # reading does not create a store
    try:
        with closing(
            sqlite3.connect(target, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)
        ) as database:
            database.execute(f"PRAGMA cache_size = -{_CACHE_KIBIBYTES}")
            database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            _prepare_schema(database, path, writing)
            yield database
            database.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        raise SkillwinnowError(f"{path}: cannot use the run store: {error}") from None


def _prepare_schema(database: sqlite3.Connection, path: Path, writing: bool) -> None:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise InputError(f"format {version} is from a later skillwinnow; upgrade", path)
    if not version:
        for table in _TABLES:
            database.execute(f"CREATE {'' if writing else 'TEMP '}TABLE {table}")
        if writing:
            database.execute(f"PRAGMA user_version = {FORMAT}")
    if writing:
        for index in _INDEXES:
            database.execute(f"CREATE INDEX IF NOT EXISTS {index}")


def read_store(library: Path) -> tuple[list[Path], list[Episode], LogSettings]:
    """Return the segments, the episodes, and the score options of the last ingest."""
    with open_transaction(library, writing=False) as database:
        names = database.execute("SELECT name FROM segments ORDER BY rowid").fetchall()
        blobs = database.execute(
            "SELECT episodes FROM files WHERE episodes NOT NULL ORDER BY rowid"
        )
        episodes = [episode for (blob,) in blobs for episode in decode_episodes(blob)]
        return (
            [get_store_directory(library) / name for (name,) in names],
            episodes,
            read_saved_settings(database),
        )


def read_saved_settings(database: sqlite3.Connection) -> LogSettings:
    row = database.execute("SELECT settings FROM settings").fetchone()
    return LogSettings(**json.loads(row[0]) if row else {})


def encode_episodes(episodes: list[Episode]) -> bytes:
    """Compress `episodes`. Repeated listings are replaced by a marker, in place."""
    previous_listing = None
    for episode in episodes:
        if episode.available and episode.available == previous_listing:
            episode.available = _REPEATED_LISTING
        else:
            previous_listing = episode.available
    compressor = _get_compressor(threading.get_ident())
    return compressor.compress(msgspec.json.encode(episodes), compressor.FLUSH_FRAME)


@lru_cache(maxsize=8)
def _get_compressor(thread_id: int) -> zstd.ZstdCompressor:
    """Return a thread's compressor. It is expensive to create, and not thread-safe."""
    return zstd.ZstdCompressor(level=-1)


def decode_episodes(blob: bytes) -> list[Episode]:
    episodes = msgspec.json.decode(zstd.decompress(blob), type=list[Episode])
    for previous, episode in pairwise(episodes):
        if episode.available == _REPEATED_LISTING:
            episode.available = previous.available
    return episodes


def to_signed_key(key: int) -> int:
    return key - SIGN_OFFSET


@contextmanager
def create_segment(library: Path, database: sqlite3.Connection) -> Iterator[BinaryIO]:
    """Open the next segment, over any that a crashed ingest left. An empty one is deleted."""
    number = database.execute("SELECT count(*) FROM segments").fetchone()[0] + 1
    path = get_store_directory(library) / f"{number:06}.jsonl"
    has_records = False
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            if has_records := file.tell() > 0:
                file.flush()
                os.fsync(file.fileno())
                database.execute("INSERT INTO segments VALUES (?)", [path.name])
    finally:
        if not has_records:
            path.unlink(missing_ok=True)
