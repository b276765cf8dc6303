"""Name the tools of all servers, and record them as the tool list that other commands read."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.config import Config
from skillwinnow.library.mcp_config import get_recorded_tools_path
from skillwinnow.mcp.gateway.masking import ConfigMasker
from skillwinnow.mcp.gateway.upstream import ToolDefinition

_RECORDED_KEYS = ("title", "description", "inputSchema", "outputSchema", "annotations")


class RegisteredTool(NamedTuple):
    server: str
    definition: ToolDefinition  # with the server's own name for the tool


class ToolRegistry:
    """Maps library names to tools. A name is `SERVER.TOOL` where servers clash.

    Logs and plans refer to the names, so a tool keeps its name, across restarts and outages too.
    """

    def __init__(self, config_path: Path, masker: ConfigMasker):
        self.tools: dict[str, RegisteredTool] = {}
        self._masker = masker
        self._list_path = get_recorded_tools_path(config_path)
        self._state_path = self._list_path.with_name("names.json")
        with suppress(OSError, ValueError, KeyError, TypeError):  # the servers can rebuild it
            stored = json.loads(self._state_path.read_bytes())["tools"]
            self.tools = {name: RegisteredTool(*tool) for name, tool in stored.items()}

    def update(self, listings: Mapping[str, list[ToolDefinition] | None], config: Config) -> None:
        """Register each server's tools. A server whose listing is None keeps its previous ones."""
        previous_names = {
            (tool.server, tool.definition["name"]): name for name, tool in self.tools.items()
        }
        current = [tool for tool in self.tools.values() if listings.get(tool.server, []) is None]
        for server, definitions in listings.items():
            current += [RegisteredTool(server, definition) for definition in definitions or ()]
        name_counts = Counter(tool.definition["name"].strip() for tool in current)
        configured = {*config.disabled, *config.weights, *config.descriptions, *config.pins}
        self.tools = {}
        # Tools that have a name are first, so that no new tool takes it.
        current.sort(key=lambda tool: (tool.server, tool.definition["name"]) not in previous_names)
        for tool in current:
            name = previous_names.get((tool.server, tool.definition["name"]))
            if name is None:
                name = tool.definition["name"].strip()
                qualified_name = f"{tool.server}.{name}".strip()
                if not name or name_counts[name] > 1 or qualified_name in configured:
                    name = qualified_name
                while name in self.tools:
                    name = f"{tool.server}.{name}"
            self.tools[name] = tool

    def export_tools(self) -> list[ToolDefinition]:
        """Return all definitions under their library names, with the config's values masked."""
        return [
            {"name": name} | self._mask_definition(tool.definition)
            for name, tool in sorted(self.tools.items())
        ]

    def save(self, config: Config) -> None:
        """Store the names, and the tool list as `apply` leaves it, so that `rollback` succeeds."""
        stored = {
            name: [server, {"name": definition["name"]} | self._mask_definition(definition)]
            for name, (server, definition) in self.tools.items()
        }
        _write_if_changed(self._state_path, {"format": 1, "tools": stored})
        tools = [tool for tool in self.export_tools() if tool["name"] not in config.disabled]
        for tool in tools:
            if "description" in tool:
                tool["description"] = config.get_tool_description(tool["name"], tool["description"])
        _write_if_changed(self._list_path, tools)

    def _mask_definition(self, definition: ToolDefinition) -> ToolDefinition:
        return {
            key: self._masker.mask_document(definition[key])
            for key in _RECORDED_KEYS
            if key in definition
        }


def _write_if_changed(path: Path, document: Any) -> None:
    with suppress(OSError, ValueError):
        if json.loads(path.read_bytes()) == document:
            return
    write_atomically(path, f"{json.dumps(document, indent=2)}\n".encode(), mode=0o600)
