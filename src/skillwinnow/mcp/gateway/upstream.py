"""The connection to one upstream server, which is reopened on demand after a crash or a hang."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

import anyio
from mcp import Client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CallToolResult, ToolListChangedNotification

from skillwinnow.core.errors import SkillwinnowError
from skillwinnow.mcp.gateway.config import ServerEntry
from skillwinnow.mcp.gateway.masking import ConfigMasker
from skillwinnow.mcp.gateway.transports import open_transport

type ToolDefinition = dict[str, Any]  # as in `tools/list`
type ProgressCallback = Callable[[float, float | None, str | None], Awaitable[None]]

_LIST_TIMEOUT_SECONDS = 30
_PROBE_TIMEOUT_SECONDS = 5
_RESUBSCRIBE_DELAY_SECONDS = 5
_MAX_BACKOFF_SECONDS = 60
_MAX_PAGES = 10_000
_logger = logging.getLogger(__name__)


class UnavailableError(SkillwinnowError):
    """The server is not connected, so the call was not sent."""


class Upstream:
    """One server. `maintain_connection` must run as a task while the other methods are used.

    Attributes:
        tools: The server's latest tool list, or None before the first.
        error: Why the latest connection attempt failed, or None.
        is_settled: Clear while connecting, listing tools or probing.
    """

    def __init__(
        self,
        entry: ServerEntry,
        masker: ConfigMasker,
        gateway_name: str,
        on_tools_changed: Callable[[], None],
    ):
        self.name = entry.name
        self.tools: list[ToolDefinition] | None = None
        self.error: str | None = None
        self.is_settled = asyncio.Event()
        self._entry = entry
        self._masker = masker
        self._gateway_name = gateway_name
        self._on_tools_changed = on_tools_changed
        self._client: Client | None = None
        self._connect_requested = asyncio.Event()
        self._wakeup = asyncio.Event()
        self._refresh_timeout: float = _LIST_TIMEOUT_SECONDS
        self._retry_time = 0.0

    async def maintain_connection(self, connect_timeout: float) -> None:
        """Connect, and connect again on request, with exponential backoff. Runs until cancelled."""
        backoff = 1
        while True:
            try:
                await self._run_session(connect_timeout)
            except Exception as error:  # no failure of one server may stop the others
                self._handle_failure(self._describe_error(error))
            if self.error:
                self._retry_time = monotonic() + backoff
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS) if self.error else 1
            if not self._connect_requested.is_set():
                self.is_settled.set()
            await self._connect_requested.wait()

    def request_connection(self) -> None:
        """Start to reconnect, unless the server is connected or within its backoff."""
        if self._client is None and self.is_settled.is_set() and monotonic() >= self._retry_time:
            self.is_settled.clear()
            self._connect_requested.set()

    async def call_tool(
        self, name: str, arguments: dict[str, Any], timeout: float, on_progress: ProgressCallback
    ) -> CallToolResult:
        """Call a tool once. Cancellation reaches the server, and progress restarts `timeout`.

        Raises:
            UnavailableError: The server could not be connected.
            TimeoutError: The server sent nothing for `timeout` seconds.
            ConnectionClosedError: The server disconnected during the call.
            MCPError: The server answered with a protocol error.
        """
        try:
            return await self._send_call(name, arguments, timeout, on_progress)
        except SessionNotFoundError:  # a restarted HTTP server rejected the call without running it
            return await self._send_call(name, arguments, timeout, on_progress)

    async def _send_call(
        self, name: str, arguments: dict[str, Any], timeout: float, on_progress: ProgressCallback
    ) -> CallToolResult:
        client = await self._wait_for_client(timeout)

        async def handle_progress(
            progress: float, total: float | None, message: str | None
        ) -> None:
            scope.deadline = anyio.current_time() + timeout
            await on_progress(progress, total, message)

        try:
            with anyio.fail_after(timeout) as scope:
                return await client.call_tool(name, arguments, progress_callback=handle_progress)
        except TimeoutError:  # a server that cannot list its tools either is restarted
            self._request_refresh(min(timeout, _PROBE_TIMEOUT_SECONDS))
            raise
        except ConnectionClosedError, SessionNotFoundError:
            if client is self._client:
                self._handle_disconnect()
            raise

    async def _wait_for_client(self, timeout: float) -> Client:
        if self._client is None or not self.is_settled.is_set():
            with anyio.move_on_after(max(timeout, _LIST_TIMEOUT_SECONDS)):
                await self.is_settled.wait()
                self.request_connection()
                await self.is_settled.wait()
        if self._client is None:
            reason = self.error or "it is not connected yet"
            raise UnavailableError(f"server {self.name} is unavailable: {reason}")
        return self._client

    async def _run_session(self, connect_timeout: float) -> None:
        self._connect_requested.clear()
        client = Client(
            open_transport(self._entry, self._masker, self._handle_disconnect),
            message_handler=self._handle_message,
            validate_tool_results=False,
            cache=None,
        )
        with anyio.fail_after(connect_timeout) as scope:
            async with client, anyio.create_task_group() as tasks:
                await tasks.start(self._subscribe_to_changes, client)
                await self._list_tools(client)
                scope.deadline = float("inf")
                self._client = client
                self.error = None
                await self._refresh_until_disconnected(client)
                tasks.cancel_scope.cancel()

    async def _refresh_until_disconnected(self, client: Client) -> None:
        while self._client:
            if not self._wakeup.is_set():
                self.is_settled.set()
                await self._wakeup.wait()
                continue
            try:
                with anyio.fail_after(self._refresh_timeout):
                    await self._list_tools(client)
            except TimeoutError, ConnectionClosedError, SessionNotFoundError:
                self._handle_disconnect()
            except MCPError as error:
                reason = self._describe_error(error)
                _logger.warning("server %s did not list its tools: %s", self.name, reason)

    async def _list_tools(self, client: Client) -> None:
        self._wakeup.clear()
        tools: dict[str, ToolDefinition] = {}
        is_this_gateway = client.server_info and client.server_info.name == self._gateway_name
        cursors: set[str | None] = set()
        cursor = None
        while client.server_capabilities.tools is not None and not is_this_gateway:
            cursors.add(cursor)
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                tools[tool.name] = tool.model_dump(mode="json", by_alias=True, exclude_none=True)
            cursor = page.next_cursor
            if cursor in cursors or len(cursors) >= _MAX_PAGES:  # None follows the last page
                break
        if (definitions := list(tools.values())) != self.tools:
            self.tools = definitions
            self._on_tools_changed()

    async def _subscribe_to_changes(self, client: Client, *, task_status: Any) -> None:
        """Subscribe where the protocol requires it. Servers before 2026-07-28 notify unasked."""
        is_started = False
        capability = client.server_capabilities.tools
        with suppress(ListenNotSupportedError):
            while capability and capability.list_changed:
                with suppress(MCPError, SubscriptionLost):
                    async with client.listen(tools_list_changed=True) as events:
                        if is_started:
                            self._request_refresh()
                        else:
                            is_started = True
                            task_status.started()
                        async for _ in events:
                            self._request_refresh()
                if not is_started:
                    break
                await anyio.sleep(_RESUBSCRIBE_DELAY_SECONDS)
        if not is_started:
            task_status.started()

    async def _handle_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._request_refresh()

    def _request_refresh(self, timeout: float = _LIST_TIMEOUT_SECONDS) -> None:
        self._refresh_timeout = timeout
        self._wakeup.set()
        if self._client:
            self.is_settled.clear()

    def _handle_disconnect(self) -> None:
        if self._client:
            _logger.warning("server %s stopped responding; its next use restarts it", self.name)
            self._client = None
            self.is_settled.clear()
            self._wakeup.set()

    def _handle_failure(self, reason: str) -> None:
        if self._client:
            self._handle_disconnect()
        elif reason != self.error:
            _logger.warning("server %s is unavailable: %s", self.name, reason)
            self.error = reason

    def _describe_error(self, error: BaseException) -> str:
        """Describe `error` without its text, where that can quote a URL, header or command."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return "it did not answer before the timeout"
        if isinstance(error, OSError) and error.strerror:
            return f"its command cannot be started ({error.strerror})"
        if isinstance(error, MCPError):
            return self._masker.mask_text(error.message)
        return type(error).__name__
