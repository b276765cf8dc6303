"""Claude Code."""

# ruff: noqa: PTH113

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, override

from skillwinnow.library.hosts import claude_code_listing as listing
from skillwinnow.library.hosts import claude_code_switches as switches
from skillwinnow.library.hosts.base import (
    Demotion,
    DemotionRequest,
    HookResult,
    HookSetup,
    Host,
    Root,
    SkillInstallation,
    Switch,
    SwitchContext,
    SwitchResult,
    UsageRecord,
)
from skillwinnow.library.hosts.claude_plugins import iter_claude_plugins
from skillwinnow.library.hosts.entries import ListingEntry
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.prompt_files import get_listed_description, has_description
from skillwinnow.library.hosts.settings import ensure_container, get_setting, read_settings
from skillwinnow.library.hosts.transcripts import (
    RecordedListing,
    count_claude_plugin_calls,
    find_recorded_listing,
    parse_claude_transcript,
)
from skillwinnow.library.hosts.truncation import fit_claude_listing
from skillwinnow.library.paths import resolve_path
from skillwinnow.library.spec import SkillSpec

CLAUDE = "Claude Code"
_OVERRIDES = "skillOverrides"
_UNLISTED_STATES = ("off", "user-invocable-only")
_SETTINGS_FILES = ("settings.json", "settings.local.json")


class ClaudeCode(Host):
    name = CLAUDE
    directory_name = ".claude"
    home_variable = "CLAUDE_CONFIG_DIR"
    search_directories = (".claude",)
    personal_roots_first = True
    log_directories = ("projects",)
    job_file_pattern = "scheduled-tasks/*/SKILL.md"
    has_switches = True
    has_project_switches = True
    has_plugin_switches = True
    has_prompt_hook = True

    @override
    def load_settings(self, projects: Sequence[Path]) -> dict[str, Any]:
        merged: dict[str, Any] = {_OVERRIDES: {}}
        for settings in map(read_settings, self._list_settings_files(projects)):
            overrides = merged[_OVERRIDES] | get_setting(settings, _OVERRIDES, default={})
            merged |= get_setting(settings, default={}) | {_OVERRIDES: overrides}
        return merged

    @override
    def find_extra_roots(self, projects: Sequence[Path]) -> Iterator[Root]:
        yield Root(self, self.home / "skills" / "synced")

    @override
    def find_plugins(self, projects: Sequence[Path]) -> Iterator[Plugin]:
        enabled: dict[str, Any] = {}
        for path in self._list_settings_files(projects):
            enabled |= get_setting(read_settings(path), "enabledPlugins", default={})
        return iter_claude_plugins(self.name, self.home / "plugins", projects, enabled)

    @override
    def is_hidden(self, skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
        if not installation.root.is_plugin_enabled:
            return True
        state = None if installation.root.plugin else settings[_OVERRIDES].get(installation.name)
        return skill.is_manual_only or state in _UNLISTED_STATES

    @override
    def is_name_only(self, installation: SkillInstallation, settings: Any) -> bool:
        state = settings[_OVERRIDES].get(installation.name)
        return state == "name-only" and not installation.root.plugin

    @override
    def build_listing_entry(
        self, skill: SkillSpec, installation: SkillInstallation, settings: Any
    ) -> ListingEntry | None:
        plugin = installation.root.plugin
        if plugin and not has_description(skill.fields):
            return None
        # A skill with `paths` is added when a session first touches a matching file.
        if skill.fields.get("paths") and not plugin:
            return None
        alias = skill.declared_name
        if plugin and alias and not alias.startswith(f"{plugin}:"):
            alias = f"{plugin}:{alias}"
        description = get_listed_description(skill.fields, skill.body)
        return listing.build_entry(installation.name, description, alias)

    @override
    def build_command_entries(
        self, projects: Sequence[Path], plugins: Sequence[Plugin], settings: Any
    ) -> list[ListingEntry]:
        return _apply_overrides(
            listing.iter_command_entries(self.home, projects, plugins), settings
        )

    @override
    def build_bundled_entries(
        self, recorded_entries: Sequence[ListingEntry], settings: Any
    ) -> list[ListingEntry]:
        if settings.get("disableBundledSkills"):
            return []
        return _apply_overrides(listing.get_bundled_entries(recorded_entries), settings)

    @override
    def get_listing_budget(self, settings: Any, recorded_model: str) -> int:
        return listing.compute_budget(settings, recorded_model)

    @override
    def fit_listing(self, entries: Sequence[ListingEntry], budget: int) -> list[ListingEntry]:
        last_uses = {name: usage.last_used or 0 for name, usage in self.read_usage().items()}
        return fit_claude_listing(entries, budget, last_uses)

    @override
    def find_recorded_listing(self, projects: Sequence[Path]) -> RecordedListing | None:
        paths = self.home.glob("projects/*/*.jsonl")
        return find_recorded_listing(paths, parse_claude_transcript, projects)

    @override
    def count_plugin_calls(self) -> Mapping[str, int] | None:
        paths = list(self.home.glob("projects/**/*.jsonl"))
        return count_claude_plugin_calls(paths) if paths else None

    @override
    def get_managed_directories(self) -> dict[Path, str]:
        return {
            resolve_path(self.home / "plugins"): "a Claude Code plugin",
            resolve_path(self.home / "skills" / "synced"): "claude.ai's skill sync",
            Path("/etc/claude-code"): "an administrator",
            Path("/Library/Application Support/ClaudeCode"): "an administrator",
        }

    @override
    def find_directory_owner(self, directory: Path) -> str | None:
        is_plugin = os.path.isfile(f"{directory}/.claude-plugin/plugin.json")
        return f"the plugin {directory.name}" if is_plugin else None

    @override
    def read_usage(self) -> dict[str, UsageRecord]:
        directory = Path.home() if self.home == Path.home() / self.directory_name else self.home
        counters = get_setting(read_settings(directory / ".claude.json"), "skillUsage", default={})
        return {
            name: UsageRecord(last_used=milliseconds / 1000)
            for name, counter in counters.items()
            if (milliseconds := get_setting(counter, "lastUsedAt", default=0))
        }

    @override
    def get_usage_key(self, installation: SkillInstallation) -> str:
        return installation.name

    @override
    def list_hook_files(self, projects: Sequence[Path]) -> list[Path]:
        return self._list_settings_files(projects)

    @override
    def list_job_files(self, projects: Sequence[Path]) -> list[Path]:
        project_files = [project / ".claude/scheduled_tasks.json" for project in projects]
        return project_files + super().list_job_files(projects)

    @override
    def get_demotion(self, request: DemotionRequest) -> Demotion:
        if request.installation.root.plugin:
            return Demotion.UNSUPPORTED
        keeps_name = request.keeps_name or switches.requires_skill_tool(request.skill)
        has_hooks = not request.settings.get("disableAllHooks")
        return Demotion.EXPLICIT_ONLY if has_hooks and not keeps_name else Demotion.NAME_ONLY

    @override
    def is_switched_off(self, installation: SkillInstallation, settings: Any) -> bool:
        return not installation.root.plugin and settings[_OVERRIDES].get(installation.name) == "off"

    @override
    def list_state_files(self, projects: Sequence[Path]) -> list[Path]:
        return [*self._list_settings_files(projects), self.home / "plugins/installed_plugins.json"]

    @override
    def plan_switch(self, switch: Switch, skill: SkillSpec, context: SwitchContext) -> SwitchResult:
        user_path = self.home / self.settings_file
        if not switch.installation.root.plugin:
            return switches.plan_override(switch, user_path, context)
        if switch.state == "on":
            return switches.plan_deny_rule_removal(switch, user_path, context)
        return SwitchResult()

    @override
    def can_switch_plugin(self, plugin: Plugin, projects: Sequence[Path]) -> bool:
        user_path = self.home / self.settings_file
        has_project_switch = any(
            plugin.key in get_setting(read_settings(path), "enabledPlugins", default={})
            for path in self._list_settings_files(projects)
            if path != user_path
        )
        has_hooks = not self.load_settings(projects).get("disableAllHooks")
        return has_hooks and not has_project_switch and plugin in self.find_plugins([])

    @override
    def plan_plugin_switch(self, plugin: Plugin, is_enabled: bool, context: SwitchContext) -> Path:
        path = self.home / self.settings_file
        states = ensure_container(context.get_document(path), "enabledPlugins", {}, path)
        states[plugin.key] = is_enabled
        return path

    @override
    def list_prompt_commands(self, marker: str) -> list[str]:
        settings = read_settings(self.home / self.settings_file)
        return switches.list_hook_commands(settings, "UserPromptSubmit", marker)

    @override
    def plan_hooks(self, setup: HookSetup, context: SwitchContext) -> HookResult:
        return switches.plan_hook_setup(setup, self.home / self.settings_file, context)

    def _list_settings_files(self, projects: Sequence[Path]) -> list[Path]:
        """Return the settings files in ascending order of precedence."""
        directories = [self.home, *(path / self.directory_name for path in reversed(projects))]
        return [path / name for path in dict.fromkeys(directories) for name in _SETTINGS_FILES]


def _apply_overrides(entries: Iterable[ListingEntry], settings: Any) -> list[ListingEntry]:
    """Apply `skillOverrides` to commands or bundled skills."""
    listed_entries = []
    for entry in entries:
        state = None if entry.plugin else settings[_OVERRIDES].get(entry.name)
        if state == "name-only":
            listed_entries.append(replace(entry, description="", placeholder_length=0))
        elif state not in _UNLISTED_STATES:
            listed_entries.append(entry)
    return listed_entries
