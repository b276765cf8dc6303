"""List a library's snapshots, and restore the skills that they archived."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from skillwinnow.changes.editor import SkillEditor
from skillwinnow.changes.journal import recover
from skillwinnow.changes.manifests import restore_manifest_entries
from skillwinnow.changes.merge import unmerge_skill
from skillwinnow.changes.snapshots import ArchivedSkill, Snapshot, list_snapshot_files, read_record
from skillwinnow.changes.switches import set_switch
from skillwinnow.core.errors import InputError, RefusedError
from skillwinnow.core.paths import detect_move, get_library_state_directory, read_moves
from skillwinnow.curation.hosts import is_within_library
from skillwinnow.curation.plan import Decision
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import Library, SkillSpec, read_skill, tool_list
from skillwinnow.library.hosts import get_installations
from skillwinnow.library.hosts.base import Switch
from skillwinnow.library.hosts.discovery import get_root_project
from skillwinnow.library.hosts.settings import read_settings
from skillwinnow.library.parsers import read_tools
from skillwinnow.library.paths import resolve_path

# A library, its path, or its roots.
LibraryReference = Library | Path | str | list[Path]


def get_roots(library: LibraryReference) -> list[Path]:
    if isinstance(library, Library):
        return list(library.roots)
    paths = library if isinstance(library, list) else [library]
    return [Path(path).expanduser().absolute() for path in paths]


def history(library: LibraryReference) -> list[Snapshot]:
    """List the applies that changed the library or one of its roots.

    Args:
        library: The library, its path or its roots.

    Returns:
        One snapshot per apply, oldest first, including those that were rolled back.
    """
    recover()
    roots = get_roots(library)
    snapshots = load_snapshots(roots)
    for root in roots if snapshots else ():
        if root.exists():
            get_library_state_directory(
                root
            )  # records the root's identity, by which a move is detected
    return snapshots


def load_snapshots(roots: list[Path]) -> list[Snapshot]:
    """Load the snapshots of `roots`, oldest first, with their paths updated for moves."""
    resolved_roots = {str(resolve_path(root)) for root in roots}
    for root in resolved_roots:
        detect_move(Path(root))
    moves = read_moves()
    snapshots = [read_record(path, Snapshot) for path in list_snapshot_files().values()]
    for snapshot in snapshots:
        snapshot.apply_moves(moves)
    return [
        snapshot
        for snapshot in snapshots
        if resolved_roots.intersection(snapshot.roots)
        and not _is_for_other_project(snapshot, resolved_roots)
    ]


def _is_for_other_project(snapshot: Snapshot, roots: set[str]) -> bool:
    """Return whether `snapshot` changed project skills, and `roots` are a different project's.

    All projects share the hosts' personal roots, so a common root does not imply one project.
    """
    changed_projects = _get_projects(snapshot.roots)
    current_projects = _get_projects(roots)
    return bool(changed_projects and current_projects) and not changed_projects & current_projects


def _get_projects(roots: Iterable[str]) -> set[Path]:
    """Return PROJECT for each root of the form PROJECT/.claude/skills, for any host."""
    projects = set(filter(None, map(get_root_project, map(Path, roots))))
    return projects - {resolve_path(Path.home())}


def list_archived_skills(library: LibraryReference) -> list[SkillSpec]:
    """Return the removed and merged skills that can be restored, read from the archive."""
    recover()
    library = library if isinstance(library, Library) else Library.open(*get_roots(library))
    newest: dict[str, tuple[Snapshot, ArchivedSkill]] = {}
    for snapshot, record in _iter_restorable(library):
        if record.name not in library:
            newest.setdefault(record.name, (snapshot, record))
    tool_cache: dict[Path, dict[str, SkillSpec]] = {}
    skills = []
    for name in sorted(newest):
        with suppress(InputError):  # a symlink target or plugin directory may be missing
            skills.append(read_archived_skill(*newest[name], tool_cache))
    return skills


def read_archived_skill(
    snapshot: Snapshot, record: ArchivedSkill, tool_cache: dict[Path, dict[str, SkillSpec]]
) -> SkillSpec:
    """Parse the archived skill of `record`. `tool_cache` stores parsed tool lists by path."""
    file = Path(record.file)
    if record.kind == "tool":
        saved = snapshot.find_saved_path(file) or file
        if saved not in tool_cache:
            tool_cache[saved] = {spec.name: spec for spec, _ in read_tools(saved)}
        spec = tool_cache[saved][record.name.partition("#")[0]]
    else:
        was_moved = str(file.parent) in record.places
        spec = read_skill((was_moved and snapshot.find_saved_path(file)) or file)[0]
    return replace(spec, name=record.name, version=record.version, root=Path(record.root))


def find_restorable(library: Library, decision: Decision) -> tuple[Snapshot, list[ArchivedSkill]]:
    """Return the latest snapshot that archived the skill or version, and its records."""
    restorable = list(_iter_restorable(library))
    matches = [
        (snapshot, record)
        for snapshot, record in restorable
        if record.name == decision.skill and decision.version in (None, record.version)
    ]
    if not matches:
        if decision.skill in library and not decision.version:
            raise RefusedError(f"{decision.skill} is in the library already")
        available = format_name_list(
            sorted(
                {
                    f"{record.name}@{record.version}" if decision.version else record.name
                    for _, record in restorable
                }
            ),
            20,
        )
        specifier = f"{decision.skill}@{decision.version}" if decision.version else decision.skill
        raise InputError(f"{specifier} is not in the archive, which holds {available or 'nothing'}")
    snapshot = matches[0][0]
    return snapshot, [record for other, record in matches if other is snapshot]


def restore_skill(editor: SkillEditor, decision: Decision, removed: set[str]) -> None:
    """Stage the restore of a skill's files, symlinks, name, weight and host switches."""
    library = editor.library
    snapshot, records = find_restorable(library, decision)
    for record in records:
        file = Path(record.file)
        if record.kind == "tool":
            saved_entries = tool_list.get_entries(
                read_settings(snapshot.find_saved_path(file) or file)
            )
            entry = tool_list.index_by_name(saved_entries)[record.name]
            entries = editor.get_tool_entries(file)
            is_exported_again = record.name in tool_list.index_by_name(entries)
            if not (is_exported_again and record.name in library.config.disabled):
                entries.insert(saved_entries.index(entry), entry)
        elif not (snapshot.find_saved_path(file) or file.exists()):
            raise RefusedError(f"{decision.skill} cannot be restored: {file.parent} does not exist")
        for path in map(Path, record.places):
            if os.path.lexists(path) or resolve_path(path.parent) != path.parent:
                raise RefusedError(f"{decision.skill} cannot be restored: {path} is taken")
            editor.change_set.entries[path] = snapshot.find_saved_path(path)
        if record.kind != "tool" and not record.places:
            skill = read_archived_skill(snapshot, record, {})
            for seen in get_installations(library, skill).get(decision.skill, []):
                if seen.root.host.has_switches and is_within_library(library, seen):
                    set_switch(editor, Switch(decision.skill, seen, "on"), skill)
    restore_manifest_entries(editor, snapshot, records)
    versions = [record.version for record in records if record.kind == "package"]
    editor.changes.append(f"restore {decision.skill} {', '.join(map(str, versions))}".strip())
    if decision.skill in library:
        return
    skill = read_archived_skill(snapshot, records[0], {})
    root = skill.root if skill.kind == "tool" or records[0].places else library.path
    for name in {decision.skill, skill.declared_name} & library.config.aliases.keys():
        if name == decision.skill or library.config.aliases[name] == library.config.aliases.get(
            decision.skill
        ):
            editor.settings.clear_entry("aliases", name)
    if (weight := decision.weight or records[0].weight) < 1:
        editor.settings.set_entry(root, "weights", decision.skill, weight)
    editor.settings.enable_skill(skill)
    survivor = library.config.aliases.get(decision.skill, "")
    if (
        survivor in library
        and survivor not in removed
        and not unmerge_skill(editor, library[survivor], skill)
    ):
        editor.notes.append(
            f"{survivor} still carries the trigger of {decision.skill}; edit it out there"
        )
    for dependency in skill.dependencies:
        if not library.resolve(dependency):
            editor.notes.append(
                f"{decision.skill} depends on {dependency}, which is not in the library"
            )


def _iter_restorable(library: Library) -> Iterator[tuple[Snapshot, ArchivedSkill]]:
    """Yield the archived skills and versions that the library lacks, newest first."""
    roots = {str(resolve_path(root)) for root in library.roots}
    for snapshot in reversed(load_snapshots(list(library.roots))):
        if snapshot.undone and not snapshot.left:
            continue
        for record in reversed(snapshot.archived):
            installed = library.versions(record.name) if record.name in library else []
            is_present = any(
                skill.kind != "package" or skill.version == record.version for skill in installed
            )
            if record.kind == "instructions" and record.places:  # ignore a skill that it shadowed
                is_present = is_present and any(map(os.path.lexists, record.places))
            if record.root in roots and not is_present:
                yield snapshot, record
