"""The `apply`, `rollback`, `restore` and `history` commands."""

import shlex
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from skillwinnow.cli.options import (
    DEFAULT_PLAN_PATH,
    JsonOption,
    LibraryArgument,
    PlanArgument,
    YesOption,
    get_library_roots,
)
from skillwinnow.cli.output import (
    ask_confirmation,
    print_diagnostic,
    print_json,
    print_line,
    print_table,
    sanitize_text,
)

if TYPE_CHECKING:
    from skillwinnow.changes import Snapshot


def apply_command(
    *,
    plan_path: PlanArgument = DEFAULT_PLAN_PATH,
    library_path: Annotated[
        str | None,
        Option("--library", metavar="PATH", help="The library to change. Default: the plan's."),
    ] = None,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Apply a plan, after a snapshot."""
    from skillwinnow.changes import apply

    confirm = partial(confirm_changes, "Apply these changes?", assume_yes, as_json)
    print_applied(apply(plan_path, library=library_path, confirm=confirm), as_json)


def restore_command(
    *,
    library_path: LibraryArgument = None,
    name: Annotated[str, Argument(metavar="NAME", help="An archived skill, or NAME@VERSION.")],
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Restore one skill from the archive."""
    from skillwinnow.changes import restore

    confirm = partial(confirm_changes, "Restore it?", assume_yes, as_json)
    print_applied(restore(get_library_roots(library_path), name, confirm=confirm), as_json)


def rollback_command(
    *,
    library_path: LibraryArgument = None,
    assume_yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Undo the last apply. Later edits and new skills are preserved."""
    from skillwinnow.changes import rollback

    def confirm_rollback(snapshot: Snapshot) -> bool:
        _print_preview([f"undo: {change}" for change in snapshot.changes], snapshot.left, as_json)
        return ask_confirmation(f"Undo the apply of {snapshot.time}?", assume_yes)

    snapshot = rollback(get_library_roots(library_path), confirm=confirm_rollback)
    if as_json:
        print_json(_summarize_snapshot(snapshot))
        return
    message = f"Rolled back the apply of {snapshot.time}"
    if snapshot.left:
        message += f", except in {len(snapshot.left)} paths that had changed since"
    print_line(f"{message}.")


def history_command(*, library_path: LibraryArgument = None, as_json: JsonOption = False) -> None:
    """List the applies of a library, and the skills that can be restored."""
    from skillwinnow.changes import history, list_archived_skills

    roots = get_library_roots(library_path)
    snapshots = history(roots)
    archived_names = [skill.name for skill in list_archived_skills(roots)]
    if as_json:
        summaries = [_summarize_snapshot(snapshot) for snapshot in snapshots]
        print_json({"applies": summaries, "archived": archived_names})
        return
    if not snapshots:
        print_line("Nothing has been applied to this library.")
        return
    rows = [
        (
            snapshot.id,
            snapshot.time,
            _format_action_counts(snapshot),
            snapshot.verdict or "unverified",
            snapshot.undone or "",
        )
        for snapshot in snapshots
    ]
    print_table(["apply", "time", "changes", "verification", "rolled back"], rows)
    if archived_names:
        print_line(f"\nArchived, for `skillwinnow restore`: {', '.join(archived_names)}")


def confirm_changes(question: str, assume_yes: bool, as_json: bool, snapshot: Snapshot) -> bool:
    lines = list(snapshot.changes)
    if not assume_yes:
        for decision in snapshot.decisions:
            for edit in decision.edits:
                lines.append(f"--- {decision.skill}/{edit.file}")
                lines += [f"- {line}" for line in edit.old.splitlines()]
                lines += [f"+ {line}" for line in edit.new.splitlines()]
    _print_preview(lines, snapshot.notes, as_json)
    return not snapshot.changes or ask_confirmation(question, assume_yes)


def _print_preview(lines: list[str], warnings: list[str], as_json: bool) -> None:
    for line in lines:
        print(f"  {sanitize_text(line)}", file=sys.stderr if as_json else sys.stdout)
    sys.stdout.flush()
    for warning in warnings:
        print_diagnostic(warning)


def print_applied(snapshot: Snapshot, as_json: bool) -> None:
    from skillwinnow.core.paths import get_data_directory

    if as_json:
        print_json(_summarize_snapshot(snapshot))
        return
    if not snapshot.steps:
        print_line("No file needs to change.")
        return
    undo_command = ["skillwinnow", "rollback"]
    library_path = Path(snapshot.roots[0])
    if library_path != get_data_directory().resolve() / "hosts":
        undo_command.append(str(library_path))
    print_line(
        f"Applied: {_format_action_counts(snapshot)}. To undo it: {shlex.join(undo_command)}"
    )


def _format_action_counts(snapshot: Snapshot) -> str:
    counts = Counter("change" if d.action == "keep" else d.action for d in snapshot.decisions)
    return ", ".join(f"{action} {count}" for action, count in counts.items()) or "nothing"


def _summarize_snapshot(snapshot: Snapshot) -> dict[str, object]:
    return {
        "id": snapshot.id,
        "time": snapshot.time,
        "roots": snapshot.roots,
        "verdict": snapshot.verdict,
        "decisions": snapshot.decisions,
        "changes": snapshot.changes,
        "notes": snapshot.notes,
        "undone": snapshot.undone,
        "left": snapshot.left,
        "snapshot": snapshot.directory,
    }
