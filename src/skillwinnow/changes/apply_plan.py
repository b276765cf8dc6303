"""Apply a plan atomically, after a snapshot."""

from collections.abc import Callable, Sequence
from pathlib import Path

from skillwinnow.changes.archive import LibraryReference, get_roots, load_snapshots, restore_skill
from skillwinnow.changes.contained_merges import find_contained_merges
from skillwinnow.changes.decision_staging import stage_decisions
from skillwinnow.changes.editor import SkillEditor
from skillwinnow.changes.journal import acquire_write_lock, commit_changes, recover
from skillwinnow.changes.manifests import update_manifests
from skillwinnow.changes.on_demand import refresh_on_demand_index, stage_switches
from skillwinnow.changes.snapshots import (
    ArchivedSkill,
    Snapshot,
    create_snapshot,
)
from skillwinnow.changes.targets import check_target_is_unambiguous, retarget_plan
from skillwinnow.changes.validation import check_decisions, check_fingerprints
from skillwinnow.changes.verdicts import enforce_verdict
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.curation.hosts import REMOVING_ACTIONS, plan_switches
from skillwinnow.curation.plan import Decision, Plan
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import Library
from skillwinnow.library.hosts import find_external_references, find_owners, get_installations
from skillwinnow.library.paths import resolve_parent, resolve_path

ConfirmCallback = Callable[[Snapshot], bool]


def apply(
    plan: Plan | Path | str,
    *,
    library: Path | str | None = None,
    confirm: ConfirmCallback | None = None,
) -> Snapshot:
    """Apply all of a plan's decisions or none, after a snapshot.

    Args:
        plan: The plan, or the path of its file.
        library: The library to change, in place of the one that the plan names.
        confirm: Receives the pending changes, and returns False to cancel.

    Returns:
        The snapshot, which lists the changes.

    Raises:
        InputError: If the plan is invalid, or it is ambiguous which copy of the library it is for.
        RefusedError: If a safety check fails or `confirm` returns False.
    """
    if not isinstance(plan, Plan):
        plan = Plan.load(plan)
    if library is None:
        check_target_is_unambiguous(plan)
    else:
        plan = retarget_plan(plan, Path(library))
    return _apply_plan(plan, confirm, requires_verdict=True)


def restore(
    library: LibraryReference, name: str, *, confirm: ConfirmCallback | None = None
) -> Snapshot:
    """Restore an archived skill. The restore is an apply, so it can be rolled back.

    Args:
        library: The library, its path or its roots.
        name: The skill's name, or `name@version`.
        confirm: Receives the pending changes, and returns False to cancel.

    Returns:
        The snapshot, which lists the changes.

    Raises:
        InputError: If the archive does not contain the skill.
        RefusedError: If the skill's path is occupied or `confirm` returns False.
    """
    roots = list(map(str, get_roots(library)))
    skill, _, version = name[1:].partition("@")
    decision = Decision(skill=name[:1] + skill, action="restore", version=version or None)
    return _apply_plan(
        Plan(library=roots[0], roots=roots, decisions=[decision]), confirm, requires_verdict=False
    )


def open_plan(plan: Plan) -> Library:
    """Open the library of `plan`. Raise RefusedError if its skills changed after curation."""
    recover()
    library = Library.open(*_get_plan_roots(plan))
    check_fingerprints(library, plan)
    return library


def validate_decisions(library: Library, decisions: Sequence[Decision]) -> None:
    """Raise the error that `apply` would raise for `decisions`, without changing any file."""
    _stage_plan(library, decisions)[0].change_set.group_entries()


def check_home_is_outside(roots: Sequence[Path]) -> None:
    """Raise InputError if the archive would be inside one of the resolved `roots`."""
    if any(resolve_path(get_data_directory()).is_relative_to(root) for root in roots):
        raise InputError(
            "SKILLWINNOW_HOME is inside the library, where hosts would load the archive"
        )


def _apply_plan(plan: Plan, confirm: ConfirmCallback | None, requires_verdict: bool) -> Snapshot:
    roots = [resolve_path(root) for root in _get_plan_roots(plan)]
    check_home_is_outside(roots)
    with acquire_write_lock(roots):
        active_snapshots = [snapshot for snapshot in load_snapshots(roots) if not snapshot.undone]
        previous_apply = (
            active_snapshots[-1]
            if active_snapshots and active_snapshots[-1].digest == plan.digest()
            else None
        )
        try:
            library = open_plan(plan)
        except RefusedError:
            if previous_apply:
                raise RefusedError(
                    f"this plan was applied already, at {previous_apply.time}"
                ) from None
            raise
        editor, archived = _stage_plan(library, plan.decisions)
        decisions = [decision for decision in plan.decisions if decision.changes]
        verdict, warnings = enforce_verdict(plan) if requires_verdict and decisions else (None, [])
        top_paths = editor.change_set.group_entries(roots)
        if previous_apply and not top_paths:
            return previous_apply
        affected_paths = {
            parent for top_path in top_paths for parent in (top_path, *top_path.parents)
        }
        affected_paths |= {
            resolve_path(library[decision.skill].root)
            for decision in decisions
            if decision.skill in library
        }
        snapshot = create_snapshot(
            roots=[root for root in roots if root in affected_paths or root == roots[0]],
            digest=plan.digest(),
            verdict=verdict,
            decisions=decisions,
            changes=editor.summarize_changes(),
            notes=editor.notes + warnings,
            archived=archived,
        )
        if confirm and not confirm(snapshot):
            raise RefusedError("nothing was changed")
        commit_changes(editor.change_set, snapshot, roots)
    refresh_on_demand_index()
    return snapshot


def _get_plan_roots(plan: Plan) -> list[Path]:
    return list(dict.fromkeys(get_roots([Path(root) for root in (plan.library, *plan.roots)])))


def _stage_plan(
    library: Library, decisions: Sequence[Decision]
) -> tuple[SkillEditor, list[ArchivedSkill]]:
    """Validate `decisions` and stage all their changes in memory."""
    owned = find_owners(library)
    check_decisions(library, decisions, owned)
    decisions = [decision for decision in decisions if decision.changes]
    removed = {decision.skill for decision in decisions if decision.action in REMOVING_ACTIONS}
    editor = SkillEditor(library)
    contained = find_contained_merges(library, decisions)
    archived = stage_decisions(editor, decisions, owned, contained)
    for decision in decisions:
        if decision.action == "restore":
            restore_skill(editor, decision, removed)
    switches, notes = plan_switches(library, decisions, owned)
    stage_switches(editor, switches, decisions)
    editor.notes += notes
    _archive_links(editor, archived)
    update_manifests(editor, decisions, archived)
    if removed:
        _report_mentions(editor, removed)
    for decision in decisions:
        if decision.action == "merge" and decision.into and decision.skill not in contained:
            _report_symlink_edit(editor, decision.into)
        elif decision.action != "merge" and decision.edits:
            _report_symlink_edit(editor, decision.skill)
    return editor, archived


def _report_mentions(editor: SkillEditor, removed: set[str]) -> None:
    for name, files in sorted(find_external_references(editor.library).items()):
        if name in removed:
            editor.notes.append(
                f"{name} is mentioned in {format_name_list([*map(str, files)], 20)}"
            )


def _report_symlink_edit(editor: SkillEditor, name: str) -> None:
    if name in editor.library and (path := editor.library[name].path).is_symlink():
        editor.changes.append(f"{name} is a link, so its files change in {resolve_path(path)}")


def _archive_links(editor: SkillEditor, archived: list[ArchivedSkill]) -> None:
    """Also archive symlinks in other hosts' roots, which would otherwise dangle."""
    installations = get_installations(editor.library) if archived else {}
    for record in archived:
        for link in (
            resolve_parent(installation.path) for installation in installations.get(record.name, [])
        ):
            if link not in editor.change_set.entries and str(resolve_path(link)) in record.places:
                editor.change_set.entries[link] = None
                record.places.append(str(link))
