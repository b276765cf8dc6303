"""Find the files outside a library that refer to its skills."""

# The `os.path` predicates return False for a directory that cannot be read.
# ruff: noqa: PTH113

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import read_text
from skillwinnow.library.hosts.locations import iter_root_skills
from skillwinnow.library.hosts.protocols import LibraryView
from skillwinnow.library.hosts.registry import HOSTS
from skillwinnow.library.hosts.settings import get_setting, read_settings
from skillwinnow.library.paths import resolve_path, resolve_paths

# Relative to a host's home, a project, or the parent of a root.
_REFERRER_PATTERNS = (
    "CLAUDE*.md",
    "AGENTS*.md",
    "GEMINI.md",
    ".cursorrules",
    "hooks/hooks.json",
    *(
        f"{directory}/{'*/' * depth}*.{suffix}"
        for directory in ("commands", "agents", "prompts", "rules")
        for depth in range(3)
        for suffix in ("md", "mdc", "toml")
    ),
)
_JOB_FILE_NAMES = ("jobs.json", "scheduled_tasks.json", "automation.toml")
# The key in an agent's frontmatter that preloads skills by their bare names.
_PRELOADED_SKILLS = re.compile(r"(?m)^skills:(.*(?:\n[ \t]*-[ \t].*)*)")


def find_external_references(library: LibraryView) -> dict[str, list[Path]]:
    """Map each skill to the commands, agents, hooks, jobs, instructions and skills that name it."""
    referrers: dict[str, list[Path]] = {}
    for path in _list_external_files(library):
        with suppress(InputError):  # not a text file
            for name in sorted(_find_referenced_skills(library, path)):
                referrers.setdefault(name, []).append(path)
    return referrers


def _find_referenced_skills(library: LibraryView, path: Path) -> set[str]:
    text = read_text(path)
    if path.name.startswith("settings"):  # only its hooks can run a skill's scripts
        text = str(get_setting(read_settings(path), "hooks", default={}))
    names = library.find_mentioned_skills(text)
    if match := _PRELOADED_SKILLS.search(text):
        for name in re.findall(r"\w[\w:.-]*", match[1]):
            names.update(skill.name for skill in library.find_namesakes(name))
    if path.name in _JOB_FILE_NAMES:
        names |= _find_job_skills(library, read_settings(path))
    if path.name == "SKILL.md":
        names -= {skill.name for skill in library.find_namesakes(path.parent.name)}
    return names


def _find_job_skills(library: LibraryView, definition: Any, key: str = "") -> set[str]:
    """Return the skills that a parsed job file lists under `skill` or `skills`, or mentions."""
    if isinstance(definition, dict):
        groups = [_find_job_skills(library, value, name) for name, value in definition.items()]
        return set().union(*groups)
    if isinstance(definition, list):
        return set().union(*(_find_job_skills(library, value, key) for value in definition))
    if not isinstance(definition, str):
        return set()
    if key in ("skill", "skills"):
        return {skill.name for skill in library.find_namesakes(definition)}
    return library.find_mentioned_skills(definition)


def _list_external_files(library: LibraryView) -> list[Path]:
    directories = [root.parent for root in library.roots]
    files: list[Path] = []
    if library.installations:
        projects, roots = library.host_scan.projects, library.host_scan.roots
        directories += projects
        directories += [host.home for host in HOSTS]
        directories += [root.path.parent for root in roots]
        directories += [project / host.directory_name for project in projects for host in HOSTS]
        for root in roots:
            skill_directories = iter_root_skills(root)
            files += [directory / "SKILL.md" for directory in skill_directories]
        for host in HOSTS:
            files += host.list_hook_files(projects) + host.list_job_files(projects)
    for directory in dict.fromkeys(directories):
        files += [path for pattern in _REFERRER_PATTERNS for path in directory.glob(pattern)]
    files_by_target = {resolve_path(path): path for path in reversed(files) if os.path.isfile(path)}
    skill_paths = set(resolve_paths(skill.path for skill in library))
    return sorted(
        path
        for target, path in files_by_target.items()
        if skill_paths.isdisjoint(target.parents) and resolve_path(path.parent) not in skill_paths
    )
