"""Find skill directories, following symbolic links and skipping cycles."""

import hashlib
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skillwinnow.core.errors import InputError
from skillwinnow.library.spec import Finding

MAX_DIRECTORIES = 500_000
SKIPPED_DIRECTORIES = {".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__", "__MACOSX"}
SKIPPED_DIRECTORIES |= {".pytest_cache", ".mypy_cache", ".ruff_cache"}
_TEMPORARY_PREFIX = ".skillwinnow-"  # entries of an apply in progress
_ARCHIVE_DIRECTORIES = {".archive", ".hub", ".trash", ".Trash"}


@dataclass
class SkillLocation:
    root: Path
    file: Path  # the SKILL.md or manifest.yaml
    links: list[Path] = field(default_factory=list)


def find_skill_file(directory: str, names: Sequence[str], nested: bool = False) -> str | None:
    """Return the file among `names` that defines the skill in `directory`, if any."""
    files = {name.lower(): name for name in sorted(names, reverse=True)}
    manifest = files.get("manifest.yaml") or files.get("manifest.yml")
    # Without code beside it, a manifest in a SKILL.md directory is only a resource file.
    if manifest and ("main.py" in files or not (nested or "skill.md" in files)):
        return os.path.join(directory, manifest)  # noqa: PTH118
    return os.path.join(directory, files["skill.md"]) if "skill.md" in files else None  # noqa: PTH118


def scan_roots(roots: Sequence[Path], findings: list[Finding]) -> list[SkillLocation]:
    """Locate each skill once, preferring the earliest root and then a path without links."""
    locations: dict[str, SkillLocation] = {}  # by resolved directory
    seen: set[str] = set()
    repeats: list[tuple[str, str]] = []  # an alternative path, and its resolved directory
    for root in roots:
        queue = deque([(str(root), os.path.realpath(root), False)])
        while queue:
            directory, resolved, nested = queue.popleft()
            if resolved in seen:
                repeats.append((directory, resolved))
                continue
            seen.add(resolved)
            if len(seen) > MAX_DIRECTORIES:
                raise InputError(
                    f"holds more than the limit of {MAX_DIRECTORIES:,} directories", root
                )
            subdirectories, files = _list_directory(directory, findings)
            if file := find_skill_file(directory, files, nested):
                locations[resolved] = SkillLocation(root, Path(file))
                if not file.lower().endswith(".md"):
                    continue  # a package's tests may hold sample skills
            for entry in sorted(subdirectories, key=lambda entry: entry.name, reverse=True):
                inside = nested or bool(file)
                if not entry.is_symlink():
                    queue.appendleft((entry.path, f"{resolved}{os.sep}{entry.name}", inside))
                elif Path(resolved).is_relative_to(target := os.path.realpath(entry)):
                    findings.append(
                        Finding("", "info", f"{entry.path}: a link that loops; skipped")
                    )
                else:
                    queue.append((entry.path, target, inside))
    for directory, resolved in repeats:
        _record_links(locations, directory, resolved)
    return list(locations.values())


def _record_links(locations: dict[str, SkillLocation], directory: str, resolved: str) -> None:
    """Add the path through `directory` to each skill at or below its target, `resolved`."""
    if resolved in locations:
        skill_paths = [resolved]
    else:
        skill_paths = [path for path in locations if path.startswith(resolved + os.sep)]
    for skill_path in skill_paths:
        link = Path(directory + skill_path.removeprefix(resolved))
        location = locations[skill_path]
        if link != location.file.parent and link not in location.links:
            location.links.append(link)


def _is_skipped(name: str) -> bool:
    return name in SKIPPED_DIRECTORIES or name.startswith(_TEMPORARY_PREFIX)


def _list_directory(
    directory: str, findings: list[Finding]
) -> tuple[list[os.DirEntry[str]], list[str]]:
    """Return the subdirectories to traverse, and the file names."""
    subdirectories, files = [], []
    try:
        with os.scandir(directory) as listing:
            entries = [entry for entry in listing if not _is_skipped(entry.name)]
    except OSError as error:
        findings.append(Finding("", "error", f"{directory}: cannot be read ({error.strerror})"))
        return [], []
    for entry in entries:
        if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
            findings.append(Finding("", "warning", f"{entry.path}: a broken symbolic link"))
            files.append(entry.name)
        elif not entry.is_dir():
            files.append(entry.name)
        elif entry.name in _ARCHIVE_DIRECTORIES:
            findings.append(Finding("", "info", f"{entry.path}: retired skills; skipped"))
        else:
            subdirectories.append(entry)
    return subdirectories, files


def iter_file_hashes(directory: str, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    """Yield each file's relative path and SHA-256, or the target of a directory link."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.name in SKIPPED_DIRECTORIES or entry.name == ".DS_Store":
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from iter_file_hashes(entry.path, f"{prefix}{entry.name}/")
                continue
            content = b""
            with suppress(OSError):
                if entry.is_file():
                    with open(entry, "rb", buffering=0) as file:  # noqa: PTH123
                        digest = hashlib.sha256()
                        while chunk := file.read(1 << 16):
                            digest.update(chunk)
                    content = digest.digest()
                elif entry.is_symlink():
                    content = os.fsencode(os.readlink(entry))  # noqa: PTH115
            yield prefix + entry.name, content
