"""Export an agent's tools to the JSON tool list that the other commands read."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from skillwinnow.core.atomic import write_atomically
from skillwinnow.core.config import Config
from skillwinnow.core.paths import get_data_directory
from skillwinnow.library import tool_list
from skillwinnow.library.files import read_text
from skillwinnow.library.parsers import MAX_LIST_BYTES

_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters")


class ToolDefinition(NamedTuple):
    """A tool as the agent's code defines it, in any framework."""

    name: str
    description: str
    input_schema: dict[str, Any]


def export_tools(path: Path, definitions: Iterable[ToolDefinition], config: Config) -> None:
    """Add or update the entries of `definitions` in `path`, following the plan in `config`.

    Other entries and keys are kept, since several agents may share the list. The file is written
    only if its content changes, so an export does not invalidate a plan.
    """
    with FileLock(get_data_directory() / "export.lock", timeout=5):
        text = read_text(path, MAX_LIST_BYTES) if path.exists() else "[]"
        document = json.loads(text)
        entries = tool_list.get_entries(document)
        entries_by_name = tool_list.index_by_name(entries)
        for name, description, input_schema in definitions:
            if name in config.disabled:
                continue
            if name not in entries_by_name:
                entries.append(entries_by_name.setdefault(name, {"name": name}))
            fields = tool_list.get_fields(entries_by_name[name])
            description_key = tool_list.find_key(fields, "description")
            fields[description_key] = config.get_tool_description(name, description)
            fields[next((k for k in _SCHEMA_KEYS if k in fields), _SCHEMA_KEYS[0])] = input_schema
        if document != json.loads(text):
            path.parent.mkdir(parents=True, exist_ok=True)
            content = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
            write_atomically(path, content.encode())
