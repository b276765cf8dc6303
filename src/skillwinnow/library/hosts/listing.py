"""Measure each host's skill listing."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from skillwinnow.library.hosts.base import Host, SkillInstallation
from skillwinnow.library.hosts.discovery import get_installations
from skillwinnow.library.hosts.listing_model import (
    ListingModel,
    count_characters,
    count_entry_tokens,
)
from skillwinnow.library.hosts.protocols import LibraryView
from skillwinnow.library.hosts.registry import HOSTS

type Installations = Mapping[str, list[SkillInstallation]]


class Listing(Struct, kw_only=True):
    """The size of one host's listing, compared with its budget."""

    host: str
    roots: list[Path]
    skills: int  # the library's skills that are offered to the model
    hidden: int  # the library's skills that are disabled, or invocable only by name
    characters: int  # as the model gets it, with commands and skills outside the library
    budget: int | None  # None if the host documents none
    limit: str  # the budget, formatted for display
    over: bool
    entries: int  # listed skills and commands
    tokens: int
    full_characters: int  # before the host fits it into the budget
    recorded: bool  # whether it comes from a transcript instead of a prediction
    truncated: dict[str, str]  # each cut description as the model gets it, by the entry's name
    omitted: list[str]  # the entries that the budget excludes


def estimate_listings(library: LibraryView) -> list[Listing]:
    """Measure the listing of each host that loads a skill of `library`.

    Args:
        library: Determines the hosts and the projects.

    Returns:
        Each listing as the latest transcript records it, or as predicted if that is outdated.
    """
    return [summarize_listing(library, model) for model in build_listing_models(library)]


def build_listing_models(library: LibraryView) -> list[ListingModel]:
    """Return a model of the listing of each host that loads a skill of `library`."""
    hosts = _get_loading_hosts(get_installations(library, *library.shadowed))
    return [ListingModel(library, host) for host in hosts]


def get_offered_installations(
    library: LibraryView, installations: Installations | None = None
) -> dict[str, list[SkillInstallation]]:
    """Filter `installations` (by default, the library's) to those that the model is offered."""
    if installations is None:
        installations = library.installations
    settings = {
        host: host.load_settings(library.host_scan.projects)
        for host in _get_loading_hosts(installations)
    }

    def is_offered(name: str, installation: SkillInstallation) -> bool:
        host = installation.root.host
        return not host.is_hidden(library[name], installation, settings[host])

    return {
        name: [entry for entry in entries if is_offered(name, entry)]
        for name, entries in installations.items()
    }


def _get_loading_hosts(installations: Installations) -> list[Host]:
    hosts = {entry.root.host for entries in installations.values() for entry in entries}
    return [host for host in HOSTS if host in hosts]


def summarize_listing(library: LibraryView, model: ListingModel) -> Listing:
    """Compare the current entries of `model` with its host's budget."""
    host, budget, entries = model.host, model.budget, model.current_entries
    loaded = [
        (name, installation)
        for name, installations in get_installations(library, *library.shadowed).items()
        for installation in installations
        if installation.root.host is host
    ]
    offered_names = {name for name, entry in loaded if entry not in model.hidden_installations}
    limit = f"{budget:,}" if budget else "none"
    is_over_budget = model.is_over_budget
    if host.max_listed_skills:
        limit += f" and {host.max_listed_skills} skills"
        is_over_budget |= len(entries) > host.max_listed_skills
    listed_names = {entry.name for entry in entries}
    omitted_names = [entry.name for entry in model.full_entries if entry.name not in listed_names]
    return Listing(
        host=host.name,
        roots=list(dict.fromkeys(entry.root.path for _, entry in loaded)),
        skills=len(offered_names),
        hidden=len(dict(loaded)) - len(offered_names),
        characters=count_characters(entries),
        budget=budget,
        limit=limit,
        over=is_over_budget,
        entries=len(entries),
        tokens=count_entry_tokens(entries),
        full_characters=count_characters(model.full_entries),
        recorded=bool(model.recorded_entries),
        truncated={entry.name: entry.description for entry in entries if entry.is_truncated},
        omitted=omitted_names if is_over_budget else [],
    )
