"""Serve standard input and output on the event loop. The SDK uses three thread handoffs a call."""

import os
import select
import stat
import sys
from collections.abc import AsyncIterator
from contextlib import redirect_stdout
from typing import Any, cast

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.stdio import stdio_server

_STDIN, _STDOUT = 0, 1
_READ_SIZE = 1 << 16


class GatewayServer(MCPServer[Any]):
    """A server that runs no skill's code, so nothing else uses its standard descriptors."""

    async def run_stdio_async(self) -> None:
        mode = os.fstat(_STDIN).st_mode
        if os.name != "posix" or not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            await super().run_stdio_async()  # the event loop cannot poll this input
            return
        server = self._lowlevel_server
        with redirect_stdout(sys.stderr):
            async with stdio_server(cast(Any, _read_lines()), cast(Any, _Writer())) as streams:
                read_stream, write_stream = streams
                await server.run(read_stream, write_stream, server.create_initialization_options())


async def _read_lines() -> AsyncIterator[str]:
    pending = bytearray()
    while True:
        await anyio.wait_readable(_STDIN)
        chunk = os.read(_STDIN, _READ_SIZE)
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield line.decode(errors="replace")
        elif not chunk:
            break
    if pending:
        yield pending.decode(errors="replace")


class _Writer:
    async def write(self, text: str) -> None:
        data = memoryview(text.encode())
        while data:
            if not select.select([], [_STDOUT], [], 0)[1]:
                await anyio.wait_writable(_STDOUT)
            data = data[os.write(_STDOUT, data[: select.PIPE_BUF]) :]  # this much never blocks

    async def flush(self) -> None:
        """Do nothing, since `write` is unbuffered."""
