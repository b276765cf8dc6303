"""A chain's steps and results."""

from typing import Any, Literal

from msgspec import Struct

from skillwinnow.runs.record import Status
from skillwinnow.runtime.references import find_references
from skillwinnow.runtime.result import Failure


class ChainStep(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """One step of a chain. See `Chain.step` for the fields."""

    id: str
    skill: str
    input: Any = {}
    for_each: Any = None
    after: list[str] = []

    @property
    def prerequisites(self) -> set[str]:
        """The names that this step references or waits for, including `input` and `item`."""
        referenced = {path[0] for path in find_references([self.input, self.for_each])}
        return referenced.union(self.after)


class StepResult(Struct, omit_defaults=True):
    """The result of one step. `reused` counts the calls whose output came from a recording."""

    status: Status | Literal["skipped"]
    output: Any = None
    error: Failure | None = None
    reused: int = 0


class ChainResult(Struct, kw_only=True, omit_defaults=True):
    """The result of a chain.

    Attributes:
        status: `success`, or the status of the first failed step.
        output: The chain's output, on success.
        error: The failure, otherwise.
        failed_step: The id of the first failed step.
        chain_id: The recording, for `Chain.resume` and `Chain.replay`.
        run_id: The logged run.
        steps: Each step's result, by id.
    """

    status: Status
    output: Any = None
    error: Failure | None = None
    failed_step: str | None = None
    chain_id: str
    run_id: str
    steps: dict[str, StepResult]

    @property
    def ok(self) -> bool:
        """Whether every step succeeded."""
        return self.status == "success"
