"""Serve over streamable HTTP. A client can run tools, so remote access requires a token."""

import hmac
import os
import socket
import sys
from ipaddress import ip_address
from typing import Any

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from skillwinnow.core.errors import InputError

TOKEN_VARIABLE = "SKILLWINNOW_TOKEN"
_SHUTDOWN_TIMEOUT_SECONDS = 2  # clients hold event streams open


def serve_http(server: MCPServer[Any], host: str, port: int) -> None:
    """Serve at `/mcp` until interrupted, or raise `InputError` if the address cannot be used."""
    token = os.environ.get(TOKEN_VARIABLE)
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(addresses)  # IPv4 first
        if not token and not ip_address(address[0]).is_loopback:
            raise InputError(f"host {host} is not loopback; set {TOKEN_VARIABLE} to a bearer token")
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    url_host = f"[{host}]" if ":" in host else host
    hosts = [f"{name}:*" for name in (url_host, "127.0.0.1", "localhost", "[::1]")]
    security = TransportSecuritySettings(
        enable_dns_rebinding_protection=not token,  # a web page does not have the token
        allowed_hosts=hosts,
        allowed_origins=[f"http://{name}" for name in hosts],
    )
    app = server.streamable_http_app(transport_security=security)
    config = uvicorn.Config(
        _require_token(app, token) if token else app,
        log_level="warning",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    with listener:
        print(f"Serving http://{url_host}:{listener.getsockname()[1]}/mcp", file=sys.stderr)
        uvicorn.Server(config).run([listener])


def _require_token(app: ASGIApp, token: str) -> ASGIApp:
    expected = f"Bearer {token}".encode()

    async def check_token(scope: Scope, receive: Receive, send: Send) -> None:
        authorization = dict(scope.get("headers", ())).get(b"authorization", b"")
        if scope["type"] == "lifespan" or hmac.compare_digest(authorization, expected):
            await app(scope, receive, send)
        else:
            response = PlainTextResponse("invalid token", 401, {"WWW-Authenticate": "Bearer"})
            await response(scope, receive, send)

    return check_token
