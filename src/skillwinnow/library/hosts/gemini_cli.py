"""Gemini CLI."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

from skillwinnow.library.hosts.base import Host, Root
from skillwinnow.library.hosts.settings import get_setting, read_settings
from skillwinnow.library.paths import resolve_path


class GeminiCli(Host):
    name = "Gemini CLI"
    directory_name = ".gemini"
    search_directories = (".gemini", ".agents")
    log_directories = ("tmp",)
    has_xml_listing = True
    has_switches = True
    disabled_list_keys = ("skills", "disabled")

    @property
    @override
    def home(self) -> Path:
        parent = os.environ.get("GEMINI_CLI_HOME") or "~"
        return Path(parent).expanduser().absolute() / self.directory_name

    @override
    def load_settings(self, projects: Sequence[Path]) -> dict[str, Any]:
        """Return the disabled skills of the user and of the projects, which add up."""
        names = [
            name
            for path in self.list_state_files(projects)
            for name in get_setting(read_settings(path), *self.disabled_list_keys, default=[])
        ]
        return {"skills": {"disabled": names}}

    @override
    def list_state_files(self, projects: Sequence[Path]) -> list[Path]:
        directories = [self.home, *(project / self.directory_name for project in projects)]
        return [directory / self.settings_file for directory in directories]

    @override
    def find_extra_roots(self, projects: Sequence[Path]) -> list[Root]:
        paths = sorted(self.home.glob("extensions/*/skills"))
        return [Root(self, path, plugin=path.parent.name) for path in paths]

    @override
    def get_managed_directories(self) -> dict[Path, str]:
        return {resolve_path(self.home / "extensions"): "a Gemini CLI extension"}
