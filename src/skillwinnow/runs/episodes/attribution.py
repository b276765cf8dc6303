"""Attribute a logged skill name to a library's skill by host, working directory and path."""

# The `os.path` predicates return False for a directory that cannot be read or a malformed path.
# ruff: noqa: PTH111, PTH112

import os
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.hosts import SkillInstallation, get_installations
from skillwinnow.library.hosts.locations import (
    find_session_roots,
    get_canonical_path,
    is_loaded_in,
    is_skill_directory,
)
from skillwinnow.library.hosts.registry import HOSTS
from skillwinnow.library.names import mark_external, split_namespace
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.namespaces import NamespaceIndex

_HOST_NAMES = {host.name for host in HOSTS}


class SkillAttributor:
    """Rewrites the skill names in episodes to the library's names, or marks them as external.

    A name is left as logged if the log gives no way to decide: no host on this machine loads the
    library's skill, or the log's directories do not exist here.
    """

    def __init__(self, library: Library):
        self._library = library
        self._namespaces = NamespaceIndex(library)
        # The results for calls that log a path, by (host, working directory, logged name).
        self._names_by_context: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        self._get_canonical_path = cache(get_canonical_path)
        self._find_session_roots = cache(find_session_roots)
        self._is_loaded_in = cache(is_loaded_in)
        self._find_candidates = cache(library.find_namesakes)
        self._attribute_path = cache(self._match_path)
        self._attribute_name = cache(self._match_context)
        self._attribute_listing = cache(self._match_listing)

    def attribute_episodes(self, episodes: list[Episode]) -> None:
        """Replace the names in each episode's calls and listing, in place."""
        calls_without_path = []
        for episode in episodes:
            for call in episode.calls:
                if name := call.path and self._attribute_path(call.skill, call.path):
                    context = episode.host, episode.working_directory, call.skill
                    self._names_by_context[context].add(name)
                    call.skill = name
                elif call.skill:
                    calls_without_path.append((episode, call))
        for episode, call in calls_without_path:
            host, directory = episode.host, episode.working_directory
            _, names = self._attribute_listing(host, directory, episode.available)
            call.skill = names.get(call.skill) or self._attribute_name(host, directory, call.skill)
        for episode in episodes:
            host, directory = episode.host, episode.working_directory
            episode.available, _ = self._attribute_listing(host, directory, episode.available)

    @cached_property
    def _installations(self) -> dict[str, list[SkillInstallation]]:
        return get_installations(self._library)

    def _is_installed(self, skills: list[SkillSpec]) -> bool:
        return any(skill.name in self._installations for skill in skills)

    def _match_listing(
        self, host: str, working_directory: str, listing: str | None
    ) -> tuple[str | None, dict[str, str]]:
        """Return the rewritten listing, and the new name for each logged name in it."""
        logged_names = (listing or "").splitlines()
        names = {name: self._attribute_name(host, working_directory, name) for name in logged_names}
        # If `plugin:name` is the library's skill, then a bare `name` beside it is another skill.
        for logged_name in logged_names:
            namespace, bare_name = split_namespace(logged_name)
            if namespace and bare_name in names:
                skills = self._library.resolve(names[bare_name])
                if skills and all(self._namespaces.contains(namespace, s) for s in skills):
                    names[bare_name] = mark_external(bare_name)
        return listing and "\n".join(names.values()), names

    def _match_path(self, name: str, logged_path: str) -> str | None:
        """Return the name for the skill at `logged_path`, or None if the path does not decide."""
        path = Path(os.path.expanduser(logged_path))
        if not path.is_absolute() or not is_skill_directory(path):
            return None
        candidates = self._find_candidates(name)
        for skill in candidates:
            if self._get_canonical_path(skill.path) == self._get_canonical_path(path):
                return skill.name
        if not self._is_installed(candidates):
            return None  # the library may be the source of the installed copy
        # An update of a plugin leaves its earlier version in the host's cache.
        namespace, _ = split_namespace(name)
        if namespace and any(self._namespaces.contains(namespace, skill) for skill in candidates):
            return None
        return mark_external(name)

    def _match_context(self, host: str, working_directory: str, name: str) -> str:
        candidates = self._find_candidates(name) if host in _HOST_NAMES else []
        if not self._is_installed(candidates) or split_namespace(name)[0]:
            return name
        if len(known_names := self._names_by_context[host, working_directory, name]) == 1:
            return min(known_names)
        directory = Path(working_directory) if os.path.isdir(working_directory) else None
        for root in self._find_session_roots(host, directory) if directory else ():
            if skill_name := self._attribute_path(name, f"{root}/{name}"):
                return skill_name
        loaded_names = [
            skill.name
            for skill in candidates
            if any(
                entry.host == host
                and (directory is None or self._is_loaded_in(entry.root, directory))
                for entry in self._installations.get(skill.name, ())
            )
        ]
        if len(loaded_names) == 1:
            return loaded_names[0]
        return mark_external(name) if directory and not loaded_names else name
