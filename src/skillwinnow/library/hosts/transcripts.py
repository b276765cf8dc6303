"""Read from a host's recent transcripts what its model was sent, and which plugin tools it used."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillwinnow.library.hosts.entries import ListingEntry
from skillwinnow.library.hosts.settings import get_setting

MAX_SEARCHED_TRANSCRIPTS = 20
MAX_SCANNED_BYTES = 256 << 20  # when counting tool calls
_CLAUDE_ENTRY = re.compile(r"(- (.+?)(?: \([^()]*\))?)(?:: (.*))?")
_CODEX_ENTRY = re.compile(r"^(- (.+?):) (?:(.*) )?(\(file: .*\))$", re.MULTILINE)


@dataclass
class RecordedListing:
    """The last listing in one transcript."""

    modified_at: float  # POSIX time of the transcript's last change
    entries: list[ListingEntry] = field(default_factory=list)
    working_directory: str = ""
    model: str = ""
    tool_names: set[str] = field(default_factory=set)  # the tools that were listed by name


type TranscriptParser = Callable[[Path, RecordedListing], None]


def find_recorded_listing(
    paths: Iterable[Path], parse: TranscriptParser, projects: Sequence[Path]
) -> RecordedListing | None:
    """Return the newest listing in the transcripts `paths`, preferring one from `projects`."""
    newest = None
    for modified_at, _, path in _sort_newest_first(paths)[:MAX_SEARCHED_TRANSCRIPTS]:
        parse(path, listing := RecordedListing(modified_at))
        if listing.entries and Path(listing.working_directory) in projects:
            return listing
        if listing.entries:
            newest = newest or listing
    return newest


def parse_claude_transcript(path: Path, listing: RecordedListing) -> None:
    """Fill `listing` from the attachments in a Claude Code transcript."""
    for record in _iter_records(path, b'"skill_listing"', b'"deferred_tools_delta"', b'"modelId"'):
        attachment = get_setting(record, "attachment", default={})
        listing.model = get_setting(attachment, "identity", "modelId", default=listing.model)
        if attachment.get("type") == "deferred_tools_delta":
            listing.tool_names.update(map(str, get_setting(attachment, "addedNames", default=[])))
        elif attachment.get("type") == "skill_listing":
            earlier = listing.entries if attachment.get("isInitial") is False else []
            entries = [*earlier, *_parse_claude_entries(attachment)]
            listing.entries = list({entry.name: entry for entry in entries}.values())
            if not listing.working_directory:
                listing.working_directory = get_setting(record, "cwd", default="")


def parse_codex_transcript(path: Path, listing: RecordedListing) -> None:
    """Fill `listing` from the developer messages in a Codex rollout."""
    for record in _iter_records(path, b'"session_meta"', b"<skills_instructions>"):
        payload = get_setting(record, "payload", default={})
        listing.working_directory = get_setting(payload, "cwd", default=listing.working_directory)
        if payload.get("role") != "developer":
            continue
        for block in get_setting(payload, "content", default=[]):
            text = get_setting(block, "text", default="").partition("# Available skills\n")[2]
            entries = [
                ListingEntry(
                    name=name, prefix=head, separator=" ", description=body, suffix=f" {end}"
                )
                for head, name, body, end in _CODEX_ENTRY.findall(text)
            ]
            listing.entries = entries or listing.entries


def count_claude_plugin_calls(paths: Iterable[Path]) -> Counter[str]:
    """Count the calls of each plugin MCP tool and each agent in the newest transcripts."""
    names_by_call: dict[str, str] = {}  # a resumed session repeats earlier calls
    remaining_bytes = MAX_SCANNED_BYTES
    for _, size, path in _sort_newest_first(paths):
        for record in _iter_records(path, b'"mcp__plugin_', b'"subagent_type"'):
            for block in get_setting(record, "message", "content", default=[]):
                if get_setting(block, "type", default="") == "tool_use":
                    tool = str(block.get("name"))
                    name = get_setting(block, "input", "subagent_type", default=tool)
                    names_by_call[str(block.get("id"))] = name
        if (remaining_bytes := remaining_bytes - size) <= 0:
            break
    return Counter(names_by_call.values())


def _parse_claude_entries(attachment: dict[str, Any]) -> list[ListingEntry]:
    names = set(map(str, get_setting(attachment, "names", default=[])))
    parts: list[list[str]] = []  # of each entry: prefix, name, lines of the description
    for line in get_setting(attachment, "content", default="").split("\n"):
        match = _CLAUDE_ENTRY.fullmatch(line)
        if match and (match[2] in names or not names):
            parts.append(list(match.groups("")))
        elif parts:
            parts[-1].append(line)
    entries = [
        ListingEntry(name=name, prefix=prefix, description="\n".join(lines).rstrip())
        for prefix, name, *lines in parts
    ]
    if entries:  # a listing with cut descriptions ends in a paragraph that says so
        description, separator, notice = entries[-1].description.partition("\n\n")
        entries[-1] = replace(entries[-1], description=description, suffix=separator + notice)
    return entries


def _sort_newest_first(paths: Iterable[Path]) -> list[tuple[float, int, Path]]:
    """Return the modification time, size and path of each regular file."""
    files = []
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    return sorted(files, reverse=True)


def _iter_records(path: Path, *markers: bytes) -> Iterator[Any]:
    """Decode the lines that contain one of `markers`. The run readers report damaged files."""
    with suppress(OSError), path.open("rb") as file:
        for line in file:
            if any(marker in line for marker in markers):
                with suppress(ValueError, RecursionError):
                    yield json.loads(line)
