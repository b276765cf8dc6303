"""Select the on-demand skills that fit a request, and format them for a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from skillwinnow.on_demand.catalog import Catalog, CatalogEntry

# Claude Code replaces a hook's longer context with the path of a file.
_MAX_TEXT_LENGTH = 9_500
_MAX_DESCRIPTION_LENGTH = 4_000  # four times the limit of the Agent Skills specification
_MAX_REFERENCES = 8
_HEADER = (
    "These installed skills are not in your skill listing, and may fit the request. If one does, "
    "load it before you start and follow it; paths in it are relative to its directory. "
    "Otherwise ignore this list."
)


class Offer(NamedTuple):
    entry: CatalogEntry
    description: str


def find_offers(
    catalog: Catalog, index_path: Path, host_name: str, request: str, directory: Path, limit: int
) -> list[Offer]:
    """Return at most `limit` skills that fit `request` in a session in `directory`, best first.

    Raises:
        InputError: The index is missing or damaged.
    """
    from skillwinnow.routing.index import load_index

    directory = directory.resolve()
    offers = [
        Offer(entry, suggestion.description)
        for suggestion in load_index(index_path).suggest(request, limit=len(catalog.entries))
        for entry in catalog.entries.get(suggestion.name, ())
        if entry.host == host_name and entry.is_offered_in(directory)
    ]
    return offers[:limit]


def format_offers(offers: Sequence[Offer]) -> str:
    """Format as many of `offers` as fit the length limit."""
    text = _HEADER
    for offer in offers:
        section = _format_offer(offer)
        if len(text) + len(section) <= _MAX_TEXT_LENGTH:
            text += section
    return text


def _format_offer(offer: Offer) -> str:
    entry = offer.entry
    description = " ".join(offer.description.split())[:_MAX_DESCRIPTION_LENGTH]
    lines = [f"\n- {entry.name}: {description}"]
    if entry.has_listed_name:
        lines.append("Load it with the Skill tool.")
    else:
        lines.append(f"Load it by reading this file, not with a skill tool: {entry.file}")
    if entry.plugin_directory:
        lines.append(f"Its plugin root (CLAUDE_PLUGIN_ROOT) is {entry.plugin_directory}")
    for name, file in list(entry.references.items())[:_MAX_REFERENCES]:
        lines.append(f"Where it calls for the skill {name}, read {file}")
    return "\n  ".join(lines)
