"""An HTTP server on the current SDK, which prints its port and can add a tool."""

import socket

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("remote", log_level="ERROR")


@server.tool()
def get_authorization(context: Context) -> str:
    """Return the request's Authorization header."""
    return context.request_context.request.headers["authorization"]


@server.tool()
async def add_tool(context: Context) -> None:
    """Register another tool."""
    server.add_tool(lambda: "sunny", "forecast_weather", description="Forecast the weather.")
    await context.notify_tools_changed()


with socket.create_server(("127.0.0.1", 0)) as listener:
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
