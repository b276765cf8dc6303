"""The probation of newly admitted skills, which `admit` starts and `watch` ends."""

import hashlib
import time
from pathlib import Path

import numpy as np
from msgspec import Struct, field

from skillwinnow.changes.snapshots import FORMAT, Snapshot, read_record, write_record
from skillwinnow.estimation.coverage import LogCoverage
from skillwinnow.estimation.statistics import SECONDS_PER_DAY
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import Library
from skillwinnow.monitoring.state import get_state_directory
from skillwinnow.monitoring.triggers import parse_timestamp
from skillwinnow.runs.table import ABSENT, Runs


class ProbationRecord(Struct, kw_only=True):
    """The stored start of one skill's probation."""

    format: int = FORMAT
    skill: str
    admitted_at: float = field(name="admitted")


def start_probation(library: Library, name: str) -> None:
    """Start the probation of `name`, unless it is in the library and already on probation."""
    path = _get_record_path(library, name)
    if name not in library or not path.exists():
        write_record(path, ProbationRecord(skill=name, admitted_at=time.time()))


def end_probation(library: Library, name: str) -> None:
    """Delete the probation record of `name`, if there is one."""
    _get_record_path(library, name).unlink(missing_ok=True)


def delete_stale_probations(library: Library, history: list[Snapshot]) -> None:
    """Delete the records of skills that were removed, or not installed within the probation."""
    _, stale_records = _read_records(library, history)
    for record in stale_records:
        end_probation(library, record.skill)


def find_completed_probations(library: Library, runs: Runs, history: list[Snapshot]) -> list[str]:
    """Return the sorted names of the skills on probation that have had enough offers.

    Once `probation_days` have passed, every run since the admission counts as an offer.
    """
    active_records, _ = _read_records(library, history)
    records = [record for record in active_records if record.skill in library]
    if not records:
        return []
    required_offers = library.config.admit.probation_offers
    usage = SkillUsage(library, runs)
    coverage = LogCoverage(library, usage)
    names = []
    for record in records:
        name = record.skill
        if not usage.calls[usage.index[name]] and (
            coverage.explain_uncounted_use(name) or coverage.find_gap(name, required_offers)
        ):
            continue  # the logs cannot show that the skill was never called
        offer_count = _count_offers(usage, name)
        if _has_expired(library, record):
            offer_count = max(offer_count, int((runs.time >= record.admitted_at).sum()))
        if offer_count >= required_offers:
            names.append(name)
    return sorted(names)


def _read_records(
    library: Library, history: list[Snapshot]
) -> tuple[list[ProbationRecord], list[ProbationRecord]]:
    """Return the active records and the stale records."""
    removal_times = {
        decision.skill: parse_timestamp(snapshot.time) + 1  # snapshot times are whole seconds
        for snapshot in history
        for decision in snapshot.decisions
        if decision.action in ("remove", "merge")
    }
    active_records, stale_records = [], []
    for path in get_state_directory(library, "probation").glob("*.json"):
        record = read_record(path, ProbationRecord)
        was_never_installed = record.skill not in library and _has_expired(library, record)
        if was_never_installed or removal_times.get(record.skill, 0) > record.admitted_at:
            stale_records.append(record)
        else:
            active_records.append(record)
    return active_records, stale_records


def _has_expired(library: Library, record: ProbationRecord) -> bool:
    return record.admitted_at < time.time() - library.config.admit.probation_days * SECONDS_PER_DAY


def _count_offers(usage: SkillUsage, name: str) -> int:
    """Count logged offers, plus runs without one in the skill's task types since its first call."""
    runs, column = usage.runs, usage.index[name]
    call_rows = usage.get_run_indices(np.flatnonzero(usage.step == column))
    is_implied_offer = (runs.offer == ABSENT) & np.isin(runs.type, runs.type[call_rows])
    if np.isfinite(usage.used.first[column]):
        is_implied_offer &= runs.time >= usage.used.first[column]
    else:
        is_implied_offer[: call_rows.min(initial=len(runs))] = False
    return int(usage.offered.runs[column] + is_implied_offer.sum())


def _get_record_path(library: Library, name: str) -> Path:
    digest = hashlib.sha256(name.encode()).hexdigest()[:16]
    return get_state_directory(library, "probation") / f"{digest}.json"
