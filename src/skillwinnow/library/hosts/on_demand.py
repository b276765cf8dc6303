"""The stored record of the skills that hosts load on demand instead of listing them.

A host's settings do not say who unlisted a skill. This record separates the skills that `apply`
unlisted, which are still offered, from those that the user switched off.
"""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import locate_data_directory, read_moves
from skillwinnow.library.hosts.base import Demotion, SkillInstallation
from skillwinnow.library.hosts.settings import read_settings

# Codex lists no descriptions, so the name alone has to trigger the skill.
SEARCH_SKILL_NAME = "search-unlisted-skills"
SEARCH_SKILL_DESCRIPTION = (
    "Find installed skills that are not in this list. Use before any task that no listed skill "
    "fits, and when the user or another skill names a skill that is not listed."
)


class OnDemandEntry(Struct, kw_only=True, omit_defaults=True):
    """One installation that is offered on demand."""

    demotion: Demotion
    since: float = 0  # POSIX time of the apply
    finding: str | None = None  # of the decision
    project: str = ""  # the only project that loads the skill; "" for all
    listed_in: list[str] = []  # the projects whose listing keeps it


class HostRecord(Struct, omit_defaults=True):
    """The on-demand state of one host. The skills of a disabled plugin need no entries."""

    skills: dict[str, OnDemandEntry] = {}  # by `get_entry_key`
    disabled_plugins: list[str] = []  # by `Plugin.key`
    read_rules: list[str] = []  # the permission rules that were added to the host's settings

    @property
    def is_active(self) -> bool:
        return bool(self.skills or self.disabled_plugins)


class OnDemandRecord(Struct, omit_defaults=True):
    """The content of `get_record_path()`."""

    hosts: dict[str, HostRecord] = {}  # by the host's name

    def get_host_record(self, host_name: str) -> HostRecord:
        return self.hosts.get(host_name) or HostRecord()

    def get_entry(self, installation: SkillInstallation) -> OnDemandEntry | None:
        """Return the entry of `installation`, or None if it is not loaded on demand."""
        if not installation.root.is_plugin_enabled:
            return OnDemandEntry(demotion=Demotion.PLUGIN_DISABLED, finding="idle")
        return self.get_host_record(installation.host).skills.get(get_entry_key(installation))


def get_entry_key(installation: SkillInstallation) -> str:
    """Return the path, or `plugin:name` for a plugin's skill, whose path changes in an update."""
    return installation.name if installation.root.plugin else str(installation.path)


def get_record_path() -> Path:
    return locate_data_directory() / "on-demand.json"


def read_on_demand_record() -> OnDemandRecord:
    """Read the record, which is empty if no skill is loaded on demand."""
    return parse_on_demand_record(read_settings(get_record_path()))


def parse_on_demand_record(document: Any) -> OnDemandRecord:
    """Validate the record's JSON `document`, and update the paths of projects that moved.

    Raises:
        InputError: `document` does not match the schema.
    """
    try:
        record = msgspec.convert(document, OnDemandRecord)
    except msgspec.ValidationError as error:
        raise InputError(f"damaged record: {error}", get_record_path()) from None
    for move in read_moves() if record.hosts else ():
        for skills in (host_record.skills for host_record in record.hosts.values()):
            for key, entry in list(skills.items()):
                if Path(key).is_relative_to(move.library) and not Path(key).exists():
                    entry.project = entry.project and move.translate_path(entry.project)
                    skills[move.translate_path(key)] = skills.pop(key)
    return record
