"""The intermediate form of third-party logs, independent of the library and the score.

The store keeps episodes, so that a score can be selected after the logs are deleted. Encoded field
names, literal values and the order of array fields are therefore a stored format.
"""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, field

from skillwinnow.runs.record import Status
from skillwinnow.runs.secrets import mask_secrets

UseKind = Literal[
    "",  # the call uses no skill
    "load",  # counts every time
    "touch",  # a file access or a tag: counts once per run, and not in addition to a load
    "guess",  # as "touch", if the name is a known skill
    "asked",  # requested in a model's output, and possibly never executed
]
Role = Literal[
    "run",
    "aside",  # part of the run in progress in its session, such as a subagent's work
    "metadata",  # fields for the run with this id, which are discarded if there is none
    "verdict",  # scores for the run with this id or alias
    "task",  # scores for every run of this task
]
ResultKind = Literal["success", "failure", "refused"]
GapKind = Literal[
    "possible_loader",  # a tool that appears to load skills
    "missing_skill_name",  # a loader call without arguments
    "unmapped_attribute",  # a span attribute that appears to name a tool
    "unknown_call_type",  # a call record without a tool name
]
Gap = tuple[GapKind, str]  # a call-like record that was not understood, and its name

SPAN_ID_SEPARATOR = "\n"  # in a call id, between the model's id and the span id
TOTAL_USAGE_KEY = "total"  # in `Episode.usage`, for the usage of the whole episode
_MAX_LABEL_LENGTH = 40


class Call(Struct, array_like=True, omit_defaults=True, gc=False):
    """A tool call, a use of a skill, or both."""

    id: str  # equal in every copy of the log
    tool: str = ""
    status: Status = "success"
    skill: str = ""
    use_kind: UseKind = ""
    tokens: int = 0
    duration_ms: float | None = None
    order: float | None = None  # the sort key, if calls are logged out of order
    version: str | None = None
    tools: list[str] | None = None
    path: str = ""  # the skill's directory, if logged
    refused: bool = False  # a user or a permission rule stopped the call before it ran
    parent_span_id: str = ""


class ModelUsage(Struct, array_like=True, omit_defaults=True, gc=False):
    """The consumption of one or more model calls."""

    tokens: int | None = None
    cost: float | None = None
    parent_span_id: str = ""
    is_aggregate: bool = False  # includes calls that may also be logged separately


class Episode(Struct, omit_defaults=True, gc=False):
    """A run or a part of one. Episodes with equal role and id are merged."""

    id: str
    role: Role = "run"
    aliases: list[str] = []  # session ids, and other ids that a verdict may refer to
    time: float | None = None
    query: str | None = None
    task_id: str | None = None
    task_type: str | None = None
    model: str | None = None
    available: str | None = None  # newline-separated names of the offered skills
    calls: list[Call] = []
    scores: dict[str, dict[str, Any]] = {}  # by score name, then by the id of the scored item
    includes: list[str] = []  # ids of episodes that this one contains, which are not runs
    is_hosted: bool = field(default=False, name="hosted")  # tools are a host's, such as Bash
    is_joined: bool = field(default=False, name="joined")  # read from an outcomes file
    source: str = ""  # the log format
    host: str = ""  # the name of the agent host that wrote the log, if known
    working_directory: str = ""
    attempted: list[str] = []  # listed skills that the arguments of an unrecognized tool name
    end_time: float | None = None
    offered_tools: str | None = None  # newline-separated names of the tools shown to the model
    usage: dict[str, ModelUsage] = {}  # by span, step or `TOTAL_USAGE_KEY`
    results: dict[str, ResultKind] = {}  # by the model's call id, for "asked" calls
    gaps: list[Gap] = []
    predecessor: str = ""  # the id under which an earlier release stored these calls

    def add_available(self, names: Iterable[str]) -> None:
        self.available = _append_lines(self.available, names)

    def add_offered_tools(self, names: Iterable[str]) -> None:
        self.offered_tools = _append_lines(self.offered_tools, names)

    def add_score(self, name: object, value: object, target: object = "") -> None:
        """Record a number or a label, and ignore any other `value`."""
        if isinstance(name, str) and isinstance(value, str | int | float) and value == value:
            if isinstance(value, str):  # may be free text instead of a label
                value = mask_secrets(value[: 5 * _MAX_LABEL_LENGTH])[:_MAX_LABEL_LENGTH]
            self.scores.setdefault(name, {})[str(target or "")] = value

    def add_gap(self, kind: GapKind, name: str) -> None:
        if (gap := (kind, mask_secrets(name[:200]))) not in self.gaps:
            self.gaps.append(gap)


def _append_lines(text: str | None, lines: Iterable[str]) -> str:
    return "\n".join(dict.fromkeys([*(text or "").splitlines(), *lines]))
