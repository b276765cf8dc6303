"""Keep the skill paths in plugin and marketplace manifests valid.

Claude Code refuses to load a plugin if its manifest lists a path that does not exist.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillwinnow.changes.editor import SkillEditor
from skillwinnow.changes.snapshots import ArchivedSkill, Snapshot
from skillwinnow.curation.plan import Decision
from skillwinnow.library.hosts.settings import get_setting, read_settings
from skillwinnow.library.paths import resolve_parent, resolve_path

MANIFEST_PATHS = (
    ".claude-plugin/plugin.json",
    ".claude-plugin/marketplace.json",
    ".codex-plugin/plugin.json",
    ".cursor-plugin/plugin.json",
    ".cursor-plugin/marketplace.json",
)


@dataclass(frozen=True)
class _Plugin:
    """A plugin.json document, or one entry of a marketplace's `plugins`."""

    fields: dict[str, Any]
    directory: Path  # the base of its relative paths

    @property
    def name(self) -> str:
        return str(self.fields.get("name"))

    @property
    def entries(self) -> list[Any]:
        """A copy of `skills`, which may be one path or a list."""
        entries = self.fields.get("skills", [])
        return list(entries) if isinstance(entries, list) else [entries]

    def resolve_entry(self, entry: Any) -> Path:
        relative_path = entry.get("path") if isinstance(entry, dict) else entry
        return resolve_parent(Path(os.path.normpath(self.directory / str(relative_path))))

    def includes_skill(self, skill_path: Path) -> bool:
        """Return whether an entry names the skill, its main file or its parent directory."""
        return any(
            path in (skill_path, skill_path.parent) or path.parent == skill_path
            for path in map(self.resolve_entry, self.entries)
        )


def update_manifests(
    editor: SkillEditor, decisions: Sequence[Decision], archived: Sequence[ArchivedSkill]
) -> None:
    """Remove the manifest entries of archived skills, and list each merged skill's survivor."""
    manifests = _find_manifests(archived)
    if not manifests:
        return
    # The settled draft also removes the directories that the archived skills leave empty.
    groups = editor.change_set.group_entries([resolve_path(root) for root in editor.library.roots])
    removed = {path for path, entries in groups.items() if entries.get(path, b"") is None}
    skill_paths = {
        skill.name: resolve_parent(skill.path) for skill in (*editor.library, *editor.added_skills)
    }
    survivors = {
        skill_paths[d.skill]: skill_paths[d.into]
        for d in decisions
        if d.action == "merge" and d.into
    }
    for manifest in manifests:
        if _is_removed(manifest, removed) or not read_settings(manifest):
            continue
        document = editor.change_set.load_document(manifest)
        for plugin in list(_iterate_plugins(document, manifest)):
            if _is_removed(plugin.directory, removed):
                document["plugins"].remove(plugin.fields)
                editor.changes.append(f"remove the plugin {plugin.name} from {manifest}")
            elif _update_entries(editor, plugin, removed, survivors):
                editor.changes.append(f"update the skills of {plugin.name} in {manifest}")


def restore_manifest_entries(
    editor: SkillEditor, snapshot: Snapshot, restored: Sequence[ArchivedSkill]
) -> None:
    """Reinsert the manifest entries that the apply in `snapshot` removed for `restored`."""
    skill_paths = [Path(path) for record in restored for path in record.places]
    for manifest in _find_manifests(restored):
        saved_path = snapshot.find_saved_path(resolve_path(manifest))
        if not saved_path or not read_settings(manifest):
            continue
        original = read_settings(saved_path)
        document = editor.change_set.load_document(manifest)
        applied_plugins, current_plugins = (
            {plugin.name: plugin for plugin in _iterate_plugins(version, manifest)}
            for version in (read_settings(saved_path.with_suffix(".new")), document)
        )
        for plugin in _iterate_plugins(original, manifest):
            applied = applied_plugins.get(plugin.name)
            current = current_plugins.get(plugin.name)
            if not applied and not current and _overlaps(plugin.directory, skill_paths):
                fields: dict[str, Any] = plugin.fields | ({"skills": []} if plugin.entries else {})
                current = _Plugin(fields, plugin.directory)
                plugins = document.setdefault("plugins", [])
                names, original_names = (
                    [get_setting(entry, "name", default="") for entry in entries]
                    for entries in (plugins, original["plugins"])
                )
                name = get_setting(fields, "name", default="")
                plugins.insert(_find_index(names, original_names, name), fields)
            if current:
                _restore_entries(current, plugin, applied.entries if applied else [], skill_paths)
        if document == original:  # the saved bytes also restore the layout
            editor.change_set.entries[resolve_path(manifest)] = saved_path.read_bytes()
        if document != read_settings(manifest):
            editor.changes.append(f"restore the entries of {restored[0].name} in {manifest}")


def _restore_entries(
    current: _Plugin, original: _Plugin, applied_entries: list[Any], skill_paths: list[Path]
) -> None:
    entries = current.entries
    for entry in original.entries:
        was_removed = entry not in entries and entry not in applied_entries
        if was_removed and _overlaps(original.resolve_entry(entry), skill_paths):
            entries.insert(_find_index(entries, original.entries, entry), entry)
    if entries == current.entries:
        return
    if all(entry in entries for entry in original.entries):  # no merge needs an added survivor
        entries = [e for e in entries if e in original.entries or e not in applied_entries]
    current.fields["skills"] = original.fields["skills"] if entries == original.entries else entries


def _update_entries(
    editor: SkillEditor, plugin: _Plugin, removed: set[Path], survivors: dict[Path, Path]
) -> bool:
    """Update the `skills` of `plugin`, and return whether they changed."""
    previous = plugin.entries
    required = [new for old, new in survivors.items() if plugin.includes_skill(old)]
    entries = [e for e in previous if not _is_removed(plugin.resolve_entry(e), removed)]
    for survivor in dict.fromkeys(required):
        if plugin.includes_skill(survivor):
            continue
        if survivor.is_relative_to(plugin.directory):
            entries.append(f"./{survivor.relative_to(plugin.directory).as_posix()}")
        else:
            editor.notes.append(
                f"the plugin {plugin.name} loses a merged skill: {survivor} is outside the plugin"
            )
    if entries == previous:
        return False
    plugin.fields["skills"] = entries
    return True


def _find_manifests(records: Iterable[ArchivedSkill]) -> list[Path]:
    directories = {up for record in records for path in record.places for up in Path(path).parents}
    candidates = (directory / name for directory in sorted(directories) for name in MANIFEST_PATHS)
    # Unlike `Path.is_file`, this does not raise for an unreadable ancestor.
    return list(filter(os.path.isfile, candidates))


def _iterate_plugins(document: Any, manifest: Path) -> Iterator[_Plugin]:
    """Yield the plugins in `document` whose files are local."""
    directory = manifest.parent.parent
    if manifest.name == "plugin.json":
        if isinstance(document, dict):
            yield _Plugin(document, directory)
        return
    plugin_root = directory / get_setting(document, "metadata", "pluginRoot", default="")
    for fields in get_setting(document, "plugins", default=[]):
        if source := get_setting(fields, "source", default=""):
            base = directory if source.startswith(".") else plugin_root
            yield _Plugin(fields, resolve_parent(Path(os.path.normpath(base / source))))


def _is_removed(path: Path, removed: set[Path]) -> bool:
    return not removed.isdisjoint((path, *path.parents))


def _overlaps(path: Path, others: list[Path]) -> bool:
    return any(path.is_relative_to(other) or other.is_relative_to(path) for other in others)


def _find_index(items: list[Any], original: list[Any], item: Any) -> int:
    """Return the index in `items` that puts `item` before its successors in `original`."""
    successors = original[original.index(item) + 1 :]
    return next((index for index, other in enumerate(items) if other in successors), len(items))
