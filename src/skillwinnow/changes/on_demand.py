"""Stage on-demand loading: the record of unlisted skills, the hooks and the search skills."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from skillwinnow.changes.change_set import ChangeSet
from skillwinnow.changes.editor import SkillEditor
from skillwinnow.changes.switches import create_switch_context, set_switch
from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_data_directory
from skillwinnow.curation.plan import Decision
from skillwinnow.estimation.results import format_count
from skillwinnow.library.hosts.base import Demotion, HookSetup, Host, Switch, SwitchContext
from skillwinnow.library.hosts.on_demand import (
    SEARCH_SKILL_DESCRIPTION,
    SEARCH_SKILL_NAME,
    HostRecord,
    OnDemandEntry,
    OnDemandRecord,
    get_entry_key,
    get_record_path,
    parse_on_demand_record,
)
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.registry import get_host
from skillwinnow.library.paths import resolve_path
from skillwinnow.on_demand.commands import MODULE_NAME, format_hook_command, format_search_command

_SEARCH_SKILL_TEMPLATE = """---
name: {name}
description: {description}
---

More skills are installed than are listed. Run this command, with REQUEST replaced by the task in
the user's own words or by a skill's name, quoted for the shell:

```sh
{command} REQUEST
```

It prints the skills that fit. If one does, print its SKILL.md in the shell and follow it.
Otherwise continue without a skill.
"""


def stage_switches(
    editor: SkillEditor, switches: Sequence[Switch], decisions: Sequence[Decision]
) -> None:
    """Stage `switches`, and install, repair or remove on-demand loading in each host to match."""
    record = _load_record(editor.change_set)
    findings = {decision.skill: decision.finding for decision in decisions}
    plugin_states: dict[Plugin, bool] = {}
    for switch in switches:
        host_record = record.hosts.setdefault(switch.installation.host, HostRecord())
        plugin = editor.library.host_scan.find_plugin(switch.installation.root)
        if plugin and switch.demotion is Demotion.PLUGIN_DISABLED:
            plugin_states[plugin] = switch.state == "undemoted"
        elif set_switch(editor, switch, editor.library[switch.skill]):
            _update_entry(host_record, switch, findings[switch.skill])
    for plugin, is_enabled in plugin_states.items():
        _stage_plugin_switch(editor, record.hosts[plugin.host], plugin, is_enabled)
    installations = editor.library.installations.values()
    loading_hosts = {entry.host for entries in installations for entry in entries}
    editor.changes += _stage_integrations(editor.change_set, record, loading_hosts)


def reconcile_rollback(change_set: ChangeSet) -> None:
    """Keep the hooks and search skills that later applies need, when an earlier one is undone."""
    if resolve_path(get_record_path()) in change_set.documents:  # it changed after that apply
        record = _load_record(change_set)
        _stage_integrations(change_set, record, set(record.hosts))


def refresh_on_demand_index() -> None:
    """Bring the index up to date after a commit. On failure, the next prompt retries."""
    from skillwinnow.on_demand.catalog import CachePaths

    paths = CachePaths(get_data_directory())
    if not (paths.record.exists() or paths.directory.exists()):
        return
    from skillwinnow.on_demand.indexing import refresh_index

    try:
        refresh_index()
    except (InputError, OSError) as error:
        logging.getLogger(__name__).warning("the on-demand index was not updated: %s", error)


def _load_record(change_set: ChangeSet) -> OnDemandRecord:
    return parse_on_demand_record(change_set.load_document(get_record_path()))


def _update_entry(host_record: HostRecord, switch: Switch, finding: str | None) -> None:
    key, root = get_entry_key(switch.installation), switch.installation.root
    if switch.state != "demoted":
        host_record.skills.pop(key, None)
        return
    previous = host_record.skills.get(key)
    host_record.skills[key] = OnDemandEntry(
        demotion=switch.demotion,
        since=previous.since if previous else int(time.time()),
        finding=finding,
        project="" if root.personal or not root.project else str(root.project),
        listed_in=[str(project) for project in switch.projects],
    )


def _stage_plugin_switch(
    editor: SkillEditor, host_record: HostRecord, plugin: Plugin, is_enabled: bool
) -> None:
    path = get_host(plugin.host).plan_plugin_switch(
        plugin, is_enabled, create_switch_context(editor)
    )
    keys = set(host_record.disabled_plugins)
    host_record.disabled_plugins = sorted(
        keys - {plugin.key} if is_enabled else keys | {plugin.key}
    )
    text = (
        f"{plugin.host}: {'enable' if is_enabled else 'disable'} the plugin {plugin.key} in {path}"
    )
    if not is_enabled:
        text += "; its skills are offered on demand"
        if plugin.commands:
            text += f", and {format_count(len(plugin.commands), 'unused command')} will stop"
    editor.changes.append(text)


def _stage_integrations(
    change_set: ChangeSet, record: OnDemandRecord, host_names: set[str]
) -> list[str]:
    """Stage `record` and the integrations of `host_names`, and describe those that change."""
    descriptions = []
    for name in sorted(host_names & record.hosts.keys()):
        host = get_host(name)
        stage = _stage_hooks if host.has_prompt_hook else _stage_search_skill
        descriptions += [f"{name}: {text}" for text in stage(change_set, host, record.hosts[name])]
    active_hosts = {name: value for name, value in record.hosts.items() if value.is_active}
    document = msgspec.to_builtins(OnDemandRecord(active_hosts))
    change_set.documents[resolve_path(get_record_path())] = document
    return descriptions


def _stage_hooks(change_set: ChangeSet, host: Host, host_record: HostRecord) -> list[str]:
    prompt_command, end_command = (
        format_hook_command(action, get_data_directory(), host.name)
        if host_record.is_active
        else ""
        for action in ("prompt", "session-end")
    )
    directories = _list_readable_directories(host, host_record)
    setup = HookSetup(MODULE_NAME, prompt_command, end_command, directories, host_record.read_rules)
    result = host.plan_hooks(
        setup, SwitchContext([], change_set.load_document, change_set.read_text)
    )
    host_record.read_rules = result.read_rules
    return result.summaries


def _list_readable_directories(host: Host, host_record: HostRecord) -> list[Path]:
    """Return the directories of the unlisted skills. A host checks both a link and its target."""
    directories = set()
    for key, entry in host_record.skills.items():
        if entry.demotion is not Demotion.NAME_ONLY:
            for path in (Path(key), resolve_path(Path(key))):
                directories.add(path.parent if path.parent.name == "skills" else path)
    for plugin in host.find_plugins([]):
        if plugin.key in host_record.disabled_plugins:
            # In the cache, an update installs into a sibling directory.
            is_cached = plugin.directory.parent.name == plugin.key.partition("@")[0]
            directory = plugin.directory.parent if is_cached else plugin.directory
            directories |= {directory, resolve_path(directory)}
    return sorted(directories)


def _stage_search_skill(change_set: ChangeSet, host: Host, host_record: HostRecord) -> list[str]:
    directory = resolve_path(host.home / "skills") / SEARCH_SKILL_NAME
    path = directory / "SKILL.md"
    if not host_record.is_active:
        if MODULE_NAME not in (change_set.read_text(path) or ""):
            return []
        change_set.entries[directory] = None
        return [f"remove the search skill {directory}"]
    for parent in path.parents:  # cancel its removal by a rollback
        if parent in change_set.entries and change_set.entries[parent] is None:
            del change_set.entries[parent]
    command = format_search_command(get_data_directory(), host.name)
    text = _SEARCH_SKILL_TEMPLATE.format(
        name=SEARCH_SKILL_NAME, description=SEARCH_SKILL_DESCRIPTION, command=command
    )
    if change_set.read_text(path) == text:
        return []
    change_set.write_text(path, text)
    return [f"install the skill {directory}, which searches the unlisted skills"]
