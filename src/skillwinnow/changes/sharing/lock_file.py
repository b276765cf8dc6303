"""skillwinnow-lock.json: what was requested, and the exact skills that satisfy it."""

import hashlib
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from skillwinnow.changes.validation import is_unsafe_path
from skillwinnow.core.errors import InputError
from skillwinnow.library.scanner import iter_file_hashes

LOCK_FILE_NAME = "skillwinnow-lock.json"
FORMAT = 1


class Request(Struct, frozen=True):
    """A skill that the user asked for, with the version range that `update` stays within."""

    source: str
    range: str = ""


class LockedSkill(Struct, frozen=True, kw_only=True):
    """One installed version of a skill."""

    name: str
    version: str | None
    path: str  # relative to the library
    source: str  # a git URL with an optional #ref, or a directory relative to the library
    commit: str | None  # None for a directory source
    source_path: str  # relative to the source
    digest: str


class LockFile(Struct, kw_only=True):
    format: int = FORMAT
    requests: dict[str, Request] = {}
    skills: list[LockedSkill] = []


def read_lock_file(root: Path) -> LockFile:
    """Return the lock file of the library at `root`, which is empty if there is none."""
    path = root / LOCK_FILE_NAME
    if not path.exists():
        return LockFile()
    try:
        lock = msgspec.json.decode(path.read_text("utf-8-sig"), type=LockFile)
    except ValueError as error:
        raise InputError(f"not a valid lock file: {error}", path) from None
    if lock.format != FORMAT:
        raise InputError(f"lock file format {lock.format} needs a newer skillwinnow", path)
    for skill in lock.skills:
        if is_unsafe_path(skill.path) or is_unsafe_path(f"source/{skill.source_path}"):
            raise InputError(f"the paths of {skill.name} must be relative, without `..`", path)
    return lock


def format_lock_file(lock: LockFile) -> str:
    """Serialize `lock` in a stable order, so that it merges well in version control."""
    ordered = LockFile(
        requests=dict(sorted(lock.requests.items())),
        skills=sorted(lock.skills, key=lambda skill: skill.path),
    )
    return msgspec.json.format(msgspec.json.encode(ordered)).decode() + "\n"


def compute_skill_digest(directory: Path) -> str:
    """Hash the names and contents of the files in `directory`, except caches."""
    digest = hashlib.sha256()
    for name, content_hash in sorted(iter_file_hashes(str(directory))):
        digest.update(os.fsencode(name) + b"\0" + content_hash)
    return f"sha256:{digest.hexdigest()}"
