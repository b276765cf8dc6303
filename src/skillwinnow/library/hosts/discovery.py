"""Find the hosts' roots and logs, and the installations of a library's skills."""

# The `os.path` predicates return False for a directory that cannot be read.
# ruff: noqa: PTH112

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.library.hosts.base import Host, HostScan, Root, SkillInstallation
from skillwinnow.library.hosts.locations import find_repository, iter_root_skills
from skillwinnow.library.hosts.on_demand import OnDemandRecord, read_on_demand_record
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.protocols import LibraryView
from skillwinnow.library.hosts.registry import HOSTS
from skillwinnow.library.paths import resolve_path, resolve_paths
from skillwinnow.library.spec import SkillSpec


def discover() -> list[Path]:
    """Find the roots of every host on this machine, for `Library.open(*discover())`.

    Returns:
        The roots by precedence. The first is an empty state directory that identifies the library,
        so that its runs and history do not depend on the project or on which roots exist.

    Raises:
        InputError: No host has a root.
    """
    paths: dict[Path, Path] = {}
    for root in sorted(scan_hosts(()).roots, key=lambda root: bool(root.plugin)):
        path = resolve_path(root.path)
        if not root.plugin or paths.keys().isdisjoint(path.parents):
            paths.setdefault(path, root.path)
    if not paths:
        raise InputError("no agent's skills directory was found here or at home; name a LIBRARY")
    return [get_data_directory("hosts"), *paths.values()]


def find_log_directories(library: LibraryView | None = None) -> list[Path]:
    """Return the transcript paths of the hosts that load `library`, or of all hosts."""
    hosts = HOSTS
    if library is not None:
        names = {entry.host for entries in library.installations.values() for entry in entries}
        hosts = [host for host in HOSTS if host.name in names]
    return [path for host in hosts for path in host.find_logs()]


def scan_hosts(library_roots: Sequence[Path]) -> HostScan:
    """Find the hosts' roots at home, in the current project and around `library_roots`."""
    projects = _find_projects(library_roots)
    record = read_on_demand_record()
    roots: list[Root] = []
    plugins: list[Plugin] = []
    for host in HOSTS:
        host_plugins = list(host.find_plugins(projects))
        roots += list_host_roots(host, projects, host_plugins, record)
        plugins += host_plugins
    existing_roots = [root for root in dict.fromkeys(roots) if os.path.isdir(root.path)]
    return HostScan(projects, existing_roots, plugins)


def list_host_roots(
    host: Host, projects: Sequence[Path], plugins: Iterable[Plugin], record: OnDemandRecord
) -> list[Root]:
    """Return a host's possible roots, with those of `plugins` that are enabled or on demand."""
    roots = [Root(host, path) for path in host.list_standard_roots(projects)]
    roots += host.find_extra_roots(projects)
    on_demand_keys = record.get_host_record(host.name).disabled_plugins
    for plugin in plugins:
        if plugin.enabled or plugin.key in on_demand_keys:
            roots += host.get_plugin_roots(plugin)
    return roots


def get_root_project(root: Path) -> Path | None:
    """Return PROJECT for a root of the form PROJECT/.claude/skills, for any host."""
    if root.name == "skills" and any(root.parent.name in h.search_directories for h in HOSTS):
        return root.parent.parent
    return None


def _find_projects(library_roots: Sequence[Path]) -> list[Path]:
    """Return the directories from the working directory to its repository, and roots' projects."""
    ancestors = [Path.cwd(), *Path.cwd().parents]
    repository = find_repository(ancestors[0]) or ancestors[0]
    projects = ancestors[: ancestors.index(repository) + 1]
    for root in map(Path.absolute, library_roots):
        projects += filter(None, map(get_root_project, (root, *root.parents)))
    return list(dict.fromkeys(projects))


def get_installations(
    library: LibraryView, *extra_skills: SkillSpec
) -> dict[str, list[SkillInstallation]]:
    """Return `library.installations`, extended by those of `extra_skills`."""
    if not extra_skills:
        return library.installations
    return match_installations(library, [*library, *extra_skills])


def match_installations(
    library: LibraryView, skills: Iterable[SkillSpec]
) -> dict[str, list[SkillInstallation]]:
    """Map the name of each of `skills` that a host loads to its installations, following links."""
    skills = [skill for skill in skills if skill.kind == "instructions"]
    if not skills or not library.host_scan.roots:
        return {}
    paths = resolve_paths(skill.path for skill in skills)
    names_by_path = {path: skill.name for path, skill in zip(paths, skills, strict=True)}
    installations: dict[str, list[SkillInstallation]] = {}
    for root in library.host_scan.roots:
        for directory in iter_root_skills(root):
            if name := names_by_path.get(resolve_path(directory)):
                installations.setdefault(name, []).append(SkillInstallation(root, directory))
    return installations
