"""Apply decisions to a private copy of a library, for trials."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import tomlkit
from msgspec.structs import replace

from skillwinnow.changes import file_trees
from skillwinnow.changes.archive import find_restorable, read_archived_skill
from skillwinnow.changes.change_set import write_entries
from skillwinnow.changes.contained_merges import find_contained_merges
from skillwinnow.changes.decision_staging import stage_decisions
from skillwinnow.changes.editor import SkillEditor
from skillwinnow.changes.merge import unmerge_skill
from skillwinnow.changes.validation import check_decisions
from skillwinnow.changes.variants import TOOL_LIST_NAME, Offer, StagedLibrary
from skillwinnow.curation.hosts import REMOVING_ACTIONS
from skillwinnow.curation.plan import Decision
from skillwinnow.library import Library, SkillSpec, read_skill, tool_list
from skillwinnow.library.config import FILE_NAME, get_config_path
from skillwinnow.library.hosts import find_owners
from skillwinnow.library.hosts.settings import read_settings
from skillwinnow.library.paths import resolve_path


def stage(library: Library, decisions: Sequence[Decision], directory: Path | str) -> StagedLibrary:
    """Copy a library, dereferencing its symlinks, and apply decisions to the copy.

    Args:
        library: The library to copy. It is not modified.
        decisions: The decisions to apply.
        directory: Receives the copy and its variants.

    Returns:
        The staged library.

    Raises:
        InputError: If a decision is invalid.
        RefusedError: If a decision violates a pin, dependency or ownership.
    """
    check_decisions(library, decisions, find_owners(library))
    directory = resolve_path(Path(directory))
    copy_root = directory / "library"
    copy_root.mkdir(parents=True)
    skills = [version for skill in library for version in library.versions(skill.name)]
    weights = {skill.name: library.weight(skill.name) for skill in library}
    pending = []
    for decision in decisions:
        # Restored and imported skills are copied with the others, so need no staging.
        if decision.action == "restore":
            snapshot, records = find_restorable(library, decision)
            skills += [read_archived_skill(snapshot, record, {}) for record in records]
            weights[decision.skill] = decision.weight or weights.get(
                decision.skill, records[0].weight
            )
        elif decision.action == "add" and decision.source:
            skills.append(
                replace(read_skill(decision.source)[0], name=decision.skill, root=copy_root)
            )
            weights[decision.skill] = decision.weight or 1.0
        elif decision.changes:
            pending.append(decision)
    aliases = {old: new for old, new in library.config.aliases.items() if old not in weights}
    reduced_weights = {name: weight for name, weight in weights.items() if weight < 1}
    config_data = {
        key.lower(): value for key, value in read_settings(get_config_path(library.path)).items()
    }
    disabled = [name for name in library.config.disabled if name not in weights]
    config_data |= {"aliases": aliases, "weights": reduced_weights, "disabled": disabled}
    (copy_root / FILE_NAME).write_text(tomlkit.dumps(config_data), "utf-8")
    copied = _copy_skill_directories(skills, copy_root) + _copy_tools(
        skills, copy_root / TOOL_LIST_NAME
    )
    roots = [copy_root / TOOL_LIST_NAME, copy_root] if library.path.is_file() else [copy_root]
    editor = SkillEditor(
        Library(roots, copied, replace(library.config, aliases=aliases, weights=reduced_weights))
    )
    for old, new in library.config.aliases.items():
        if old in editor.library and old not in library and new in editor.library:
            unmerge_skill(editor, editor.library[new], editor.library[old])
    stage_decisions(editor, pending, {}, find_contained_merges(library, decisions))
    for top_path, entries in editor.change_set.group_entries([copy_root]).items():
        write_entries(top_path, entries, directory / "next")
        file_trees.remove_tree(top_path)
        if os.path.lexists(directory / "next"):
            (directory / "next").rename(top_path)
    directories: dict[str, list[str]] = {}
    for skill in [*copied, *editor.added_skills]:
        if skill.kind != "tool":
            directories.setdefault(skill.name, []).append(str(skill.path.relative_to(copy_root)))
    tool_document = (
        read_settings(copy_root / TOOL_LIST_NAME) if (copy_root / TOOL_LIST_NAME).exists() else None
    )
    return StagedLibrary(
        directory, _build_offers(editor.library, pending), directories, tool_document
    )


def _build_offers(library: Library, decisions: list[Decision]) -> list[Offer]:
    offers = {skill.name: Offer(skill.name, library.weight(skill.name), []) for skill in library}
    for alias, survivor in sorted(library.config.aliases.items()):
        if survivor in offers:
            offers[survivor].absorbs.append(alias)
    for decision in sorted(decisions, key=lambda decision: decision.action in REMOVING_ACTIONS):
        offer = offers.setdefault(decision.skill, Offer(decision.skill, 1.0, []))
        offer.weight = decision.weight or offer.weight
        if decision.action in REMOVING_ACTIONS:
            del offers[decision.skill]
        if decision.action == "merge" and decision.into:
            offers[decision.into].absorbs += [decision.skill, *offer.absorbs]
    return [offers[name] for name in sorted(offers)]


def _copy_skill_directories(skills: list[SkillSpec], copy_root: Path) -> list[SkillSpec]:
    """Copy each skill to the same relative path under `copy_root`, and return the new specs."""
    targets: dict[Path, Path] = {}
    used_paths: set[Path] = set()
    copied = []
    for skill in sorted(
        (skill for skill in skills if skill.kind != "tool"), key=lambda skill: skill.path
    ):
        if enclosing_path := next(
            (parent for parent in skill.path.parents if parent in targets), None
        ):
            target = targets[enclosing_path] / skill.path.relative_to(
                enclosing_path
            )  # copied with its parent
        else:
            if skill.root in skill.path.parents:
                target = copy_root / skill.path.relative_to(skill.root)
            else:  # outside the roots, or the root is itself a skill
                target = (
                    copy_root / skill.name / ((skill.kind == "package" and skill.version) or "")
                )
            # A skill from another root may occupy this path or a parent.
            while os.path.lexists(target) or not used_paths.isdisjoint(target.parents):
                target = copy_root / f"more-{len(used_paths)}" / target.relative_to(copy_root)
            _copy_dereferenced(resolve_path(skill.path), target, ())
        targets[skill.path] = target
        used_paths.add(target)
        copied.append(
            replace(skill, path=target, file=target / skill.file.name, root=copy_root, links=())
        )
    return copied


def _copy_tools(skills: list[SkillSpec], target: Path) -> list[SkillSpec]:
    """Write all tools to one list in the format of the first, and return the new specs."""
    tools = [skill for skill in skills if skill.kind == "tool"]
    documents = {file: read_settings(file) for file in dict.fromkeys(skill.file for skill in tools)}
    selected = {(skill.file, skill.name) for skill in tools}
    entries = [
        entry
        for file, document in documents.items()
        for name, entry in tool_list.index_by_name(tool_list.get_entries(document)).items()
        if (file, name) in selected
    ]
    for document in list(documents.values())[:1]:
        target.write_text(json.dumps(tool_list.replace_entries(document, entries)), "utf-8")
    return [replace(skill, path=target, file=target, root=target) for skill in tools]


def _copy_dereferenced(source: Path, target: Path, ancestors: tuple[Path, ...]) -> None:
    """Copy a directory, replacing symlinks with their targets and skipping cycles."""
    target.mkdir(parents=True)
    ancestors = (*ancestors, source)
    for child in source.iterdir():
        resolved = resolve_path(child) if child.is_symlink() else child
        if resolved.is_file():
            shutil.copy2(resolved, target / child.name)
        elif resolved.is_dir() and child.name not in (".git", "__pycache__"):
            is_cycle = any(parent.is_relative_to(resolved) for parent in ancestors)
            if not is_cycle:
                _copy_dereferenced(resolved, target / child.name, ancestors)
