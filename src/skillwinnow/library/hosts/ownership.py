"""Find the skills that a plugin or an installer manages."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from skillwinnow.library.hosts.protocols import LibraryView
from skillwinnow.library.hosts.registry import HOSTS
from skillwinnow.library.hosts.settings import read_lock_file
from skillwinnow.library.paths import resolve_path, resolve_paths
from skillwinnow.library.spec import SkillSpec


def find_owners(library: LibraryView) -> dict[str, str]:
    """Map each skill that another tool installs and updates to a description of that tool.

    Such a skill may be disabled or down-weighted, but never edited, moved or merged into.
    """
    managed_directories: dict[Path, str] = {}
    for host in HOSTS:
        managed_directories |= host.get_managed_directories()
    for root in library.host_scan.roots:
        if root.plugin:
            managed_directories[resolve_path(root.path)] = f"the plugin {root.plugin}"
    read_installers = cache(_read_installers)

    @cache
    def find_enclosing_owner(directory: Path, root: Path) -> str | None:
        if root in directory.parents:  # a plugin that is opened as the library is the user's
            for host in HOSTS:
                if owner := host.find_directory_owner(directory):
                    return owner
        if owner := managed_directories.get(directory):
            return owner
        return find_enclosing_owner(directory.parent, root) if directory.name else None

    def iter_claims(skill: SkillSpec, resolved_path: Path) -> Iterator[str | None]:
        for directory in dict.fromkeys([resolved_path, skill.path, *skill.links]):
            yield find_enclosing_owner(directory, skill.root)
            for installers in (read_installers(directory.parent), read_installers(skill.root)):
                yield installers.get(directory.name) or installers.get(skill.declared_name)
        for host in HOSTS:
            yield host.find_skill_owner(skill)

    skills = [skill for skill in library if skill.kind == "instructions"]
    return {
        skill.name: owner
        for skill, path in zip(skills, resolve_paths(skill.path for skill in skills), strict=True)
        if (owner := next(filter(None, iter_claims(skill, path)), None))
    }


def _read_installers(root: Path) -> dict[str, str]:
    """Map each skill name that a lock file claims in `root` to its installer."""
    lock_files = [root.parent / ".skill-lock.json"]
    is_personal = any(resolve_path(root) == resolve_path(host.home / "skills") for host in HOSTS)
    if root.name == "skills" and root.parent.name.startswith("."):
        project = root.parent.parent
        lock_files.append(project / "skills-lock.json")
        is_personal |= resolve_path(project) == resolve_path(Path.home())
    if is_personal:
        state_directory = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        lock_files.append(Path.home() / ".agents/.skill-lock.json")
        lock_files.append(state_directory / "skills/.skill-lock.json")
    installers: dict[str, str] = {}
    for path in dict.fromkeys(lock_files):
        installers |= read_lock_file(path, "the `skills` installer")
    for host in HOSTS:
        installers |= host.read_installed_skills(root)
    return installers
