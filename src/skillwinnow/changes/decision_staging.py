"""Translate decisions into file changes, for both `apply` and `stage`."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from skillwinnow.changes.editor import SkillEditor, get_main_file
from skillwinnow.changes.merge import merge_into_survivor, redirect_references
from skillwinnow.changes.snapshots import ArchivedSkill
from skillwinnow.changes.validation import get_archived_versions
from skillwinnow.curation.hosts import REMOVING_ACTIONS
from skillwinnow.curation.plan import Decision
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import SkillSpec
from skillwinnow.library.names import normalize_name
from skillwinnow.library.paths import resolve_parent, resolve_path


def stage_decisions(
    editor: SkillEditor,
    decisions: Sequence[Decision],
    owned: Mapping[str, str],
    contained: Set[str],
) -> list[ArchivedSkill]:
    """Stage validated decisions, except restores.

    Args:
        editor: Receives the changes.
        decisions: Decisions that passed `check_decisions`.
        owned: The owner of each skill whose files another tool manages.
        contained: The merged skills that their survivor already contains.

    Returns:
        A record of each skill version that leaves the library.
    """
    library = editor.library
    decisions = [decision for decision in decisions if decision.action != "restore"]
    outgoing = {decision.skill: get_archived_versions(library, decision) for decision in decisions}
    remaining = {}
    for skill in library:
        excluded = outgoing.get(skill.name, ())
        if versions := [spec for spec in library.versions(skill.name) if spec not in excluded]:
            remaining[skill.name] = versions
    sources: dict[str, list[SkillSpec]] = defaultdict(list)
    for decision in decisions:
        if decision.action == "merge" and decision.into:
            sources[decision.into].append(library[decision.skill])

    for decision in decisions:
        name = decision.skill
        if decision.action == "add":
            root = editor.select_root([spec for spec in sources[name] if spec.name not in owned])
            remaining[name] = [editor.add_skill(decision, root)]
            editor.settings.clear_entry("aliases", name)
            editor.settings.enable_skill(remaining[name][0])
        elif decision.action in ("keep", "downweight") and decision.edits:
            editor.apply_edits(remaining[name][-1], decision.edits)
        for template in _describe_decision(decision, outgoing[name], owned):
            editor.describe_change(template, name)

    edited = {decision.skill for decision in decisions if decision.edits}
    merged: dict[str, tuple[SkillSpec, Path]] = {}
    for name, skills in sources.items():
        merged |= _stage_merges(editor, remaining[name][-1], skills, name in edited, contained)
    _update_references(editor, remaining, merged, owned)
    for decision in decisions:
        name = decision.skill
        skill = remaining[name][-1] if name in remaining else library[name]
        _update_config(editor, decision, skill, name in owned)
    return _archive_skills(
        editor, [skill for skills in outgoing.values() for skill in skills], owned
    )


def _stage_merges(
    editor: SkillEditor,
    survivor: SkillSpec,
    sources: list[SkillSpec],
    is_edited: bool,
    contained: Set[str],
) -> dict[str, tuple[SkillSpec, Path]]:
    """Merge `sources`, and map each name to `survivor` and its files' relative path there."""
    description = editor.get_description(survivor) if is_edited else survivor.description
    merged = {}
    for source in sources:
        if source.name in contained:
            merged[source.name] = survivor, Path()
            continue
        has_trigger = survivor.name not in editor.library or (
            description != survivor.description and source.name in description
        )
        merged[source.name] = survivor, merge_into_survivor(editor, survivor, source, has_trigger)
    return merged


def _update_config(
    editor: SkillEditor, decision: Decision, skill: SkillSpec, is_owned: bool
) -> None:
    """Stage the decision's weight, aliases and disabled state in skillwinnow.toml."""
    # Never write inside a directory that another tool manages.
    root = editor.library.path if is_owned else skill.root
    if decision.action in REMOVING_ACTIONS or decision.weight == 1:
        editor.settings.clear_entry("weights", decision.skill)
    elif decision.weight is not None:
        editor.settings.set_entry(root, "weights", decision.skill, decision.weight)
    # A new export of a tool list would bring a deleted entry back. A repeated name is not
    # disabled, because it passes to the next entry.
    is_repeated = "#" in skill.name or f"{skill.name}#2" in editor.library
    is_exported = skill.kind == "tool" and not is_repeated
    if decision.action in REMOVING_ACTIONS and (is_owned or is_exported):
        editor.settings.disable_skill(root, skill)
    if decision.action == "merge":
        aliases = editor.library.config.aliases
        names = [
            decision.skill,
            *(
                old
                for old, new in aliases.items()
                if new == decision.skill and old != decision.into
            ),
        ]
        # Logs may use the declared name, or the name of a symlink.
        logged_names = {skill.declared_name, *(link.name for link in skill.links)} - {""}
        logged_names = logged_names if skill.kind == "instructions" else set()
        names += [
            logged_name
            for logged_name in sorted(logged_names)
            if editor.library.resolve(logged_name) == [skill]
        ]
        for name in {normalize_name(name): name for name in reversed(names)}.values():
            editor.settings.set_entry(root, "aliases", name, decision.into)


def _update_references(
    editor: SkillEditor,
    remaining: Mapping[str, list[SkillSpec]],
    merged: Mapping[str, tuple[SkillSpec, Path]],
    owned: Mapping[str, str],
) -> None:
    """Redirect references to merged skills, and warn about those that remain."""
    library = editor.library
    removed = {skill.name for skill in library} - remaining.keys()
    referrers = defaultdict(list)
    for name in remaining if removed else ():
        if name not in library or not (referenced := library.get_required_skills(name) & removed):
            continue
        skill = library[name]
        # Other libraries may share a symlinked file, and still have the old skill.
        is_symlinked = skill.kind == "instructions" and (
            skill.path.is_symlink() or skill.file.is_symlink()
        )
        if name not in owned and not is_symlinked and referenced & merged.keys():
            for version in remaining[name]:
                redirect_references(editor, version, merged)
            if skill.kind == "instructions":
                referenced &= library.find_mentioned_skills(
                    re.sub(r"/merged/[\w.-]+", "", editor.read_text(skill))
                )
        for old_name in referenced:
            if old_name not in merged or merged[old_name][0].name != name:
                referrers[old_name].append(name)
    for old_name, names in sorted(referrers.items()):
        editor.notes.append(f"check what refers to {old_name}: {format_name_list(names, 20)}")
    for skill in library.shadowed:
        if skill.name in removed - owned.keys():
            editor.notes.append(
                f"another {skill.name} stays, and is no longer hidden: {skill.path}"
            )


def _archive_skills(
    editor: SkillEditor, skills: list[SkillSpec], owned: Mapping[str, str]
) -> list[ArchivedSkill]:
    archived = []
    removed_tool_ids: dict[Path, set[int]] = defaultdict(set)
    for skill in skills:
        paths = []
        if skill.kind == "tool":
            removed_tool_ids[skill.file].add(id(editor.get_tool_entry(skill)))
        elif skill.name not in owned:
            paths = list(dict.fromkeys(map(resolve_parent, (skill.path, *skill.links))))
            editor.change_set.entries.update(dict.fromkeys(paths))
        record = ArchivedSkill(
            name=skill.name,
            kind=skill.kind,
            version=skill.version,
            weight=editor.library.weight(skill.name),
            root=str(resolve_path(skill.root)),
            file=str(get_main_file(skill)),
            places=list(map(os.fspath, paths)),
        )
        archived.append(record)
    for path, ids in removed_tool_ids.items():
        entries = editor.get_tool_entries(path)
        entries[:] = [entry for entry in entries if id(entry) not in ids]
    return archived


def _describe_decision(
    decision: Decision, archived_versions: list[SkillSpec], owned: Mapping[str, str]
) -> list[str]:
    """Return templates for `SkillEditor.describe_change`."""
    owner_note = (
        f" (it belongs to {owned[decision.skill]}, so its files stay)"
        if decision.skill in owned
        else ""
    )
    if decision.action in REMOVING_ACTIONS:
        target = f" into {decision.into}" if decision.action == "merge" else ""
        return [f"{decision.action} {{}}{target}{owner_note}"]
    descriptions = []
    if archived_versions:
        prefix = f"go back to {decision.skill} {decision.version}: " if decision.version else ""
        versions = ", ".join(str(skill.version) for skill in archived_versions)
        descriptions.append(f"{prefix}archive {decision.skill} {versions}")
    if decision.action == "add" and decision.source:
        descriptions.append(f"add {decision.skill} from {decision.source}")
    if decision.edits:
        files = ", ".join(dict.fromkeys(edit.file for edit in decision.edits))
        descriptions.append(
            f"{'add' if decision.action == 'add' else 'edit'} {decision.skill}: {files}"
        )
    if decision.weight is not None:
        descriptions.append(f"set the weight of {{}} to {decision.weight:g}")
    return descriptions
