"""The server's tools, backed by upstream servers instead of skill directories."""

import asyncio
import logging
from pathlib import Path
from time import monotonic
from typing import Any

from mcp.server.mcpserver import Context
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from msgspec import json

from skillwinnow.core.errors import InputError, SkillwinnowError
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.config import get_config_path
from skillwinnow.mcp.gateway.pool import ServerPool
from skillwinnow.mcp.gateway.results import build_failure, convert_result
from skillwinnow.mcp.gateway.upstream import ProgressCallback, UnavailableError
from skillwinnow.mcp.live import LiveLibrary, read_signature
from skillwinnow.mcp.tools import Reply, ServerTools
from skillwinnow.routing import format_description
from skillwinnow.runs import Runs
from skillwinnow.runs.record import Step
from skillwinnow.runtime.active_run import ActiveRun, describe_unavailable_skill
from skillwinnow.runtime.run_log import get_timestamp

_SETTLE_TIMEOUT_SECONDS = 10  # for each server's connection attempt or refresh, once
_DEFINITION_KEYS = {
    "inputSchema": "input_schema",
    "outputSchema": "output_schema",
    "annotations": "annotations",
}


class GatewayTools(ServerTools):
    """Routes among the tools of a pool, forwards calls to them, and logs both.

    Args:
        pool: The servers.
        runs: Runs that routing learns from, in addition to the gateway's logs.
        variant: A tool list to serve instead of the config's own, for one rollout.
        rollout_directory: Receives the logs of a `variant`.
    """

    def __init__(
        self,
        pool: ServerPool,
        runs: Runs | None = None,
        variant: Library | None = None,
        rollout_directory: Path | None = None,
    ):
        if variant is None:
            pool.update_registry()
        library = Library.open(pool.config_path) if variant is None else variant
        super().__init__(LiveLibrary(library, runs, rollout_directory))
        self._pool = pool
        self._is_variant = variant is not None
        self._settings_path = str(get_config_path(pool.config_path))
        self._loaded_state: object = None
        self._stalled_servers: set[str] = set()

    async def refresh(self) -> None:
        """Reload the library if a server's tools or skillwinnow.toml changed."""
        state = self._pool.revision, read_signature(self._settings_path)
        if state == self._loaded_state:
            return
        self._loaded_state = state
        try:
            self._pool.update_registry(save=not self._is_variant)
            if not self._is_variant:
                self._runtime.reload(Library.open(self._pool.config_path))
        except (SkillwinnowError, OSError) as error:
            logging.getLogger(__name__).warning("%s; serving the previous library", error)

    async def search_skills(self, query: str, top: int = 5, run_id: str = "") -> Reply:
        await self._wait_for_servers()
        reply = await super().search_skills(query, top, run_id)
        errors = {
            name: upstream.error or "it is still starting"
            for name, upstream in self._pool.upstreams.items()
            if upstream.error or upstream.tools is None
        }
        return reply | {"unavailable_servers": errors} if errors else reply

    async def load_skill(self, name: str, file: str = "", run_id: str = "") -> Reply:
        """Read a tool's full definition: its description, schemas and annotations."""
        run = self._get_session(run_id).run
        skill = await self._find_tool(name, run)
        if file:
            raise InputError(f"{file!r} is not among the files of {skill.name}")
        definition = self._pool.registry.tools[skill.name].definition
        fields = {
            new: definition[old] for old, new in _DEFINITION_KEYS.items() if old in definition
        }
        return self._format_search_result(skill) | fields | {"run_id": run.id}

    async def run_skill(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        run_id: str = "",
        *,
        context: Context[Any, Any],
    ) -> Reply:
        run = self._get_session(run_id).run
        skill = await self._find_tool(name, run)
        reply = await self._call_tool(skill, arguments or {}, run, context.report_progress)
        return reply | {"run_id": run.id}

    async def _call_tool(
        self,
        skill: SkillSpec,
        arguments: dict[str, Any],
        run: ActiveRun,
        on_progress: ProgressCallback,
    ) -> Reply:
        server, definition = self._pool.registry.tools[skill.name]
        executor = self._runtime.executor
        timeout = executor.settings.timeout_seconds
        data = json.encode(arguments)
        # The status stays "timeout" if the call is cancelled.
        step = Step(skill.name, "timeout", timestamp=get_timestamp())
        step.arguments = executor.digest_arguments(skill.input_schema or {}, arguments, data)
        if b"out_" in data:
            arguments = executor.outputs.expand_references(arguments)
        steps = [step]
        start_time = monotonic()
        try:
            upstream = self._pool.upstreams[server]
            result = await upstream.call_tool(definition["name"], arguments, timeout, on_progress)
        except UnavailableError as error:
            steps.clear()  # an outage is no evidence about the tool
            return build_failure("unavailable", str(error))
        except TimeoutError:
            return build_failure("timeout", f"{skill.name} was cancelled after {timeout:g} s")
        except ConnectionClosedError:
            step.status = "failure"
            message = f"server {server} disconnected; the call may have taken effect"
            return build_failure("crash", message)
        except MCPError as error:
            step.status = "failure"
            message = self._pool.masker.mask_text(error.message)  # the SDK's own may quote the URL
            return build_failure("error", message, code=error.code, data=error.data)
        except (ValueError, RuntimeError) as error:  # the SDK rejected the response
            step.status = "failure"
            message = f"server {server} sent an unsupported result ({type(error).__name__})"
            return build_failure("invalid_output", message)
        else:
            step.status = "failure" if result.is_error else "success"
            return convert_result(result, executor.outputs)
        finally:
            step.duration_ms = round((monotonic() - start_time) * 1000, 3)
            run.append_steps(steps)

    async def _find_tool(self, name: str, run: ActiveRun) -> SkillSpec:
        """Resolve a name, an alias or `SERVER.TOOL`. A looser match could be another server's."""
        if name not in self._runtime.library:
            await self._wait_for_servers()
        library = self._runtime.library
        tools = self._pool.registry.tools
        if name not in tools:
            qualified = {f"{t.server}.{t.definition['name']}": n for n, t in tools.items()}
            name = qualified.get(name, name)
        if name not in library and name in library.config.aliases:
            name = library.find(name).name
        if name not in library and name not in tools:
            similar = [n for n in tools if n in library and tools[n].definition["name"] == name]
            suggestion = ", ".join(sorted(similar)) or library.suggest_name(name)
            hint = f"; did you mean {suggestion}?" if suggestion else ""
            raise InputError(f"no skill is called {name}{hint}")
        if name not in library or name not in tools or name in run.withheld:
            raise InputError(describe_unavailable_skill(name))
        return library[name]

    async def _wait_for_servers(self) -> None:
        """Wait for connections and refreshes. A server that stalls or has failed delays no more."""
        pending = {}
        for name, upstream in self._pool.upstreams.items():
            upstream.request_connection()
            if upstream.is_settled.is_set():
                self._stalled_servers.discard(name)
            elif name not in self._stalled_servers and not upstream.error:
                pending[name] = upstream.is_settled
        try:
            async with asyncio.timeout(_SETTLE_TIMEOUT_SECONDS):
                for is_settled in pending.values():
                    await is_settled.wait()
        except TimeoutError:
            self._stalled_servers.update(pending)
        await self.refresh()

    def _is_reachable(self, skill: SkillSpec) -> bool:
        tool = self._pool.registry.tools.get(skill.name)
        return tool is not None and not self._pool.upstreams[tool.server].error

    def _mask_text(self, text: str) -> str:
        return self._pool.masker.mask_text(text)

    def _format_search_result(self, skill: SkillSpec) -> Reply:
        """Show the server's own definition, since the recorded one is masked."""
        description, schema = format_description(skill), skill.input_schema
        if tool := self._pool.registry.tools.get(skill.name):
            schema = tool.definition["inputSchema"]
            original = tool.definition.get("description", "").strip()
            if skill.description == self._mask_text(original):  # no plan has edited it
                description = original
        return {
            "name": skill.name,
            "description": description,
            "use": "run_skill",
            "input_schema": schema,
        }
