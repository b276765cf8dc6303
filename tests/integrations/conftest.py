"""Each real framework behind one interface, with a scripted model on the loopback interface."""

import asyncio
import json
import os
from contextvars import copy_context
from pathlib import Path

import pytest

from examples.middleware.model_server import serve_model

os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
os.environ |= {"LANGCHAIN_TRACING_V2": "false", "PYDANTIC_AI_NO_BANNER": "1"}

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from skillwinnow import Library, read_runs
from skillwinnow.integrations import langchain, openai_agents
from skillwinnow.integrations import pydantic_ai as pydantic_ai_integration


class ScriptedModel:
    """Makes the calls in `script`, and then answers with the last tool result."""

    def __init__(self):
        self.script = []
        self.requests = []
        self.reply_override = None

    def generate_reply(self, request):
        if self.reply_override:
            return self.reply_override(request)
        self.requests.append(request)
        messages = request["messages"]
        last_user_index = max(i for i, m in enumerate(messages) if m["role"] == "user")
        results = [m["content"] for m in messages[last_user_index:] if m["role"] == "tool"]
        if len(results) < len(self.script):
            return self.script[len(results)]
        return str(results[-1]) if results else "done"

    def get_offer(self, index=-1):
        functions = [tool["function"] for tool in self.requests[index].get("tools", [])]
        return {function["name"]: function["description"] for function in functions}


class LangChainDriver:
    middleware_class = langchain.SkillwinnowMiddleware

    def __init__(self, client, loop):
        self.client, self.loop = client, loop

    def deploy(self, tools, path="tools.json"):
        self.middleware = self.middleware_class(path)
        self.agent = self.create_agent(tools)
        return self.middleware

    def create_model(self):
        return ChatOpenAI(model="mock", base_url=str(self.client.base_url), api_key="unused")

    def create_agent(self, tools):
        return create_agent(self.create_model(), tools, middleware=[self.middleware])

    def ask(self, request, previous=None):
        self.result = self.loop.run(self.run_agent(request, previous), context=copy_context())
        return self.get_answer()

    async def run_agent(self, request, previous=None):
        history = previous["messages"] if previous else []
        return await self.agent.ainvoke({"messages": [*history, ("user", request)]})

    async def stream_answer(self, request):
        stream = self.agent.astream({"messages": [("user", request)]}, stream_mode="messages")
        return "".join([chunk.text async for chunk, _ in stream if chunk.type != "tool"])

    def get_answer(self):
        return self.result["messages"][-1].text


class LangGraphDriver(LangChainDriver):
    def create_agent(self, tools):
        model = self.middleware.bind_tools(self.create_model(), tools)
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", self.middleware.create_tool_node(tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition).compile()


class OpenAIAgentsDriver(LangChainDriver):
    middleware_class = openai_agents.SkillwinnowMiddleware

    def create_agent(self, tools):
        tools = [agents.function_tool(tool) if callable(tool) else tool for tool in tools]
        model = agents.OpenAIChatCompletionsModel("mock", self.client)
        return self.middleware.wrap(agents.Agent("shop", model=model, tools=tools))

    async def run_agent(self, request, previous=None):
        history = previous.to_input_list() if previous else []
        items = [*history, {"role": "user", "content": request}]
        config = agents.RunConfig(tool_not_found_behavior="return_error_to_model")
        return await agents.Runner.run(self.agent, items, run_config=config)

    async def stream_answer(self, request):
        result = agents.Runner.run_streamed(self.agent, request)
        async for _ in result.stream_events():
            pass
        return result.final_output

    def get_answer(self):
        return self.result.final_output


class PydanticAIDriver(LangChainDriver):
    middleware_class = pydantic_ai_integration.SkillwinnowMiddleware

    def create_agent(self, tools):
        model = OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=self.client))
        return pydantic_ai.Agent(model, tools=tools, capabilities=[self.middleware])

    async def run_agent(self, request, previous=None):
        return await self.agent.run(request, message_history=previous and previous.all_messages())

    async def stream_answer(self, request):
        async with self.agent.run_stream(request) as result:
            return await result.get_output()

    def get_answer(self):
        return self.result.output


DRIVERS = {
    "langchain": LangChainDriver,
    "langgraph": LangGraphDriver,
    "openai-agents": OpenAIAgentsDriver,
    "pydantic-ai": PydanticAIDriver,
}


@pytest.fixture(scope="module")
def server():
    model = ScriptedModel()
    with serve_model(model.generate_reply) as url, asyncio.Runner() as loop:
        client = openai.AsyncOpenAI(base_url=url, api_key="unused")
        yield model, client, loop
        loop.run(client.close())


@pytest.fixture
def model(server):
    server[0].script, server[0].requests = [], []
    return server[0]


@pytest.fixture(params=DRIVERS)
def driver(request, server, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    return DRIVERS[request.param](*server[1:])


@pytest.fixture
def read_log():
    def read_records():
        runs = read_runs(library=Library.open("tools.json"))
        return sorted(runs.records(range(len(runs))), key=lambda run: run.timestamp)

    return read_records


@pytest.fixture
def read_export():
    return lambda: {tool["name"]: tool for tool in json.loads(Path("tools.json").read_text())}
