"""GitHub Copilot."""

from typing import Any, override

from skillwinnow.library.hosts.base import Host, SkillInstallation
from skillwinnow.library.hosts.settings import get_setting
from skillwinnow.library.spec import SkillSpec


class Copilot(Host):
    name = "GitHub Copilot"
    directory_name = ".copilot"
    project_directory_name = ".github"
    home_variable = "COPILOT_HOME"
    search_directories = (".github", ".agents", ".claude")
    has_xml_listing = True
    has_switches = True
    disabled_list_keys = ("disabledSkills",)

    @override
    def is_hidden(self, skill: SkillSpec, installation: SkillInstallation, settings: Any) -> bool:
        name = skill.declared_name or installation.path.name
        return skill.is_manual_only or name in get_setting(settings, "disabledSkills", default=[])
