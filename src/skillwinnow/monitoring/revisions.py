"""Find when each skill's trigger was last revised: by a new version, an apply or a manual edit."""

import hashlib
import time
from pathlib import Path

import numpy as np
from msgspec import Struct, field

from skillwinnow.changes import history
from skillwinnow.changes.snapshots import FORMAT, read_record, write_record
from skillwinnow.curation import Edit
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.estimation.versions import group_steps_by_version
from skillwinnow.library import Library, SkillSpec
from skillwinnow.monitoring.state import get_state_directory
from skillwinnow.monitoring.triggers import parse_timestamp


class TriggerDigests(Struct, kw_only=True):
    """The stored digest of each skill's trigger, against which manual edits are detected."""

    format: int = FORMAT
    recorded_at: float = field(default=0, name="looked")
    digests: dict[str, str] = field(default={}, name="triggers")
    revision_times: dict[str, float] = field(default={}, name="revised")


def find_revision_times(library: Library, usage: SkillUsage) -> dict[str, float]:
    """Return the Unix time of the latest trigger revision of each revised skill."""
    revisions = [
        *_compute_trigger_digests(library).revision_times.items(),
        *_find_version_revisions(library, usage).items(),
        *_find_applied_revisions(library).items(),
    ]
    return dict(sorted(revisions, key=lambda revision: revision[1]))


def record_trigger_digests(library: Library) -> None:
    """Store the current triggers as the baseline for detecting later manual edits."""
    write_record(_get_digests_path(library), _compute_trigger_digests(library))


def _get_digests_path(library: Library) -> Path:
    return get_state_directory(library) / "health.json"


def _get_trigger_parts(skill: SkillSpec) -> list[str]:
    return [skill.description, *skill.not_suitable_for]


def _compute_trigger_digests(library: Library) -> TriggerDigests:
    """Hash the current triggers, and date each one that differs from its stored digest."""
    path = _get_digests_path(library)
    stored = read_record(path, TriggerDigests) if path.exists() else TriggerDigests()
    current = TriggerDigests(recorded_at=time.time())
    for skill in library:
        digest = hashlib.sha256(ascii(_get_trigger_parts(skill)).encode()).hexdigest()[:16]
        current.digests[skill.name] = digest
        if stored.digests.get(skill.name, digest) != digest:
            modified_at = max(skill.file.stat().st_mtime, stored.recorded_at)
            current.revision_times[skill.name] = min(modified_at, current.recorded_at)
        elif skill.name in stored.revision_times:
            current.revision_times[skill.name] = stored.revision_times[skill.name]
    return current


def _find_version_revisions(library: Library, usage: SkillUsage) -> dict[str, float]:
    """Date a trigger that changed in the newest version by that version's first call."""
    revision_times = {}
    for skill in library:
        *older, _ = library.versions(skill.name)
        if not older or _get_trigger_parts(older[-1]) == _get_trigger_parts(skill):
            continue
        steps = group_steps_by_version(library, usage, skill.name).get(str(skill.version))
        if steps is None:
            continue
        first_call = np.fmin.reduce(usage.runs.time[usage.get_run_indices(steps)], initial=np.inf)
        if first_call < np.inf:
            revision_times[skill.name] = float(first_call)
    return revision_times


def _find_applied_revisions(library: Library) -> dict[str, float]:
    revision_times = {}
    for snapshot in history(library):
        if snapshot.undone:
            continue
        for decision in snapshot.decisions:
            if decision.action == "add" or decision.skill not in library:
                continue
            if any(_changes_trigger(edit, library[decision.skill]) for edit in decision.edits):
                revision_times[decision.skill] = parse_timestamp(snapshot.time)
    return revision_times


def _changes_trigger(edit: Edit, skill: SkillSpec) -> bool:
    """Return whether `edit` introduced text of the skill's current trigger."""
    new_parts = [part for part in _get_trigger_parts(skill) if part and part not in edit.old]
    return bool(edit.new) and any(part in edit.new or edit.new in part for part in new_parts)
