"""What the statistics hand on to plans and reports."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from skillwinnow.estimation.statistics import Z90

Grade = Literal["tested", "matched", "associated", "content", "idle", "none"]
ContextSource = Literal["request", "project", "calls"]
CostMeasure = Literal["tokens", "seconds", "money"]


class Estimate(Struct, frozen=True):
    """A change in the chance of success, with its 90% interval."""

    value: float
    low: float
    high: float
    runs: int
    grade: Grade

    @property
    def bounds_text(self) -> str:
        """The interval's bounds in percentage points, such as `-1.2 to +3.4`."""
        return f"{format_signed_points(self.low)} to {format_signed_points(self.high)}"

    @property
    def interval(self) -> str:
        """The interval with its label, such as `90% interval -1.2 to +3.4`."""
        return f"90% interval {self.bounds_text}"

    def __str__(self) -> str:
        return (
            f"{format_points(self.value)} ({self.interval}) over {format_count(self.runs, 'run')}"
        )


def create_estimate(
    value: float, standard_error: float, run_count: float, grade: Grade
) -> Estimate:
    """Return a change in success with its 90% interval, clipped to the possible range."""
    bounds = value, value - Z90 * standard_error, value + Z90 * standard_error
    value, low, high = (round(min(max(float(bound), -1), 1), 4) for bound in bounds)
    return Estimate(value, low, high, int(run_count), grade)


class CostEffect(Struct, frozen=True):
    """The change in a run's cost from a call, with its 90% interval, in the measure's unit."""

    value: float
    low: float
    high: float
    runs: int
    baseline: float  # the mean cost of a run without the skill, in the contexts that call it

    def describe(self, measure: CostMeasure) -> str:
        value, low, high, baseline = (
            f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
            for number in (self.value, self.low, self.high, self.baseline)
        )
        unit = "in the logs' currency" if measure == "money" else measure
        return (
            f"{value} {unit} (90% interval {low} to {high}) to runs that take {baseline} without it"
        )


class InferredContext(Struct, omit_defaults=True):
    """A group of similar runs that stands in for a missing task type."""

    source: ContextSource
    runs: int
    terms: dict[int, float] = {}  # the weights of hashed terms, which assign new requests to it


class Conflict(Struct, frozen=True):
    """Two skills that do worse together than their separate effects predict."""

    skills: tuple[str, str]  # the weaker one first
    effect: Estimate
    task_types: list[str]


def format_signed_points(change: float) -> str:
    """Format a change in probability as signed percentage points, without a unit."""
    # Adding 0 converts -0.0 to 0.0.
    return f"{round(100 * change, 1) + 0:+.1f}"


def format_points(change: float) -> str:
    return f"{format_signed_points(change)} points"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_task_type_clause(task_type: str) -> str:
    return f"in '{task_type}'" if task_type else "in tasks with no type"


def format_iso_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def format_name_list(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
