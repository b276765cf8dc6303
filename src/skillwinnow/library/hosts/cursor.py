"""Cursor."""

from typing import Any, override

from skillwinnow.library.hosts.base import Host, SkillInstallation, is_manual_or_disabled
from skillwinnow.library.spec import SkillSpec


class Cursor(Host):
    name = "Cursor"
    directory_name = ".cursor"
    search_directories = (".cursor", ".agents", ".claude", ".codex")
    search_depth = 10

    @override
    def is_hidden(self, skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
        return is_manual_or_disabled(skill, installation, settings)
