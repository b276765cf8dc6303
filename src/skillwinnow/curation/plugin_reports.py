"""Measure the cost and use of each installed plugin."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from skillwinnow.curation.listing_results import PluginReport
from skillwinnow.estimation.results import format_count
from skillwinnow.library import Library
from skillwinnow.library.hosts.listing_model import ListingModel, count_entry_tokens
from skillwinnow.library.hosts.locations import iter_root_skills
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.registry import get_host
from skillwinnow.models.text import count_tokens
from skillwinnow.runs import Runs


def build_plugin_reports(
    library: Library, runs: Runs, models: Sequence[ListingModel] = ()
) -> list[PluginReport]:
    """Report each plugin that is installed in a host.

    Args:
        library: Determines the projects, and which plugin each skill belongs to.
        runs: The runs whose calls are counted.
        models: Listing models to reuse.

    Returns:
        The reports by descending cost.
    """
    reports = []
    models_by_host = {model.host.name: model for model in models}
    for host_name in dict.fromkeys(plugin.host for plugin in library.host_scan.plugins):
        model = models_by_host.get(host_name) or ListingModel(library, get_host(host_name))
        plugins = [plugin for plugin in library.host_scan.plugins if plugin.host == host_name]
        host_runs = _select_host_runs(runs, host_name)
        skill_calls = _count_skill_calls(library, host_runs, host_name)
        has_tools = any(plugin.agents or plugin.mcp_servers for plugin in plugins)
        tool_calls = model.host.count_plugin_calls() if has_tools else {}
        reports += [
            _build_report(plugin, model, len(host_runs), skill_calls[plugin.name], tool_calls)
            for plugin in plugins
        ]
    return sorted(reports, key=lambda report: -report.tokens)


def describe_components(report: PluginReport) -> str:
    """List what stops with the plugin, apart from its skills."""
    counts = {
        "command": report.commands,
        "agent": report.agents,
        "MCP server": report.mcp_servers,
        "MCP tool": report.mcp_tools,
    }
    parts = [format_count(len(names), noun) for noun, names in counts.items() if names]
    if report.hooks:
        parts.append(f"hooks on {'/'.join(report.hooks)}")
    return ", ".join(parts + report.other_components)


def is_unused(report: PluginReport) -> bool:
    """Return whether the logs show no call of its skills and commands, or of all that it has."""
    if not report.runs:
        return False
    if report.skills or report.commands:
        return not report.calls
    return report.mcp_calls is not None and not report.total_calls


def describe_unused_plugin(report: PluginReport) -> str:
    """Say what an unused plugin costs under the plan, and what else would stop with it."""
    subject = "skill calls" if report.total_calls or report.mcp_calls is None else "calls"
    text = (
        f"Plugin {report.name}: {format_count(report.tokens_after, 'token')} per request, "
        f"no {subject} in {format_count(report.runs, 'run')} of {report.host}."
    )
    if components := describe_components(report):
        text += f" Disabling it also stops {components}"
        text += f" ({format_count(report.total_calls, 'call')})." if report.total_calls else "."
    return text


def format_disable_instruction(report: PluginReport) -> str:
    """Return the command that disables the plugin, or else the setting."""
    host = get_host(report.host)
    path = host.home / host.settings_file
    return report.disable_command or f'set enabled = false under [plugins."{report.key}"] in {path}'


def _build_report(
    plugin: Plugin,
    model: ListingModel,
    run_count: int,
    call_count: int,
    tool_calls: Mapping[str, int] | None,
) -> PluginReport:
    prefixes = plugin.get_mcp_tool_prefixes()
    calls = tool_calls or {}
    tools = sorted(name for name in {*model.tool_names, *calls} if name.startswith(prefixes))
    token_count = count_entry_tokens(e for e in model.current_entries if e.plugin == plugin.name)
    token_count += sum(count_tokens(f"- {a.name}: {a.description}\n") for a in plugin.agents)
    token_count += count_tokens("\n".join(tools))
    agent_calls = sum(count for name, count in calls.items() if name.startswith(f"{plugin.name}:"))
    roots = model.host.get_plugin_roots(plugin)
    return PluginReport(
        host=plugin.host,
        key=plugin.key,
        name=plugin.name,
        enabled=plugin.enabled,
        skills=len({path for root in roots for path in iter_root_skills(root)}),
        commands=[command.name for command in plugin.commands],
        agents=[agent.name for agent in plugin.agents],
        mcp_servers=plugin.mcp_servers,
        mcp_tools=tools,
        hooks=plugin.hooks,
        other_components=plugin.other_components,
        tokens=token_count if plugin.enabled else 0,
        tokens_after=token_count if plugin.enabled else 0,
        runs=run_count,
        calls=call_count,
        agent_calls=None if tool_calls is None else agent_calls,
        mcp_calls=None if tool_calls is None else sum(calls.get(tool, 0) for tool in tools),
        disable_command=plugin.disable_command,
    )


def _select_host_runs(runs: Runs, host_name: str) -> Runs:
    """Return the runs of one host, and those that name no host."""
    is_selected = [provenance.host in (host_name, "") for provenance in runs.provenances]
    # Run records have the code ABSENT (-1), which selects the last entry.
    return runs.take(np.array([*is_selected, True])[runs.provenance])


def _count_skill_calls(library: Library, runs: Runs, host_name: str) -> Counter[str]:
    """Count the calls of each plugin's skills and commands, by the plugin's name."""
    codes, counts = np.unique(runs.skill, return_counts=True)
    calls: Counter[str] = Counter()
    for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
        for plugin_name in set(_iter_plugin_names(library, runs.names[code], host_name)):
            calls[plugin_name] += count
    return calls


def _iter_plugin_names(library: Library, logged_name: str, host_name: str) -> Iterator[str]:
    yield logged_name.partition(":")[0] if ":" in logged_name else ""
    for skill in library.resolve(logged_name):
        for installation in library.installations.get(skill.name, ()):
            if installation.host == host_name:
                yield installation.root.plugin
