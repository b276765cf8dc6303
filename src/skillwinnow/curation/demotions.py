"""Choose how each host unlists a down-weighted skill, or lists it again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from skillwinnow.curation.plan import Decision
from skillwinnow.library import Library
from skillwinnow.library.hosts import SkillInstallation, find_external_references
from skillwinnow.library.hosts.base import Demotion, DemotionRequest, Host, Switch
from skillwinnow.library.hosts.on_demand import read_on_demand_record
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.registry import get_host

# A switch, and a note template with `{}` for the skills' names. Either may be absent.
type Effect = tuple[Switch | None, str]


def group_skills_by_plugin(library: Library) -> dict[Plugin, list[str]]:
    """Return the names of the library's skills in each installed plugin."""
    names = defaultdict(list)
    for name, installations in library.installations.items():
        for root in (entry.root for entry in installations):
            if plugin := library.host_scan.find_plugin(root):
                names[plugin].append(name)
    return dict(names)


def find_named_skills(library: Library, unlisted_names: set[str]) -> set[str]:
    """Return the skills that a listed skill or a user's file tells the model to call by name.

    References from within a plugin to its own skills are ignored, as are those among
    `unlisted_names`, whose offers give the paths of the skills that they name. Skills often cite
    related ones, so a listed skill holds a whole plugin in the listing only by a `plugin:name`.
    """
    plugins = {
        name: plugin for plugin, names in group_skills_by_plugin(library).items() for name in names
    }
    named = {
        name
        for name, paths in find_external_references(library).items()
        if name not in plugins or not all(p.is_relative_to(plugins[name].directory) for p in paths)
    }
    for skill in library:
        if skill.name in unlisted_names:
            continue
        for name in library.get_required_skills(skill.name):
            plugin = plugins.get(name)
            is_qualified = plugin and f"{plugin.name}:{library[name].path.name}" in skill.body
            if not plugin or (is_qualified and plugin != plugins.get(skill.name)):
                named.add(name)
    return named


class DemotionPlanner:
    """Plans the switches for the weights in one plan."""

    def __init__(
        self,
        library: Library,
        decisions: Sequence[Decision],
        managed: Mapping[str, str],
        offered: Mapping[str, list[SkillInstallation]],
    ):
        self._library = library
        self._decisions = {decision.skill: decision for decision in decisions}
        self._managed = managed
        self._offered = offered
        self._record = read_on_demand_record()
        self._settings: dict[Host, Any] = {}

    def get_effect(self, decision: Decision, installation: SkillInstallation) -> Effect:
        """Return the effect of `decision.weight` on `installation`."""
        name, host = decision.skill, installation.root.host
        entry = self._record.get_entry(installation)
        if decision.weight == 1:
            if not entry and not host.has_switches:
                return None, ""
            demotion = entry.demotion if entry else Demotion.UNSUPPORTED
            projects = tuple(map(Path, entry.listed_in)) if entry else ()
            return Switch(name, installation, "undemoted", demotion, projects), ""
        is_selected = not decision.hosts or host.name in decision.hosts
        if not (is_selected and installation.in_use and host.accepts_settings()):
            return None, ""
        if self._library.host_scan.find_plugin(installation.root) in self._plugins_to_disable:
            return Switch(name, installation, "demoted", Demotion.PLUGIN_DISABLED), ""
        if not installation.root.is_plugin_enabled:
            return None, ""
        if not entry and installation not in self._offered.get(name, []):
            return None, ""  # the user or the author unlisted it, so it must not be offered
        if host not in self._settings:
            self._settings[host] = host.load_settings(self._library.host_scan.projects)
        keeps_name = decision.limited or name in self._named_skills
        request = DemotionRequest(
            self._library[name],
            installation,
            self._settings[host],
            name in self._managed,
            keeps_name,
        )
        demotion = host.get_demotion(request)
        if demotion is not Demotion.UNSUPPORTED:
            projects = tuple(map(Path, decision.projects)) if host.has_project_switches else ()
            return Switch(name, installation, "demoted", demotion, projects), ""
        if installation.root.plugin and host.has_plugin_switches:
            reason = "a plugin's skills are unlisted only together, by disabling the plugin"
        elif keeps_name and host.has_switches:
            reason = "they stay listed because other files name them, or the evidence is weak"
        else:
            reason = "skillwinnow sets no switch there"
        return None, f"No effect in {host.name} for the lower weight of {{}}: {reason}."

    @cached_property
    def _named_skills(self) -> set[str]:
        unlisted_names = {
            skill.name for skill in self._library if self._get_planned_weight(skill.name) < 1
        }
        return find_named_skills(self._library, unlisted_names)

    @cached_property
    def _plugins_to_disable(self) -> set[Plugin]:
        """The plugins that may be disabled, all of whose remaining skills ask for it."""
        plugins = set()
        for plugin, names in group_skills_by_plugin(self._library).items():
            decisions = [self._decisions.get(name) for name in names]
            is_requested = all(
                decision is not None
                and (decision.disable_plugin or decision.action in ("remove", "merge"))
                and self._get_planned_weight(decision.skill) < 1
                for decision in decisions
            )
            if is_requested and can_disable_plugin(self._library, plugin):
                plugins.add(plugin)
        return plugins

    def _get_planned_weight(self, name: str) -> float:
        decision = self._decisions.get(name)
        if decision and decision.action in ("remove", "merge"):
            return 0
        return decision.weight if decision and decision.weight else self._library.weight(name)


def can_disable_plugin(library: Library, plugin: Plugin) -> bool:
    """Return whether disabling `plugin` stops only skills, which stay on offer, and commands."""
    projects = library.host_scan.projects
    is_switchable = get_host(plugin.host).can_switch_plugin(plugin, projects)
    return is_switchable and plugin.has_only_skills_and_commands
