"""Store the verdicts of `verify`, and enforce them in `apply`.

A verdict is stored with its library, under the plan's digest. A failure is also stored under a
digest that omits the library's path, so that it applies to every copy of the library.
"""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from skillwinnow.changes.snapshots import FORMAT, get_timestamp, read_record, write_record
from skillwinnow.core.errors import RefusedError
from skillwinnow.core.paths import get_data_directory, get_library_state_directory
from skillwinnow.curation.plan import Plan
from skillwinnow.library import Library

Outcome = Literal["pass", "fail", "inconclusive"]


class ResolvedMargins(Struct, kw_only=True):
    """The smallest drops in the success rate that a verification ruled out."""

    overall: float | None
    by_type: dict[str, float]
    untested_types: list[str]


class Verdict(Struct, kw_only=True):
    """The stored result of verifying a plan."""

    format: int = FORMAT
    verdict: Outcome
    summary: str
    time: str
    origin: str  # equal for every edited form of one plan
    # Release 0.1.0 wrote no `basis`, and could pass a task type from its steps without running it.
    basis: Literal["outcomes", "steps"] = "steps"
    margins: ResolvedMargins | None = None
    failed_setups: list[str] = []  # the `setup_digest` of each verification that failed

    @property
    def is_conclusive(self) -> bool:
        """Whether outcomes decided the verdict. They decided every `fail`, in any release."""
        return self.verdict == "fail" or (self.verdict == "pass" and self.basis == "outcomes")


def save_verdict(
    plan: Plan,
    verdict: Outcome,
    summary: str = "",
    margins: ResolvedMargins | None = None,
    *,
    setup_digest: str = "",
) -> Verdict:
    """Store a verdict, unless the stored one takes precedence.

    An inconclusive verdict never replaces a conclusive one. A pass replaces a failure only if its
    setup differs from every setup that failed, because repeating one test until it passes would
    void its error rate.

    Args:
        plan: The plan that was verified.
        verdict: The result of this verification.
        summary: The explanation that `apply` shows.
        margins: The drops in the success rate that were ruled out.
        setup_digest: Identifies the runner, tasks and limits; empty if they are unknown.

    Returns:
        The verdict that `apply` will enforce.
    """
    stored = load_verdict(plan)
    if stored and stored.is_conclusive and verdict == "inconclusive":
        return stored
    failed_setups = stored.failed_setups if stored else []
    if stored and verdict == "pass" and _blocks_pass(stored, setup_digest):
        return stored
    if verdict == "fail":
        failed_setups = sorted({*failed_setups, setup_digest})
    record = Verdict(
        verdict=verdict,
        summary=summary,
        time=get_timestamp(),
        origin=_compute_origin_digest(plan),
        basis="outcomes",
        margins=margins,
        failed_setups=failed_setups,
    )
    shared_path, library_path = _get_verdict_paths(plan)
    write_record(library_path, record)
    if verdict == "fail":
        write_record(shared_path, record)
    else:
        shared_path.unlink(missing_ok=True)
    return record


def load_verdict(plan: Plan) -> Verdict | None:
    """Return the verdict of `plan`, or None. A failure in any copy of the library comes first."""
    for path in _get_verdict_paths(plan):
        if path.exists():
            return read_record(path, Verdict)
    return None


def describe_failure(plan: Plan, failure: Verdict) -> str:
    """Return a message that explains the stored `failure` of `plan`, and how to clear it."""
    paths = " and ".join(str(path) for path in _get_verdict_paths(plan) if path.exists())
    details = f"this plan failed verification at {failure.time}. {failure.summary}".strip()
    return f"{details} If a defective runner caused that failure, delete {paths}."


def enforce_verdict(plan: Plan) -> tuple[Outcome | None, list[str]]:
    """Check that verification permits applying `plan`.

    Returns:
        The verdict to record in the snapshot, and warnings for the user.

    Raises:
        RefusedError: If the plan failed, or requires a pass and has none.
    """
    stored = load_verdict(plan)
    if stored and stored.verdict == "fail":
        raise RefusedError(describe_failure(plan, stored))
    if stored and stored.is_conclusive:
        warning = "this plan passed, but failed earlier with a different runner, tasks or limits"
        return "pass", [warning] if stored.failed_setups else []

    warning = _explain_unverified(plan, stored)
    blocked_skills = [
        decision.skill
        for decision in plan.decisions
        if decision.needs_verification and decision.changes
    ]
    if blocked_skills:
        names = ", ".join(blocked_skills)
        raise RefusedError(f"the change to {names} must pass `verify`, and {warning}")
    is_inconclusive = stored is not None and stored.verdict == "inconclusive"
    return "inconclusive" if is_inconclusive else None, [warning.strip()]


def _blocks_pass(stored: Verdict, setup_digest: str) -> bool:
    """Return whether `stored` is a failure whose setup may equal `setup_digest`."""
    if stored.verdict != "fail":
        return False
    setups = stored.failed_setups or [""]  # release 0.1.0 did not record the setup
    return not setup_digest or "" in setups or setup_digest in setups


def _explain_unverified(plan: Plan, stored: Verdict | None) -> str:
    if stored and stored.verdict == "pass":
        return (
            f"this plan is unverified: its pass at {stored.time} may have skipped task types that "
            "call no changed skill; run `skillwinnow verify` again"
        )
    if stored:
        return f"this plan is unverified: its verification was inconclusive. {stored.summary}"
    origin = _compute_origin_digest(plan)
    paths = _get_verdict_directory(plan).glob("*.json")
    if any(read_record(path, Verdict).origin == origin for path in paths):
        return "this plan is unverified: it was edited since, or another form of it was verified"
    return "this plan is unverified; `skillwinnow verify` can test it on your agent first"


def _get_verdict_paths(plan: Plan) -> tuple[Path, Path]:
    """Return the path of the failure shared by all copies, and of this library's verdict."""
    return (
        get_data_directory("failed-plans") / f"{_compute_content_digest(plan)}.json",
        _get_verdict_directory(plan) / f"{plan.digest()}.json",
    )


def _get_verdict_directory(plan: Plan) -> Path:
    return get_library_state_directory(Path(plan.library).expanduser(), "verdicts")


def _compute_content_digest(plan: Plan) -> str:
    """Hash the skills' content and the plan's changes, but not the library's path."""
    fingerprints = plan.fingerprints
    if not fingerprints:  # a plan that the user wrote has none
        roots = dict.fromkeys(Path(root).expanduser() for root in (plan.library, *plan.roots))
        library = Library.open(*roots)
        fingerprints = {skill.name: library.fingerprint(skill.name) for skill in library}
    changes = {
        decision.skill: msgspec.structs.replace(
            decision, evidence=None, reason="", finding=None, needs_verification=False
        )
        for decision in plan.decisions
        if decision.changes
    }
    return hashlib.sha256(msgspec.json.encode([fingerprints, changes], order="sorted")).hexdigest()


def _compute_origin_digest(plan: Plan) -> str:
    content = ascii((plan.created, sorted(plan.fingerprints.items())))
    return hashlib.sha256(content.encode()).hexdigest()
