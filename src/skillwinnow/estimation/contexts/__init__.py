"""Assign each run to a task context, within which runs are comparable."""
