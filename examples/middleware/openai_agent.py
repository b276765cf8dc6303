"""An OpenAI Agents SDK agent that improves from its own logs. The model is simulated."""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from model_server import serve_model
from openai import AsyncOpenAI
from shop import TOOLS, generate_reply
from workflow import improve_agent

from skillwinnow.integrations.openai_agents import SkillwinnowMiddleware

set_tracing_disabled(True)  # The SDK uploads traces by default.

with serve_model(generate_reply) as url:
    model = OpenAIChatCompletionsModel("simulated", AsyncOpenAI(base_url=url, api_key="unused"))
    middleware = SkillwinnowMiddleware("tools.json")
    agent = middleware.wrap(Agent("shop", model=model, tools=list(map(function_tool, TOOLS))))

    improve_agent(middleware, agent, lambda request: Runner.run_sync(agent, request).final_output)
