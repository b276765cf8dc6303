"""The `catalog` command."""

from typing import Annotated

from typer import Argument, Option

from skillwinnow.cli.log_options import ColumnOption, LoaderOption, LogOptions
from skillwinnow.cli.options import JsonOption
from skillwinnow.cli.output import print_json, print_line


def catalog_command(
    *,
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Logs, or an MCP client's config file.")
    ],
    output_path: Annotated[
        str | None, Option("--out", metavar="TOOLS", help="The JSON tool list to write.")
    ] = None,
    column: ColumnOption = None,
    loader: LoaderOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the tools of logs or MCP servers, in a file that commands accept as LIBRARY."""
    from skillwinnow.cli.output_paths import check_output_paths, find_input_logs
    from skillwinnow.tool_catalog import catalog

    log_options = LogOptions(logs=sources, column=column, loader=loader)
    if output_path is not None:
        check_output_paths([output_path], None, find_input_logs(log_options, [output_path]))
    tools = catalog(*sources, out=output_path, **log_options.build_reader_arguments())
    if as_json or output_path is None:
        print_json({"tools": tools})
        return
    described_count = sum("description" in tool for tool in tools)
    print_line(f"Tools written to {output_path}: {len(tools):,}; described: {described_count:,}.")
