"""The inventory of an installed plugin: its skills, commands, agents, MCP servers and hooks."""

# The `os.path` predicates return False for a directory that cannot be read or a malformed path.
# ruff: noqa: PTH110, PTH112

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import read_text
from skillwinnow.library.hosts.prompt_files import PromptFile, read_prompt_files
from skillwinnow.library.hosts.settings import get_setting, parse_settings, read_settings
from skillwinnow.library.parsers import read_skill

# Label: (manifest key, default path). These are reported, but not parsed.
_OTHER_COMPONENTS = {
    "language servers": ("lspServers", ".lsp.json"),
    "output styles": ("outputStyles", "output-styles"),
    "monitors": ("monitors", "monitors/monitors.json"),
    "apps": ("apps", ".app.json"),
    "executables": ("bin", "bin"),
    "settings": ("settings", "settings.json"),
}


@dataclass(frozen=True)
class Plugin:
    """One installed plugin. Its components are read on first access."""

    host: str
    key: str  # NAME@MARKETPLACE, as in the host's settings
    directory: Path
    enabled: bool
    disable_command: str  # a shell command, or empty if the host has none
    manifest: dict[str, Any] = field(default_factory=dict, compare=False)
    extends_default_skills: bool = False  # whether `skills/` loads beside the manifest's paths

    @property
    def name(self) -> str:
        """The prefix of its skills, commands and agents."""
        name: str = get_setting(self.manifest, "name", default="")
        return name or self.key.partition("@")[0]

    @cached_property
    def skill_paths(self) -> list[Path]:
        """The existing directories that are skills, or whose subdirectories are."""
        paths = self._get_paths("skills", "skills")
        if self.extends_default_skills:
            paths.insert(0, self.directory / "skills")
        return [path for path in dict.fromkeys(paths) if os.path.isdir(path)]

    @cached_property
    def commands(self) -> list[PromptFile]:
        return read_prompt_files(self._get_paths("commands", "commands"), self.name)

    @cached_property
    def agents(self) -> list[PromptFile]:
        return read_prompt_files(self._get_paths("agents", "agents"), self.name)

    @cached_property
    def mcp_servers(self) -> list[str]:
        """The names of its MCP servers, or of the bundles that contain them."""
        names = [path.stem for path in self._get_paths("mcpServers") if path.suffix != ".json"]
        return sorted({*names, *self._iter_configured_keys("mcpServers", ".mcp.json")})

    @cached_property
    def hooks(self) -> list[str]:
        """The events on which it runs hooks."""
        return sorted(set(self._iter_configured_keys("hooks", "hooks/hooks.json")))

    @cached_property
    def other_components(self) -> list[str]:
        """The labels of the other kinds of component that it has, or may have."""
        labels = [
            label
            for label, (key, default_path) in _OTHER_COMPONENTS.items()
            if self.manifest.get(key) or os.path.exists(self.directory / default_path)
        ]
        # The host may accept a file that is unreadable here, so it must not count as empty.
        paths = [self.directory / name for name in (".mcp.json", "hooks/hooks.json")]
        return labels + [f"an unreadable {path.name}" for path in paths if _is_unreadable(path)]

    @property
    def has_only_skills_and_commands(self) -> bool:
        """Whether disabling it stops nothing but its skills and commands."""
        return not (self.agents or self.mcp_servers or self.hooks or self.other_components)

    def get_top_level_skill_name(self, path: Path) -> str:
        """Return the declared name of the skill in `path` if that is the plugin's directory."""
        if path != self.directory or not os.path.exists(path / "SKILL.md"):
            return ""
        return read_skill(path)[0].declared_name

    def get_mcp_tool_prefixes(self) -> tuple[str, ...]:
        """Return the prefix that Claude Code gives the tools of each of its MCP servers."""
        names = (f"mcp__plugin_{self.name}_{server}__" for server in self.mcp_servers)
        return tuple(re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names)

    def _get_declarations(self, key: str) -> list[Any]:
        value = self.manifest.get(key) or []
        return value if isinstance(value, list) else [value]

    def _get_paths(self, key: str, *default_paths: str) -> list[Path]:
        """Return the manifest's paths for `key`, omitting those outside the plugin."""
        declared = [value for value in self._get_declarations(key) if isinstance(value, str)]
        paths = (Path(os.path.normpath(self.directory / p)) for p in declared or default_paths)
        return [path for path in paths if path.is_relative_to(os.path.normpath(self.directory))]

    def _iter_configured_keys(self, key: str, default_path: str) -> Iterator[str]:
        """Yield the names in the tables for `key`, which are inline or in JSON files."""
        paths = [self.directory / default_path, *self._get_paths(key)]
        documents = [read_settings(path) for path in paths if path.suffix == ".json"]
        for document in documents + self._get_declarations(key):
            table = get_setting(document, key, default=get_setting(document, default={}))
            yield from (name for name, v in table.items() if v and isinstance(v, dict | list))


def _is_unreadable(path: Path) -> bool:
    try:
        parse_settings(read_text(path), path)
    except InputError:
        return os.path.exists(path)
    return False


def read_manifest(directory: Path, *manifest_directories: str) -> dict[str, Any]:
    """Read the first plugin.json in `manifest_directories` of a plugin, or return {}."""
    paths = (directory / name / "plugin.json" for name in manifest_directories)
    path = next(filter(os.path.isfile, paths), None)
    return get_setting(read_settings(path), default={}) if path else {}


def find_cached_plugins(cache_directory: Path) -> dict[str, list[Path]]:
    """Map each NAME@MARKETPLACE in a cache to its version directories."""
    versions: dict[str, list[Path]] = {}
    for path in sorted(cache_directory.glob("[!.]*/[!.]*/[!.]*/")):
        marketplace, name, _version = path.parts[-3:]
        versions.setdefault(f"{name}@{marketplace}", []).append(path)
    return versions
