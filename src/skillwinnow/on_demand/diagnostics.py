"""Detect hosts whose unlisted skills are not offered, which a hook never reports itself."""

import shlex
from pathlib import Path

from skillwinnow.library import Library
from skillwinnow.library.hosts.base import Host
from skillwinnow.library.hosts.on_demand import SEARCH_SKILL_NAME, read_on_demand_record
from skillwinnow.on_demand.commands import MODULE_NAME


def describe_broken_integrations(library: Library) -> list[str]:
    """Return a note for each host of `library` whose hook or search skill cannot run."""
    hosts = {entry.root.host for entries in library.installations.values() for entry in entries}
    record = read_on_demand_record()
    return sorted(
        f"{host.name} is not offered its unlisted skills: the "
        f"{'prompt hook' if host.has_prompt_hook else 'search skill'} or its Python is missing. "
        "`skillwinnow apply` repairs it."
        for host in hosts
        if record.get_host_record(host.name).is_active
        and not any(Path(shlex.split(command)[0]).exists() for command in _list_commands(host))
    )


def _list_commands(host: Host) -> list[str]:
    if host.has_prompt_hook:
        return host.list_prompt_commands(MODULE_NAME)
    path = host.home / "skills" / SEARCH_SKILL_NAME / "SKILL.md"
    lines = path.read_text("utf-8").splitlines() if path.is_file() else []
    return [line for line in lines if MODULE_NAME in line]
