"""OpenClaw and its installer, ClawHub."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

from skillwinnow.library.hosts.base import (
    Host,
    Root,
    SkillInstallation,
    Switch,
    SwitchContext,
    SwitchResult,
    is_manual_or_disabled,
)
from skillwinnow.library.hosts.settings import (
    ensure_container,
    get_setting,
    read_lock_file,
    strip_json_comments,
)
from skillwinnow.library.spec import SkillSpec

_INSTALLER = "ClawHub"


class OpenClaw(Host):
    name = "OpenClaw"
    directory_name = ".openclaw"
    home_variable = "OPENCLAW_STATE_DIR"
    search_directories = (".agents",)
    search_depth = 6
    settings_file = "openclaw.json"
    job_file_pattern = "cron/jobs.json"
    listing_budget = 18_000
    max_listed_skills = 150
    has_xml_listing = True
    has_switches = True

    @override
    def find_extra_roots(self, projects: Sequence[Path]) -> list[Root]:
        settings = self.load_settings(projects)
        agents = [
            *get_setting(settings, "agents", "entries", default={}).values(),
            *get_setting(settings, "agents", "list", default=[]),
        ]
        workspaces = [get_setting(settings, "agents", "defaults", "workspace", default="workspace")]
        workspaces += filter(None, (get_setting(a, "workspace", default="") for a in agents))
        paths = [f"{w}/{name}" for w in workspaces for name in ("skills", ".agents/skills")]
        extra = get_setting(settings, "skills", "load", "extraDirs", default=[])
        return self.expand_roots([*paths, *extra])

    @override
    def is_hidden(self, skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
        return is_manual_or_disabled(skill, installation, settings)

    @override
    def plan_switch(self, switch: Switch, skill: SkillSpec, context: SwitchContext) -> SwitchResult:
        path = self.home / self.settings_file
        try:
            json.loads(strip_json_comments(context.get_text(path) or "{}"))
        except ValueError:
            return SwitchResult(warning=f"No effect in {self.name}: {path} is JSON5, not JSON.")
        return super().plan_switch(switch, skill, context)

    @override
    def set_disabled(self, settings: Any, name: str, is_disabled: bool, path: Path) -> None:
        for key in ("skills", "entries", name):
            settings = ensure_container(settings, key, {}, path)
        settings["enabled"] = not is_disabled

    @override
    def find_skill_owner(self, skill: SkillSpec) -> str | None:
        has_origin = os.path.isfile(f"{skill.path}/.clawhub/origin.json")  # noqa: PTH113
        return _INSTALLER if has_origin else None

    @override
    def read_installed_skills(self, root: Path) -> dict[str, str]:
        inner, outer = root / ".clawhub/lock.json", root.parent / ".clawhub/lock.json"
        return read_lock_file(inner, _INSTALLER) | read_lock_file(outer, _INSTALLER)
