"""The result of a call. Callers receive failures as data, not as exceptions."""

from typing import Any, Literal

from msgspec import Struct

from skillwinnow.runs.record import Status

FailureKind = Literal[
    "unknown_skill",
    "not_executable",  # a SKILL.md or an entry of a tool list, which has no code
    "withheld",  # randomly excluded from this run
    "faulty",  # the package or a dependency cannot be loaded
    "invalid_input",
    "invalid_output",
    "error",  # the skill raised an exception
    "crash",  # the skill exited, or its process was killed
    "timeout",
]


class Failure(Struct, frozen=True):
    """Why a call failed.

    Attributes:
        kind: The category of the failure.
        message: A description for a person or a model.
        retryable: Whether the same call can safely be repeated.
        details: Each validation error, or the last frames of the traceback.
    """

    kind: FailureKind
    message: str
    retryable: bool = False
    details: list[str] = []

    def __str__(self) -> str:
        return "\n  ".join([self.message, *self.details])


class Result(Struct, kw_only=True):
    """The result of one call, including its retries.

    Attributes:
        status: `success`, `failure` or `timeout`.
        output: The skill's output, on success.
        error: The failure, otherwise.
        skill: The resolved name of the skill.
        version: The resolved version.
        summary: The output's summary, if the manifest declares `output_summary`.
        attempts: The number of times that the skill's code was started.
        duration_ms: The wall-clock duration of all attempts.
        output_bytes: The size of the output as JSON.
        run_id: The logged run that contains the call.
    """

    status: Status
    output: Any = None
    error: Failure | None = None
    skill: str
    version: str | None = None
    summary: Any = None
    attempts: int = 0
    duration_ms: float = 0.0
    output_bytes: int | None = None
    run_id: str | None = None

    @property
    def ok(self) -> bool:
        """Whether the call succeeded."""
        return self.status == "success"


class CallError(Exception):
    """Propagates a `Failure` inside the runtime, to the code that builds the `Result`."""

    def __init__(self, kind: FailureKind, message: str, details: list[str] | None = None):
        self.failure = Failure(kind, message, details=details or [])
