"""The agent hosts that load a library. `base.Host` is the interface; `registry` lists them."""

from skillwinnow.library.hosts.base import SkillInstallation
from skillwinnow.library.hosts.claude_code import CLAUDE
from skillwinnow.library.hosts.codex import CODEX
from skillwinnow.library.hosts.discovery import discover, find_log_directories, get_installations
from skillwinnow.library.hosts.listing import Listing, estimate_listings, get_offered_installations
from skillwinnow.library.hosts.ownership import find_owners
from skillwinnow.library.hosts.references import find_external_references

__all__ = [
    "CLAUDE",
    "CODEX",
    "Listing",
    "SkillInstallation",
    "discover",
    "estimate_listings",
    "find_external_references",
    "find_log_directories",
    "find_owners",
    "get_installations",
    "get_offered_installations",
]
