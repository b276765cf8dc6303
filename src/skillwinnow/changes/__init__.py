"""Snapshot, apply and roll back. No other package writes into a library."""

from skillwinnow.changes.apply_plan import apply, open_plan, restore, validate_decisions
from skillwinnow.changes.archive import history, list_archived_skills
from skillwinnow.changes.journal import recover
from skillwinnow.changes.revert import rollback
from skillwinnow.changes.snapshots import Snapshot
from skillwinnow.changes.staging import stage
from skillwinnow.changes.variants import Offer, StagedLibrary
from skillwinnow.changes.verdicts import Verdict, load_verdict, save_verdict

__all__ = [
    "Offer",
    "Snapshot",
    "StagedLibrary",
    "Verdict",
    "apply",
    "history",
    "list_archived_skills",
    "load_verdict",
    "open_plan",
    "recover",
    "restore",
    "rollback",
    "save_verdict",
    "stage",
    "validate_decisions",
]
