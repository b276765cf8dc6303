"""Commit a change set atomically, with a write-ahead journal.

All data is first written outside the library. The commit then consists only of renames, of which
the last publishes the snapshot. Before that rename, the journal lets the next command revert it.
"""

import errno
import logging
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import Struct

from skillwinnow.changes import file_trees
from skillwinnow.changes.change_set import ChangeSet, write_entries
from skillwinnow.changes.snapshots import FORMAT, Snapshot, SnapshotStep, read_record, write_record
from skillwinnow.core.errors import SkillwinnowError
from skillwinnow.core.paths import get_data_directory, get_library_state_directory
from skillwinnow.library.paths import resolve_path

log = logging.getLogger(__name__)


class Swap(Struct):
    step: SnapshotStep
    incoming: str  # the new entry, on the same mount as its destination
    outgoing: str  # the destination of the old entry


class Journal(Struct, kw_only=True):
    format: int = FORMAT
    work: str  # holds `pending.json` until the change is complete
    swaps: list[Swap]


def get_journal_path() -> Path:
    return get_data_directory() / "journal.json"


@contextmanager
def acquire_write_lock(roots: Collection[Path] = ()) -> Iterator[Snapshot | None]:
    """Hold the write lock, and yield the snapshot of an interrupted change that was reverted.

    One lock covers all libraries, because they share roots and host settings.
    """
    lock = FileLock(get_data_directory() / "changes.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.warning("waiting for another apply or rollback to finish")
        lock.acquire()
    with ExitStack() as stack:
        stack.callback(lock.release)
        if sys.platform != "win32":  # also exclude processes with another SKILLWINNOW_HOME
            import fcntl

            paths = map(resolve_path, roots)
            for directory in sorted({path if path.is_dir() else path.parent for path in paths}):
                with suppress(OSError):  # some file systems cannot lock a directory
                    descriptor = os.open(directory, os.O_RDONLY)
                    stack.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
        interrupted = _resolve_journal()
        if interrupted:
            log.warning(
                "an interrupted %s was undone", "rollback" if interrupted.undone else "apply"
            )
        yield interrupted


def recover() -> None:
    """Wait for a running change, or revert an interrupted one. With neither, write nothing."""
    if get_journal_path().exists():
        with acquire_write_lock():
            pass


def commit_changes(change_set: ChangeSet, snapshot: Snapshot, roots: Collection[Path] = ()) -> None:
    """Write `change_set` and store `snapshot` atomically. The caller must hold the write lock."""
    command = "rollback" if snapshot.undone else "apply"
    work_directory = snapshot.directory / "rollback" if snapshot.undone else snapshot.directory
    groups = change_set.group_entries(roots)
    try:
        file_trees.remove_tree(work_directory)  # left by a kill before the journal was written
        work_directory.mkdir(mode=0o700)
        swaps = []
        for index, (top_path, entries) in enumerate(groups.items()):
            new = work_directory / f"{index}.new"
            write_entries(top_path, entries, new)
            step = SnapshotStep(
                str(top_path),
                file_trees.compute_digest(top_path),
                file_trees.compute_digest(new),
                top_path in change_set.documents,
            )
            prefix = f"{work_directory / str(index)}"
            if not _can_rename_between(top_path, new):
                prefix = f"{top_path.parent / '.skillwinnow'}-{snapshot.id}-{index}"
            swaps.append(Swap(step, f"{prefix}.in", f"{prefix}.old"))
        if not snapshot.undone:
            snapshot.steps = [swap.step for swap in swaps]
        write_record(work_directory / "pending.json", snapshot)
        write_record(get_journal_path(), Journal(work=str(work_directory), swaps=swaps))
        _prepare_swaps(swaps, work_directory)
        change_set.check_unchanged()
        for swap in swaps:
            if swap.step.old and not os.path.lexists(swap.outgoing):
                Path(swap.step.path).rename(swap.outgoing)
            if swap.step.new:
                Path(swap.incoming).replace(swap.step.path)
        for directory in {work_directory, *(top_path.parent for top_path in groups)}:
            file_trees.fsync_tree(directory, deep=False)
        (work_directory / "pending.json").replace(snapshot.directory / "snapshot.json")
    except BaseException as error:
        if not get_journal_path().exists():
            file_trees.remove_tree(work_directory)
        _resolve_journal()
        if isinstance(error, OSError):
            raise SkillwinnowError(f"the {command} failed and changed nothing: {error}") from None
        raise
    with suppress(OSError):  # already committed; the next command cleans up
        _resolve_journal()
        for root in snapshot.roots:  # record each root's identity, to detect a later move
            get_library_state_directory(Path(root))


def _can_rename_between(path: Path, other: Path) -> bool:
    """Return whether a rename can move entries between the two paths' directories."""
    if path.parent.stat().st_dev != other.parent.stat().st_dev:
        return False
    if any(file_trees.is_real_directory(p) and not os.access(p, os.W_OK) for p in (path, other)):
        return False  # a read-only directory cannot move to another parent
    try:  # across bind mounts, rename fails with EXDEV before it looks up the source
        (other.parent / "absent").rename(path.parent / ".skillwinnow-absent")
    except OSError as error:
        return error.errno != errno.EXDEV
    return True


def _prepare_swaps(swaps: list[Swap], work_directory: Path) -> None:
    """Copy the new entries to their incoming paths, and back up the old entries."""
    for index, swap in enumerate(swaps):
        path, outgoing = Path(swap.step.path), Path(swap.outgoing)
        old = work_directory / f"{index}.old"
        new = work_directory / f"{index}.new"
        if swap.step.new:
            file_trees.copy_tree(new, Path(swap.incoming))
            file_trees.fsync_tree(Path(swap.incoming))
        if swap.step.old and outgoing != old:
            file_trees.copy_tree(path, old)
            file_trees.fsync_tree(old)
        is_replacement = swap.step.old and swap.step.new
        if is_replacement and not any(map(file_trees.is_real_directory, (path, new))):
            # Copy instead of renaming, so that the file exists throughout its replacement.
            file_trees.copy_tree(path, outgoing)
            file_trees.fsync_tree(outgoing)


def _resolve_journal() -> Snapshot | None:
    """Clean up after the journaled change. If it is incomplete, revert it and return it."""
    if not get_journal_path().exists():
        return None
    journal = read_record(get_journal_path(), Journal)
    work_directory = Path(journal.work)
    pending = work_directory / "pending.json"
    incomplete = read_record(pending, Snapshot) if pending.exists() else None
    conflicts = [swap for swap in reversed(journal.swaps) if incomplete and not _revert_swap(swap)]
    temporary_paths = [path for swap in journal.swaps for path in (swap.incoming, swap.outgoing)]
    for temporary_path in map(Path, temporary_paths):
        try:
            if temporary_path.parent != work_directory:
                file_trees.remove_tree(temporary_path)
        except PermissionError:  # a retry would fail too, and block every command
            log.warning(
                "%s is a temporary copy that could not be deleted; delete it", temporary_path
            )
    if conflicts:
        backup_directory = work_directory.rename(
            get_data_directory("interrupted") / str(work_directory.stat().st_mtime_ns)
        )
        for swap in conflicts:
            old = backup_directory / f"{journal.swaps.index(swap)}.old"
            hint = f"; its previous content is in {old}" if os.path.lexists(old) else ""
            log.warning(
                "%s was modified after the interruption, and was not reverted%s",
                swap.step.path,
                hint,
            )
    get_journal_path().unlink()
    if incomplete:
        file_trees.remove_tree(work_directory)
    return incomplete


def _revert_swap(swap: Swap) -> bool:
    """Revert `swap` from any intermediate state. Return False if the path changed since."""
    path, outgoing = Path(swap.step.path), Path(swap.outgoing)
    current_digest = file_trees.compute_digest(path)
    if current_digest == swap.step.old:
        return True
    if current_digest not in (None, swap.step.new) or not path.parent.is_dir():
        return False
    if swap.step.old and file_trees.compute_digest(outgoing) is None:
        return False
    if current_digest and (
        not swap.step.old
        or file_trees.is_real_directory(path)
        or file_trees.is_real_directory(outgoing)
    ):
        path.rename(swap.incoming)
    if swap.step.old:
        outgoing.replace(path)
    return True
