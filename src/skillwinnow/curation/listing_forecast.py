"""Predict each host's listing after a plan."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from skillwinnow.curation.hosts import REMOVING_ACTIONS, plan_switches
from skillwinnow.curation.listing_results import (
    ListingForecast,
    ListingGroup,
    ListingSize,
    PluginReport,
)
from skillwinnow.curation.plan import Plan
from skillwinnow.curation.plugin_reports import (
    build_plugin_reports,
    describe_unused_plugin,
    format_disable_instruction,
    is_unused,
)
from skillwinnow.estimation.results import format_count
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.hosts import SkillInstallation, find_owners
from skillwinnow.library.hosts.base import Demotion, Host, Root, Switch
from skillwinnow.library.hosts.entries import ListingEntry, Origin
from skillwinnow.library.hosts.listing import build_listing_models
from skillwinnow.library.hosts.listing_model import (
    ListingChanges,
    ListingModel,
    count_characters,
    count_entry_tokens,
)
from skillwinnow.library.hosts.on_demand import (
    SEARCH_SKILL_DESCRIPTION,
    SEARCH_SKILL_NAME,
    get_entry_key,
    read_on_demand_record,
)
from skillwinnow.library.parsers import read_skill
from skillwinnow.library.paths import resolve_path
from skillwinnow.runs import Runs


def add_host_effects(plan: Plan, library: Library, runs: Runs | None = None) -> Plan:
    """Describe what the decisions of `plan` do in each host.

    Args:
        plan: The plan, whose earlier forecasts and host notes are replaced.
        library: Its library.
        runs: The runs from which the plugins are measured; by default, the plan's figures stay.

    Returns:
        A copy with `listings`, `plugins`, `host_notes` and `notes` updated.
    """
    if not (models := build_listing_models(library)):
        return plan
    managed = find_owners(library)
    switches, switch_notes = plan_switches(library, plan.decisions, managed)
    changes = _convert_switches(library, switches)
    changes.archived_paths = {
        resolve_path(library[decision.skill].path)
        for decision in plan.decisions
        if decision.action in REMOVING_ACTIONS
        and decision.skill in library
        and decision.skill not in managed
    }
    forecasts = [_build_forecast(model, changes) for model in models if model.is_in_use]
    forecasts.sort(key=lambda forecast: -forecast.before.tokens)
    plugins = plan.plugins if runs is None else _measure_plugins(library, runs, models)
    plugins = [_update_report(report, forecasts) for report in plugins]
    host_notes = [forecast.summary for forecast in forecasts]
    host_notes += [report.advice for report in plugins if report.advice] + switch_notes
    notes = [note for note in plan.notes if note not in plan.host_notes]
    return replace(
        plan,
        listings=forecasts,
        plugins=plugins,
        host_notes=host_notes,
        notes=list(dict.fromkeys(notes + host_notes)),
    )


def _measure_plugins(
    library: Library, runs: Runs, models: Sequence[ListingModel]
) -> list[PluginReport]:
    host_names = {model.host.name for model in models}
    return [r for r in build_plugin_reports(library, runs, models) if r.host in host_names]


def _update_report(report: PluginReport, forecasts: Sequence[ListingForecast]) -> PluginReport:
    """Set the plugin's cost under the plan, and advise on it if it stays and is unused."""
    token_change = sum(
        group.after.tokens - group.before.tokens
        for forecast in forecasts
        for group in forecast.groups
        if (forecast.host, group.plugin) == (report.host, report.name)
    )
    report = replace(report, tokens_after=max(report.tokens + token_change, 0), advice="")
    if not (report.enabled and report.tokens_after and is_unused(report)):
        return report
    advice = f"{describe_unused_plugin(report)} To disable it: {format_disable_instruction(report)}"
    return replace(report, advice=advice)


def _convert_switches(library: Library, switches: Sequence[Switch]) -> ListingChanges:
    changes = ListingChanges()
    for switch in switches:
        installation = switch.installation
        is_restricting = switch.state in ("off", "demoted")
        if is_restricting and not set(switch.projects).isdisjoint(library.host_scan.projects):
            continue  # the current project keeps listing it
        plugin = library.host_scan.find_plugin(installation.root)
        if plugin and switch.demotion is Demotion.PLUGIN_DISABLED:
            changes.plugin_states[plugin] = not is_restricting
        if switch.demotion is Demotion.NAME_ONLY:
            changes.name_only[installation] = is_restricting
        elif is_restricting:
            changes.visibility[installation] = False
        elif switch.demotion is not Demotion.UNSUPPORTED:
            changes.visibility[installation] = not library[switch.skill].is_manual_only
    _update_search_skills(changes, switches)
    return changes


def _update_search_skills(changes: ListingChanges, switches: Sequence[Switch]) -> None:
    """List the search skill in each host without a prompt hook while it has unlisted skills."""
    record = read_on_demand_record()
    for host in {switch.installation.root.host for switch in switches}:
        if host.has_prompt_hook:
            continue
        keys = set(record.get_host_record(host.name).skills)
        for switch in switches:
            if switch.installation.root.host is host:
                update = keys.add if switch.state == "demoted" else keys.discard
                update(get_entry_key(switch.installation))
        installation, skill = _build_search_skill(host)
        changes.added_skills.append((installation, skill))
        changes.visibility[installation] = bool(keys)


def _build_search_skill(host: Host) -> tuple[SkillInstallation, SkillSpec]:
    root = Root(host, host.home / "skills")
    path = root.path / SEARCH_SKILL_NAME
    skill, _ = read_skill(path, f"---\ndescription: {SEARCH_SKILL_DESCRIPTION}\n---\n")
    return SkillInstallation(root, path), skill


def _build_forecast(model: ListingModel, changes: ListingChanges) -> ListingForecast:
    entries_before, entries_after = model.current_entries, model.predict_entries(changes)
    groups_before, groups_after = _group_entries(entries_before), _group_entries(entries_after)
    groups = [
        ListingGroup(
            origin=origin,
            plugin=plugin,
            before=_measure_entries(groups_before[origin, plugin]),
            after=_measure_entries(groups_after[origin, plugin]),
        )
        for origin, plugin in groups_before | groups_after
    ]
    before, after = _measure_entries(entries_before), _measure_entries(entries_after)
    return ListingForecast(
        host=model.host.name,
        summary=_format_summary(model, before, after),
        recorded=bool(model.recorded_entries),
        budget=model.budget,
        before=before,
        after=after,
        groups=sorted(groups, key=lambda group: -group.before.tokens),
        truncated={e.name: e.description for e in entries_before if e.is_truncated},
    )


def _group_entries(entries: Sequence[ListingEntry]) -> dict[tuple[Origin, str], list[ListingEntry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.origin, entry.plugin].append(entry)
    return groups


def _measure_entries(entries: Sequence[ListingEntry]) -> ListingSize:
    return ListingSize(
        entries=len(entries),
        characters=count_characters(entries),
        tokens=count_entry_tokens(entries),
        truncated=sum(entry.is_truncated for entry in entries),
    )


def _format_summary(model: ListingModel, before: ListingSize, after: ListingSize) -> str:
    text = f"{model.host.name} lists about {format_count(before.tokens, 'token')} per request"
    if after != before:
        text += f"; with this plan, about {after.tokens:,}"
    text += "."
    if model.is_over_budget:
        text += f" Its listing is over its budget of {model.budget:,} characters"
        if before.truncated:
            text += f", and cuts {format_count(before.truncated, 'description')}"
        text += "."
    return text
