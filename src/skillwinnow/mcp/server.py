"""An MCP server with a fixed set of tools, so that a client's tool list is constant."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from msgspec import json

from skillwinnow.core.errors import InputError, SkillwinnowError
from skillwinnow.library import Library
from skillwinnow.library.mcp_config import is_mcp_config
from skillwinnow.mcp.gateway.pool import ServerPool
from skillwinnow.mcp.gateway.stdio import GatewayServer
from skillwinnow.mcp.gateway.tools import GatewayTools
from skillwinnow.mcp.http import serve_http
from skillwinnow.mcp.live import LiveLibrary
from skillwinnow.mcp.tools import ATTACHMENTS_KEY, Reply, ServerTools
from skillwinnow.runs import Runs

_INSTRUCTIONS = (
    "A library of skills. Before a task, call search_skills with the user's request; then "
    "load_skill or run_skill, as each result says. Pass the run_id on to every later call for "
    "that request, and end with report_outcome once you know how it went."
)


def create_server(library: Library | Path | str, runs: Runs | None = None) -> MCPServer[Any]:
    """Create the MCP server without starting it.

    Args:
        library: The library or its path, which is reloaded when its files change; or a client's
            `{"mcpServers": ...}` file, whose servers run for as long as this one does.
        runs: Runs that routing learns from, in addition to the library's logs.

    Returns:
        The MCP SDK's server.
    """
    roots = library.roots if isinstance(library, Library) else [Path(library)]
    if config_path := next(filter(is_mcp_config, roots), None):
        if len(roots) > 1:
            raise InputError("an MCP config cannot be served with other libraries", config_path)
        pool = ServerPool(config_path)
        return register_tools(GatewayTools(pool, runs), pool.gateway_name, lambda _: pool.connect())
    live = LiveLibrary(library if isinstance(library, Library) else Library.open(library), runs)
    return register_tools(ServerTools(live), "skillwinnow")


def serve(
    library: Library | Path | str,
    runs: Runs | None = None,
    *,
    port: int | None = None,
    host: str = "127.0.0.1",
) -> None:
    """Serve on standard input and output until the client disconnects, or over streamable HTTP.

    All other output, including that of skills, goes to standard error.

    Args:
        library: As for `create_server`.
        runs: Runs that routing learns from, in addition to the library's logs.
        port: Serve HTTP on this port, at `/mcp`; 0 selects a free port.
        host: The address to bind for HTTP. Any but loopback requires `SKILLWINNOW_TOKEN`.

    Raises:
        InputError: The library is invalid, or the address cannot be used.
    """
    server = create_server(library, runs)
    if port is None:
        server.run("stdio")
    else:
        serve_http(server, host, port)


def register_tools(
    tools: ServerTools,
    name: str,
    lifespan: Callable[[Any], AbstractAsyncContextManager[None]] | None = None,
) -> MCPServer[Any]:
    """Return a server called `name` that exposes `tools`."""
    server_class = GatewayServer if isinstance(tools, GatewayTools) else MCPServer
    server: MCPServer[Any] = server_class(
        name,
        instructions=_INSTRUCTIONS,
        version=version("skillwinnow"),
        log_level="WARNING",
        lifespan=lifespan,
    )
    read_only = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    annotated_tools: list[tuple[Callable[..., Awaitable[Reply]], ToolAnnotations | None]] = [
        (tools.search_skills, read_only),
        (tools.load_skill, read_only),
        (tools.run_skill, None),
        (tools.fetch_output, read_only),
        (tools.report_outcome, ToolAnnotations(destructive_hint=False, open_world_hint=False)),
        (tools.admit_skill, read_only),
    ]
    for tool, annotations in annotated_tools:
        description = inspect.getdoc(tool)
        server.add_tool(
            _wrap_tool(tool, tools),
            description=description,
            annotations=annotations,
            structured_output=False,
        )
    return server


def _wrap_tool(
    tool: Callable[..., Awaitable[Reply]], tools: ServerTools
) -> Callable[..., Awaitable[CallToolResult]]:
    @wraps(tool)
    async def call_tool(**arguments: Any) -> CallToolResult:
        try:
            await tools.refresh()
            reply = await tool(**arguments)
        except (SkillwinnowError, OSError) as error:
            reply = {"status": "failure", "error": {"message": str(error)}}
        attachments: Any = reply.pop(ATTACHMENTS_KEY, ())
        text = TextContent(type="text", text=json.encode(reply).decode())
        return CallToolResult(
            content=[text, *attachments], structured_content=reply, is_error="error" in reply
        )

    return call_tool
