"""Middleware that puts a plan into effect in an agent framework, and logs the agent's runs.

Import `SkillwinnowMiddleware` from `langchain`, `openai_agents` or `pydantic_ai` in this package.
"""
