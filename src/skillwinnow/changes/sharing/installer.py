"""`install` and `update`: change the library and its lock file in one snapshot."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from skillwinnow.changes.apply_plan import ConfirmCallback, check_home_is_outside
from skillwinnow.changes.archive import list_archived_skills
from skillwinnow.changes.change_set import ChangeSet
from skillwinnow.changes.journal import acquire_write_lock, commit_changes
from skillwinnow.changes.sharing import checks, resolution
from skillwinnow.changes.sharing.lock_file import (
    LOCK_FILE_NAME,
    LockedSkill,
    Request,
    compute_skill_digest,
    format_lock_file,
    read_lock_file,
)
from skillwinnow.changes.sharing.resolution import FetchedSkill
from skillwinnow.changes.sharing.sources import SourceCache
from skillwinnow.changes.snapshots import Snapshot, create_snapshot
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.curation.plan import Decision
from skillwinnow.library import Library, read_skill
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.versions import split_dependency


def install(
    library: Path | str,
    source: Path | str | None = None,
    *requirements: str,
    sync: bool = False,
    confirm: ConfirmCallback | None = None,
) -> Snapshot:
    """Copy skills and their dependencies into a library, and record them in its lock file.

    Args:
        library: The library's directory, which is created if needed.
        source: A directory, or a git URL with an optional `#ref`. Without it, the skills in the
            lock file are reproduced exactly.
        *requirements: `name` or `name@range`; by default, every skill of the source.
        sync: Also install the Python `requirements` of the new packages.
        confirm: Receives the pending changes, and returns False to cancel.

    Returns:
        The snapshot, which `rollback` undoes. It has no steps if nothing changed.

    Raises:
        InputError: The source, a requirement or the lock file is invalid.
        RefusedError: The result would have new errors or failing tests, a local skill or edit
            would be replaced, or `confirm` returns False.
    """
    with _open_transaction(library) as transaction:
        if source is None:
            transaction.stage_locked_skills()
        else:
            transaction.stage_install(source, requirements)
        return transaction.commit(sync, confirm)


def update(
    library: Path | str,
    *names: str,
    sync: bool = False,
    confirm: ConfirmCallback | None = None,
) -> Snapshot:
    """Move installed skills to the newest versions in their requested ranges.

    The tests of the changed skills and their dependents run first, which executes the new code.

    Args:
        library: The library's directory.
        *names: The installed skills to update, with their dependencies; by default, all.
        sync: Also install the Python `requirements` of the new packages.
        confirm: Receives the pending changes before any test runs, and returns False to cancel.

    Returns:
        The snapshot, which `rollback` undoes. It has no steps if nothing changed.

    Raises:
        InputError: There is no lock file, or a source or name is invalid.
        RefusedError: The update breaks a dependent's range or tests, would replace a local edit,
            or `confirm` returns False.
    """
    with _open_transaction(library) as transaction:
        transaction.stage_update(names)
        return transaction.commit(sync, confirm)


@contextmanager
def _open_transaction(library: Path | str) -> Iterator[_Transaction]:
    root = resolve_path(Path(library).expanduser())
    if root.is_file():
        raise InputError("skills can only be installed into a directory", root)
    check_home_is_outside([root])
    is_new = not root.exists()
    root.mkdir(parents=True, exist_ok=True)
    try:
        with acquire_write_lock([root]), TemporaryDirectory(prefix="skillwinnow-") as directory:
            yield _Transaction(root, resolve_path(Path(directory)))
    finally:
        if is_new:
            with suppress(OSError):  # not empty after a successful install
                root.rmdir()


class _Transaction:
    """The pending changes of one install or update."""

    def __init__(self, root: Path, work_directory: Path):
        self._root = root
        self._work_directory = work_directory
        self._library = Library.open(root)
        self._lock = read_lock_file(root)
        self._entries = {entry.path: entry for entry in self._lock.skills}
        self._sources = SourceCache(root, work_directory)
        self._directories: dict[Path, Path | None] = {}
        self._changed_names: set[str] = set()
        self._changes: list[str] = []
        self._notes: list[str] = []

    def stage_locked_skills(self) -> None:
        self._check_lock_exists()
        archived_names = self._find_archived_names()
        missing = [
            resolution.fetch_locked_skill(entry, self._sources)
            for entry in self._entries.values()
            if entry.name not in archived_names and not os.path.lexists(self._root / entry.path)
        ]
        resolution.check_collisions(self._library, self._entries.values(), missing)
        for skill in missing:
            self._stage_skill(skill)
        self._notes += [
            f"{entry.path} was edited locally, and differs from the lock file"
            for entry in self._entries.values()
            if self._is_edited(entry)
        ]

    def stage_install(self, source: Path | str, requirements: tuple[str, ...]) -> None:
        checkout = self._sources.check_out(self._sources.register_source(source))
        requests = {}
        for requirement in requirements or [skill.name for skill in checkout.library]:
            name = resolution.find_in_source(checkout, requirement).name
            requests[name] = Request(checkout.source, split_dependency(requirement)[1])
        if not requests:
            raise InputError("the source contains no skill", checkout.source)
        self._lock.requests |= requests
        self._stage_requests(requests, upgradable=set())

    def stage_update(self, names: tuple[str, ...]) -> None:
        self._check_lock_exists()
        if unknown := sorted(set(names) - self._lock.requests.keys()):
            known = ", ".join(self._lock.requests)
            raise InputError(f"{unknown[0]} was not requested with `install`; choose from {known}")
        selected = (set(names) or self._lock.requests.keys()) - self._find_archived_names()
        requests = {name: self._lock.requests[name] for name in sorted(selected)}
        # A skill with a request of its own changes only within that request's range.
        upgradable = {entry.name for entry in self._entries.values()} - self._lock.requests.keys()
        self._stage_requests(requests, upgradable)

    def commit(self, sync: bool, confirm: ConfirmCallback | None) -> Snapshot:
        """Validate the staged changes, and write them with the lock file."""
        names = self._changed_names
        overlay = self._work_directory / "candidate"
        candidate = checks.build_candidate(self._library, self._directories, names, overlay)
        checks.check_new_errors(self._library, candidate, names)
        installed_names = {
            entry.name for entry in self._entries.values() if entry.name in candidate
        }
        self._notes += checks.list_deprecation_warnings(candidate, installed_names)
        replaces_skills = any(name in self._library for name in names)
        if replaces_skills:
            self._notes.append("the tests of these skills and their dependents run the new code")

        change_set = ChangeSet()
        change_set.entries.update(self._directories)
        self._lock.skills = list(self._entries.values())
        change_set.write_text(self._root / LOCK_FILE_NAME, format_lock_file(self._lock))
        if change_set.entries and not self._changes:
            self._changes.append(f"update {LOCK_FILE_NAME}")
        snapshot = create_snapshot(
            roots=[self._root],
            decisions=[
                Decision(skill=name, action="keep" if name in self._library else "add")
                for name in sorted(names)
            ],
            changes=self._changes,
            notes=self._notes,
        )
        if confirm and not confirm(snapshot):
            raise RefusedError("nothing was changed")
        if sync:
            from skillwinnow.runtime import sync_requirements

            sync_requirements(candidate, installed_names)
        if replaces_skills:
            checks.check_tests(self._library, candidate, names)
        if change_set.entries:
            commit_changes(change_set, snapshot, [self._root])
        return snapshot

    def _stage_requests(self, requests: dict[str, Request], upgradable: set[str]) -> None:
        fetched = resolution.resolve_requests(self._library, requests, self._sources, upgradable)
        resolution.check_collisions(self._library, self._entries.values(), fetched)
        names = {skill.entry.name for skill in fetched}
        paths = {skill.entry.path for skill in fetched}
        superseded = [
            entry
            for entry in self._entries.values()
            if entry.name in names and entry.path not in paths
        ]
        old_versions = [
            resolution.refresh_version(entry, self._sources)
            or FetchedSkill(entry, read_skill(self._root / entry.path)[0])
            for entry in superseded
            if (self._root / entry.path).exists()
        ]
        retained = resolution.select_retained_versions(self._library, fetched, old_versions)
        for skill in (*fetched, *retained):
            self._stage_skill(skill)
        retained_paths = {skill.entry.path for skill in retained}
        for entry in superseded:
            if entry.path not in retained_paths:
                self._stage_removal(entry)

    def _stage_skill(self, skill: FetchedSkill) -> None:
        entry = skill.entry
        path = self._root / entry.path
        previous = self._entries.get(entry.path)
        exists = os.path.lexists(path)
        if (
            exists
            and previous
            and (previous.source, previous.digest) == (entry.source, entry.digest)
        ):
            return  # unchanged in the source, so the locked commit and any local edit stay
        self._entries[entry.path] = entry
        if exists and compute_skill_digest(path) == entry.digest:
            return
        if exists and (not previous or self._is_edited(previous)):
            raise RefusedError(f"{path} has local content that would be replaced; move it away")
        self._directories[path] = skill.spec.path
        self._changed_names.add(entry.name)
        action = "update" if exists else "install"
        self._changes.append(f"{action} {_format_entry(entry)} from {entry.source}")

    def _stage_removal(self, entry: LockedSkill) -> None:
        path = self._root / entry.path
        if self._is_edited(entry):
            raise RefusedError(f"{path} has local edits that would be lost; move it away")
        del self._entries[entry.path]
        if os.path.lexists(path):
            self._directories[path] = None
            self._changed_names.add(entry.name)
            self._changes.append(f"archive {_format_entry(entry)}")

    def _is_edited(self, entry: LockedSkill) -> bool:
        path = self._root / entry.path
        return path.exists() and compute_skill_digest(path) != entry.digest

    def _find_archived_names(self) -> set[str]:
        """Return the locked skills that a plan removed, which must not come back."""
        locked_names = {entry.name for entry in self._entries.values()}
        names = locked_names & {skill.name for skill in list_archived_skills(self._library)}
        self._notes += [f"{name} is archived, so it was skipped" for name in sorted(names)]
        return names

    def _check_lock_exists(self) -> None:
        if not (self._root / LOCK_FILE_NAME).exists():
            raise InputError(f"has no {LOCK_FILE_NAME}; run `install` with a source", self._root)


def _format_entry(entry: LockedSkill) -> str:
    return f"{entry.name}@{entry.version}" if entry.version else entry.name
