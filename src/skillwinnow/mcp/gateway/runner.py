"""Run an MCP agent against the gateway as a runner for `trial` and `verify`."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.server.mcpserver import MCPServer
from msgspec import to_builtins
from msgspec.structs import replace

from skillwinnow.library import Library
from skillwinnow.mcp.gateway.pool import ServerPool
from skillwinnow.mcp.gateway.tools import GatewayTools
from skillwinnow.mcp.server import register_tools
from skillwinnow.runs import read_runs
from skillwinnow.runs.record import Run

type McpAgent = Callable[[Client, dict[str, Any], int], Awaitable[bool | float | None]]

_MAX_IDLE_GATEWAYS = 16


class _VariantGateway(NamedTuple):
    key: object
    tools: GatewayTools
    server: MCPServer[Any]


class GatewayRunner:
    """A context manager that starts a config's servers once, and runs rollouts against them.

    Each rollout gets a gateway that serves its variant of the library. Rollouts are not logged.

    Args:
        config: The client's config file. `serve` or `catalog` must have recorded its tools.
        agent: An async function of a connected `mcp.Client`, the task and the seed. It returns a
            success flag, a score from 0 to 1, or None for an unknown outcome.
    """

    applies_weights = True  # the router applies them, so `verify` skips its check for that

    def __init__(self, config: Path | str, agent: McpAgent):
        self._pool = ServerPool(config)
        self._agent = agent
        self._idle_gateways: list[_VariantGateway] = []
        self._runs = read_runs(library=Library.open(config))

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._state_directory = Path(stack.enter_context(TemporaryDirectory()))
            self._portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(self._portal.wrap_async_context_manager(self._pool.connect()))
            self._portal.call(self._pool.wait_until_settled)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle_gateways:
            self._idle_gateways.pop().tools.close()
        self._exit_stack.close()

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return the run record of one rollout, or `{"error": message}`."""
        return self._portal.call(self._run_rollout, request)

    async def _run_rollout(self, request: dict[str, Any]) -> dict[str, Any]:
        gateway = self._acquire_gateway(request)
        try:
            async with Client(gateway.server) as client:
                outcome = await self._agent(client, request["task"], request["seed"])
        finally:
            records = gateway.tools.pop_runs()
            self._idle_gateways.append(gateway)
            if len(self._idle_gateways) > _MAX_IDLE_GATEWAYS:
                self._idle_gateways.pop(0).tools.close()
        for upstream in self._pool.upstreams.values():
            if upstream.error:  # the rollout lacked tools that its variant has
                return {"error": f"server {upstream.name} is unavailable: {upstream.error}"}
        run = Run([step for record in records for step in record.steps])
        if isinstance(outcome, bool):
            run.task_success = outcome
        else:
            run.score = outcome
        return dict(to_builtins(run))

    def _acquire_gateway(self, request: dict[str, Any]) -> _VariantGateway:
        """Return an idle or new gateway for the request's variant. Reuse saves indexing it."""
        key = Path(request["library"]).read_bytes(), request["skills"]
        for index, gateway in enumerate(self._idle_gateways):
            if gateway.key == key:
                return self._idle_gateways.pop(index)
        library = Library.open(request["library"])
        config = replace(
            library.config,
            weights={offer["name"]: offer["weight"] for offer in request["skills"]},
            runtime=replace(library.config.runtime, withhold_share=0.0),
        )
        variant = library.replace(config=config)
        tools = GatewayTools(self._pool, self._runs, variant, self._state_directory)
        return _VariantGateway(key, tools, register_tools(tools, self._pool.gateway_name))
