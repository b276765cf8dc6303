"""A LangChain agent that improves from its own logs. The model is simulated."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from model_server import serve_model
from shop import TOOLS, generate_reply
from workflow import improve_agent

from skillwinnow.integrations.langchain import SkillwinnowMiddleware

with serve_model(generate_reply) as url:
    model = ChatOpenAI(model="simulated", base_url=url, api_key="unused")
    middleware = SkillwinnowMiddleware("tools.json")
    agent = create_agent(model, TOOLS, middleware=[middleware])

    def ask_agent(request):
        return agent.invoke({"messages": [("user", request)]})["messages"][-1].text

    improve_agent(middleware, agent, ask_agent)
