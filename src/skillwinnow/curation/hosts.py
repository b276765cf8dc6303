"""Translate decisions into host switches, and describe those that a host will not follow."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from skillwinnow.curation.demotions import DemotionPlanner, Effect
from skillwinnow.curation.plan import Decision
from skillwinnow.estimation.results import format_name_list
from skillwinnow.library import Library
from skillwinnow.library.hosts import (
    SkillInstallation,
    get_installations,
    get_offered_installations,
)
from skillwinnow.library.hosts.base import Switch
from skillwinnow.library.paths import resolve_parent, resolve_path

REMOVING_ACTIONS = ("remove", "merge")


def covers_installations(
    installations: Mapping[str, list[SkillInstallation]], survivor: str, other: str
) -> bool:
    """Return whether `survivor` is loaded in every host and project that loads `other`."""
    substitutes = installations.get(survivor, [])
    return all(_has_substitute(substitutes, entry) for entry in installations.get(other, []))


def plan_switches(
    library: Library, decisions: Iterable[Decision], managed: Mapping[str, str]
) -> tuple[list[Switch], list[str]]:
    """Return the switches for `decisions`, and notes on their limits in each host.

    `managed` holds the skills that another tool owns.
    """
    decisions = [decision for decision in decisions if decision.skill in library]
    installations = get_installations(library, *library.shadowed)
    offered = get_offered_installations(library, installations)
    demotions = DemotionPlanner(library, decisions, managed, offered)
    switches = []
    skills_by_note: dict[str, set[str]] = defaultdict(set)
    for decision in decisions:
        name = decision.skill
        survivor = (decision.into or "") if decision.action == "merge" else ""
        for installation in installations.get(name, []):
            if decision.action in REMOVING_ACTIONS or decision.weight is not None:
                switch, note = _get_effect(
                    library, decision, installation, name in managed, demotions
                )
                if switch:
                    switches.append(switch)
                if note:
                    skills_by_note[note].add(name)
            host, root = installation.root.host, installation.root.path
            candidates = offered if installation in offered.get(name, []) else installations
            if survivor in library and not _has_substitute(
                candidates.get(survivor, []), installation
            ):
                note = f"{host.name} loses {{}} in {root}: it is not offered the survivor."
                skills_by_note[note].add(name)
            elif survivor and host.has_switches:
                note = f"{host.name} has no aliases: call the survivor, not {{}}, after the merge."
                skills_by_note[note].add(name)
    notes = [
        note.replace("{}", format_name_list(sorted(names)))
        for note, names in skills_by_note.items()
    ]
    return switches, notes


def is_within_library(library: Library, installation: SkillInstallation) -> bool:
    """Return whether `installation` is inside a root of `library`, or links into one."""
    roots = {resolve_path(root) for root in library.roots}
    paths = (
        resolve_path(installation.root.path),
        resolve_parent(installation.path),
        resolve_path(installation.path),
    )
    return any(not roots.isdisjoint([path, *path.parents]) for path in paths)


def _get_effect(
    library: Library,
    decision: Decision,
    installation: SkillInstallation,
    is_managed: bool,
    demotions: DemotionPlanner,
) -> Effect:
    host, root = installation.host, installation.root.path
    if resolve_path(installation.path) != resolve_path(library[decision.skill].path):
        return None, f"{host} also has a separate {{}} in {root}, whose files stay."
    if not is_within_library(library, installation):
        return None, f"No effect in {host} for {{}}: it loads them from {root}."
    if decision.action not in REMOVING_ACTIONS:
        return demotions.get_effect(decision, installation)
    if is_managed:
        return _get_disable_effect(decision.skill, installation)
    return None, ""  # its directory is archived


def _get_disable_effect(name: str, installation: SkillInstallation) -> Effect:
    host = installation.root.host
    if not host.has_switches:
        reason = "another tool owns them; switch them off there"
    elif installation.root.plugin and host.has_plugin_switches:
        reason = "a plugin's skills are switched off only together, by disabling the plugin"
    else:
        return Switch(name, installation, "off") if host.accepts_settings() else None, ""
    return None, f"No effect in {host.name} for {{}}: {reason}."


def _has_substitute(candidates: list[SkillInstallation], installation: SkillInstallation) -> bool:
    return any(
        candidate.host == installation.host
        and (candidate.root.personal or candidate.root.path == installation.root.path)
        for candidate in candidates
    )
