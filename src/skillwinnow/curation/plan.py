"""The plan: one decision for every skill, and the evidence that a reviewer needs."""

import hashlib
import json
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_original_path
from skillwinnow.curation.blockers import RemovalBlocker
from skillwinnow.curation.listing_results import ListingForecast, PluginReport
from skillwinnow.curation.plan_files import relocate_paths, write_plan_file
from skillwinnow.estimation.results import (
    Conflict,
    CostEffect,
    CostMeasure,
    Estimate,
    Grade,
    InferredContext,
)
from skillwinnow.similarity import Overlap

FORMAT = 1
Action = Literal["keep", "merge", "downweight", "remove", "add", "restore"]
# The fields of a decision that explain it and do not affect what `apply` does.
_EXPLANATION_DEFAULTS: dict[str, Any] = {
    "evidence": None,
    "reason": "",
    "finding": None,
    "probability": None,
    "substitute": None,
    "blockers": [],
}


class Edit(Struct, frozen=True):
    """Replaces the single occurrence of `old` in a skill's file. An empty `old` creates it."""

    file: str  # relative to the skill's directory
    old: str
    new: str


class Substitute(Struct, frozen=True):
    """What the agent would call in a skill's place, in the library that the plan leaves."""

    skill: str | None  # the one that would take most of its calls; None if no skill would
    fraction: float  # of its calls, which `skill` would take
    effect: float  # the mean change in success from all that replaces one call


class Decision(Struct, omit_defaults=True, kw_only=True):
    """The action for one skill, with its evidence grade and reason."""

    skill: str
    action: Action
    into: str | None = None
    weight: Annotated[float, Meta(ge=0.1, le=1)] | None = None
    evidence: Grade | None = None  # None for a manually written decision
    reason: str = ""
    finding: str | None = None  # harmful, trigger, conflict, crowding, idle, regression, overlap
    version: str | None = None  # revert to this version, archiving the newer ones
    archive_versions: list[str] = []
    hosts: list[str] = []  # for "downweight": the hosts that unlist it; by default, all
    projects: list[str] = []  # for "downweight": the project directories that keep listing it
    disable_plugin: bool = False  # takes effect if every skill of its plugin has it
    edits: list[Edit] = []  # for "add", they create the new skill's files
    folder: str | None = None  # for "add": the destination, relative to the library
    source: str | None = None  # for "add": a directory to copy, instead of edits
    limited: bool = False  # the evidence would not allow a removal, so hosts keep listing its name
    needs_verification: bool = False  # `apply` refuses it until the plan has passed `verify`
    probability: float | None = None  # that the skill is worse than its substitute
    substitute: Substitute | None = None
    blockers: list[RemovalBlocker] = []  # what rules out a lower weight, most restrictive first

    @property
    def changes(self) -> bool:
        """Whether applying the decision would modify the library."""
        extras = (self.weight, self.version, self.archive_versions, self.edits)
        return self.action != "keep" or any(extras)

    def with_clause(self, clause: str, **fields: Any) -> Decision:
        """Return a copy with `fields` replaced and `clause` appended to its reason."""
        reason = f"{self.reason.removesuffix('.')}; {clause}."
        return msgspec.structs.replace(self, reason=reason, **fields)


class Score(Struct, kw_only=True):
    """The statistics for one skill's decision. Effects are changes in success, from -1 to 1."""

    calls: int
    tokens: int  # the size of its listing entry
    utility: Estimate | None  # its average effect on the runs that call it
    by_type: dict[str, Estimate] = {}
    use: dict[str, float] = {}  # the fraction of each task type's runs that call it
    costs: dict[CostMeasure, CostEffect] = {}  # its effect on the cost of a run
    nearest: str | None = None
    redundancy: float = 0.0  # similarity to `nearest`
    mean_redundancy: float = 0.0
    conflict: float = 0.0  # the fraction of its runs that fail through conflicts


class Candidate(Struct, kw_only=True):
    """One library on the Pareto front. Skills without a decision here are unchanged."""

    summary: str
    gain: Estimate  # the predicted change in success
    gain_by_type: dict[str, Estimate]
    redundancy: float
    conflict: float
    skills: int
    tokens: int
    costs: dict[CostMeasure, float] = {}  # the predicted change in the cost of a run
    decisions: list[Decision]


class Period(Struct):
    """One interval of a plan's timeline."""

    start: str  # an ISO date
    runs: int
    success: float | None
    skills: int  # the number of the library's skills seen in the logs by its end


class Plan(Struct, kw_only=True, dict=True):
    """A proposed change to a library, which `verify` tests and `apply` executes.

    Attributes:
        format: The version of the file format.
        library: The library's path.
        roots: Every root directory, if the plan spans several.
        created: The ISO time of creation.
        summary: The recommendation in one sentence.
        notes: Limitations of the data, and input that was skipped.
        decisions: One decision per skill.
        to_test: The skills whose decision a trial could change, most important first.
        runs: The number of runs that were read.
        task_types: The number of production runs by task type; "" is for runs without one.
        contexts: Those of `task_types` that were inferred, by label.
        selected: The index of the candidate that `decisions` came from.
        candidates: The libraries on the Pareto front.
        scores: The statistics of each skill.
        conflicts: The pairs of skills that lower success together.
        overlaps: The pairs of similar skills.
        timeline: The run count, success rate and library size over time.
        listings: The listing of each host in use, before and after `decisions`.
        plugins: The components, cost and use of each installed plugin.
        host_notes: Those of `notes` that depend on `decisions`.
        next_command: The command to run next, if a command wrote the plan.
        fingerprints: The digest of each skill's content when the plan was created.
    """

    format: int = FORMAT
    library: str
    roots: list[str] = []
    created: str = ""
    summary: str = ""
    notes: list[str] = []
    decisions: list[Decision]
    to_test: list[str] = []
    runs: int = 0
    task_types: dict[str, int] = {}
    contexts: dict[str, InferredContext] = {}
    selected: int = 0
    candidates: list[Candidate] = []
    scores: dict[str, Score] = {}
    conflicts: list[Conflict] = []
    overlaps: list[Overlap] = []
    timeline: list[Period] = []
    listings: list[ListingForecast] = []
    plugins: list[PluginReport] = []
    host_notes: list[str] = []
    next_command: str = ""
    fingerprints: dict[str, str] = {}

    @cached_property
    def source_path(self) -> Path | None:
        """The file that `load` read the plan from. It is not serialized."""
        return None

    @classmethod
    def load(cls, path: Path | str) -> Plan:
        """Read a plan file, which may have been edited manually.

        Args:
            path: The JSON file.

        Returns:
            The plan, with its library paths updated if the project was copied or moved.

        Raises:
            InputError: The file is not a valid plan, or has a newer format.
            OSError: The file cannot be read.
        """
        try:
            document = json.loads(Path(path).read_bytes())
            header = msgspec.convert(document, _PlanHeader)
            if header.format != FORMAT:
                raise InputError(f"plan format {header.format} needs a newer skillwinnow", path)
            decisions = [_parse_edited_decision(decision) for decision in header.decisions]
            plan = msgspec.convert(document | {"decisions": decisions}, cls, str_keys=True)
            plan.library, *plan.roots = relocate_paths(
                [plan.library, *plan.roots], document, Path(path)
            )
            plan.source_path = Path(path).absolute()
            return plan
        except json.JSONDecodeError as error:
            raise InputError(f"not a valid plan: {error.msg}", path, error.lineno) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"not a valid plan: {error}", path) from None

    def save(self, path: Path | str, *, generated: bool = False) -> None:
        """Write the plan to `path` atomically.

        Args:
            path: The file to create or replace.
            generated: Whether the plan is a command's output, which the next run may replace. Such
                a save refuses to overwrite a file that is not a plan, and backs up an edited plan.

        Raises:
            InputError: If `generated` is true and `path` holds something other than a plan.
        """
        write_plan_file(self, Path(path), generated=generated)

    def select(self, candidate: int) -> Plan:
        """Switch to another library on the Pareto front.

        Args:
            candidate: An index into `candidates`.

        Returns:
            A copy of the plan with that candidate's decisions and summary.

        Raises:
            InputError: `candidate` is out of range.
        """
        if not 0 <= candidate < len(self.candidates):
            raise InputError(f"choose a candidate from 0 to {len(self.candidates) - 1}")
        selection = self.candidates[candidate]
        overrides = {decision.skill: decision for decision in selection.decisions}
        decisions = [
            overrides.get(decision.skill) or _cancel_changes(decision)
            for decision in self.decisions
            if decision.action not in ("add", "restore")
        ]
        return msgspec.structs.replace(
            self,
            decisions=decisions,
            selected=candidate,
            summary=selection.summary,
            notes=[note for note in self.notes if note not in self.host_notes],
            host_notes=[],
            listings=[],
            next_command="",
        )

    def digest(self) -> str:
        """Identify the changes that the plan would make.

        Returns:
            A SHA-256 hex digest, which does not depend on reasons or on moves of the library.
        """
        changes = [
            msgspec.structs.replace(decision, **_EXPLANATION_DEFAULTS)
            for decision in sorted(self.decisions, key=lambda decision: decision.skill)
            if decision.changes
        ]
        content = [str(get_original_path(Path(self.library))), self.fingerprints, changes]
        return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()


class _PlanHeader(Struct):
    decisions: list[dict[str, Any]]
    format: int = FORMAT


def _cancel_changes(decision: Decision) -> Decision:
    """Return a decision that keeps the skill unchanged, with the original evidence."""
    if not decision.changes:
        return decision
    return Decision(
        skill=decision.skill,
        action="keep",
        evidence=decision.evidence,
        reason=f"Left as it is in this candidate. {decision.reason}",
        finding=decision.finding,
    )


def _parse_edited_decision(entry: dict[str, Any]) -> Decision:
    """Parse a possibly edited decision. Unknown keys are ignored unless they resemble a field."""
    fields = {key.casefold(): value for key, value in entry.items()}
    subject = f"the decision for {fields.get('skill', 'a skill with no name')}"
    for key in fields.keys() - Decision.__struct_fields__:
        matches = get_close_matches(key, Decision.__struct_fields__, n=1, cutoff=0.8)
        if matches and matches[0] not in fields:
            raise ValueError(f"{subject} has '{key}'; did you mean '{matches[0]}'?")
    action = "".join(filter(str.isalpha, str(fields.get("action")).casefold()))
    if action not in get_args(Action):
        raise ValueError(f"{subject} needs an action: {', '.join(get_args(Action))}")
    if action == "keep" and fields.get("weight") != 1:
        fields["weight"] = None  # left over from a down-weight that the user changed to keep
    try:
        return msgspec.convert(fields | {"action": action}, Decision, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"{subject}: {error}") from None
