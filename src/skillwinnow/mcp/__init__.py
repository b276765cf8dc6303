"""The MCP server: an interface to routing and the runtime, and a gateway to other servers."""

from skillwinnow.core.errors import MissingExtraError

try:
    import mcp as _sdk  # noqa: F401
except ImportError:
    raise MissingExtraError("mcp") from None

from skillwinnow.mcp.gateway.runner import GatewayRunner
from skillwinnow.mcp.server import create_server, serve

__all__ = ["GatewayRunner", "create_server", "serve"]
