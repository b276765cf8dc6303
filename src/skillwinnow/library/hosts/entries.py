"""The entries of a host's skill listing."""

from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Literal

from skillwinnow.library.spec import replace_surrogates
from skillwinnow.models.text import count_tokens

type Origin = Literal["personal", "project", "plugin", "bundled", "other"]
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, kw_only=True)
class ListingEntry:
    """One skill or command, with the text that surrounds its description."""

    name: str  # as the model calls it
    prefix: str
    separator: str = ": "  # omitted with the description
    description: str = ""
    suffix: str = ""
    origin: Origin = "other"
    plugin: str = ""
    is_truncated: bool = False  # whether `description` is shorter than the author's
    placeholder_length: int = 0  # the length of the host's own text, which is not stored here

    @property
    def text(self) -> str:
        separator = self.separator if self.description else ""
        return replace_surrogates(f"{self.prefix}{separator}{self.description}{self.suffix}")

    @property
    def character_count(self) -> int:
        """The length in the listing, including the line break."""
        return len(self.text) + self.placeholder_length + 1

    @property
    def token_count(self) -> int:
        return count_tokens(f"{self.text}\n") + self.placeholder_length // CHARACTERS_PER_TOKEN

    def with_description(self, description: str) -> ListingEntry:
        """Return a copy whose description the host has cut to `description`."""
        if description == self.description:
            return self
        return replace(self, description=description, is_truncated=True)


def build_xml_entry(name: str, description: str, path: Path) -> ListingEntry:
    """Build an entry in the `<available_skills>` format of the Agent Skills specification."""
    return ListingEntry(
        name=name,
        prefix=f"  <skill>\n    <name>{escape(name)}</name>\n    <description>",
        separator="",
        description=escape(description, quote=False),
        suffix=f"</description>\n    <location>{escape(str(path))}</location>\n  </skill>",
    )
