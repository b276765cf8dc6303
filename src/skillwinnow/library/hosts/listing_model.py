"""One host's skill listing: as recorded in a transcript, and as predicted after changes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from skillwinnow.library.hosts.base import Host, Root, SkillInstallation
from skillwinnow.library.hosts.entries import ListingEntry, Origin
from skillwinnow.library.hosts.locations import find_session_roots, iter_root_skills
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.protocols import LibraryView
from skillwinnow.library.hosts.transcripts import RecordedListing
from skillwinnow.library.hosts.truncation import ELLIPSIS
from skillwinnow.library.parsers import read_skill
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.spec import SkillSpec


@dataclass
class ListingChanges:
    """Planned changes to what the hosts list."""

    archived_paths: set[Path] = field(default_factory=set)  # resolved skill directories
    # The next three override the current settings.
    visibility: dict[SkillInstallation, bool] = field(default_factory=dict)
    name_only: dict[SkillInstallation, bool] = field(default_factory=dict)
    plugin_states: dict[Plugin, bool] = field(default_factory=dict)
    added_skills: list[tuple[SkillInstallation, SkillSpec]] = field(default_factory=list)


class ListingModel:
    """Everything that `host` lists in the library's projects, in the library or not."""

    def __init__(self, library: LibraryView, host: Host):
        self.host = host
        self._projects = library.host_scan.projects
        self._settings = host.load_settings(self._projects)
        self._roots = [root for root in library.host_scan.roots if root.host is host]
        self._plugins = [p for p in library.host_scan.plugins if p.host == host.name]
        self._specs = {resolve_path(skill.path): skill for skill in [*library, *library.shadowed]}
        self._recorded = host.find_recorded_listing(self._projects)

    @cached_property
    def budget(self) -> int | None:
        """In characters, or None if the host documents none."""
        model = self._recorded.model if self._recorded else ""
        budget = self.host.get_listing_budget(self._settings, model)
        entries = self.recorded_entries
        # A host drops descriptions before it exceeds its budget, so such a record disproves it.
        if budget and entries and all(entry.description for entry in entries):
            return max(budget, count_characters(entries))
        return budget

    @cached_property
    def full_entries(self) -> list[ListingEntry]:
        """The current entries before the host fits them into its budget."""
        return self._build_full_entries(ListingChanges())

    @cached_property
    def current_entries(self) -> list[ListingEntry]:
        """What the model gets now."""
        return self.recorded_entries or self._fit_entries(self.full_entries)

    @cached_property
    def recorded_entries(self) -> list[ListingEntry]:
        """The entries of the latest transcript, or none if they may be outdated."""
        if not self._current_record:
            return []
        full_entries = {entry.name: entry for entry in self.full_entries}
        return [
            _annotate_entry(entry, full_entries.get(entry.name, entry))
            for entry in self._current_record.entries
        ]

    @cached_property
    def is_over_budget(self) -> bool:
        """Whether the full entries exceed the budget, by prediction or in the transcript."""
        if not self.budget:
            return False
        descriptions = {entry.name: entry.description for entry in self.full_entries}
        has_cuts = any(
            entry.description.endswith(ELLIPSIS)
            and len(entry.description) < len(descriptions.get(entry.name, ""))
            for entry in self.recorded_entries
        )
        return (
            has_cuts
            or count_characters(self.full_entries) > self.budget
            or set(self._fit_entries(self.full_entries)) != set(self.full_entries)
        )

    @property
    def is_in_use(self) -> bool:
        """False if the host is not installed, and only shares its roots with other hosts."""
        return any(installation.in_use for installation, _ in self._skills)

    @property
    def tool_names(self) -> set[str]:
        """The tools that the latest transcript lists by name."""
        return self._recorded.tool_names if self._recorded else set()

    def predict_entries(self, changes: ListingChanges) -> list[ListingEntry]:
        """Return what the model gets after `changes`."""
        entries = self._build_full_entries(changes)
        if entries == self.full_entries:
            return self.current_entries
        return self._fit_entries(entries)

    def _fit_entries(self, entries: list[ListingEntry]) -> list[ListingEntry]:
        return self.host.fit_listing(entries, self.budget) if self.budget else entries

    def _build_full_entries(self, changes: ListingChanges) -> list[ListingEntry]:
        plugins = [p for p in self._plugins if changes.plugin_states.get(p, p.enabled)]
        disabled_names = self._get_other_plugin_names(plugins)
        entries = [
            *self._iter_skill_entries(changes),
            *self.host.build_command_entries(self._projects, plugins, self._settings),
            *self._external_entries,
        ]
        entries = [entry for entry in entries if entry.plugin not in disabled_names]
        if self.host.lists_namesakes:
            return entries
        unique_entries: dict[str, ListingEntry] = {}
        for entry in entries:
            unique_entries.setdefault(entry.name, entry)
        return list(unique_entries.values())

    def _get_other_plugin_names(self, plugins: Iterable[Plugin]) -> set[str]:
        return {plugin.name for plugin in self._plugins} - {plugin.name for plugin in plugins}

    def _iter_skill_entries(self, changes: ListingChanges) -> Iterator[ListingEntry]:
        skills = self._skills.copy()
        skills += [pair for pair in changes.added_skills if pair[0].root.host is self.host]
        seen_paths = set(changes.archived_paths)
        for installation, skill in skills:
            is_listed = changes.visibility.get(
                installation, installation not in self.hidden_installations
            )
            if not is_listed or (path := resolve_path(installation.path)) in seen_paths:
                continue
            seen_paths.add(path)
            if entry := self.host.build_listing_entry(skill, installation, self._settings):
                is_name_only = self.host.is_name_only(installation, self._settings)
                if changes.name_only.get(installation, is_name_only):
                    entry = ListingEntry(name=entry.name, prefix=f"- {entry.name}")
                origin = _get_origin(installation.root) if entry.origin == "other" else entry.origin
                yield replace(entry, origin=origin, plugin=installation.root.plugin)

    @cached_property
    def _skills(self) -> list[tuple[SkillInstallation, SkillSpec]]:
        skills = []
        for root in self._roots:
            for path in iter_root_skills(root):
                skill = self._specs.get(resolve_path(path)) or read_skill(path)[0]
                skills.append((SkillInstallation(root, path), skill))
        return skills

    @cached_property
    def hidden_installations(self) -> set[SkillInstallation]:
        """The skills that settings or their own files keep out of the listing."""
        return {
            installation
            for installation, skill in self._skills
            if self.host.is_hidden(skill, installation, self._settings)
        }

    @cached_property
    def _installed_entries(self) -> Mapping[str, bool]:
        """Map the name of each installed skill and command to whether the host may list it."""
        plugins = [plugin for plugin in self._plugins if plugin.enabled]
        commands = self.host.build_command_entries(self._projects, plugins, self._settings)
        states = {entry.name: True for entry in commands}
        for installation, skill in self._skills:
            entry = self.host.build_listing_entry(skill, installation, self._settings)
            name = entry.name if entry else installation.name
            states[name] = states.get(name, False) or installation not in self.hidden_installations
        return states

    @cached_property
    def _external_entries(self) -> list[ListingEntry]:
        """The bundled skills, and recorded entries from sources that cannot be read here."""
        unmatched = [
            entry
            for entry in (self._recorded.entries if self._recorded else ())
            if entry.name not in self._installed_entries
        ]
        bundled = self.host.build_bundled_entries(unmatched, self._settings)
        if not self._current_record:
            return bundled
        # The record is complete, so it overrides any assumption about bundled skills.
        bundled_by_name = {entry.name: entry for entry in bundled if not entry.placeholder_length}
        return [bundled_by_name.get(entry.name) or _infer_plugin(entry) for entry in unmatched]

    @cached_property
    def _current_record(self) -> RecordedListing | None:
        """The recorded listing, if it is from the same roots and nothing has changed since."""
        if not (record := self._recorded):
            return None
        session_roots = find_session_roots(self.host.name, Path(record.working_directory or "."))
        if set(session_roots) != set(find_session_roots(self.host.name, self._projects[0])):
            return None
        disabled_names = self._get_other_plugin_names(p for p in self._plugins if p.enabled)
        for entry in record.entries:
            is_listed = self._installed_entries.get(entry.name, True)
            if not is_listed or _infer_plugin(entry).plugin in disabled_names:
                return None
        inputs = [root.path for root in self._roots] + [skill.file for _, skill in self._skills]
        inputs += self.host.list_state_files(self._projects)
        return record if max(map(_get_mtime, inputs), default=0) <= record.modified_at else None


def count_characters(entries: Sequence[ListingEntry]) -> int:
    return max(sum(entry.character_count for entry in entries) - 1, 0)


def count_entry_tokens(entries: Iterable[ListingEntry]) -> int:
    return sum(entry.token_count for entry in entries)


def _get_origin(root: Root) -> Origin:
    if root.plugin:
        return "plugin"
    return "personal" if root.personal else "project"


def _infer_plugin(entry: ListingEntry) -> ListingEntry:
    """Attribute an entry named `plugin:name` to that plugin."""
    plugin, separator, _ = entry.name.partition(":")
    return replace(entry, origin="plugin", plugin=plugin) if separator else entry


def _annotate_entry(recorded: ListingEntry, full: ListingEntry) -> ListingEntry:
    """Return `recorded` with the origin of `full`, and whether its description was cut."""
    is_shorter = len(recorded.description) < len(full.description)
    is_prefix = full.description.startswith(recorded.description)
    is_truncated = recorded.description.endswith(ELLIPSIS) or (is_shorter and is_prefix)
    return replace(recorded, origin=full.origin, plugin=full.plugin, is_truncated=is_truncated)


def _get_mtime(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0
