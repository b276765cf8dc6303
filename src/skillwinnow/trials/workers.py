"""A worker is one instance of the runner, local or remote."""

from typing import Protocol

from skillwinnow.changes import Offer, StagedLibrary
from skillwinnow.runs import Run
from skillwinnow.trials.runners import NoResultError, RunnerClient
from skillwinnow.trials.tasks import Task
from skillwinnow.trials.variants import LibraryVariant


class WorkerLostError(NoResultError):
    """The worker's process or machine was lost during a rollout."""


class Worker(Protocol):
    def prepare(self, variant: LibraryVariant) -> None:
        """Make `variant` available to the worker. This does not count as a rollout."""

    def run(self, task: Task, seed: int, variant: LibraryVariant) -> Run:
        """Run one rollout. Raise NoResultError if it has no outcome."""

    def interrupt(self) -> None:
        """Cancel the current and all later rollouts. Called from another thread."""

    def stop(self) -> None: ...


class LocalWorker(RunnerClient):
    def prepare(self, variant: LibraryVariant) -> None:
        pass

    def run(self, task: Task, seed: int, variant: LibraryVariant) -> Run:
        return run_rollout(self, variant.stage, task, seed, variant.offers, variant.withheld)


def run_rollout(
    client: RunnerClient,
    staged: StagedLibrary,
    task: Task,
    seed: int,
    offers: list[Offer],
    withheld: frozenset[str] | None,
) -> Run:
    with staged.variant(without=withheld or ()) as path:
        request = {"task": task.line, "seed": seed, "library": path, "skills": offers}
        return client.request_run(request, task.given_id)
