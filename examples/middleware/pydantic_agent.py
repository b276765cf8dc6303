"""A pydantic-ai agent that improves from its own logs. The model is simulated."""

from model_server import serve_model
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from shop import TOOLS, generate_reply
from workflow import improve_agent

from skillwinnow.integrations.pydantic_ai import SkillwinnowMiddleware

with serve_model(generate_reply) as url:
    model = OpenAIChatModel("simulated", provider=OpenAIProvider(base_url=url, api_key="unused"))
    middleware = SkillwinnowMiddleware("tools.json")
    agent = Agent(model, tools=TOOLS, capabilities=[middleware])

    improve_agent(middleware, agent, lambda request: agent.run_sync(request).output)
