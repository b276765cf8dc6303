"""Find the roots from which a host loads skills in a given working directory."""

# The `os.path` predicates return False for a directory that cannot be read or a malformed path.
# ruff: noqa: PTH112, PTH113

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import read_text
from skillwinnow.library.hosts.base import Host, Root
from skillwinnow.library.hosts.registry import get_host
from skillwinnow.library.paths import resolve_path


def find_session_roots(host_name: str, working_directory: Path) -> list[Path]:
    """Return the existing standard roots of a session in `working_directory`, by precedence."""
    host = get_host(host_name)
    directories = [working_directory, *working_directory.parents]
    repository = find_repository(working_directory) or working_directory
    roots = host.list_standard_roots(directories[: directories.index(repository) + 1])
    return [root for root in roots if os.path.isdir(root)]


def find_project_skills(host_name: str, working_directory: Path) -> dict[str, set[Path]]:
    """Return, by name, the canonical paths of the project skills that a session there loads."""
    host = get_host(host_name)
    paths = defaultdict(set)
    for root in find_session_roots(host_name, working_directory):
        if not Root(host, root).personal:
            for directory in iter_root_skills(Root(host, root)):
                paths[directory.name].add(get_canonical_path(directory))
    return dict(paths)


def is_loaded_in(root: Root, working_directory: Path | None) -> bool:
    """Return whether a session in `working_directory` (None if unknown) loads `root`."""
    if root.personal or root.plugin:
        return True
    if working_directory is None:
        return False
    project = get_canonical_path(root.path.parent.parent)
    return get_canonical_path(working_directory).is_relative_to(project)


def get_canonical_path(path: Path) -> Path:
    """Resolve symbolic links, and map a path in a linked git worktree to the main worktree."""
    path = resolve_path(path)
    repository = find_repository(path)
    if repository is None or not os.path.isfile(repository / ".git"):
        return path
    try:
        pointer = read_text(repository / ".git")
    except InputError:
        return path
    git_directory = resolve_path(repository / pointer.removeprefix("gitdir:").strip())
    if git_directory.parts[-3:-1] != (".git", "worktrees"):  # a submodule
        return path
    return git_directory.parents[2] / path.relative_to(repository)


def find_repository(path: Path) -> Path | None:
    """Return the top of the git working tree that contains `path`."""
    return next((entry for entry in (path, *path.parents) if os.path.lexists(entry / ".git")), None)


def iter_root_skills(root: Root) -> Iterator[Path]:
    """Yield the directories of the skills that the host loads from `root`."""
    if root.plugin and is_skill_directory(root.path):  # named in a manifest
        yield root.path
        if not root.host.loads_nested_skills:
            return
    yield from _iter_skill_directories(root.host, root.path, root.host.search_depth)


def is_skill_directory(path: Path, file_names: Sequence[str] = Host.skill_file_names) -> bool:
    return any(os.path.isfile(path / name) for name in file_names)


def _iter_skill_directories(
    host: Host, root: Path, depth: int, ancestors: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Yield the skill directories up to `depth` levels below `root`, skipping link cycles."""
    if not depth or resolve_path(root) in ancestors or not os.access(root, os.R_OK | os.X_OK):
        return
    ancestors = (*ancestors, resolve_path(root))
    for path in sorted(root.iterdir()):
        if path.name.startswith(".") or path.name == "node_modules" or not os.path.isdir(path):
            continue
        if is_skill := is_skill_directory(path, host.skill_file_names):
            yield path
        if host.loads_nested_skills or not is_skill:
            yield from _iter_skill_directories(host, path, depth - 1, ancestors)
