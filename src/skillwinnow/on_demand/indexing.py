"""Build the catalog and the routing index of the on-demand skills."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from msgspec.structs import replace

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.library import Library, SkillSpec, read_skill
from skillwinnow.library.config import get_config_path, read_config
from skillwinnow.library.hosts.base import Demotion, Root, SkillInstallation
from skillwinnow.library.hosts.discovery import list_host_roots
from skillwinnow.library.hosts.locations import iter_root_skills
from skillwinnow.library.hosts.on_demand import (
    SEARCH_SKILL_NAME,
    OnDemandEntry,
    OnDemandRecord,
    read_on_demand_record,
)
from skillwinnow.library.hosts.registry import get_host
from skillwinnow.library.loader import get_stable_name
from skillwinnow.library.paths import resolve_path
from skillwinnow.on_demand.catalog import (
    CachePaths,
    Catalog,
    CatalogEntry,
    read_catalog,
    read_file_state,
)
from skillwinnow.routing.index import load_index, write_index


class _OfferedInstallation(NamedTuple):
    skill_name: str  # in the index
    installation: SkillInstallation
    entry: OnDemandEntry
    plugin_directory: Path | None


def refresh_index() -> None:
    """Rebuild the cache if it is stale, or delete it if no skill is loaded on demand.

    Raises:
        InputError: The on-demand record or skillwinnow.toml is invalid.
        OSError: The cache cannot be written.
    """
    paths = CachePaths(get_data_directory())
    with FileLock(paths.data_directory / "on-demand.lock"):
        if _is_cache_current(paths):
            return
        builder = _CatalogBuilder(paths)
        if not builder.record.hosts:
            shutil.rmtree(paths.directory, ignore_errors=True)
            return
        library, catalog = builder.build()
        write_index(library, catalog.entries, paths.routing_index)
        write_atomically(paths.catalog, catalog.serialize(), mode=0o600)


def _is_cache_current(paths: CachePaths) -> bool:
    try:
        load_index(paths.routing_index)
    except InputError:
        return False
    catalog = read_catalog(paths.catalog)
    return catalog is not None and not catalog.is_stale()


class _CatalogBuilder:
    """Collects the skills of every project in the record, whatever the working directory is.

    Listed skills are indexed too, so that a request which one of them fits best gets no offer.
    """

    def __init__(self, paths: CachePaths):
        self._file_states: dict[str, str] = {}
        self._watch(paths.record)
        self.record: OnDemandRecord = read_on_demand_record()
        self._root = get_data_directory("hosts")
        self._watch(get_config_path(self._root))
        self._config = read_config([self._root])
        self._skills: dict[Path, SkillSpec] = {}  # by resolved path
        self._names: set[str] = set()

    def build(self) -> tuple[Library, Catalog]:
        offered = [item for host in self.record.hosts for item in self._collect_skills(host)]
        library = Library([self._root], self._skills.values(), self._config)
        entries: dict[str, list[CatalogEntry]] = {}
        unlisted = {
            (item.installation.host, item.skill_name): item.installation
            for item in offered
            if item.entry.demotion is not Demotion.NAME_ONLY
        }
        for item in offered:
            references = {
                other.name: str(other.path / library[name].file.name)
                for name in sorted(library.get_required_skills(item.skill_name))
                if (other := unlisted.get((item.installation.host, name)))
            }
            entry = _build_entry(item, library[item.skill_name], references)
            entries.setdefault(item.skill_name, []).append(entry)
        return library, Catalog(entries, self._file_states)

    def _collect_skills(self, host_name: str) -> Iterator[_OfferedInstallation]:
        """Read the skills that a host loads, and yield those that it offers on demand."""
        host = get_host(host_name)
        projects = {entry.project for entry in self.record.hosts[host_name].skills.values()} - {""}
        visited: set[Root] = set()
        for scope in [[], *([Path(project)] for project in sorted(projects))]:
            for path in host.list_state_files(scope):
                self._watch(path)
            settings = host.load_settings(scope)
            plugins = list(host.find_plugins(scope))
            directories = {path: p.directory for p in plugins for path in p.skill_paths}
            for root in list_host_roots(host, scope, plugins, self.record):
                if root in visited:
                    continue
                visited.add(root)
                for installation, skill in self._read_root(root):
                    entry = self.record.get_entry(installation)
                    if entry and self._is_offered(skill, installation, entry, settings):
                        yield _OfferedInstallation(
                            skill.name, installation, entry, directories.get(root.path)
                        )

    def _is_offered(
        self, skill: SkillSpec, installation: SkillInstallation, entry: OnDemandEntry, settings: Any
    ) -> bool:
        """Return False if the skill was removed, switched off or listed again after the apply."""
        host = installation.root.host
        if skill.is_manual_only or get_stable_name(skill) in self._config.disabled:
            return False
        if host.is_switched_off(installation, settings):
            return False
        return entry.demotion is Demotion.NAME_ONLY or host.is_hidden(skill, installation, settings)

    def _read_root(self, root: Root) -> Iterator[tuple[SkillInstallation, SkillSpec]]:
        self._watch(root.path)
        for directory in iter_root_skills(root):
            path = resolve_path(directory)
            if path not in self._skills and directory.name != SEARCH_SKILL_NAME:
                self._watch(directory / "SKILL.md")
                with suppress(InputError):
                    self._skills[path] = self._assign_unique_name(read_skill(directory)[0])
            if path in self._skills:
                yield SkillInstallation(root, directory), self._skills[path]

    def _assign_unique_name(self, skill: SkillSpec) -> SkillSpec:
        name = skill.name if skill.name not in self._names else f"{skill.name}#{len(self._names)}"
        self._names.add(name)
        return replace(skill, name=name)

    def _watch(self, path: Path) -> None:
        """Record the state of `path`. Call it before reading, so that a racing edit is detected."""
        self._file_states.setdefault(str(path), read_file_state(str(path)))


def _build_entry(
    item: _OfferedInstallation, skill: SkillSpec, references: dict[str, str]
) -> CatalogEntry:
    installation, entry = item.installation, item.entry
    plugin_directory = item.plugin_directory if "CLAUDE_PLUGIN_ROOT" in skill.body else None
    return CatalogEntry(
        host=installation.host,
        name=installation.name,
        file=str(installation.path / skill.file.name),
        project=entry.project and str(resolve_path(Path(entry.project))),
        listed_in=[str(resolve_path(Path(project))) for project in entry.listed_in],
        has_listed_name=entry.demotion is Demotion.NAME_ONLY,
        plugin_directory=str(plugin_directory or ""),
        references=references,
    )
