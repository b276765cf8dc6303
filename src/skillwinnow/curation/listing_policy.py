"""Shrink a host's listing that is over its budget, and list skills again when they are used.

An unlisted skill is still offered on demand, so these decisions need far less evidence than those
of `RemovalPolicy`, and never remove a skill.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from skillwinnow.curation.demotions import (
    can_disable_plugin,
    find_named_skills,
    group_skills_by_plugin,
)
from skillwinnow.curation.host_activity import HostActivity
from skillwinnow.curation.plan import Decision
from skillwinnow.curation.removal_policy import RemovalPolicy
from skillwinnow.estimation.results import format_count
from skillwinnow.estimation.statistics import SECONDS_PER_DAY
from skillwinnow.library.hosts import (
    SkillInstallation,
    estimate_listings,
    get_offered_installations,
)
from skillwinnow.library.hosts.on_demand import OnDemandEntry, read_on_demand_record
from skillwinnow.library.hosts.plugins import Plugin
from skillwinnow.library.hosts.registry import get_host
from skillwinnow.library.hosts.state import read_last_uses

UNLISTED_WEIGHT = 0.5
MIN_PROJECT_RUNS = 3  # with a call, before a skill counts as specific to their project


class ListingPolicy:
    """Adds the decisions about hosts' listings to those that rest on effects."""

    def __init__(self, policy: RemovalPolicy):
        self._policy = policy
        self._library = policy.library
        self._thresholds = policy.thresholds
        self._activity = HostActivity(policy.usage)
        self._record = read_on_demand_record()
        self._plugin_skills = group_skills_by_plugin(self._library)
        self._is_unused = cache(self._check_unused)

    def update_candidates[T](
        self, candidates: list[tuple[T, list[Decision]]]
    ) -> list[tuple[T, list[Decision]]]:
        """Add the listing changes to each candidate, but keep one that changes nothing.

        Args:
            candidates: Each solution with its decisions. The first is the recommended one.
        """
        if not self._library.installations:
            return candidates
        updated = []
        for index, (solution, decisions) in enumerate(candidates):
            has_changes = any(decision.changes for decision in decisions)
            new_decisions = (
                self._update_decisions(decisions) if has_changes or not index else decisions
            )
            updated.append((solution, new_decisions))
            if not has_changes and new_decisions != decisions:
                updated.append((solution, decisions))
        return updated

    def _update_decisions(self, decisions: list[Decision]) -> list[Decision]:
        updated = []
        for decision in decisions:
            is_idle_cut = decision.action == "downweight" and decision.finding == "idle"
            if decision.action == "keep" and decision.weight is None:
                decision = self._relist(decision) or self._unlist(decision) or decision
            elif is_idle_cut:
                decision = self._unlist(decision) or self._limit_to_logged_hosts(decision)
            updated.append(decision)
        return updated

    def _relist(self, decision: Decision) -> Decision | None:
        reason = self._relisting_reasons.get(decision.skill)
        if not reason or decision.finding not in (None, "idle", "overlap"):
            return None
        return replace(decision, weight=1.0, finding="used", reason=reason)

    def _unlist(self, decision: Decision) -> Decision | None:
        name = decision.skill
        if name in self._library.pinned:
            return None
        weight = decision.weight or min(self._library.weight(name), UNLISTED_WEIGHT)
        cut = replace(decision, action="downweight", weight=weight, limited=False)
        installations = list(self._iter_listed_installations(name))
        idle = [entry for entry in installations if self._is_idle_in(name, entry)]
        if idle:
            hosts = sorted({entry.host for entry in idle})
            plugin = self._library.host_scan.find_plugin(idle[0].root)
            offers = self._describe_offers(name, hosts[0])
            reason = f"Never called in {offers}, whose listing is over its budget"
            if is_plugin_unused := plugin in self._unused_plugins:
                reason += "; nothing in its plugin is used"
            return replace(
                cut,
                evidence="idle",
                finding="idle",
                reason=f"{reason}; it is still offered for requests that it fits.",
                hosts=hosts,
                disable_plugin=is_plugin_unused,
            )
        for installation in installations:
            if project := self._find_only_project(name, installation):
                offers = self._describe_offers(name, installation.host, project)
                return replace(
                    cut,
                    evidence="idle",
                    finding="project",
                    reason=f"Called only in {project}, and never in {offers} elsewhere; it stays "
                    "listed there, and is offered on demand in other projects.",
                    hosts=[installation.host],
                    projects=[str(project)],
                )
        return None

    def _limit_to_logged_hosts(self, decision: Decision) -> Decision:
        """Keep an idle skill listed in the hosts whose logs do not show that it is idle."""
        loading_hosts = {
            entry.host for entry in self._library.installations.get(decision.skill, ())
        }
        hosts = {
            host for host in loading_hosts if self._activity.count_offers(decision.skill, host).runs
        }
        return replace(decision, hosts=sorted(hosts)) if hosts != loading_hosts else decision

    def _iter_listed_installations(self, name: str) -> Iterator[SkillInstallation]:
        """Yield the installations of `name` that take up a listing which is over its budget."""
        for installation in self._offered.get(name, ()):
            is_switchable = installation.root.host.has_switches
            is_unlisted = self._record.get_entry(installation) is not None
            if is_switchable and not is_unlisted and installation.host in self._over_budget_hosts:
                yield installation

    def _is_idle_in(self, name: str, installation: SkillInstallation) -> bool:
        if installation.root.plugin and installation.root.host.has_plugin_switches:
            return self._library.host_scan.find_plugin(installation.root) in self._unused_plugins
        return self._is_unused(name) and self._has_enough_offers(name, installation.host)

    def _check_unused(self, name: str) -> bool:
        policy = self._policy
        for member in policy.groups[name]:
            if policy.usage.calls[policy.usage.index[member]] or member in policy.maybe_called:
                return False
            if policy.coverage.explain_uncounted_use(member) or self._is_recent(
                self._last_uses.get(member)
            ):
                return False
        return not policy.evidence.skills[name].helps_in

    def _is_recent(self, time: float | None) -> bool:
        """Return whether a use in a host's counters counts against idleness."""
        cutoff = self._activity.end_time - self._thresholds.remove_idle_days * SECONDS_PER_DAY
        return time is not None and not time < cutoff

    def _has_enough_offers(
        self, name: str, host: str, excluded_project: Path | None = None
    ) -> bool:
        offers = self._activity.count_offers(name, host, excluded_project)
        limits = self._thresholds
        return offers.runs >= limits.listing_idle_runs and offers.days >= limits.listing_idle_days

    def _describe_offers(self, name: str, host: str, excluded_project: Path | None = None) -> str:
        offers = self._activity.count_offers(name, host, excluded_project)
        return (
            f"{format_count(offers.runs, 'run')} over {format_count(offers.days, 'day')} in {host}"
        )

    def _find_only_project(self, name: str, installation: SkillInstallation) -> Path | None:
        """Return the one project that calls a personal skill, if it is idle in all others."""
        root, policy = installation.root, self._policy
        if not (root.host.has_project_switches and root.personal) or root.plugin:
            return None
        if len(policy.groups[name]) > 1 or name in policy.maybe_called:
            return None
        calls = self._activity.get_calls(name, root.host.name)
        projects = {call.project for call in calls}
        if len(calls) < MIN_PROJECT_RUNS or len(projects) > 1 or not (project := projects.pop()):
            return None
        last_call = np.fmax.reduce([call.time for call in calls])
        has_unlogged_use = self._last_uses.get(name, 0) > last_call + SECONDS_PER_DAY
        if has_unlogged_use or not self._has_enough_offers(name, root.host.name, project):
            return None
        return project

    @cached_property
    def _unused_plugins(self) -> set[Plugin]:
        """The plugins to disable: they supply only skills and commands, and none is used."""
        plugins = {
            plugin
            for plugin, names in self._plugin_skills.items()
            if plugin.enabled
            and plugin.host in self._over_budget_hosts
            and can_disable_plugin(self._library, plugin)
            and self._is_plugin_idle(plugin, names)
        }
        if not plugins:
            return plugins
        idle_names = {
            name
            for name, installations in self._library.installations.items()
            if name not in self._library.pinned
            and self._is_unused(name)
            and (
                self._library.weight(name) < 1
                or any(self._has_enough_offers(name, entry.host) for entry in installations)
            )
        }
        needed = find_named_skills(self._library, idle_names) | self._library.pinned
        return {plugin for plugin in plugins if needed.isdisjoint(self._plugin_skills[plugin])}

    def _is_plugin_idle(self, plugin: Plugin, names: list[str]) -> bool:
        counters = get_host(plugin.host).read_usage()
        for command in plugin.commands:
            counter = counters.get(command.name)
            if self._activity.is_called(command.name) or (
                counter and self._is_recent(counter.last_used)
            ):
                return False
        listed_names = [name for name in names if self._offered.get(name)]
        return (
            bool(listed_names)
            and all(map(self._is_unused, names))
            and all(self._has_enough_offers(name, plugin.host) for name in listed_names)
        )

    @cached_property
    def _relisting_reasons(self) -> dict[str, str]:
        """The reason for each skill that returns to the listing."""
        reasons = {}
        for name, installations in self._library.installations.items():
            for installation in installations:
                entry = self._record.get_entry(installation)
                if not entry or not self._was_used_on_demand(name, installation.host, entry):
                    continue
                reasons[name] = f"Used on demand in {installation.host}; back to the listing."
                plugin = self._library.host_scan.find_plugin(installation.root)
                if plugin and not installation.root.is_plugin_enabled:
                    reason = f"Its plugin is enabled again, because {name} was used on demand."
                    reasons = dict.fromkeys(self._plugin_skills[plugin], reason) | reasons
        return reasons

    def _was_used_on_demand(self, name: str, host: str, entry: OnDemandEntry) -> bool:
        if entry.finding not in (None, "idle", "project"):
            return False  # it was unlisted for its effect, which a use does not refute
        calls = self._activity.get_calls(name, host)
        if entry.listed_in:
            return any(str(call.project) not in entry.listed_in for call in calls)
        if entry.finding == "idle" and calls:
            return True
        times = [self._last_uses.get(name, 0), *(call.time for call in calls)]
        return any(time >= entry.since and self._is_recent(time) for time in times if time)

    @cached_property
    def _offered(self) -> dict[str, list[SkillInstallation]]:
        return get_offered_installations(self._library)

    @cached_property
    def _over_budget_hosts(self) -> set[str]:
        return {listing.host for listing in estimate_listings(self._library) if listing.over}

    @cached_property
    def _last_uses(self) -> dict[str, float]:
        times: dict[str, float] = defaultdict(float)
        for name, _, time in read_last_uses(self._library):
            times[name] = max(times[name], time)
        return dict(times)
