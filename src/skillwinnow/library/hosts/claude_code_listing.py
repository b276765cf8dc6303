"""What Claude Code lists beside skills, and how the model determines its budget."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillwinnow.library.hosts.entries import ListingEntry, Origin
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.prompt_files import read_prompt_files
from skillwinnow.library.hosts.settings import get_setting
from skillwinnow.library.hosts.truncation import ELLIPSIS

DEFAULT_BUDGET = 30_000  # 1% of 1,000,000 tokens, at 3 characters each
MAX_DESCRIPTION_LENGTH = 1_536
_DEFAULT_BUDGET_FRACTION = 0.01
# Models up to version 4.6 count 4 characters per token, and have 200,000 tokens without `[1m]`.
_LEGACY_MODEL = re.compile(r"claude-(3|[a-z]+-4(-[0-6])?(?!-?\d\b))")
_LEGACY_BUDGET = 8_000
_LEGACY_LONG_CONTEXT_BUDGET = 40_000
# The length of each bundled skill's description in Claude Code 2.1.361.
_BUNDLED_DESCRIPTION_LENGTHS = {
    "dataviz": 1_436,
    "update-config": 690,
    "keybindings-help": 228,
    "fewer-permission-prompts": 163,
    "code-review": 1_060,
    "simplify": 176,
    "loop": 336,
    "claude-api": 1_172,
    "workflow-authoring": 230,
    "run": 361,
    "plugin-authoring": 255,
    "init": 59,
    "security-review": 71,
}


def compute_budget(settings: Any, recorded_model: str) -> int:
    """Return the budget in characters for the configured model, or else for `recorded_model`."""
    environment = dict(os.environ) | get_setting(settings, "env", default={})
    size = str(environment.get("SLASH_COMMAND_TOOL_CHAR_BUDGET"))
    if size.isdecimal() and int(size):
        return int(size)
    model = environment.get("ANTHROPIC_MODEL") or get_setting(settings, "model", default="")
    model = str(model or recorded_model)
    budget = DEFAULT_BUDGET
    if _LEGACY_MODEL.search(model):
        budget = _LEGACY_LONG_CONTEXT_BUDGET if "[1m]" in model else _LEGACY_BUDGET
    fraction = settings.get("skillListingBudgetFraction")
    if isinstance(fraction, int | float) and 0 < fraction <= 1:
        return round(budget * fraction / _DEFAULT_BUDGET_FRACTION)
    return budget


def build_entry(name: str, description: str, alias: str = "") -> ListingEntry:
    """Build the entry `- name (alias): description`."""
    prefix = f"- {name} ({alias})" if alias and alias != name and "/" not in alias else f"- {name}"
    entry = ListingEntry(name=name, prefix=prefix, description=description)
    if len(description) > MAX_DESCRIPTION_LENGTH:
        return entry.with_description(description[: MAX_DESCRIPTION_LENGTH - 1] + ELLIPSIS)
    return entry


def iter_command_entries(
    home: Path, projects: Sequence[Path], plugins: Iterable[Plugin]
) -> Iterator[ListingEntry]:
    """Yield the entries of the user's, the projects' and the plugins' commands."""
    directories: dict[Origin, list[Path]] = {
        "personal": [home / "commands"],
        "project": [project / ".claude" / "commands" for project in projects],
    }
    groups = [(origin, "", read_prompt_files(paths)) for origin, paths in directories.items()]
    groups += [("plugin", plugin.name, plugin.commands) for plugin in plugins]
    for origin, plugin_name, commands in groups:
        for command in commands:
            if command.is_listed:
                entry = build_entry(command.name, command.description)
                yield replace(entry, origin=origin, plugin=plugin_name)


def get_bundled_entries(recorded_entries: Sequence[ListingEntry]) -> list[ListingEntry]:
    """Return the bundled skills, which end a recorded listing, or else entries of their size.

    Args:
        recorded_entries: The recorded entries that match no installed skill or command.
    """
    for index, first in enumerate(recorded_entries):
        if first.name in _BUNDLED_DESCRIPTION_LENGTHS:
            return [
                replace(e, origin="bundled", suffix="")
                for e in recorded_entries[index:]
                if ":" not in e.name
            ]
    return [
        ListingEntry(name=name, prefix=f"- {name}: ", origin="bundled", placeholder_length=length)
        for name, length in _BUNDLED_DESCRIPTION_LENGTHS.items()
    ]
