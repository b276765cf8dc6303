"""Open the transport of a server entry, and report when it closes."""

import os
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from skillwinnow.mcp.gateway.config import ServerEntry
from skillwinnow.mcp.gateway.masking import ConfigMasker

_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)  # the caller times out reads, call by call


@asynccontextmanager
async def open_transport(
    entry: ServerEntry, masker: ConfigMasker, on_close: Callable[[], None]
) -> AsyncGenerator[tuple[Any, Any]]:
    """Yield the read and write streams of `entry`. `on_close` runs when the server disconnects."""
    async with AsyncExitStack() as stack:
        if entry.command:
            parameters = StdioServerParameters(
                command=os.path.expanduser(entry.command),  # noqa: PTH111
                args=entry.args,
                env=os.environ | entry.env,
                cwd=entry.cwd,
            )
            stderr = stack.enter_context(masker.open_stderr_pipe(entry.name))
            transport = stdio_client(parameters, stderr)
        elif entry.type == "sse":
            transport = sse_client(entry.url, entry.headers)
        else:
            http_client = httpx2.AsyncClient(headers=entry.headers, timeout=_HTTP_TIMEOUT)
            await stack.enter_async_context(http_client)
            transport = streamable_http_client(
                entry.url, http_client=http_client, max_sse_event_size=None
            )
        read_stream, write_stream = await stack.enter_async_context(transport)
        yield _ObservedStream(read_stream, on_close), write_stream


class _ObservedStream:
    """A read stream with a callback at its end. The SDK reveals that only by failing a request."""

    def __init__(self, stream: Any, on_close: Callable[[], None]):
        self._stream = stream
        self._on_close = on_close

    async def receive(self) -> Any:
        try:
            return await self._stream.receive()
        except anyio.EndOfStream, anyio.ClosedResourceError:
            self._on_close()
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
