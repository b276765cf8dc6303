"""Convert a tool's name and arguments to calls, with the skills that they use."""

import posixpath
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Raw, structs

from skillwinnow.runs.episodes.episode import Call, Episode
from skillwinnow.runs.parsing.json_values import decode_embedded_json, decode_json
from skillwinnow.runs.parsing.values import normalize_key
from skillwinnow.runs.readers.calls.file_access import find_accessed_skills, get_first_string

Loaders = Mapping[str, str]  # a user's loader tools, each with its name argument or ""

_LOADERS = {
    *("skill", "skills", "activate_skill", "skill_view", "invoke_skill", "load_skill"),
    "skill_read",
}
_RESOURCE_TOOLS = {"load_skill_resource", "read_skill_resource", "run_skill_script"}
# Tools that call the tool named in their arguments.
_DISPATCHER = re.compile(r"(call|use|invoke|execute|run)_(mcp_)?tool|(mcp_)?tool_call|mcp_call")
_SKILL_ARGUMENTS = ("skill", "skill_name", "skillName", "name", "command")
_WRAPPER_ARGUMENTS = ("input", "kwargs", "arguments")
_LOADER_LIKE = re.compile(
    r"(?:(?:get|read|use|open|fetch|view|run|call|execute)_skill|skill_(?:load|get|use)\w*)s?"
)
_MAX_NAME_LENGTH = 200
_MAX_DISPATCH_DEPTH = 3


def is_loader(tool: str, loaders: Loaders) -> bool:
    return _normalize_tool_name(tool) in _LOADERS or _find_name_argument(tool, loaders) is not None


@lru_cache(maxsize=1024)
def is_dispatcher(tool: str) -> bool:
    return _DISPATCHER.fullmatch(_normalize_tool_name(tool)) is not None


def parse_host_call(
    id: str, tool: str, arguments: Raw, directory: str, loaders: Loaders
) -> list[Call]:
    """As `parse_tool_call`, but decode `arguments` only if they may name a skill or a tool."""
    encoded = bytes(arguments)
    if loaders and is_loader(tool, loaders):
        return parse_tool_call(id, tool, decode_json(encoded), directory, loaders)
    may_name_skill = (
        encoded.find(b"kill") >= 0 or encoded.find(b"KILL") >= 0 or "kill" in tool + directory
    )
    if not may_name_skill and not is_dispatcher(tool):
        return [Call(id, tool)]
    calls = _parse_cached_call(tool, encoded, directory)
    return [structs.replace(call, id=id + call.id) for call in calls]


def parse_tool_call(
    id: str, tool: str, arguments: Any, directory: str, loaders: Loaders
) -> list[Call]:
    """Return the tool's call with the first skill that it uses, then a call per further skill."""
    arguments = _unwrap_arguments(arguments)
    for _ in range(_MAX_DISPATCH_DEPTH):
        if not (is_dispatcher(tool) and isinstance(arguments, dict)):
            break
        tool, arguments = _resolve_dispatch(tool, arguments)
    normalized_tool = _normalize_tool_name(tool)
    if is_loader(tool, loaders) or normalized_tool in _RESOURCE_TOOLS:
        return [_parse_loader_call(id, tool, arguments, loaders)]
    paths = find_accessed_skills(normalized_tool, arguments, directory)
    calls = [
        Call(f"{id}+{name}", skill=name, use_kind="touch", path=path)
        for name, path in {posixpath.basename(path): path for path in paths}.items()
    ] or [Call(id)]
    calls[0].id, calls[0].tool = id, tool
    return calls


def record_loader_gaps(episode: Episode, loaders: Loaders) -> None:
    """Record the tools of `episode` that appear to load a skill whose name was not found."""
    for call in episode.calls:
        if not call.skill and "kill" in call.tool:
            if is_loader(call.tool, loaders):
                episode.add_gap("missing_skill_name", call.tool)
            elif _LOADER_LIKE.fullmatch(_normalize_tool_name(call.tool)):
                episode.add_gap("possible_loader", call.tool)


def qualify_mcp_tool(server: object, tool: str) -> str:
    """Return `mcp__server__tool`, or `tool` if `server` is unknown or already included."""
    return f"mcp__{server}__{tool}" if server and not tool.startswith("mcp__") else tool


@lru_cache(maxsize=512)  # a skill is loaded with the same arguments each time
def _parse_cached_call(tool: str, arguments: bytes, directory: str) -> list[Call]:
    return parse_tool_call("", tool, decode_json(arguments), directory, {})


def _parse_loader_call(id: str, tool: str, arguments: Any, loaders: Loaders) -> Call:
    name_argument = _find_name_argument(tool, loaders)
    keys = (name_argument,) if name_argument else _SKILL_ARGUMENTS
    if not isinstance(arguments, dict):
        arguments = {keys[0]: arguments}
    name = get_first_string(arguments, *keys)
    if not name and name_argument == "" and len(arguments) == 1:
        name = get_first_string(arguments, *arguments)
    name = name.strip().lstrip("/")
    if not name or len(name) > _MAX_NAME_LENGTH or name.startswith("{"):
        return Call(id, tool)
    file_name = posixpath.basename(get_first_string(arguments, "file_path", "path"))
    is_load = is_loader(tool, loaders) and file_name in ("", "SKILL.md", name)
    return Call(id, tool, skill=name, use_kind="load" if is_load else "touch")


def _resolve_dispatch(dispatcher: str, arguments: dict[str, Any]) -> tuple[str, Any]:
    tool = get_first_string(arguments, "tool_name", "toolName", "tool", "name")
    if not tool or len(tool) > _MAX_NAME_LENGTH:
        return dispatcher, None
    server = get_first_string(arguments, "server_name", "serverName", "server")
    inner_arguments = arguments.get("arguments") or arguments.get("args") or arguments.get("input")
    return qualify_mcp_tool(server, tool), _unwrap_arguments(inner_arguments)


def _unwrap_arguments(arguments: Any) -> Any:
    arguments = decode_embedded_json(arguments)
    if isinstance(arguments, dict) and len(arguments) == 1:
        for key in _WRAPPER_ARGUMENTS:
            if arguments.get(key):
                return decode_embedded_json(arguments[key])
    return arguments


def _find_name_argument(tool: str, loaders: Loaders) -> str | None:
    """Return the declared name argument of `tool`, or None if it is not a declared loader."""
    for loader, argument in loaders.items():
        if _normalize_tool_name(loader) == _normalize_tool_name(tool):
            return argument
    return None


@lru_cache(maxsize=1024)
def _normalize_tool_name(tool: str) -> str:
    """Return `tool` in snake case, without its server or module."""
    return normalize_key(tool.rpartition("__")[2].rpartition(".")[2])
