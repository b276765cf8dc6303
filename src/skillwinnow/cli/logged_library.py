"""Choose the library of `curate --logs L` when the LIBRARY argument is omitted."""

from contextlib import suppress
from pathlib import Path

from skillwinnow.cli.log_options import LogOptions
from skillwinnow.cli.options import open_library
from skillwinnow.cli.output import print_diagnostic
from skillwinnow.cli.output_paths import check_output_paths
from skillwinnow.core.errors import InputError
from skillwinnow.library.mcp_config import is_mcp_config
from skillwinnow.tool_catalog import read_tools, write_tools


def extract_logged_library(log_options: LogOptions, plan_path: str) -> str | None:
    """Write the logs' tools next to the plan and return that path, or None for the hosts' skills.

    The hosts' skills are the library if the logs name one of them without defining it as a tool.
    """
    options = log_options.build_reader_arguments()
    options.pop("map", None)
    # Only `catalog` and `serve` may start the servers of a config file.
    if config_path := next(filter(is_mcp_config, log_options.paths), None):
        raise InputError("an MCP config is no log; pass it as LIBRARY", config_path)
    tools = read_tools(log_options.paths, **options)
    if not tools:
        return None
    undefined_names = [tool["name"] for tool in tools if tool.keys() == {"name"}]
    with suppress(InputError):  # no host is installed
        if undefined_names and any(map(open_library(None).resolve, undefined_names)):
            return None
    check_output_paths([plan_path], None)
    tools_path = str(Path(plan_path).with_suffix(".tools.json"))
    check_output_paths([tools_path], None, log_options.paths)
    write_tools(tools, tools_path)
    print_diagnostic(f"the library is the logs' tools, written to {tools_path}", "note")
    return tools_path
