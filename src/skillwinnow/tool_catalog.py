"""Build a JSON tool list, which every command accepts as a library, from another source."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.errors import InputError
from skillwinnow.library.mcp_config import is_mcp_config
from skillwinnow.runs.logged_tools import read_logged_tools
from skillwinnow.runs.settings import LogSettings, resolve_log_settings

type ToolDefinition = dict[str, Any]  # `name`, and optionally `description` and `inputSchema`
type Sources = Sequence[Path | str]


class CatalogReader(NamedTuple):
    """A kind of source. To add one, insert an entry before the last of `CATALOG_READERS`."""

    matches_source: Callable[[Path | str], bool]
    read_tools: Callable[[Sources, LogSettings], list[ToolDefinition]]


def _read_server_tools(sources: Sources, settings: LogSettings) -> list[ToolDefinition]:
    from skillwinnow.mcp.gateway.pool import list_server_tools

    return [tool for source in sources for tool in list_server_tools(source)]


# A source is read by the first entry that matches it.
CATALOG_READERS = [
    CatalogReader(is_mcp_config, _read_server_tools),
    CatalogReader(lambda source: True, read_logged_tools),
]


def catalog(
    *sources: Path | str, out: Path | str | None = None, **options: Any
) -> list[ToolDefinition]:
    """Extract the tools that logs record as offered or called, or that MCP servers list.

    Args:
        *sources: Log files, directories and glob patterns; or a client's `{"mcpServers": ...}`
            file, whose servers are started.
        out: The JSON file to write the tools to, if any.
        **options: `columns` and `loaders`, as in `read_runs`.

    Returns:
        MCP tool definitions, with the descriptions and schemas that the sources record.

    Raises:
        InputError: If a source is missing or invalid, or no tool is found.
    """
    tools = read_tools(sources, **options)
    if not tools:
        raise InputError(
            "no offered or called tool was found; `profile` shows what is read from logs, and "
            "`hosts` lists the skills of agent hosts",
            sources[0] if sources else None,
        )
    if out is not None:
        write_tools(tools, out)
    return tools


def read_tools(sources: Sources, **options: Any) -> list[ToolDefinition]:
    """Return the tools of all `sources`. Of those with one name, the first is kept."""
    settings = resolve_log_settings(None, options, LogSettings())
    sources_by_reader: dict[CatalogReader, list[Path | str]] = {}
    for source in sources:
        reader = next(reader for reader in CATALOG_READERS if reader.matches_source(source))
        sources_by_reader.setdefault(reader, []).append(source)
    tools_by_name: dict[str, ToolDefinition] = {}
    for reader, reader_sources in sources_by_reader.items():
        for tool in reader.read_tools(reader_sources, settings):
            tools_by_name.setdefault(tool["name"], tool)
    return list(tools_by_name.values())


def write_tools(tools: list[ToolDefinition], path: Path | str) -> None:
    write_atomically(path, f"{json.dumps(tools, indent=2, ensure_ascii=False)}\n".encode())
