"""Keep a runtime and a router synchronized with a library that is being edited."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from threading import RLock
from time import monotonic, time_ns

from skillwinnow.core.errors import SkillwinnowError
from skillwinnow.library import Library
from skillwinnow.library.config import get_config_path
from skillwinnow.library.scanner import SKIPPED_DIRECTORIES
from skillwinnow.routing import Router
from skillwinnow.runs import Runs, concat, read_runs
from skillwinnow.runtime import Runtime

_RUNS_TTL_SECONDS = 600
_POLL_INTERVAL_FACTOR = 20  # times the duration of the last poll, which bounds its overhead
_TIMESTAMP_RESOLUTION_NS = 20_000_000  # two writes within it may get the same ctime
_DEFINITION_SUFFIXES = ("skill.md", "manifest.yaml", "manifest.yml", ".py")

type FileSignature = tuple[int, int, int] | None  # ctime, size and inode; None if missing


class LiveLibrary:
    """A runtime and a router that reload when the library changes. Threads can share it.

    With `rollout_directory`, `library` is a trial's variant: it is served as given, its logs go to
    that directory, and routing learns only from `runs`.
    """

    def __init__(
        self, library: Library, runs: Runs | None = None, rollout_directory: Path | None = None
    ):
        self._is_rollout = rollout_directory is not None
        self._extra_runs = runs
        self._runs: Runs | None = None
        self._router: Router | None = None
        self._router_runs: Runs | None = None
        self._lock = RLock()
        self._next_poll_time = 0.0
        self._runs_expiry_time = 0.0
        self._snapshot = _FileSystemSnapshot(library.roots)
        if not self._is_rollout:
            # It may have changed between the caller's read and the snapshot.
            library = Library.open(*library.roots)
        self.runtime = Runtime(library, state_directory=rollout_directory)

    def reload_if_changed(self) -> None:
        """Poll the library's files, at a limited rate, and reload it if a definition changed."""
        with self._lock:
            start_time = monotonic()
            if start_time < self._next_poll_time:
                return
            is_stale = self._snapshot.is_stale()
            self._next_poll_time = start_time + _POLL_INTERVAL_FACTOR * (monotonic() - start_time)
            if not is_stale:
                return
            roots = self.runtime.library.roots
            previous_files = self._snapshot.files
            self._snapshot = _FileSystemSnapshot(roots)
            if self._snapshot.files == previous_files:  # only a cache or data file was added
                return
            try:
                self.runtime.reload(Library.open(*roots))
            except (SkillwinnowError, OSError) as error:
                logging.getLogger(__name__).warning("%s; serving the previous library", error)

    def get_runs(self) -> Runs:
        """Return the given runs and the library's logged runs, which are cached for a time."""
        if self._is_rollout and self._extra_runs is not None:
            return self._extra_runs
        with self._lock:
            if self._runs is None or monotonic() > self._runs_expiry_time:
                logged = read_runs(library=self.runtime.library)
                self._runs = concat(self._extra_runs, logged) if self._extra_runs else logged
                self._runs_expiry_time = monotonic() + _RUNS_TTL_SECONDS
            return self._runs

    def get_router(self) -> Router:
        """Return a router for the current library and runs."""
        with self._lock:
            library = self.runtime.library
            runs = self.get_runs()
            router = self._router
            if router is None or router.library is not library or self._router_runs is not runs:
                router = self._router = Router(library, runs, router)
                self._router_runs = runs
            return router

    def invalidate_runs(self) -> None:
        """Make the next search read the logs again."""
        self._runs_expiry_time = 0.0


class _FileSystemSnapshot:
    """Signatures of the files that define skills, and of directories, which reveal additions."""

    def __init__(self, roots: Sequence[Path]):
        stable_before = time_ns() - _TIMESTAMP_RESOLUTION_NS
        file_paths = [str(get_config_path(root)) for root in roots]
        file_paths += [str(root) for root in roots if not root.is_dir()]
        # A root is also read unresolved, since it may be a symlink.
        directories = {str(root): read_signature(str(root)) for root in roots}
        pending = [os.path.realpath(root) for root in roots]
        # A symlink may lead to a visited directory, or to an ancestor of the library.
        visited = {str(ancestor) for root in roots for ancestor in root.resolve().parents}
        visited -= set(pending)
        while pending:
            directory = pending.pop()
            if directory in visited:
                continue
            visited.add(directory)
            directories[directory] = read_signature(directory)
            _, subdirectories, file_names = next(os.walk(directory), ("", [], []))
            for path in (
                f"{directory}/{name}" for name in subdirectories if name not in SKIPPED_DIRECTORIES
            ):
                if Path(path).is_symlink():
                    file_paths.append(path)  # the link's name is the skill's name
                    path = os.path.realpath(path)
                pending.append(path)
            file_paths += [
                f"{directory}/{name}"
                for name in file_names
                if name.lower().endswith(_DEFINITION_SUFFIXES)
            ]
        self.files = {path: read_signature(path) for path in file_paths}
        self._signatures = [*directories.items(), *self.files.items()]
        self._has_recent_write = any(
            signature and stable_before < signature[0] < time_ns()
            for _, signature in self._signatures
        )

    def is_stale(self) -> bool:
        return self._has_recent_write or any(
            read_signature(path) != signature for path, signature in self._signatures
        )


def read_signature(path: str) -> FileSignature:
    try:
        status = os.stat(path)  # noqa: PTH116 (several times faster than Path.stat)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino
