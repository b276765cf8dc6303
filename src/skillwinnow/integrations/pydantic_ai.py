"""Middleware for pydantic-ai, as a capability."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from skillwinnow.core.errors import MissingExtraError
from skillwinnow.integrations.export import ToolDefinition
from skillwinnow.integrations.failures import log_failure
from skillwinnow.integrations.middleware import Middleware
from skillwinnow.integrations.session import Conversation, ToolSession

try:
    import pydantic_ai
    from pydantic_ai import AbstractToolset, ModelResponse, RunContext, ToolCallPart, ToolsetTool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ToolRetriesExceeded
except ImportError:
    raise MissingExtraError("pydantic-ai") from None

from skillwinnow.runtime.agent.toolset import SkillToolset, create_toolset_tool, get_prompt_text


class SkillwinnowMiddleware(Middleware, AbstractCapability[Any]):
    """Pass it to `Agent` in `capabilities`. See `Middleware` for the arguments."""

    limit_errors = (pydantic_ai.UsageLimitExceeded, ToolRetriesExceeded)

    def get_run_id(self, result: Any) -> str:
        """Return the id of the run that produced `result` outside `track`."""
        return str(result.run_id)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _OfferToolset(toolset, self)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        session = self._open_session(ctx.run_id)
        shown = {tool.name for tool in request_context.model_request_parameters.function_tools}
        for part in response.parts:
            if isinstance(part, ToolCallPart):
                target = session.resolve_call(part.tool_name)  # a merged tool's survivor
                if target is not None and target in shown:
                    part.tool_name = target
        return response

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        session = self._open_session(ctx.run_id)
        session.start_call(call.tool_call_id, call.tool_name)
        session.finish_call(call.tool_call_id, "failure")
        raise error

    async def _run_agent(self, agent: Any, request: str) -> str:
        return str((await agent.run(request)).output)


@dataclass
class _OfferToolset(pydantic_ai.WrapperToolset[Any]):
    """Filters all of an agent's function tools, and logs the calls to them."""

    middleware: SkillwinnowMiddleware

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        session = self.middleware._open_session(ctx.run_id)
        with log_failure("select the tools"):
            return await asyncio.to_thread(self._select_tools, session, tools, ctx)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        session = self.middleware._open_session(ctx.run_id)
        if name == session.search_tool.name:
            return await asyncio.to_thread(session.search_tools, tool_args.get("query", ""))
        call_id = str(id(ctx))
        session.start_call(call_id, name)
        try:
            result = await super().call_tool(name, tool_args, ctx, tool)
        except pydantic_ai.CallDeferred, pydantic_ai.ApprovalRequired, asyncio.CancelledError:
            session.finish_call(call_id, None)
            raise
        except Exception as error:
            is_timeout = isinstance(error, TimeoutError)
            session.finish_call(call_id, "timeout" if is_timeout else "failure")
            raise
        session.finish_call(call_id, "success")
        return result

    def _select_tools(
        self, session: ToolSession, tools: dict[str, ToolsetTool[Any]], ctx: RunContext[Any]
    ) -> dict[str, ToolsetTool[Any]]:
        # Deferred tools have the framework's own search, and a `SkillToolset` routes and logs.
        definitions = {
            name: ToolDefinition(name, spec.description or "", spec.parameters_json_schema)
            for name, tool in tools.items()
            if not (spec := tool.tool_def).defer_loading and spec.toolset_id != SkillToolset.id
        }
        selection = session.select_tools(list(definitions.values()), _read_conversation(ctx))
        offered = {}
        for name, tool in tools.items():
            if name not in definitions:
                offered[name] = tool
            elif (description := selection.descriptions.get(name)) is not None:
                is_edited = description != definitions[name].description
                edited_definition = replace(tool.tool_def, description=description)
                offered[name] = replace(tool, tool_def=edited_definition) if is_edited else tool
        if selection.needs_search_tool:
            offered[session.search_tool.name] = create_toolset_tool(self, *session.search_tool)
        return offered


def _read_conversation(ctx: RunContext[Any]) -> Conversation:
    parts = [part for message in ctx.messages for part in message.parts]
    requests = [get_prompt_text(p.content) for p in parts if p.part_kind == "user-prompt"]
    if ctx.prompt is not None and requests[-1:] != [get_prompt_text(ctx.prompt)]:
        requests.append(get_prompt_text(ctx.prompt))
    instructions = [part.content for part in parts if part.part_kind == "system-prompt"]
    instructions += [getattr(message, "instructions", None) or "" for message in ctx.messages[-2:]]
    return Conversation(
        requests=requests,
        called_tools={part.tool_name for part in parts if isinstance(part, ToolCallPart)},
        instructions="\n".join(instructions),
        model=ctx.model.model_name,
        is_resumed=ctx.prompt is None,
    )
