"""The run record, to which every log format is converted and which the runtime writes."""

from typing import Literal

from msgspec import Struct

Status = Literal["success", "failure", "timeout"]


class Step(Struct, omit_defaults=True, gc=False):
    """One use of a skill within a run."""

    skill: str
    status: Status = "success"
    version: str | None = None
    duration_ms: float | None = None
    tokens: int | None = None
    tools: list[str] | None = None  # tools that the agent used while this skill was active
    timestamp: str | None = None
    arguments: str | None = None  # a redacted digest, never the values
    output_bytes: int | None = None


class Feedback(Struct, omit_defaults=True):
    """A user's rating or correction of a run."""

    rating: Literal["good", "bad"] | None = None
    should_have_been: str | None = None  # the correct skill, according to the user
    comment: str | None = None


class Run(Struct, omit_defaults=True, gc=False):
    """One attempt at a task: the skills that were used, and the outcome."""

    steps: list[Step]
    run_id: str | None = None  # identifies the attempt; records that share one count once
    task_id: str | None = None  # identifies the task, so repeated attempts share it
    task_type: str | None = None
    timestamp: str | None = None  # ISO 8601
    task_success: bool | None = None  # None is an unknown outcome, never a failure
    score: float | None = None  # 0 to 1; takes precedence over `task_success`
    query: str | None = None
    model: str | None = None
    available: list[str] | None = None  # the offered skills; None if not recorded
    withheld: list[str] | None = None  # withheld at random; [] if the draw withheld none
    withhold_probability: float | None = None
    feedback: Feedback | None = None
    tokens: int | None = None  # model input and output of the whole run
    cost: float | None = None  # in the log's currency
    duration_ms: float | None = None

    @property
    def outcome(self) -> float | None:
        """The score, else 1.0 or 0.0 for `task_success`, else None."""
        return get_outcome(self)


class Amendment(Struct, omit_defaults=True):
    """An outcome, feedback or task type for an earlier run. Later amendments override."""

    amends: str  # the run's `run_id`
    task_success: bool | None = None
    score: float | None = None
    feedback: Feedback | None = None
    task_type: str | None = None


def get_outcome(record: Run | Amendment) -> float | None:
    """Return the record's score, else 1.0 or 0.0 for its `task_success`, else None."""
    outcome = record.task_success if record.score is None else record.score
    return None if outcome is None else float(outcome)
