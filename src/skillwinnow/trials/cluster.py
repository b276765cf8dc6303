"""Rollouts and log reading on a Ray cluster that is already running."""

import io
import logging
import os
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillwinnow.changes import StagedLibrary, stage
from skillwinnow.core.errors import InputError, MissingExtraError, SkillwinnowError
from skillwinnow.library import Library
from skillwinnow.runs import Run
from skillwinnow.trials.runners import NoResultError, Runner, RunnerClient
from skillwinnow.trials.tasks import Task
from skillwinnow.trials.variants import LibraryVariant
from skillwinnow.trials.workers import WorkerLostError, run_rollout

try:
    import ray
    from ray.exceptions import RayActorError
except ImportError:
    if sys.version_info >= (3, 15):
        raise InputError("the ray extra requires Python 3.14: Ray has no build for 3.15") from None
    raise MissingExtraError("ray") from None

MAX_ACTOR_ATTEMPTS = 3


def connect_to_cluster() -> None:
    """Connect to the cluster at RAY_ADDRESS, or the local one. Never start a cluster."""
    if not ray.is_initialized():
        address = os.environ.get("RAY_ADDRESS") or "auto"
        # Ray has no public switch for the notices that it prints into our standard output.
        ray._private.worker._worker_logs_enabled = False
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError:
            raise InputError("no Ray cluster: run `ray start --head`, or set RAY_ADDRESS") from None
        except Exception as error:  # address, version and authentication errors share no base
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"cannot connect to the Ray cluster at {address}: {cause}") from None


def ray_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on the cluster. Ray runs an item again if its worker dies."""
    connect_to_cluster()
    remote = ray.remote(_capture_errors).options(scheduling_strategy="SPREAD")
    for reference in [remote.remote(function, item) for item in items]:
        yield _unwrap_result(ray.get(reference))


def _capture_errors(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`, and return user-facing errors so that Ray adds no traceback."""
    try:
        return function(*arguments)
    except (SkillwinnowError, NoResultError, OSError) as error:
        return error


def _unwrap_result(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


class _RunnerActor:
    """The remote side of a RayWorker. It shares no file system with the driver."""

    def __init__(self, runner: Runner, timeout: float, directory: Path):
        with suppress(OSError):  # if it exists, relative paths resolve as in the driver
            os.chdir(directory)
        self._agent = RunnerClient(runner, timeout)
        self._stages = dict[str, StagedLibrary]()
        self._scratch = tempfile.TemporaryDirectory(prefix="skillwinnow-")

    def load(self, name: str, archive: bytes | None, entry_path: str) -> None:
        if archive:
            directory = Path(self._scratch.name, name)
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar_file:
                tar_file.extractall(directory / "sent", filter="tar")
            self._stages[name] = stage(
                Library.open(directory / "sent" / entry_path), [], directory / "staged"
            )

    def run(self, name: str, *arguments: Any) -> Any:
        return _capture_errors(run_rollout, self._agent, self._stages[name], *arguments)

    def stop(self) -> None:
        self._agent.interrupt()
        self._agent.stop()
        self._scratch.cleanup()


class RayWorker:
    def __init__(self, runner: Runner, timeout: float):
        connect_to_cluster()
        self._arguments = runner, timeout, Path.cwd()
        self._actor: Any = None
        self._loaded: set[str] = set()
        self._interrupted = False

    def prepare(self, variant: LibraryVariant) -> None:
        """Upload `variant`. This restarts an actor that died while idle, at no rollout cost."""
        for _ in range(MAX_ACTOR_ATTEMPTS):
            if self._actor is None:
                # A rollout is I/O-bound, so it reserves no CPU.
                options = {"num_cpus": 0, "max_concurrency": 2, "scheduling_strategy": "SPREAD"}
                self._actor = ray.remote(_RunnerActor).options(**options).remote(*self._arguments)
                self._loaded = set()
            archive, entry_path = (
                (None, "") if variant.name in self._loaded else _pack_library(variant.stage)
            )
            try:
                self._wait_for_result(self._actor.load.remote(variant.name, archive, entry_path))
            except WorkerLostError as error:
                cause = error
            else:
                self._loaded.add(variant.name)
                return
        raise SkillwinnowError(f"cannot keep a Ray worker running: {cause.__cause__}")

    def run(self, task: Task, seed: int, variant: LibraryVariant) -> Run:
        arguments = variant.name, task, seed, variant.offers, variant.withheld
        run: Run = self._wait_for_result(self._actor.run.remote(*arguments))
        return run

    def _wait_for_result(self, reference: Any) -> Any:
        while not ray.wait([reference], timeout=0.2)[0]:
            if self._interrupted:
                raise NoResultError("interrupted")
        try:
            return _unwrap_result(ray.get(reference))
        except RayActorError as error:
            self._actor = None
            raise WorkerLostError("a Ray worker died") from error

    def interrupt(self) -> None:
        self._interrupted = True

    def stop(self) -> None:
        if self._actor is not None:
            ray.wait([self._actor.stop.remote()], timeout=10)
            ray.kill(self._actor)


def _pack_library(staged: StagedLibrary) -> tuple[bytes, str]:
    """Return `staged` as a tar archive, and the library's path inside it."""
    directory = staged.path if staged.path.is_dir() else staged.path.parent
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar_file:
        tar_file.add(directory, "library")
    return archive.getvalue(), str("library" / staged.path.relative_to(directory))
