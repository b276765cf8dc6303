"""Recognize tool calls, their results and their uses of skills, in any log format."""
