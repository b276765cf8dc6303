"""Middleware for LangChain's `create_agent`, and its two parts for a LangGraph graph."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skillwinnow.core.errors import MissingExtraError
from skillwinnow.integrations.export import ToolDefinition
from skillwinnow.integrations.failures import log_failure
from skillwinnow.integrations.middleware import Middleware
from skillwinnow.integrations.session import Conversation, ToolSession
from skillwinnow.runtime.active_run import describe_unavailable_skill

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
    from langchain_core.prompt_values import PromptValue
    from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.errors import GraphBubbleUp, GraphRecursionError
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
except ImportError:
    raise MissingExtraError("langchain") from None

# The key in a model message's `response_metadata` that links it to its run, across checkpoints.
RUN_ID_KEY = "skillwinnow_run_id"


class SkillwinnowMiddleware(Middleware, AgentMiddleware[Any, Any, Any]):
    """Pass it to `create_agent` in `middleware`. See `Middleware` for the arguments."""

    limit_errors = (GraphRecursionError,)

    def __init__(self, library: Path | str = "tools.json"):
        super().__init__(library)
        self._definitions: dict[str, tuple[object, ToolDefinition]] = {}

    def get_run_id(self, result: Any) -> str | None:
        """Return the id of the run that produced `result`: a graph's state, or its messages."""
        for message in reversed(_get_messages(result)):
            if message.type == "human":
                break
            if run_id := message.response_metadata.get(RUN_ID_KEY):
                return str(run_id)
        return None

    def bind_tools(
        self, model: BaseChatModel, tools: Sequence[Any], **options: Any
    ) -> Runnable[Any, AIMessage]:
        """Replace `model.bind_tools(tools, **options)` in a graph that has `create_tool_node`."""

        def bind_model(model_input: Any) -> tuple[ToolSession, Runnable[Any, AIMessage]]:
            if isinstance(model_input, PromptValue):
                model_input = model_input.to_messages()
            messages = _get_messages([model_input] if isinstance(model_input, str) else model_input)
            session, offered = self._select_tools(
                model, tools, messages, options.get("tool_choice")
            )
            return session, model.bind_tools(offered, **options) if offered else model

        def call_model(model_input: Any, config: RunnableConfig) -> AIMessage:
            session, bound_model = bind_model(model_input)
            message = bound_model.invoke(model_input, config)
            _link_messages([message], session)
            return message

        async def acall_model(model_input: Any, config: RunnableConfig) -> AIMessage:
            session, bound_model = await asyncio.to_thread(bind_model, model_input)
            message = await bound_model.ainvoke(model_input, config)
            _link_messages([message], session)
            return message

        return RunnableLambda(call_model, acall_model, name="skillwinnow")

    def create_tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """Replace `ToolNode(tools, **options)` in a graph that has `bind_tools`."""
        return ToolNode(
            tools,
            wrap_tool_call=self.wrap_tool_call,
            awrap_tool_call=self.awrap_tool_call,
            **options,
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        session, request = self._prepare_model_request(request)
        response = handler(request)
        _link_messages(response.result, session)
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        session, request = await asyncio.to_thread(self._prepare_model_request, request)
        response = await handler(request)
        _link_messages(response.result, session)
        return response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        session, prepared = self._prepare_tool_call(request)
        if isinstance(prepared, ToolMessage):
            return prepared
        with _log_call(session, prepared) as results:
            results.append(handler(prepared))
        return results[0]

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        session, prepared = await asyncio.to_thread(self._prepare_tool_call, request)
        if isinstance(prepared, ToolMessage):
            return prepared
        with _log_call(session, prepared) as results:
            results.append(await handler(prepared))
        return results[0]

    async def _run_agent(self, agent: Any, request: str) -> str:
        state = await agent.ainvoke({"messages": [{"role": "user", "content": request}]})
        return str(state.get("structured_response") or _get_messages(state)[-1].text)

    def _prepare_model_request(
        self, request: ModelRequest[Any]
    ) -> tuple[ToolSession, ModelRequest[Any]]:
        messages = [*filter(None, [request.system_message]), *request.messages]
        session, tools = self._select_tools(
            request.model, request.tools, messages, request.tool_choice
        )
        return session, request.override(tools=tools)

    def _select_tools(
        self, model: object, tools: Sequence[Any], messages: Sequence[BaseMessage], choice: object
    ) -> tuple[ToolSession, list[Any]]:
        run_id = self.get_run_id(messages)
        # A run that another process started keeps its record, and continues under a new id.
        session = self._find_session(run_id) or self._open_session()
        with log_failure("select the tools"):
            definitions = [self._define_tool(tool) for tool in tools]
            conversation = _read_conversation(model, messages, choice, run_id is not None)
            selection = session.select_tools(list(filter(None, definitions)), conversation)
            offered = []
            for tool, definition in zip(tools, definitions, strict=True):
                if definition is None:
                    offered.append(tool)
                elif (description := selection.descriptions.get(definition.name)) is not None:
                    is_edited = description != definition.description
                    offered.append(_replace_description(tool, description) if is_edited else tool)
            if selection.needs_search_tool:
                name, description, schema = session.search_tool
                function = {"name": name, "description": description, "parameters": schema}
                offered.append({"type": "function", "function": function})
            return session, offered
        return session, list(tools)

    def _define_tool(self, tool: Any) -> ToolDefinition | None:
        """Return the tool's definition, or None for one that the provider executes."""
        if isinstance(tool, dict):
            return None
        key = tool.name if isinstance(tool, BaseTool) else repr(tool)
        cached = self._definitions.get(key)
        if cached is None or cached[0] is not tool:
            function = convert_to_openai_tool(tool).get("function")
            if function is None:
                return None
            fields = function["name"], function.get("description", ""), function["parameters"]
            cached = self._definitions[key] = tool, ToolDefinition(*fields)
        return cached[1]

    def _prepare_tool_call(
        self, request: ToolCallRequest
    ) -> tuple[ToolSession | None, ToolCallRequest | ToolMessage]:
        """Return the call to execute, or the reply to a search or to an unavailable tool."""
        call = request.tool_call
        with log_failure("prepare a tool call"):
            session = self._find_session(self.get_run_id(request.state))
            if session is None:
                return None, request
            name, call_id = call["name"], call["id"]
            if name == session.search_tool.name:
                reply = session.search_tools(call["args"].get("query", ""))
                return session, ToolMessage(reply, name=name, tool_call_id=call_id)
            target = session.resolve_call(name)
            if target == name:
                return session, request
            survivor = next((tool for tool in request.runtime.tools if tool.name == target), None)
            if survivor is None:
                reply = describe_unavailable_skill(name)
                return session, ToolMessage(reply, name=name, tool_call_id=call_id, status="error")
            redirected_call = call.copy()
            redirected_call["name"] = survivor.name
            return session, request.override(tool_call=redirected_call, tool=survivor)
        return None, request


@contextmanager
def _log_call(session: ToolSession | None, request: ToolCallRequest) -> Generator[list[Any]]:
    """Log the call in the `with` block, which appends its result to the yielded list."""
    results: list[Any] = []
    if session is None:
        yield results
        return
    call_id = str(id(request))
    session.start_call(call_id, request.tool_call["name"])
    try:
        yield results
    except GraphBubbleUp, asyncio.CancelledError:  # an interrupt, after which the call is repeated
        session.finish_call(call_id, None)
        raise
    except Exception as error:
        session.finish_call(call_id, "timeout" if isinstance(error, TimeoutError) else "failure")
        raise
    has_failed = isinstance(results[0], ToolMessage) and results[0].status == "error"
    session.finish_call(call_id, "failure" if has_failed else "success")


def _get_messages(state: Any) -> list[BaseMessage]:
    if not isinstance(state, Sequence):
        is_mapping = isinstance(state, Mapping)
        state = state.get("messages", []) if is_mapping else getattr(state, "messages", [])
    return convert_to_messages(state)


def _read_conversation(
    model: object, messages: Sequence[BaseMessage], tool_choice: object, is_resumed: bool
) -> Conversation:
    called_tools = {
        call["name"] for m in messages if isinstance(m, AIMessage) for call in m.tool_calls
    }
    if isinstance(tool_choice, Mapping):
        tool_choice = tool_choice.get("function", tool_choice).get("name")
    if isinstance(tool_choice, str):
        called_tools.add(tool_choice)
    model_name = getattr(model, "model_name", None) or getattr(model, "model", None)
    return Conversation(
        requests=[str(message.text) for message in messages if message.type == "human"],
        called_tools=called_tools,
        instructions="\n".join(message.text for message in messages if message.type == "system"),
        model=model_name if isinstance(model_name, str) else None,
        is_resumed=is_resumed,
    )


def _replace_description(tool: Any, description: str) -> dict[str, Any]:
    schema = convert_to_openai_tool(tool)
    return schema | {"function": schema["function"] | {"description": description}}


def _link_messages(messages: Sequence[BaseMessage], session: ToolSession) -> None:
    for message in messages:
        message.response_metadata[RUN_ID_KEY] = session.id
