"""The connections to all servers of a config, and their tools."""

import asyncio
import hashlib
import logging
import os
import signal
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio
from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from skillwinnow.core.errors import InputError
from skillwinnow.library.config import read_config
from skillwinnow.mcp.gateway.config import (
    ANCESTORS_VARIABLE,
    get_ancestor_configs,
    read_server_entries,
)
from skillwinnow.mcp.gateway.masking import ConfigMasker
from skillwinnow.mcp.gateway.registry import ToolRegistry
from skillwinnow.mcp.gateway.upstream import ToolDefinition, Upstream

_CONNECT_TIMEOUT_SECONDS = 120  # `npx` and `uvx` may download the server first
_CATALOG_TIMEOUT_SECONDS = 45
# Their messages quote URLs and a server's output, in truncated forms that masking would miss.
_TRANSPORT_LOGGERS = ("mcp.client", "mcp.shared", "client", "httpx2", "httpcore2")


class ServerPool:
    """The servers of one config file. They run inside `connect`.

    Attributes:
        gateway_name: The gateway's server name, by which it recognizes its own HTTP entry.
        revision: Increases whenever a server's tools change.
    """

    def __init__(self, config_path: Path | str):
        self.config_path = Path(os.path.abspath(os.path.expanduser(config_path)))  # noqa: PTH100, PTH111
        entries = read_server_entries(self.config_path)
        resolved_path = str(self.config_path.resolve())
        path_digest = hashlib.sha256(os.fsencode(resolved_path)).hexdigest()[:8]
        self.gateway_name = f"skillwinnow-gateway-{path_digest}"
        self.masker = ConfigMasker(entries)
        self.registry = ToolRegistry(self.config_path, self.masker)
        self.revision = 0
        ancestors = {ANCESTORS_VARIABLE: "\n".join([*get_ancestor_configs(), resolved_path])}
        self.upstreams = {
            entry.name: Upstream(
                replace(entry, env=entry.env | ancestors),
                self.masker,
                self.gateway_name,
                self._increment_revision,
            )
            for entry in entries
        }

    @asynccontextmanager
    async def connect(self, timeout: float = _CONNECT_TIMEOUT_SECONDS) -> AsyncGenerator[None]:
        """Start all servers concurrently without waiting for them, and stop them on exit."""
        with _silence_transport_loggers():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._maintain_connections, timeout)
                try:
                    yield
                finally:
                    tasks.cancel_scope.cancel()

    async def wait_until_settled(self, timeout: float | None = None) -> None:
        """Wait, for at most `timeout` seconds, until each server has listed its tools or failed."""
        with anyio.move_on_after(timeout):
            for upstream in self.upstreams.values():
                await upstream.is_settled.wait()

    def update_registry(self, save: bool = True) -> None:
        """Name the current tools and, with `save`, record them for other commands."""
        config = read_config([self.config_path])
        listings = {name: upstream.tools for name, upstream in self.upstreams.items()}
        self.registry.update(listings, config)
        if save:
            self.registry.save(config)

    async def _maintain_connections(self, timeout: float) -> None:
        with anyio.CancelScope() as scope, _defer_sigterm(scope.cancel):
            async with anyio.create_task_group() as tasks:
                for upstream in self.upstreams.values():
                    tasks.start_soon(upstream.maintain_connection, timeout)

    def _increment_revision(self) -> None:
        self.revision += 1


def list_server_tools(config_path: Path | str) -> list[ToolDefinition]:
    """Start the servers of a config, record and return their tools, and stop them.

    Raises:
        InputError: The config is invalid, or no server listed its tools.
    """

    async def list_tools() -> None:
        async with pool.connect(_CATALOG_TIMEOUT_SECONDS):
            await pool.wait_until_settled()

    pool = ServerPool(config_path)
    with start_blocking_portal() as portal:  # the caller may be in an event loop
        portal.call(list_tools)
    if not any(upstream.tools for upstream in pool.upstreams.values()):
        raise InputError("no server listed a tool", config_path)
    pool.update_registry()
    return pool.registry.export_tools()


@contextmanager
def _defer_sigterm(stop_servers: Callable[[], None]) -> Generator[None]:
    """On SIGTERM, call `stop_servers` and deliver the signal after the block.

    Servers have their own process groups, so one that ignores the end of its input would remain.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    loop = asyncio.get_running_loop()
    was_received = False

    def handle_signal(*_: object) -> None:
        nonlocal was_received
        was_received = True
        loop.call_soon_threadsafe(stop_servers)

    previous_handler = signal.signal(signal.SIGTERM, handle_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        if was_received:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def _silence_transport_loggers() -> Generator[None]:
    loggers = [logging.getLogger(name) for name in _TRANSPORT_LOGGERS]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
