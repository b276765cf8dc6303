"""The agent loop and its pydantic-ai toolset."""
