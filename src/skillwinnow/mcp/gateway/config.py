"""Parse the server entries of a client's config file. No message contains an entry's values."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import describe_paste_artifact, read_text
from skillwinnow.library.mcp_config import MAX_CONFIG_BYTES, SERVER_TABLE_KEYS

# Lists the configs of the gateways above a process, which stops recursion through a wrapper script.
ANCESTORS_VARIABLE = "SKILLWINNOW_GATEWAYS"
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^}]+?)(?::-(?P<default>[^}]*))?\}")
_URL_KEYS = ("url", "serverUrl", "httpUrl")


class ServerEntry(Struct, frozen=True):
    """How to reach one server, with variables expanded."""

    name: str
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    type: str = ""
    variables: dict[str, str] = {}  # the environment variables that were expanded

    def __repr__(self) -> str:
        return f"<ServerEntry {self.name}>"


def read_server_entries(path: Path) -> list[ServerEntry]:
    """Return the enabled servers, except this gateway. An invalid entry is skipped with a warning.

    Raises:
        InputError: The file is invalid, has no usable entry, or is served by a parent process.
    """
    if str(path.resolve()) in get_ancestor_configs():
        raise InputError("a parent process is already the gateway of this file", path)
    entries = []
    for name, fields in _read_server_table(path).items():
        try:
            entry = _parse_entry(name, fields, path)
        except (InputError, msgspec.ValidationError) as error:
            logging.getLogger(__name__).warning("server %s is skipped: %s", name, error)
            continue
        if entry and not _starts_gateway(entry, path):
            entries.append(entry)
    if not entries:
        raise InputError("no enabled and valid server, apart from the gateway itself", path)
    return entries


def get_ancestor_configs() -> list[str]:
    return os.environ.get(ANCESTORS_VARIABLE, "").splitlines()


def _read_server_table(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        message = f"invalid JSON: {error.msg}{describe_paste_artifact(text)}"
        raise InputError(message, path, error.lineno) from None
    for key in SERVER_TABLE_KEYS:
        if isinstance(document, dict) and isinstance(table := document.get(key), dict):
            return table
    raise InputError('expected {"mcpServers": {"NAME": {...}}}', path)


def _parse_entry(name: str, fields: Any, path: Path) -> ServerEntry | None:
    if not isinstance(fields, dict):
        raise InputError("its entry must be an object")
    if fields.get("disabled") is True or fields.get("enabled") is False:
        return None
    variables: dict[str, str] = {}
    keys = ("command", "args", "env", "cwd", "headers", "type")
    values = {key: fields[key] for key in keys if fields.get(key) is not None}
    values["url"] = next((fields[key] for key in _URL_KEYS if fields.get(key)), "")
    values = _expand_variables(values, variables)
    entry = msgspec.convert(values | {"name": name, "variables": variables}, ServerEntry)
    if not entry.command and not entry.url.lower().startswith(("http://", "https://")):
        raise InputError("it needs a `command`, or a `url` that starts with http:// or https://")
    if entry.cwd:
        return msgspec.structs.replace(entry, cwd=str(path.parent / Path(entry.cwd).expanduser()))
    return entry


def _expand_variables(value: Any, variables: dict[str, str]) -> Any:
    """Expand `${NAME}`, `${env:NAME}` and `${NAME:-default}`, and record them in `variables`."""

    def get_value(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if name not in os.environ and default is None:
            raise InputError(f"the environment variable {name} is not set")
        variables[name] = os.environ.get(name) or default or ""
        return variables[name]

    if isinstance(value, dict):
        return {key: _expand_variables(child, variables) for key, child in value.items()}
    if isinstance(value, list):
        return [_expand_variables(child, variables) for child in value]
    if isinstance(value, int | float):  # an unquoted port or flag
        return json.dumps(value)
    return _VARIABLE.sub(get_value, value) if isinstance(value, str) else value


def _starts_gateway(entry: ServerEntry, path: Path) -> bool:
    """Return whether `entry` runs `skillwinnow serve` on the config at `path`."""
    words = [entry.command, *entry.args]
    if "serve" not in words or not any("skillwinnow" in word for word in words):
        return False
    return any(
        os.path.realpath(Path(directory, os.path.expanduser(word))) == os.path.realpath(path)  # noqa: PTH111
        for word in words[words.index("serve") + 1 :]
        for directory in (entry.cwd or ".", path.parent)
    )
