"""Find the plugins that are installed in Claude Code."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from skillwinnow.library.hosts.plugins import Plugin, find_cached_plugins, read_manifest
from skillwinnow.library.hosts.settings import get_setting, read_settings


def iter_claude_plugins(
    host_name: str, directory: Path, projects: Sequence[Path], switches: Mapping[str, Any]
) -> Iterator[Plugin]:
    """Yield the plugins that are installed for the user or for one of `projects`.

    Args:
        host_name: The value of `Plugin.host`.
        directory: Claude Code's `plugins` directory.
        projects: The project directories of the session.
        switches: The effective `enabledPlugins`.
    """
    # Installation adds a switch. If none is on, they are in settings that were not read.
    is_enabled_by_default = not any(switches.values())
    read_marketplace = cache(lambda name: _read_marketplace(directory, name))
    for key, records in _read_registry(directory).items():
        records_in_scope = [
            record
            for record in (records if isinstance(records, list) else [records])
            if get_setting(record, "installPath", default="") and _is_in_scope(record, projects)
        ]
        if not records_in_scope:
            continue
        record = max(records_in_scope, key=lambda record: "projectPath" in record)
        name, _, marketplace = key.partition("@")
        entry = read_marketplace(marketplace).get(name, {})
        path = Path(record["installPath"])
        yield Plugin(
            host=host_name,
            key=key,
            directory=path,
            enabled=bool(switches.get(key, is_enabled_by_default)),
            disable_command=shlex.join(["claude", "plugin", "disable", key]),
            manifest=entry | read_manifest(path, ".claude-plugin"),
            # Plugins at the top of a marketplace share `skills/`, and each entry selects from it.
            extends_default_skills=not (entry.get("skills") and entry.get("source") in (".", "./")),
        )


def _is_in_scope(record: Any, projects: Sequence[Path]) -> bool:
    project = get_setting(record, "projectPath", default="")
    return not project or Path(project) in projects


def _read_registry(directory: Path) -> dict[str, Any]:
    """Read the installation records, or else take the newest cached version of each plugin."""
    registry = read_settings(directory / "installed_plugins.json")
    return get_setting(registry, "plugins", default={}) or {
        key: {"installPath": str(max(versions, key=os.path.getmtime))}
        for key, versions in find_cached_plugins(directory / "cache").items()
    }


def _read_marketplace(directory: Path, name: str) -> dict[str, dict[str, Any]]:
    """Return the entries of the marketplace `name`, by plugin name."""
    marketplaces = read_settings(directory / "known_marketplaces.json")
    location = get_setting(marketplaces, name, "installLocation", default="")
    path = Path(location) if location else directory / "marketplaces" / name
    if path.suffix != ".json":
        path /= ".claude-plugin/marketplace.json"
    entries = get_setting(read_settings(path), "plugins", default=[])
    return {key: entry for entry in entries if (key := get_setting(entry, "name", default=""))}
