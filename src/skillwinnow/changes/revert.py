"""Roll back an apply, preserving later changes."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from skillwinnow.changes import file_trees
from skillwinnow.changes.archive import LibraryReference, get_roots, load_snapshots
from skillwinnow.changes.change_set import ChangeSet
from skillwinnow.changes.documents import revert_changes
from skillwinnow.changes.journal import acquire_write_lock, commit_changes
from skillwinnow.changes.on_demand import reconcile_rollback, refresh_on_demand_index
from skillwinnow.changes.snapshots import Snapshot, get_timestamp
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.core.paths import get_current_path
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library.hosts.settings import parse_settings
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.scanner import find_skill_file


def rollback(
    library: LibraryReference,
    *,
    number: int | None = None,
    confirm: Callable[[Snapshot], bool] | None = None,
) -> Snapshot:
    """Undo an apply, restoring content, modes and symlinks.

    Args:
        library: The library, its path or its roots.
        number: The `id` of the apply; by default, the latest one that is not undone.
        confirm: Receives the snapshot to undo, and returns False to cancel.

    Returns:
        The snapshot. Its `left` field lists the paths that changed later and were skipped.

    Raises:
        InputError: If the library does not exist or the snapshot is damaged.
        RefusedError: If there is no such apply or `confirm` returns False.
    """
    roots = [resolve_path(root) for root in get_roots(library)]
    with acquire_write_lock(roots) as interrupted:
        is_same_library = (
            interrupted and number is None and set(map(str, roots)) & set(interrupted.roots)
        )
        if interrupted and is_same_library and not interrupted.undone:
            interrupted.undone = get_timestamp()  # recovery has just reverted the latest apply
            return interrupted
        active_snapshots = [
            snapshot
            for snapshot in load_snapshots(roots)
            if not snapshot.undone and number in (None, snapshot.id)
        ]
        if not active_snapshots:
            _check_roots_exist(roots)
            description = "apply" if number is None else f"apply {number}"
            raise RefusedError(
                f"there is no {description} to roll back in {format_name_list([*map(str, roots)])}"
            )
        snapshot = active_snapshots[-1]
        _check_roots_exist(_get_modified_roots(snapshot))
        change_set = _stage_rollback(snapshot)
        if confirm and not confirm(snapshot):
            raise RefusedError("nothing was changed")
        snapshot.undone = get_timestamp()
        commit_changes(change_set, snapshot)
    refresh_on_demand_index()
    return snapshot


def _get_modified_roots(snapshot: Snapshot) -> set[Path]:
    """Return the roots that contain a changed path, or the parent of one that was replaced."""
    changed_paths = {Path(step.path) for step in snapshot.steps}
    changed_parents = {parent for path in changed_paths for parent in path.parents}
    roots = set(map(Path, snapshot.roots))
    return (roots & changed_parents) | {root.parent for root in roots & changed_paths}


def _check_roots_exist(roots: Iterable[Path]) -> None:
    """Refuse to recreate a missing root, which would consume the moved library's snapshot."""
    for root in roots:
        if not root.exists():
            current_path = get_current_path(root)
            hint = "if it moved, run rollback on its new path; if it was deleted, create it again"
            if current_path != root:
                hint = f"it moved to {current_path}"
            raise InputError(f"the library does not exist; {hint}", root)


def _stage_rollback(snapshot: Snapshot) -> ChangeSet:
    change_set = ChangeSet()
    conflicts: dict[Path, Path] = {}
    for index, step in enumerate(snapshot.steps):
        path = Path(step.path)
        old, new = (snapshot.directory / f"{index}.{side}" for side in ("old", "new"))
        if file_trees.compute_digest(old) != step.old:
            hint = f"repair it, or move {snapshot.directory} away to give up undoing that apply"
            raise InputError(f"the snapshot of {path} is damaged; {hint}", old)
        if not step.shared or not _revert_entries(change_set, path, old, new, conflicts):
            _revert_path(change_set, path, old, new, conflicts)
    # Skip all of an edited skill: its text may refer to files that the apply added.
    for path, old in list(conflicts.items()):
        if old.is_file() and find_skill_file("", [path.name]):
            change_set.entries = {
                staged_path: entry
                for staged_path, entry in change_set.entries.items()
                if path.parent not in staged_path.parents
            }
    reconcile_rollback(change_set)
    snapshot.left = [
        _describe_conflict(path, old, path in change_set.documents)
        for path, old in conflicts.items()
    ]
    return change_set


def _describe_conflict(path: Path, backup: Path, is_entry: bool) -> str:
    subject = f"an entry in {path}" if is_entry else str(path)
    hint = f"; its state before the apply is in {backup}" if os.path.lexists(backup) else ""
    return f"{subject} has changed since, and is left alone{hint}"


def _revert_path(
    change_set: ChangeSet, path: Path, old: Path, new: Path, conflicts: dict[Path, Path]
) -> None:
    ancestor = next(parent for parent in path.parents if os.path.lexists(parent))
    if resolve_path(ancestor) != ancestor or not ancestor.is_dir():  # never write through a link
        conflicts[path] = old
    elif (current := file_trees.compute_digest(path)) == file_trees.compute_digest(old):
        pass
    elif current == file_trees.compute_digest(new):
        change_set.entries[path] = old if os.path.lexists(old) else None
    elif current and all(map(_is_container_or_absent, (path, old, new))):
        sides = [side for side in (old, new) if file_trees.is_real_directory(side)]
        for name in sorted({child.name for side in sides for child in side.iterdir()}):
            _revert_path(change_set, path / name, old / name, new / name, conflicts)
    elif not (
        path.match("settings*.json") and _revert_entries(change_set, path, old, new, conflicts)
    ):  # a settings file in a directory that the apply created
        conflicts[path] = old


def _is_container_or_absent(path: Path) -> bool:
    """Return whether `path` is absent, or a directory that is not itself a skill."""
    if not file_trees.is_real_directory(path):
        return not os.path.lexists(path)
    return not find_skill_file("", [child.name for child in path.iterdir()])


def _revert_entries(
    change_set: ChangeSet, path: Path, old: Path, new: Path, conflicts: dict[Path, Path]
) -> bool:
    """Revert only the apply's entries in an edited shared file. Return False if not applicable."""
    if (
        resolve_path(path) != path
        or not path.is_file()
        or file_trees.compute_digest(path) == file_trees.compute_digest(new)
    ):
        return False
    try:
        texts = [side.read_text("utf-8-sig") if side.exists() else "" for side in (old, new)]
        before, after = (parse_settings(text, path) for text in texts)
        current = change_set.load_document(path)
    except InputError:
        return False
    entry_conflicts: list[object] = []
    change_set.documents[path] = revert_changes(before, after, current, entry_conflicts)
    if entry_conflicts:
        conflicts[path] = old
    return True
