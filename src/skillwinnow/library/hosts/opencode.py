"""OpenCode."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, override

from skillwinnow.library.hosts.base import Host, SkillInstallation
from skillwinnow.library.hosts.settings import ensure_container, get_setting, read_settings
from skillwinnow.library.spec import SkillSpec

_SETTINGS_FILES = ("opencode.json", "opencode.jsonc")


class OpenCode(Host):
    name = "OpenCode"
    directory_name = ".opencode"
    search_directories = (".opencode", ".claude", ".agents")
    search_depth = 10
    skill_file_names = ("SKILL.md",)
    has_xml_listing = True
    settings_file = "opencode.json"
    has_switches = True

    @property
    @override
    def home(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"

    @override
    def load_settings(self, projects: Sequence[Path]) -> list[tuple[str, str]]:
        """Return the skill permissions as (name pattern, effect), in ascending precedence."""
        paths = self.list_state_files(projects)
        return [rule for path in paths for rule in _parse_skill_permissions(read_settings(path))]

    @override
    def list_state_files(self, projects: Sequence[Path]) -> list[Path]:
        directories = [self.home]
        for project in reversed(projects):
            directories += [project, project / self.directory_name]
        return [directory / name for directory in directories for name in _SETTINGS_FILES]

    @override
    def find_logs(self) -> list[Path]:
        """Return only the databases, because their directory also holds credentials."""
        data_directory = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        return sorted(data_directory.glob("opencode/opencode*.db"))

    @override
    def is_hidden(self, skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
        effects = [
            effect for pattern, effect in settings if fnmatchcase(installation.name, pattern)
        ]
        return effects[-1:] == ["deny"]

    @override
    def set_disabled(self, settings: Any, name: str, is_disabled: bool, path: Path) -> None:
        if "permissions" in settings:  # version 2
            rule = {"action": "skill", "resource": name, "effect": "deny"}
            rules = ensure_container(settings, "permissions", [], path)
            rules[:] = [other for other in rules if other != rule] + ([rule] if is_disabled else [])
            return
        for key in ("permission", "skill"):
            if isinstance(settings.get(key), str):  # one effect for every name
                settings[key] = {"*": settings[key]}
            settings = ensure_container(settings, key, {}, path)
        settings.pop(name, None)
        if is_disabled:
            settings[name] = "deny"


def _parse_skill_permissions(settings: Any) -> list[tuple[str, str]]:
    """Read `permission.skill` of version 1, and the `permissions` rules of version 2."""
    effect = get_setting(settings, "permission", "skill", default="")
    effects = get_setting(settings, "permission", "skill", default={"*": effect} if effect else {})
    return list(effects.items()) + [
        (get_setting(rule, "resource", default="*"), get_setting(rule, "effect", default=""))
        for rule in get_setting(settings, "permissions", default=[])
        if get_setting(rule, "action", default="") in ("skill", "*")
    ]
