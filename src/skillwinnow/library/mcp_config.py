"""An MCP client's config file as a library: its tools are those that `serve` or `catalog` recorded.

Nothing here starts a server, and no command copies or edits the file, which holds credentials.
"""

import json
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_library_state_directory
from skillwinnow.library.files import read_text
from skillwinnow.library.parsers import ParsedSkill, read_tools

SERVER_TABLE_KEYS = ("mcpServers", "servers")  # VS Code uses the second
MAX_CONFIG_BYTES = 64 << 20


def is_mcp_config(path: Path | str) -> bool:
    """Return whether `path` is a client's `{"mcpServers": ...}` file, even one with bad syntax."""
    path = Path(path).expanduser()
    try:
        text = read_text(path, MAX_CONFIG_BYTES)
        if not any(f'"{key}"' in text for key in SERVER_TABLE_KEYS):
            return False
        document = json.loads(text)
    except InputError, RecursionError:
        return False
    except json.JSONDecodeError as error:
        is_json_lines = path.suffix != ".json" or error.msg == "Extra data"
        return '"mcpServers"' in text and not is_json_lines
    return isinstance(document, dict) and (
        "mcpServers" in document or isinstance(document.get("servers"), dict)
    )


def get_recorded_tools_path(config_path: Path) -> Path:
    """Return the tool list under SKILLWINNOW_HOME that stands for the servers of `config_path`."""
    return get_library_state_directory(config_path, "gateway") / "tools.json"


def initialize_recorded_tools(config_path: Path) -> None:
    """Record an empty tool list unless there is one, so that the config opens as a library."""
    with suppress(FileExistsError), get_recorded_tools_path(config_path).open("x") as file:
        file.write("[]\n")


def read_root_tools(root: Path) -> list[ParsedSkill]:
    """Parse the tools of a tool list or an MCP config, or raise `InputError`."""
    if not is_mcp_config(root):
        return read_tools(root)
    file = get_recorded_tools_path(root)
    if not file.exists():
        raise InputError(
            "its servers' tools are not recorded; run `catalog` or `serve` on it", root
        )
    return [(replace(spec, path=root, root=root), findings) for spec, findings in read_tools(file)]
