"""A run in progress: one request, the skills offered for it, and its calls so far."""

import atexit
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from skillwinnow.core.errors import InputError
from skillwinnow.library.versions import split_dependency
from skillwinnow.runs.record import Run, Status, Step
from skillwinnow.runtime.execution.drivers import Operation, run_async, run_sync
from skillwinnow.runtime.execution.executor import Executor
from skillwinnow.runtime.result import Failure, Result
from skillwinnow.runtime.run_log import RunLog, get_timestamp

# Logging after every step is quadratic, so a longer run is logged at geometric intervals.
_MAX_EAGERLY_LOGGED_STEPS = 50
_LOG_GROWTH_FACTOR = 1.1


class ActiveRun:
    """A run that `Runtime.start` opened.

    It is logged again after each step and readers use its last record, so closing is optional.

    Attributes:
        id: The `run_id` in the log.
        record: The run as it is logged.
        withheld: The skills that are randomly excluded from this run.
    """

    def __init__(
        self,
        record: Run,
        get_executor: Callable[[], Executor],
        log: RunLog,
        withheld: frozenset[str],
    ):
        self.id = str(record.run_id)
        self.record = record
        self.withheld = withheld
        self._get_executor = get_executor
        self._log = log
        self._logged_step_count = 0
        self._has_unlogged_steps = False

    @property
    def available(self) -> list[str]:
        """The names of the skills offered so far."""
        return list(self.record.available or ())

    def offer(self, names: Iterable[str]) -> list[str]:
        """Record the skills that would be shown to the model, and return those not withheld."""
        names = list(names)
        offered = [name for name in names if name not in self.withheld]
        if names:
            self.record.available = list(dict.fromkeys([*self.available, *offered]))
        if self.record.withheld is not None:
            withheld = self.withheld.intersection(names).union(self.record.withheld)
            self.record.withheld = sorted(withheld)
        self._write_record()
        return offered

    def call(self, name: str, payload: Mapping[str, Any] | None = None) -> Result:
        """Call a skill as a step of this run. See `Runtime.call`."""
        return run_sync(self._call_skill(name, payload))

    async def acall(self, name: str, payload: Mapping[str, Any] | None = None) -> Result:
        """Call a skill asynchronously as a step of this run. See `Runtime.call`."""
        return await run_async(self._call_skill(name, payload))

    def record_step(self, name: str, status: Status = "success", tokens: int | None = None) -> None:
        """Record a use of a skill that executed no code, such as loading a SKILL.md."""
        self.append_steps([Step(name, status, tokens=tokens, timestamp=get_timestamp())])

    def finish(self, success: bool | None = None, score: float | None = None) -> None:
        """Log any unlogged steps, and the outcome if one is given. Otherwise it stays unknown.

        Args:
            success: Whether the task succeeded.
            score: A graded outcome from 0 to 1.

        Raises:
            InputError: `score` is out of range.
        """
        if success is not None or score is not None:
            self.record.score = validate_score(score)
            self.record.task_success = success
            self._write_record()
        elif self._has_unlogged_steps:
            self._write_record()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def _call_skill(self, name: str, payload: Any) -> Operation[Result]:
        executor = self._get_executor()
        candidates = executor.library.resolve(split_dependency(name)[0]) if self.withheld else ()
        if any(spec.name in self.withheld for spec in candidates):
            failure = Failure("withheld", describe_unavailable_skill(name))
            return Result(status="failure", error=failure, skill=name, run_id=self.id)
        steps: list[Step] = []
        try:
            result = yield from executor.call_skill(name, payload, steps)
        finally:
            self.append_steps(steps)
        result.run_id = self.id
        return result

    def append_steps(self, steps: list[Step]) -> None:
        """Add `steps` to the run, and log it."""
        if not steps:
            return
        self.record.steps += steps
        step_count = len(self.record.steps)
        has_grown = step_count >= self._logged_step_count * _LOG_GROWTH_FACTOR
        if step_count <= _MAX_EAGERLY_LOGGED_STEPS or has_grown:
            self._write_record()
        elif not self._has_unlogged_steps:
            self._has_unlogged_steps = True
            atexit.register(self._write_record)

    def _write_record(self) -> None:
        if self._has_unlogged_steps:
            atexit.unregister(self._write_record)
        self._has_unlogged_steps = False
        self._logged_step_count = len(self.record.steps)
        self._log.write_run(self.record)


def describe_unavailable_skill(name: str) -> str:
    """Return the error message for a skill that the model may not use."""
    return f"{name} is not available in this run; use another skill"


def validate_score(score: float | None) -> float | None:
    """Return `score`, or raise `InputError` if it is outside [0, 1]."""
    if score is not None and not 0 <= score <= 1:
        raise InputError(f"score must be between 0 and 1, got {score}")
    return score
