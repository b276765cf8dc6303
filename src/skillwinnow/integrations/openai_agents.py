"""Middleware for the OpenAI Agents SDK."""

import asyncio
import copy
import json
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from skillwinnow.core.errors import MissingExtraError
from skillwinnow.integrations.export import ToolDefinition
from skillwinnow.integrations.failures import log_failure
from skillwinnow.integrations.middleware import Middleware
from skillwinnow.integrations.session import Conversation, ToolSession
from skillwinnow.runs.record import Status

try:
    from agents import Agent, AgentHooks, FunctionTool, MaxTurnsExceeded, RunConfig, Runner, Tool
    from agents.tool import (
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )
except ImportError:
    raise MissingExtraError("openai-agents") from None


@dataclass
class _RunState:
    session: ToolSession
    has_started: bool = False  # False in a resumed run, for which `on_start` is not called
    called_tools: set[str] = field(default_factory=set)
    call_start_times: dict[str, float] = field(default_factory=dict)


class SkillwinnowMiddleware(Middleware):
    """Apply it to each agent with `wrap`. See `Middleware` for the arguments."""

    limit_errors = (MaxTurnsExceeded,)

    def __init__(self, library: Path | str = "tools.json"):
        super().__init__(library)
        self._run_states: dict[int, _RunState] = {}

    def wrap[AgentT: Agent[Any]](self, agent: AgentT) -> AgentT:
        """Return a copy of `agent` that has this middleware, as its clones do."""
        agent_class = type(agent)

        async def get_all_tools(wrapped: AgentT, run_context: Any) -> list[Tool]:
            tools = await agent_class.get_all_tools(wrapped, run_context)
            with log_failure("select the tools"):
                return await asyncio.to_thread(self._select_tools, wrapped, tools, run_context)
            return tools

        def set_attribute(wrapped: AgentT, name: str, value: Any) -> None:
            if name == "hooks" and not isinstance(value, _LoggingHooks):
                value = _LoggingHooks(self, value or AgentHooks())
            agent_class.__setattr__(wrapped, name, value)

        methods = {"get_all_tools": get_all_tools, "__setattr__": set_attribute}
        wrapped = copy.copy(agent)
        wrapped.__class__ = type(agent_class.__name__, (agent_class,), methods)
        wrapped.hooks = agent.hooks
        return wrapped

    def get_run_id(self, result: Any) -> str:
        """Return the id of the run that produced the `RunResult` `result`."""
        return self._get_run_state(result.context_wrapper).session.id

    async def _run_agent(self, agent: Any, request: str) -> str:
        config = RunConfig(tool_not_found_behavior="return_error_to_model")
        return str((await Runner.run(agent, request, run_config=config)).final_output)

    def _get_run_state(self, context: Any) -> _RunState:
        # The SDK has no run id, but all the contexts of a run share one `Usage`.
        key = id(context.usage)
        if key not in self._run_states:
            self._run_states[key] = _RunState(self._open_session())
            weakref.finalize(context.usage, self._run_states.pop, key, None)
        return self._run_states[key]

    def _select_tools(self, agent: Agent[Any], tools: list[Tool], context: Any) -> list[Tool]:
        state = self._get_run_state(context)
        definitions = [
            ToolDefinition(tool.name, tool.description, tool.params_json_schema)
            for tool in tools
            if isinstance(tool, FunctionTool) and _is_managed(tool)
        ]
        conversation = _read_conversation(agent, context.turn_input, state)
        descriptions, needs_search_tool = state.session.select_tools(definitions, conversation)
        offered: list[Tool] = []
        for tool in tools:
            if not (isinstance(tool, FunctionTool) and _is_managed(tool)):
                offered.append(tool)
            elif tool.name in descriptions:
                offered.append(_instrument_tool(tool, descriptions[tool.name], state.session))
        if needs_search_tool:
            offered.append(_create_search_tool(state.session))
        return offered


class _LoggingHooks(AgentHooks[Any]):
    """Logs tool calls, and passes every event to the agent's own hooks."""

    def __init__(self, middleware: SkillwinnowMiddleware, hooks: AgentHooks[Any]):
        self._get_run_state = middleware._get_run_state
        self._hooks = hooks

    async def on_start(self, context: Any, agent: Any) -> None:
        self._get_run_state(context).has_started = True
        await self._hooks.on_start(context, agent)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        await self._hooks.on_end(context, agent, output)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        await self._hooks.on_handoff(context, agent=agent, source=source)

    async def on_llm_start(self, *arguments: Any, **options: Any) -> None:
        await self._hooks.on_llm_start(*arguments, **options)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        # A tool that the model calls although it is not listed is offered in the next turn.
        names = {item.name for item in response.output if item.type == "function_call"}
        self._get_run_state(context).called_tools |= names
        await self._hooks.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        await self._hooks.on_tool_start(context, agent, tool)
        if isinstance(tool, FunctionTool):
            with log_failure("log a tool call"):
                state = self._get_run_state(context)
                state.call_start_times[context.tool_call_id] = perf_counter()
                state.session.start_call(context.tool_call_id, tool.name)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        if isinstance(tool, FunctionTool):
            with log_failure("log a tool call"):
                state = self._get_run_state(context)
                seconds = perf_counter() - state.call_start_times.pop(context.tool_call_id)
                timed_out = tool.timeout_seconds is not None and seconds >= tool.timeout_seconds
                state.session.finish_call(
                    context.tool_call_id, "timeout" if timed_out else "success"
                )
        await self._hooks.on_tool_end(context, agent, tool, result)


def _is_managed(tool: FunctionTool) -> bool:
    """Deferred and namespaced tools are left to the provider's own tool search."""
    return not tool.defer_loading and tool.qualified_name == tool.name


def _instrument_tool(tool: FunctionTool, description: str, session: ToolSession) -> FunctionTool:
    """Copy `tool`, and log its exceptions, which the SDK turns into ordinary results."""

    async def handle_failure(context: Any, error: Exception) -> str | None:
        status: Status = "timeout" if isinstance(error, TimeoutError) else "failure"
        session.finish_call(getattr(context, "tool_call_id", ""), status)
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )

    instrumented = copy.copy(tool)
    instrumented.description = description
    return set_function_tool_failure_error_function(instrumented, handle_failure)


def _create_search_tool(session: ToolSession) -> FunctionTool:
    async def search_tools(_context: Any, arguments: str) -> str:
        query = arguments
        with suppress(ValueError, LookupError, TypeError):
            query = json.loads(arguments)["query"]
        return await asyncio.to_thread(session.search_tools, query)

    return FunctionTool(*session.search_tool, on_invoke_tool=search_tools)


def _read_conversation(agent: Agent[Any], items: list[Any], state: _RunState) -> Conversation:
    called_tools = {item["name"] for item in items if item.get("type") == "function_call"}
    called_tools |= state.called_tools
    if isinstance(agent.model_settings.tool_choice, str):
        called_tools.add(agent.model_settings.tool_choice)
    model_name = getattr(agent.model, "model", agent.model)
    return Conversation(
        requests=[_get_text(item["content"]) for item in items if item.get("role") == "user"],
        called_tools=called_tools,
        instructions=agent.instructions if isinstance(agent.instructions, str) else "",
        model=model_name if isinstance(model_name, str) else None,
        is_resumed=not state.has_started,
        needs_all_tools=not state.has_started,
    )


def _get_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return " ".join(part["text"] for part in content if "text" in part)
