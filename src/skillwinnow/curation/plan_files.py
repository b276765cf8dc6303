"""Plan files on disk: overwrite protection, and library paths that follow a copied project.

A plan file has two keys besides the fields of `Plan`. `location` records where the file was
written, and `checksum` marks unedited command output.
"""

import hashlib
import itertools
import json
import logging
import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_current_path

logger = logging.getLogger(__name__)


class _Location(Struct):
    directory: str  # the resolved parent of the plan file
    library: str  # the plan's `library` at the time, to detect an edit of that field


def write_plan_file(plan: Struct, path: Path, *, generated: bool) -> None:
    """Write `plan` to `path` as JSON. `Plan.save` describes `generated`."""
    document = msgspec.json.decode(msgspec.json.encode(plan))
    location = _Location(str(path.absolute().parent.resolve()), document["library"])
    document["location"] = location
    if generated:
        _back_up_edited_plan(path)
        document["checksum"] = _compute_checksum(document)
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def check_plan_destination(path: Path) -> None:
    """Raise InputError if `path` is a non-empty file that is not a plan."""
    _read_existing_plan(path)


def relocate_paths(roots: list[str], document: dict[str, Any], plan_path: Path) -> list[str]:
    """Return the current paths of a plan's `roots`, of which the first is its library.

    If the plan file was copied or moved together with a root, the root's path changes by the same
    offset. If only the root moved, and the move was detected, the result is its new path.
    """
    location = msgspec.convert(document.get("location"), _Location | None)
    directory = plan_path.absolute().parent.resolve()
    paths = [Path(root) for root in roots]
    if location and location.library == roots[0] and location.directory != str(directory):
        paths = [_relocate_path(path, Path(location.directory), directory) for path in paths]
    return [
        str(get_current_path(path)) if path.is_absolute() else root
        for root, path in zip(roots, paths, strict=True)
    ]


def _relocate_path(root: Path, old_directory: Path, new_directory: Path) -> Path:
    resolved = root.parent.resolve() / root.name
    if not root.is_absolute() or resolved.anchor != old_directory.anchor:
        return root
    candidate = Path(os.path.normpath(new_directory / os.path.relpath(resolved, old_directory)))
    if candidate.exists():
        return candidate
    # A clone or worktree lacks an untracked library, and must not fall back to the original's.
    for old_ancestor, new_ancestor in zip(
        (old_directory, *old_directory.parents),
        (new_directory, *new_directory.parents),
        strict=False,
    ):
        if (
            old_ancestor in resolved.parents
            and (old_ancestor / ".git").exists()
            and (new_ancestor / ".git").exists()
        ):
            return candidate
        if old_ancestor.name != new_ancestor.name:
            break
    return root


def _read_existing_plan(path: Path) -> dict[str, Any] | None:
    if not path.is_file() or not (content := path.read_bytes()).strip():
        return None
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        document = None
    if not isinstance(document, dict) or not {"library", "decisions"} <= document.keys():
        raise InputError(
            "refusing to overwrite a file that is not a valid plan; move it, or pass another --out",
            path,
        )
    return document


def _back_up_edited_plan(path: Path) -> None:
    document = _read_existing_plan(path)
    if document is None or document.get("checksum") == _compute_checksum(document):
        return
    content = path.read_bytes()
    candidates = (path.with_stem(f"{path.stem}.backup-{index}") for index in itertools.count(1))
    backup = next(file for file in candidates if not file.exists() or file.read_bytes() == content)
    write_atomically(backup, content, mode=path.stat().st_mode & 0o777)
    logger.warning("%s may contain edits; it was backed up to %s", path, backup)


def _compute_checksum(document: dict[str, Any]) -> str:
    content = {key: value for key, value in document.items() if key not in ("location", "checksum")}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
