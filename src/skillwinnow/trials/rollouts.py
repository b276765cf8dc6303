"""Run rollouts concurrently within a budget, and journal each result."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from queue import LifoQueue
from tempfile import TemporaryDirectory
from typing import Literal, TypedDict, Unpack

import msgspec

from skillwinnow.changes import stage
from skillwinnow.core.config import TrialSettings
from skillwinnow.core.errors import InputError, SkillwinnowError
from skillwinnow.core.paths import get_library_state_directory
from skillwinnow.core.progress import show_progress
from skillwinnow.curation import Decision
from skillwinnow.library import Library
from skillwinnow.runs import Run, mask_secrets
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.redaction import redact_record
from skillwinnow.trials.journal import TrialJournal
from skillwinnow.trials.runners import NoResultError, Runner, split_command
from skillwinnow.trials.tasks import Task
from skillwinnow.trials.variants import LibraryVariant
from skillwinnow.trials.workers import LocalWorker, Worker, WorkerLostError

log = logging.getLogger(__name__)

# Limits on consecutive failures, before and after the runner's first success. The second
# exceeds what a flaky runner reaches by chance.
MAX_INITIAL_FAILURES = 8
MAX_CONSECUTIVE_FAILURES = 40
MAX_ERROR_LENGTH = 300
DEFAULT_COMMAND_WORKERS = 4


class RolloutOptions(TypedDict, total=False):
    seed: int | None  # determines the rollouts; random by default
    workers: int | None  # concurrent rollouts; by default 4 for a command, 1 for a callable
    timeout: float | None  # seconds for one rollout
    executor: Literal["local", "ray"]


class RunnerError(SkillwinnowError):
    """The runner exceeded the limit of consecutive failures."""


@dataclass(frozen=True)
class Rollout:
    task: Task
    seed: int
    variant: LibraryVariant


def get_outcome(run: Run) -> float:
    return run.outcome or 0.0


class RolloutExecutor:
    """Runs all rollouts and enforces the budget. Results do not depend on the worker count."""

    def __init__(
        self, library: Library, workers: Sequence[Worker], journal: TrialJournal, budget: int
    ):
        self.library = library
        self.seed = journal.seed
        self.budget = budget
        self.journal = journal
        self.requested_count = 0  # unlike `started_count`, replays identically on resume
        self.applies_weights: bool | None = None  # None until declared or tested.
        self.runner_identity: object = None  # equal across processes for one runner and model
        self.failures: Counter[str] = Counter()
        self.on_result: Callable[[Run], object] = lambda run: None
        self._idle_workers: LifoQueue[Worker] = LifoQueue()
        for worker in workers:
            self._idle_workers.put(worker)
        self._workers = workers
        self._threads = ThreadPoolExecutor(len(workers))
        self._lock, self._cleanup = threading.Lock(), ExitStack()
        self._advance_progress = self._cleanup.enter_context(show_progress("rollouts", budget))
        self._temporary_directory = Path(
            self._cleanup.enter_context(TemporaryDirectory(prefix="skillwinnow-"))
        )
        self._consecutive_failures = 0
        self._failure_limit = MAX_INITIAL_FAILURES
        self._stopped = False
        self._exhausted = False
        self._variants = dict[str, LibraryVariant]()

    @property
    def started_count(self) -> int:
        return self.journal.started_count

    @property
    def remaining_budget(self) -> int:
        return 0 if self._exhausted else self.budget - self.requested_count

    @property
    def records(self) -> list[Run]:
        """All results so far, in an order that does not depend on scheduling."""
        return [run for _, run in sorted(self.journal.results.items()) if run]

    def get_variant(self, decisions: Sequence[Decision] = ()) -> LibraryVariant:
        """Return a cached private copy of the library with `decisions` applied."""
        changes = [decision for decision in decisions if decision.changes]
        name = compute_digest(
            *(msgspec.structs.replace(decision, reason="") for decision in changes)
        )
        if name not in self._variants:
            removed = frozenset(
                decision.skill for decision in changes if decision.action == "remove"
            )
            staged = stage(self.library, changes, self._temporary_directory / name)
            self._variants[name] = LibraryVariant(staged, name, removed)
        return self._variants[name]

    def run_batch(self, batch: Sequence[Rollout]) -> list[Run | None]:
        """Run `batch`, and return each rollout's record, or None if it has no result."""
        self.requested_count += len(batch)
        keys = [
            compute_digest(rollout.task.id, rollout.seed, rollout.variant.key) for rollout in batch
        ]
        results = self.journal.results
        batch_by_key = dict(zip(keys, batch, strict=True))
        self._advance_progress(len(batch_by_key.keys() & results.keys()))
        # Fast failures can reach the limit before a slow success resets the count.
        while not self._exhausted:
            pending = {key: item for key, item in batch_by_key.items() if key not in results}
            if not pending:
                break
            list(self._threads.map(self._run_on_idle_worker, pending, pending.values()))
            if self._consecutive_failures >= self._failure_limit:
                cause = self.failures.most_common(1)[0][0]
                raise RunnerError(
                    f"the runner failed {self._consecutive_failures} times in a row: {cause}"
                )
        return [results.get(key) for key in keys]

    def _run_on_idle_worker(self, key: str, rollout: Rollout) -> None:
        worker = self._idle_workers.get()
        try:
            self._attempt_rollout(worker, rollout, key)
        finally:
            self._idle_workers.put(worker)

    def _attempt_rollout(
        self, worker: Worker, rollout: Rollout, key: str, retry: bool = True
    ) -> None:
        if self._stopped or self._consecutive_failures >= self._failure_limit:
            return
        worker.prepare(rollout.variant)
        with self._lock:
            self._exhausted |= self.started_count >= self.budget
            if self._exhausted or self._stopped:
                return
            self.journal.record_start(key)
        run, cause = None, ""
        try:
            run = self._complete_record(
                worker.run(rollout.task, rollout.seed, rollout.variant), rollout, key
            )
        except NoResultError as error:
            if retry and isinstance(error, WorkerLostError):  # not a runner failure
                self._attempt_rollout(worker, rollout, key, retry=False)
                return
            cause = mask_secrets(str(error))[:MAX_ERROR_LENGTH]
        with self._lock:
            if self._stopped and not run:
                return
            self.journal.record_result(key, run)
            self._advance_progress(1)
            if run:
                self._consecutive_failures = 0
                self._failure_limit = MAX_CONSECUTIVE_FAILURES
                self.on_result(run)
            else:
                self._consecutive_failures += 1
                self.failures[cause] += 1

    def _complete_record(self, run: Run, rollout: Rollout, key: str) -> Run:
        """Validate `run`, add the task and assignment fields, and redact it."""
        task, variant = rollout.task, rollout.variant
        for step in run.steps:
            if step.status == "success" and variant.is_unavailable(step.skill):
                raise NoResultError(f"the agent ran {step.skill}, which was not on offer")
        completed = msgspec.structs.replace(
            run,
            run_id=f"{self.journal.id}-{key}",
            task_id=task.id,
            task_type=task.type or run.task_type,
            timestamp=run.timestamp or datetime.now(UTC).isoformat(timespec="seconds"),
            query=run.query or task.query,
            available=[offer.name for offer in variant.offers],
            withheld=None if variant.withheld is None else sorted(variant.withheld),
            withhold_probability=None if variant.withheld is None else 0.5,
        )
        redact_record(completed, max_length=None)
        return completed

    def close(self) -> None:
        with self._lock:
            self._stopped = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.interrupt()
        self._threads.shutdown()
        with ThreadPoolExecutor(len(self._workers)) as closing:
            list(closing.map(lambda worker: worker.stop(), self._workers))
        self._cleanup.close()


@contextmanager
def open_rollouts(
    library: Library,
    runner: Runner,
    tasks: Sequence[Task],
    budget: int,
    purpose: object,
    **options: Unpack[RolloutOptions],
) -> Iterator[RolloutExecutor]:
    """Start a trial, or resume the unfinished one with the same purpose, skills and runner."""
    if budget < 2:
        raise InputError(f"budget must be at least 2 rollouts, got {budget}")
    seed = options.pop("seed", None)
    executor = options.pop("executor", "local")
    overrides = {name: value for name, value in options.items() if value is not None}
    try:
        configured = msgspec.structs.asdict(library.config.trial)
        settings = msgspec.convert(configured | overrides, TrialSettings)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    worker_count = settings.workers or (DEFAULT_COMMAND_WORKERS if isinstance(runner, str) else 1)
    runner_identity = _get_runner_identity(runner), library.config.model
    if runner == "builtin":
        from skillwinnow.runtime.agent.loop import AgentRunner

        if not library.config.model:
            raise InputError("the built-in agent needs a `model` in skillwinnow.toml")
        runner = AgentRunner(library.config.model)
    workers: Sequence[Worker]
    if executor == "ray":
        from skillwinnow.trials.cluster import RayWorker

        workers = [RayWorker(runner, settings.timeout) for _ in range(worker_count)]
    elif executor != "local":
        raise InputError(f"executor must be local or ray, got {executor!r}")
    else:
        if isinstance(runner, str):
            split_command(runner)  # reject an invalid command before the budget is charged
        workers = [LocalWorker(runner, settings.timeout) for _ in range(worker_count)]

    skills = [
        (skill.name, library.fingerprint(skill.name), library.weight(skill.name))
        for skill in library
    ]
    name = compute_digest(purpose, runner_identity, seed, skills, [task.line for task in tasks])
    journal = TrialJournal(get_library_state_directory(library.path, "trials"), name, seed)
    if journal.started_count:
        log.warning(
            "resuming after %d rollouts; give a new --seed to start afresh", journal.started_count
        )
    with ExitStack() as stack:
        stack.push(lambda failure, *_: journal.close(finished=failure is None))
        rollout_executor = RolloutExecutor(library, workers, journal, budget)
        rollout_executor.applies_weights = getattr(runner, "applies_weights", None)
        rollout_executor.runner_identity = runner_identity
        stack.callback(rollout_executor.close)
        try:
            yield rollout_executor
        except KeyboardInterrupt, RunnerError:
            if any(journal.results.values()):
                log.warning("the results so far are kept: run the same command again to resume")
            raise
    for cause, failure_count in rollout_executor.failures.most_common(3):
        log.warning(
            "%d of %d rollouts gave no result: %s",
            failure_count,
            rollout_executor.started_count,
            cause,
        )


def _get_runner_identity(runner: Runner) -> str:
    """Return a name for `runner` that is stable across processes."""
    if isinstance(runner, str):
        return runner
    definition = runner if hasattr(runner, "__qualname__") else type(runner)
    return f"{definition.__module__}.{definition.__qualname__}"
